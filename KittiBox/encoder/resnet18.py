"""ResNet-18 (He, Zhang, Ren and Sun, 2016), for training on a CPU. The original has no such file.

Batch norm is frozen and folded into the kernels, so a batch may be small and inference does the same as training.
"""

from dataclasses import dataclass
from pathlib import Path

from KittiBox.plugin import (
    FLAG,
    IMAGENET_MEAN,
    HubWeights,
    Hypes,
    Key,
    averaged_variable,
    compute_type,
    feature_dict,
    list_of,
    lookup,
    one_of,
    tf,
)

REPOSITORY = "timm/resnet18.a1_in1k"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
WIDTHS = (64, 128, 256, 512)
KEYS = {
    "arch.blocks": Key(list_of(one_of(1, 2), 4, 4), required=False),
    "arch.frozen_stages": Key(one_of(0, 1, 2, 3, 4), required=False),
    "load_pretrained": Key(FLAG),
}


def inference(hypes: Hypes, images: tf.Tensor, train: bool = True) -> dict[str, tf.Tensor]:
    """``early_feat``, ``middle_feat`` and ``deep_feat`` (strides 8, 16 and 32) of RGB images, 0 to 255."""
    own_file = Path(hypes["dirs"]["data_dir"], "weights", "resnet18.safetensors")
    weights = HubWeights(REPOSITORY, REVISION, own_file) if hypes["load_pretrained"] else None
    frozen = len(WIDTHS) if lookup(hypes, "solver.freeze_encoder") else lookup(hypes, "arch.frozen_stages", 1)
    stages = []
    with tf.variable_scope("resnet18"):
        net = tf.cast(images - IMAGENET_MEAN.astype("float32"), compute_type(hypes))
        net = _Layers(hypes, weights, train, trainable=False).convolution(net, "conv1", "bn1", 64, 7, 2)
        net = tf.nn.max_pool(tf.nn.relu(net), 3, 2, "SAME")
        blocks = lookup(hypes, "arch.blocks", [2, 2, 2, 2])
        for stage, (count, width) in enumerate(zip(blocks, WIDTHS, strict=True), 1):
            layers = _Layers(hypes, weights, train, trainable=stage > frozen)
            for block in range(count):
                net = layers.block(net, f"layer{stage}.{block}", width)
            stages.append(net)
    return feature_dict(hypes, stages[3], stages[1], stages[2])


@dataclass(frozen=True)
class _Layers:
    hypes: Hypes
    weights: HubWeights | None
    train: bool
    trainable: bool

    def block(self, net: tf.Tensor, name: str, width: int) -> tf.Tensor:
        shortcut, stride = net, 1 if net.shape[3] == width else 2
        net = tf.nn.relu(self.convolution(net, f"{name}.conv1", f"{name}.bn1", width, 3, stride))
        net = self.convolution(net, f"{name}.conv2", f"{name}.bn2", width, 3, 1)
        if stride == 2:
            shortcut = self.convolution(shortcut, f"{name}.downsample.0", f"{name}.downsample.1", width, 1, 2)
        return tf.nn.relu(net + shortcut)

    def convolution(
        self, net: tf.Tensor, name: str, norm: str, channels: int, side: int, stride: int
    ) -> tf.Tensor:
        starts = tf.variance_scaling_initializer(), tf.zeros_initializer()
        if self.weights:
            starts = self.weights.folded_initializers(name, norm)
        with tf.variable_scope(name):
            shape = [side, side, net.shape[3], channels]
            kernel = averaged_variable(self.hypes, "kernel", shape, starts[0], self.train, self.trainable)
            biases = averaged_variable(
                self.hypes, "biases", [channels], starts[1], self.train, self.trainable
            )
            padding = "SAME"
            if (side, stride) == (3, 2):  # SAME would centre it one pixel away from its shortcut
                net, padding = tf.pad(net, [[0, 0], [1, 1], [1, 1], [0, 0]]), "VALID"
            net = tf.nn.conv2d(net, tf.cast(kernel, net.dtype), stride, padding)
            return tf.nn.bias_add(net, tf.cast(biases, net.dtype))

"""MobileNetV4-Conv-Small (Qin and others, 2024) without its last stage. The original has no such file.

Batch norm is frozen and folded into the kernels, so a batch may be small and inference does the same as training.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from KittiBox.plugin import (
    FLAG,
    HubWeights,
    Hypes,
    Key,
    averaged_variable,
    compute_type,
    feature_dict,
    lookup,
    one_of,
    tf,
)

REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
REVISION = "331fb803779522b685cf942e15f914fb6741c1eb"
KEYS = {"arch.frozen_stages": Key(one_of(0, 1, 2, 3, 4), required=False), "load_pretrained": Key(FLAG)}
GREY = 128.0  # To subtract a mean for each channel would take a sixth of an export's time.

# Each stage halves the sides. The first two are a 3 x 3 and a 1 x 1 convolution, with these channels.
PLAIN_STAGES = ((32, 32), (96, 64))
# The others are blocks: the side of a depthwise kernel before the expansion (0 for none) and of one after it,
# the expansion, and the channels.
BLOCK_STAGES = (
    ((5, 5, 3, 96), *[(0, 3, 2, 96)] * 4, (3, 0, 4, 96)),
    ((3, 3, 6, 128), (5, 5, 4, 128), (0, 5, 4, 128), (0, 5, 3, 128), *[(0, 3, 4, 128)] * 2),
)


def inference(hypes: Hypes, images: tf.Tensor, train: bool = True) -> dict[str, tf.Tensor]:
    """``early_feat``, ``middle_feat`` and ``deep_feat`` (strides 8, 16 and 32) of RGB images, 0 to 255."""
    own_file = Path(hypes["dirs"]["data_dir"], "weights", "mobilenetv4.safetensors")
    weights = HubWeights(REPOSITORY, REVISION, own_file) if hypes["load_pretrained"] else None
    frozen = 4 if lookup(hypes, "solver.freeze_encoder") else lookup(hypes, "arch.frozen_stages", 1)
    first, *later = (_Layers(hypes, weights, train, trainable=stage > frozen) for stage in range(5))
    stages = []
    with tf.variable_scope("mobilenet"):
        net = tf.cast(images - GREY, compute_type(hypes))
        net = tf.nn.relu(first.convolution(net, "conv_stem", "bn1", 32, 3, 2))
        for stage, layers in enumerate(later):
            if stage < len(PLAIN_STAGES):
                for index, (channels, side) in enumerate(zip(PLAIN_STAGES[stage], (3, 1), strict=True)):
                    name = f"blocks.{stage}.{index}"
                    net = tf.nn.relu(
                        layers.convolution(net, f"{name}.conv", f"{name}.bn1", channels, side, 2 - index)
                    )
            else:
                for index, block in enumerate(BLOCK_STAGES[stage - len(PLAIN_STAGES)]):
                    net = layers.block(net, f"blocks.{stage}.{index}", *block)
            stages.append(net)
    return feature_dict(hypes, stages[3], stages[1], stages[2])


@dataclass(frozen=True)
class _Layers:
    hypes: Hypes
    weights: HubWeights | None
    train: bool
    trainable: bool

    def block(
        self, net: tf.Tensor, name: str, before: int, after: int, expansion: int, channels: int
    ) -> tf.Tensor:
        def part(net: tf.Tensor, kind: str, outputs: int | None, side: int = 1, stride: int = 1) -> tf.Tensor:
            return self.convolution(net, f"{name}.{kind}.conv", f"{name}.{kind}.bn", outputs, side, stride)

        shortcut, stride = net, 1 if net.shape[3] == channels else 2
        if before:
            net = part(net, "dw_start", None, before)
        net = tf.nn.relu(part(net, "pw_exp", expansion * net.shape[3]))
        if after:
            net = tf.nn.relu(part(net, "dw_mid", None, after, stride))
        net = part(net, "pw_proj", channels)
        return net + shortcut if stride == 1 else net

    def convolution(
        self, net: tf.Tensor, name: str, norm: str, channels: int | None, side: int, stride: int
    ) -> tf.Tensor:
        """Without ``channels``, it is depthwise."""
        shape = [side, side, net.shape[3], channels or 1]
        inputs = side**2 * (shape[2] if channels else 1)
        starts = tf.random_normal_initializer(0, inputs**-0.5), tf.zeros_initializer()
        if self.weights:
            starts = self.weights.folded_initializers(name, norm, GREY)
        with tf.variable_scope(name):
            kernel, biases = (
                tf.cast(averaged_variable(self.hypes, *each, self.train, self.trainable), net.dtype)
                for each in zip(("kernel", "biases"), (shape, [channels or shape[2]]), starts, strict=True)
            )
            if channels:
                return tf.nn.bias_add(tf.nn.conv2d(net, kernel, stride, "SAME"), biases)
            return tf.nn.bias_add(depthwise(net, kernel, stride, self.train), biases)


def depthwise(net: tf.Tensor, kernel: tf.Tensor, stride: int, train: bool) -> tf.Tensor:
    """A depthwise convolution with SAME padding.

    oneDNN's gradients are quick only for a side of 3 and a stride of 1, and the others would take half of a step. So
    those are taken in float32, and the kernel's with explicit padding, which TensorFlow computes without oneDNN.
    """
    side, strides = kernel.shape[0], [1, stride, stride, 1]
    if not train or (side, stride) == (3, 1):
        return tf.nn.depthwise_conv2d_native(net, kernel, strides, "SAME")

    @tf.custom_gradient
    def convolve(net: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[..., list[tf.Tensor]]]:
        def gradients(upstream: tf.Tensor) -> list[tf.Tensor]:
            inputs, weights, upstream = (tf.cast(each, tf.float32) for each in (net, kernel, upstream))
            totals = (side - 1 - (length - 1) % stride for length in net.shape[1:3])
            padding = [[0, 0], *([total // 2, total - total // 2] for total in totals), [0, 0]]
            both = (
                tf.nn.depthwise_conv2d_backprop_input(net.shape, weights, upstream, strides, "SAME"),
                tf.nn.depthwise_conv2d_backprop_filter(inputs, kernel.shape, upstream, strides, padding),
            )
            return [tf.cast(each, net.dtype) for each in both]

        return tf.nn.depthwise_conv2d_native(net, kernel, strides, "SAME"), gradients

    return convolve(net, kernel)

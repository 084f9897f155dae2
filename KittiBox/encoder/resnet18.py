"""ResNet-18 (He, Zhang, Ren and Sun, 2016), for training on a CPU. The original has no such file.

Batch norm is frozen and folded into the kernels, so a batch may be small and inference does the same as training.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from KittiBox.encoder.features import compute_type, feature_dict
from KittiBox.encoder.resnet_weights import TORCHVISION_EPSILON
from KittiBox.encoder.torchvision_weights import MEAN, STD, HubWeights
from KittiBox.optimizer.averaging import averaged_variable
from KittiBox.settings import RESNET18_KEYS
from tensorvision.hypes import Hypes, check_keys, lookup
from tensorvision.initial_values import loaded_initializer
from tensorvision.tf1 import tf

REPOSITORY = "timm/resnet18.a1_in1k"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
WIDTHS = (64, 128, 256, 512)


def check_hypes(hypes: Hypes) -> None:
    """Refuse hypes that lack what this encoder reads."""
    check_keys(hypes, RESNET18_KEYS)


def inference(hypes: Hypes, images: tf.Tensor, train: bool = True) -> dict[str, tf.Tensor]:
    """``early_feat``, ``middle_feat`` and ``deep_feat`` (strides 8, 16 and 32) of RGB images, 0 to 255."""
    own_file = Path(hypes["dirs"]["data_dir"], "weights", "resnet18.safetensors")
    weights = HubWeights(REPOSITORY, REVISION, own_file) if hypes["load_pretrained"] else None
    frozen = len(WIDTHS) if lookup(hypes, "solver.freeze_encoder") else lookup(hypes, "arch.frozen_stages", 1)
    stages = []
    with tf.variable_scope("resnet18"):
        net = tf.cast(images - MEAN.astype(np.float32), compute_type(hypes))
        net = _Layers(hypes, weights, train, trainable=False).convolution(net, "conv1", "bn1", 64, 7, 2)
        net = tf.nn.max_pool(tf.nn.relu(net), 3, 2, "SAME")
        blocks = lookup(hypes, "arch.blocks", [2, 2, 2, 2])
        for stage, (count, width) in enumerate(zip(blocks, WIDTHS, strict=True), 1):
            layers = _Layers(hypes, weights, train, trainable=stage > frozen)
            for block in range(count):
                net = layers.block(net, f"layer{stage}.{block}", width)
            stages.append(net)
    return feature_dict(hypes, stages[3], stages[1], stages[2])


def folded(weights: HubWeights, convolution: str, norm: str) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and biases that do the work of a convolution and its batch norm."""
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + TORCHVISION_EPSILON)
    kernel = weights[f"{convolution}.weight"] * gain
    if convolution == "conv1":
        kernel /= STD[:, None]
    return kernel, weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain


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
        kernel_start, biases_start = tf.variance_scaling_initializer(), tf.zeros_initializer()
        if weights := self.weights:
            kernel_start = loaded_initializer(lambda: folded(weights, name, norm)[0])
            biases_start = loaded_initializer(lambda: folded(weights, name, norm)[1])
        with tf.variable_scope(name):
            kernel = self._variable("kernel", [side, side, net.shape[3], channels], kernel_start)
            biases = self._variable("biases", [channels], biases_start)
            padding = "SAME"
            if (side, stride) == (3, 2):  # SAME would centre it one pixel away from its shortcut
                net, padding = tf.pad(net, [[0, 0], [1, 1], [1, 1], [0, 0]]), "VALID"
            net = tf.nn.conv2d(net, tf.cast(kernel, net.dtype), stride, padding)
            return tf.nn.bias_add(net, tf.cast(biases, net.dtype))

    def _variable(self, name: str, shape: list[int], initializer: Callable[..., tf.Tensor]) -> tf.Variable:
        if self.trainable:
            return averaged_variable(self.hypes, name, shape, initializer, self.train)
        return tf.get_variable(name, shape, initializer=initializer, trainable=False)

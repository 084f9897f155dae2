"""FCN8 (Long, Shelhamer and Darrell, 2015) on VGG16 (Simonyan and Zisserman, 2014).

Follows ``fcn8_vgg.py`` of MarvinTeichmann/tensorflow-fcn (MIT licence).
"""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from KittiBox.tensorflow_fcn.vgg_weights import BIAS, KERNEL, MEAN_BGR, VggWeights
from tensorvision.initial_values import loaded_initializer
from tensorvision.tf1 import tf

BLOCKS = ((2, 64), (2, 128), (3, 256), (3, 512), (3, 512))  # convolutions, channels
IMAGENET_CLASSES = 1000
UNUSED_DECAY = "fc_wlosses"  # the original's collection for decay that no loss includes


class FCN8VGG:
    """The net. ``build`` makes each layer an attribute: ``conv1_1``, ``pool1``, ... ``upscore32``.

    Running the variables' initializers reads ``vgg16_npy_path`` if that file exists, and otherwise
    torchvision's VGG16 from Hugging Face. Building opens no file.

    Attributes:
        wd: The weight decay.
        dtype: The type that the layers compute in (not in the original). Variables are always float32.
    """

    def __init__(self, vgg16_npy_path: str | os.PathLike[str] | None = None) -> None:
        self.wd = 5e-4
        self.dtype = tf.float32
        self._weights = VggWeights(Path(vgg16_npy_path or "vgg16.npy"))
        self._summarise = False

    if TYPE_CHECKING:

        def __getattr__(self, layer: str) -> tf.Tensor: ...

    def build(
        self,
        rgb: tf.Tensor,
        train: bool = False,
        num_classes: int = 20,
        random_init_fc8: bool = False,
        debug: bool = False,
    ) -> None:
        """Build the layers on ``rgb``: batch x height x width x 3, float32 from 0 to 255.

        Args:
            train: Adds dropout and the summaries.
            num_classes: The channels of the score layers.
            random_init_fc8: Start ``score_fr`` at random, not from ImageNet's classes averaged in runs.
            debug: Print the shapes of the input and the pools whenever they are run.
        """
        self._summarise = train and not tf.get_variable_scope().reuse
        rgb = tf.convert_to_tensor(rgb)
        rgb.set_shape([None, None, None, 3])  # old scripts give a placeholder without a shape
        with tf.name_scope("Processing"):
            red, green, blue = tf.split(rgb, 3, 3)
            net = tf.concat([blue - MEAN_BGR[0], green - MEAN_BGR[1], red - MEAN_BGR[2]], 3)
        net = _print_shape(tf.cast(net, self.dtype), debug)

        for block, (convolutions, channels) in enumerate(BLOCKS, 1):
            for index in range(1, convolutions + 1):
                net = self._convolution(net, f"conv{block}_{index}", channels)
                setattr(self, f"conv{block}_{index}", net)
            net = _print_shape(tf.nn.max_pool(net, 2, 2, "SAME", name=f"pool{block}"), debug)
            setattr(self, f"pool{block}", net)

        self.fc6 = self._dense(net, "fc6", 7, train)
        self.fc7 = self._dense(self.fc6, "fc7", 1, train)
        if random_init_fc8:
            self.score_fr = self._score(self.fc7, "score_fr", num_classes, (2 / 4096) ** 0.5)
        else:
            self.score_fr = self._imagenet_score(self.fc7, num_classes)
        self.pred = tf.argmax(self.score_fr, 3)

        self.upscore2 = self._upscore(self.score_fr, "upscore2", tf.shape(self.pool4), stride=2)
        self.score_pool4 = self._score(self.pool4, "score_pool4", num_classes, 0.001)
        self.fuse_pool4 = tf.add(self.upscore2, self.score_pool4)
        self.upscore4 = self._upscore(self.fuse_pool4, "upscore4", tf.shape(self.pool3), stride=2)
        self.score_pool3 = self._score(self.pool3, "score_pool3", num_classes, 0.0001)
        self.fuse_pool3 = tf.add(self.upscore4, self.score_pool3)
        self.upscore32 = self._upscore(self.fuse_pool3, "upscore32", tf.shape(rgb), stride=8)
        self.pred_up = tf.argmax(self.upscore32, 3)

    def _convolution(self, net: tf.Tensor, name: str, channels: int) -> tf.Tensor:
        with tf.variable_scope(name):
            shape = [3, 3, int(net.shape[3]), channels]
            kernel = self._kernel("filter", shape, self._pretrained(name, KERNEL, shape))
            net = self._affine(net, kernel, self._pretrained(name, BIAS, [channels]))
            return self._activations(tf.nn.relu(net))

    def _dense(self, net: tf.Tensor, name: str, side: int, train: bool) -> tf.Tensor:
        with tf.variable_scope(name):
            shape = [side, side, int(net.shape[3]), 4096]
            kernel = self._kernel("weights", shape, self._pretrained(name, KERNEL, shape), UNUSED_DECAY)
            net = self._affine(net, kernel, self._pretrained(name, BIAS, [4096]))
            net = self._activations(tf.nn.relu(net))
        return tf.nn.dropout(net, rate=0.5) if train else net

    def _score(self, net: tf.Tensor, name: str, classes: int, stddev: float) -> tf.Tensor:
        with tf.variable_scope(name):
            shape = [1, 1, int(net.shape[3]), classes]
            kernel = self._kernel("weights", shape, tf.truncated_normal_initializer(stddev=stddev))
            return self._activations(self._affine(net, kernel, tf.constant_initializer(0.0)))

    def _imagenet_score(self, net: tf.Tensor, classes: int) -> tf.Tensor:
        weights = self._weights

        def averaged(part: int, *shape: int) -> np.ndarray:
            run = IMAGENET_CLASSES // classes
            columns = weights.read("fc8", part, [*shape, IMAGENET_CLASSES])[..., : classes * run]
            return columns.reshape(*shape, classes, run).mean(axis=-1)

        with tf.variable_scope("score_fr"):
            start = loaded_initializer(partial(averaged, KERNEL, 1, 1, 4096))
            kernel = self._kernel("weights", [1, 1, 4096, classes], start, UNUSED_DECAY)
            return self._activations(self._affine(net, kernel, loaded_initializer(partial(averaged, BIAS))))

    def _upscore(self, net: tf.Tensor, name: str, like: tf.Tensor, stride: int) -> tf.Tensor:
        classes, side = int(net.shape[3]), 2 * stride
        ramp = 1 - np.abs(np.arange(side) - (side - 1) / 2) / (side / 2)
        bilinear = np.einsum("h,w,oi->hwoi", ramp, ramp, np.eye(classes))
        with tf.variable_scope(name):
            shape = tf.stack([like[0], like[1], like[2], classes])
            start = tf.constant_initializer(bilinear)
            kernel = self._kernel("up_filter", list(bilinear.shape), start, UNUSED_DECAY)
            net = tf.nn.conv2d_transpose(net, kernel, shape, [1, stride, stride, 1], "SAME")
        net.set_shape([None, None, None, classes])
        return self._activations(net)

    def _pretrained(self, layer: str, part: int, shape: list[int]) -> Any:
        return loaded_initializer(partial(self._weights.read, layer, part, shape))

    def _affine(self, net: tf.Tensor, kernel: tf.Tensor, bias_initializer: Any) -> tf.Tensor:
        net = tf.nn.conv2d(net, kernel, [1, 1, 1, 1], "SAME")
        biases = tf.get_variable("biases", [kernel.shape[3]], initializer=bias_initializer)
        return tf.nn.bias_add(net, self._use(biases))

    def _kernel(
        self, name: str, shape: list[int], initializer: Any, decay: str = tf.GraphKeys.REGULARIZATION_LOSSES
    ) -> tf.Tensor:
        kernel = tf.get_variable(name, shape, initializer=initializer)
        if not tf.get_variable_scope().reuse:
            norm = tf.nn.l2_loss(kernel)
            with tf.name_scope("weight_loss") as scope:
                tf.add_to_collection(decay, tf.multiply(norm, self.wd, name=scope))
        return self._use(kernel)

    def _use(self, variable: tf.Variable) -> tf.Tensor:
        if self._summarise:
            name = variable.op.name
            with tf.name_scope("summaries"):
                mean = tf.reduce_mean(variable, _all_axes(variable))
                tf.summary.scalar(f"{name}/mean", mean)
                with tf.name_scope("stddev"):
                    spread = tf.sqrt(tf.reduce_sum(tf.square(variable - mean)))
                tf.summary.scalar(f"{name}/sttdev", spread)  # the original's spelling, and its sum
                tf.summary.scalar(f"{name}/max", tf.reduce_max(variable, _all_axes(variable)))
                tf.summary.scalar(f"{name}/min", tf.reduce_min(variable, _all_axes(variable)))
                tf.summary.histogram(name, variable)
        return tf.cast(tf.convert_to_tensor(variable), self.dtype)

    def _activations(self, net: tf.Tensor) -> tf.Tensor:
        if self._summarise:
            tf.summary.histogram(f"{net.op.name}/activations", net)
            tf.summary.scalar(f"{net.op.name}/sparsity", tf.nn.zero_fraction(net))
        return net


def _all_axes(variable: tf.Variable) -> tf.Tensor:
    """What TensorFlow 1 built for a variable's reduction without axes."""
    return tf.range(0, tf.rank(variable))


def _print_shape(net: tf.Tensor, debug: bool) -> tf.Tensor:
    if not debug:
        return net
    with tf.control_dependencies([tf.print(f"Shape of {net.op.name}:", tf.shape(net))]):
        return tf.identity(net)

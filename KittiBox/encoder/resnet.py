"""The ResNet encoder (He, Zhang, Ren and Sun, 2015).

Follows ``encoder/resnet.py`` of MarvinTeichmann/KittiBox (MIT licence).
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from KittiBox.plugin import (
    FLAG,
    Hypes,
    Key,
    compute_type,
    feature_dict,
    initialize,
    one_of,
    resnet_weights,
    tf,
)

KEYS = {
    "arch.layers": Key(one_of(50, 101, 152)),
    "use_moving_average_bn": Key(FLAG),
    "load_pretrained": Key(FLAG),
}
BLOCKS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
WIDTHS = (64, 128, 256, 512)
WEIGHT_DECAY = 4e-5
AVERAGE_DECAY = 0.998
VARIABLES = "resnet_variables"


def inference(hypes: Hypes, images: tf.Tensor, train: bool = True) -> dict[str, tf.Tensor]:
    """``deep_feat`` (scale5) and ``early_feat`` (scale3) of a batch of RGB images, 0 to 255."""
    red, green, blue = tf.split(images * resnet_weights.INPUT_SCALE, 3, 3)
    net = tf.concat([blue, green, red], 3) - resnet_weights.MEAN_BGR
    is_training = tf.constant(True, name="is_training") if train else None
    layers = _Layers(is_training, hypes["use_moving_average_bn"], compute_type(hypes))

    with tf.variable_scope("scale1"):
        net = tf.nn.relu(layers.convolution(net, 64, side=7, stride=2))
    scales = {}
    for scale, (blocks, width) in enumerate(zip(BLOCKS[hypes["arch"]["layers"]], WIDTHS, strict=True), 2):
        with tf.variable_scope(f"scale{scale}"):
            if scale == 2:
                net = tf.nn.max_pool(net, 3, 2, "SAME")
            for block in range(1, blocks + 1):
                with tf.variable_scope(f"block{block}"):
                    net = layers.block(net, width, stride=2 if block == 1 and scale > 2 else 1)
        scales[scale] = net
    start = functools.partial(_initialize, pretrained=hypes["load_pretrained"])
    hypes.update(init_function=start, restore=tf.get_collection(VARIABLES))
    return feature_dict(hypes, scales[5], scales[3])


@dataclass(frozen=True)
class _Layers:
    is_training: tf.Tensor | None  # the original's constant; None builds for inference alone
    use_averages: bool
    dtype: tf.DType

    def block(self, net: tf.Tensor, width: int, stride: int) -> tf.Tensor:
        shortcut = net
        with tf.variable_scope("a"):
            net = tf.nn.relu(self.convolution(net, width, side=1, stride=stride))
        with tf.variable_scope("b"):
            net = tf.nn.relu(self.convolution(net, width, side=3))
        with tf.variable_scope("c"):
            net = self.convolution(net, 4 * width, side=1)
        if stride != 1 or shortcut.shape[3] != 4 * width:
            with tf.variable_scope("shortcut"):
                shortcut = self.convolution(shortcut, 4 * width, side=1, stride=stride)
        return tf.nn.relu(net + shortcut)

    def convolution(self, net: tf.Tensor, channels: int, side: int, stride: int = 1) -> tf.Tensor:
        """A convolution in ``dtype``, and its batch norm, whose statistics need float32."""
        shape = [side, side, net.shape[3], channels]
        kernel = _variable("weights", shape, tf.truncated_normal_initializer(stddev=0.1))
        if not tf.get_variable_scope().reuse:
            _add_weight_decay(kernel)
        kernel = tf.cast(tf.convert_to_tensor(kernel), self.dtype)
        net = tf.nn.conv2d(tf.cast(net, self.dtype), kernel, [1, stride, stride, 1], "SAME")
        return self._batch_norm(tf.cast(net, tf.float32), channels)

    def _batch_norm(self, net: tf.Tensor, channels: int) -> tf.Tensor:
        beta = _variable("beta", [channels], tf.zeros_initializer())
        gamma = _variable("gamma", [channels], tf.ones_initializer())
        averages = (
            _variable("moving_mean", [channels], tf.zeros_initializer(), trainable=False),
            _variable("moving_variance", [channels], tf.ones_initializer(), trainable=False),
        )
        mean, variance = self._statistics(net, averages)
        return tf.nn.batch_normalization(net, mean, variance, beta, gamma, resnet_weights.EPSILON)

    def _statistics(self, net: tf.Tensor, averages: tuple[Any, Any]) -> tuple[Any, Any]:
        if self.is_training is None:
            return averages if self.use_averages else _moments(net)
        # It has no public name. Imported here, it comes after tensorvision.tf1 has quietened TensorFlow.
        from tensorflow.python.training.moving_averages import assign_moving_average

        moments = _moments(net)
        updates = [
            assign_moving_average(*pair, AVERAGE_DECAY) for pair in zip(averages, moments, strict=True)
        ]
        if not self.use_averages:
            return moments
        for update in updates:
            tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
        return tf.cond(self.is_training, lambda: moments, lambda: averages)


def _moments(net: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each channel's mean and variance, in two passes as recorded; ``tf.nn.moments`` now expands otherwise."""
    axes = [0, 1, 2]
    with tf.name_scope("moments"):
        mean = tf.reduce_mean(net, axes, keepdims=True, name="mean")
        squares = tf.squared_difference(net, tf.stop_gradient(mean))
        variance = tf.reduce_mean(squares, axes, keepdims=True, name="variance")
        return tf.squeeze(mean, axes), tf.squeeze(variance, axes)


def _add_weight_decay(kernel: tf.Variable) -> None:
    # Given to get_variable, a regulariser is now built three times over, under other names.
    with tf.name_scope(f"{kernel.op.name}/Regularizer/l2_regularizer/") as scope:
        decay = tf.multiply(tf.constant(WEIGHT_DECAY, name="scale"), tf.nn.l2_loss(kernel), name=scope)
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, decay)


def _variable(name: str, shape: list[int], initializer: Any, trainable: bool = True) -> tf.Variable:
    collections = [tf.GraphKeys.GLOBAL_VARIABLES, VARIABLES]
    return tf.get_variable(name, shape, initializer=initializer, collections=collections, trainable=trainable)


def _initialize(hypes: Hypes, pretrained: bool) -> None:
    """Initialise all variables in the default session: the encoder's, if wanted, to ImageNet's weights."""
    values = {}
    if pretrained:
        shapes = {variable.op.name: variable.shape.as_list() for variable in hypes["restore"]}
        data_dir = Path(hypes["dirs"]["data_dir"])
        values = resnet_weights.pretrained_values(data_dir, hypes["arch"]["layers"], shapes)
    initialize(tf.get_default_session(), values)

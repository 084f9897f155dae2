"""A face net for inference alone: the layers of its `Architecture`, with the weights as constants."""

from collections.abc import Callable

import numpy as np

from tensorvision.tf1 import tf
from train_models.architectures import POOL_STRIDE, Conv, Pool
from train_models.weights import NetWeights

Prelu = Callable[[tf.Tensor, np.ndarray], tf.Tensor]


def portable_prelu(inputs: tf.Tensor, alphas: np.ndarray) -> tf.Tensor:
    """PReLU in the form that converters recognise."""
    return tf.nn.relu(inputs) + tf.nn.relu(-inputs) * -alphas


def fast_prelu(inputs: tf.Tensor, alphas: np.ndarray) -> tf.Tensor:
    """PReLU in the fewest passes. A 1×1 depthwise convolution is three times as fast as a broadcast product."""

    def scaled(values: tf.Tensor, factors: np.ndarray) -> tf.Tensor:
        if values.shape.rank == 2:
            return values * factors
        return tf.nn.depthwise_conv2d(values, factors.reshape(1, 1, -1, 1), [1, 1, 1, 1], "VALID")

    if (alphas <= 1).all():
        return tf.maximum(scaled(inputs, alphas), inputs)
    return scaled(tf.minimum(inputs, 0.0), alphas - 1) + inputs


def build_features(
    inputs: tf.Tensor,
    weights: NetWeights,
    prelu: Prelu,
    before_pool: Callable[[tf.Tensor], tf.Tensor] = lambda net: net,
) -> tf.Tensor:
    """Everything below the heads, from normalised N×H×W×3 BGR."""
    architecture, variables = weights.architecture, weights.variables
    net, postponed = inputs, None
    for layer, following in zip(architecture.trunk, [*architecture.trunk[1:], None], strict=True):
        with tf.name_scope(layer.name):
            if isinstance(layer, Conv):
                net = linear(net, variables[f"{layer.name}/weights"], variables[f"{layer.name}/biases"])
                alphas = variables[f"{layer.name}/alphas"]
                # A PReLU that never falls gives the same after the pool, on a quarter of the values.
                postponed = alphas if isinstance(following, Pool) and (alphas >= 0).all() else None
                if postponed is None:
                    net = prelu(net, alphas)
            else:
                net = tf.nn.max_pool2d(before_pool(net), layer.kernel, POOL_STRIDE, layer.padding)
                if postponed is not None:
                    net = prelu(net, postponed)
    if not architecture.dense_units:
        return net
    with tf.name_scope("fc1"):
        matrix = variables["fc1/weights"]
        net = linear(tf.reshape(net, [-1, len(matrix)]), matrix, variables["fc1/biases"])
        return prelu(net, variables["fc1/alphas"]) if architecture.dense_prelu else tf.nn.relu(net)


def linear(inputs: tf.Tensor, weights: np.ndarray, biases: np.ndarray) -> tf.Tensor:
    """A VALID convolution or a dense layer, by the rank of its weights."""
    product = tf.nn.conv2d(inputs, weights, 1, "VALID") if weights.ndim == 4 else tf.matmul(inputs, weights)
    return tf.nn.bias_add(product, biases)

"""A face net for inference alone: the layers of its `Architecture`, with the weights as constants.

Either form of PReLU here gives the same bits as the training graph's.
"""

from collections.abc import Callable

import numpy as np

from tensorvision.tf1 import tf
from train_models.nets.architectures import POOL_STRIDE, Conv, Pool
from train_models.weights import NetWeights

Step = Callable[[tf.Tensor], tf.Tensor]
# Applies PReLU with the given alphas, and then a pool (or `unchanged`).
Activation = Callable[[tf.Tensor, np.ndarray, Step], tf.Tensor]


def unchanged(inputs: tf.Tensor) -> tf.Tensor:
    return inputs


def portable_prelu(inputs: tf.Tensor, alphas: np.ndarray, pool: Step) -> tf.Tensor:
    """PReLU in the form that converters recognise."""
    return pool(tf.nn.relu(inputs) + tf.constant(-alphas) * tf.nn.relu(-inputs))


def fast_prelu(inputs: tf.Tensor, alphas: np.ndarray, pool: Step) -> tf.Tensor:
    """PReLU as `max(x, alpha * x)`, or `min` where alpha is above 1.

    Whatever never falls can wait until after the pool, where there are a quarter of the values.
    """
    gentle, steep = np.minimum(alphas, 1), np.maximum(alphas, 1)
    if (alphas < 0).any():
        net = pool(tf.maximum(_scaled(inputs, gentle), inputs))
    else:
        net = pool(inputs)
        net = tf.maximum(_scaled(net, gentle), net)
    return tf.minimum(_scaled(net, steep), net) if (alphas > 1).any() else net


def _scaled(inputs: tf.Tensor, factors: np.ndarray) -> tf.Tensor:
    if inputs.shape.rank == 2:
        return inputs * factors
    # Twice as fast as the broadcast product.
    return tf.nn.depthwise_conv2d(inputs, factors.reshape(1, 1, -1, 1), [1, 1, 1, 1], "VALID")


def build_features(
    inputs: tf.Tensor, weights: NetWeights, activation: Activation, before_pool: Step = unchanged
) -> tf.Tensor:
    """Everything below the heads, from normalised N×H×W×3 BGR."""
    architecture, variables = weights.architecture, weights.variables

    def layer(net: tf.Tensor, scope: str, pool: Step) -> tf.Tensor:
        with tf.name_scope(scope):
            net = linear(net, variables[f"{scope}/weights"], variables[f"{scope}/biases"])
            alphas = variables.get(f"{scope}/alphas")
            return tf.nn.relu(net) if alphas is None else activation(net, alphas, pool)

    def pooling(kernel: int, padding: str) -> Step:
        return lambda net: tf.nn.max_pool2d(before_pool(net), kernel, POOL_STRIDE, padding)

    net = inputs
    for conv, after in zip(architecture.trunk, [*architecture.trunk[1:], None], strict=True):
        if isinstance(conv, Conv):
            net = layer(
                net, conv.name, pooling(after.kernel, after.padding) if isinstance(after, Pool) else unchanged
            )
    if architecture.dense_units:
        net = layer(tf.reshape(net, [-1, len(variables["fc1/weights"])]), "fc1", unchanged)
    return net


def linear(inputs: tf.Tensor, weights: np.ndarray, biases: np.ndarray) -> tf.Tensor:
    """A VALID convolution or a dense layer, by the rank of its weights."""
    product = tf.nn.conv2d(inputs, weights, 1, "VALID") if weights.ndim == 4 else tf.matmul(inputs, weights)
    return tf.nn.bias_add(product, biases)

"""A face net for inference alone: the layers of its `Architecture`, with the weights as constants.

Either form of PReLU here gives the same bits as the training graph's.
"""

from collections.abc import Callable

import numpy as np

from tensorvision.tf1 import tf
from train_models.mtcnn_model import activation_of
from train_models.nets.architectures import Conv, Dense, Pool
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

    def layer(net: tf.Tensor, each: Conv | Dense, pool: Step) -> tf.Tensor:
        with tf.name_scope(each.name):
            window = (each.stride, each.padding) if isinstance(each, Conv) else ()
            net = linear(net, variables[f"{each.name}/weights"], variables[f"{each.name}/biases"], *window)
            if each.activation == "prelu":
                return activation(net, variables[f"{each.name}/alphas"], pool)
            return pool((activation_of(each) or unchanged)(net))

    def pooling(pool: Pool) -> Step:
        function = tf.nn.max_pool2d if pool.kind == "max" else tf.nn.avg_pool2d
        return lambda net: function(before_pool(net), pool.kernel, pool.stride, pool.padding)

    net = inputs
    for each in architecture.trunk:
        net = layer(net, each, unchanged) if isinstance(each, Conv) else pooling(each)(net)
    if architecture.name != "PNet":
        net = tf.reshape(net, [-1, net.shape[1:].num_elements()])
    for dense in architecture.dense or ():
        net = layer(net, dense, unchanged)
    return net


def linear(
    inputs: tf.Tensor, weights: np.ndarray, biases: np.ndarray, stride: int = 1, padding: str = "VALID"
) -> tf.Tensor:
    """A convolution or a dense layer, by the rank of its inputs."""
    if inputs.shape.rank == 4:
        return tf.nn.bias_add(tf.nn.conv2d(inputs, weights, stride, padding), biases)
    return tf.nn.bias_add(tf.matmul(inputs, weights.reshape(weights.shape[-2:])), biases)

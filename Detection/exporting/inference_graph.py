"""A face net in TensorFlow, for inference alone: the layers of its `Architecture`, with the weights as constants."""

import numpy as np

from tensorvision.tf1 import tf
from train_models.mtcnn_model import activation_of
from train_models.nets.architectures import Conv, Dense
from train_models.nets.net_weights import NetWeights


def build_features(inputs: tf.Tensor, weights: NetWeights) -> tf.Tensor:
    """Everything below the heads, from normalised N×H×W×3 BGR."""
    architecture, variables = weights.architecture, weights.variables

    def layer(net: tf.Tensor, each: Conv | Dense) -> tf.Tensor:
        with tf.name_scope(each.name):
            window = (each.stride, each.padding) if isinstance(each, Conv) else ()
            net = linear(net, variables[f"{each.name}/weights"], variables[f"{each.name}/biases"], *window)
            if each.activation == "prelu":  # In the form that converters recognise.
                return tf.nn.relu(net) + tf.constant(-variables[f"{each.name}/alphas"]) * tf.nn.relu(-net)
            return activation(net) if (activation := activation_of(each)) else net

    net = inputs
    for each in architecture.trunk:
        if isinstance(each, Conv):
            net = layer(net, each)
        else:
            pool = tf.nn.max_pool2d if each.kind == "max" else tf.nn.avg_pool2d
            net = pool(net, each.kernel, each.stride, each.padding)
    if architecture.name != "PNet":
        net = tf.reshape(net, [-1, net.shape[1:].num_elements()])
    for dense in architecture.dense or ():
        net = layer(net, dense)
    return net


def linear(
    inputs: tf.Tensor, weights: np.ndarray, biases: np.ndarray, stride: int = 1, padding: str = "VALID"
) -> tf.Tensor:
    """A convolution or a dense layer, by the rank of its inputs."""
    if inputs.shape.rank == 4:
        return tf.nn.bias_add(tf.nn.conv2d(inputs, weights, stride, padding), biases)
    return tf.nn.bias_add(tf.matmul(inputs, weights.reshape(weights.shape[-2:])), biases)

"""The arch plug-in."""

import tensorflow.compat.v1 as tf


def inference(hypes, images, train=True):
    kernel, biases = tf.get_variable("kernel", [3, 3, 3, 8]), tf.get_variable("biases", [8])
    return tf.nn.relu(tf.nn.conv2d(images / 64 - 1.5, kernel, 1, "SAME") + biases)

"""The solver plug-in."""

import tensorflow.compat.v1 as tf


def get_learning_rate(hypes, step):
    return hypes["solver"]["learning_rate"]


def training(hypes, losses, global_step, learning_rate):
    return tf.train.AdamOptimizer(learning_rate).minimize(losses["total_loss"], global_step)

"""The objective plug-in."""

import tensorflow.compat.v1 as tf


def decoder(hypes, logits, train):
    scores = tf.nn.conv2d(logits, tf.get_variable("scores", [1, 1, 8, 2]), 1, "SAME")
    return {"scores": scores, "classes": tf.argmax(scores, 3, output_type=tf.int32)}


def loss(hypes, decoded_logits, labels):
    return {"total_loss": tf.losses.sparse_softmax_cross_entropy(labels, decoded_logits["scores"])}


def evaluation(hypes, images, labels, decoded_logits, losses, global_step):
    return [("Accuracy", tf.reduce_mean(tf.cast(tf.equal(decoded_logits["classes"], labels), tf.float32)))]

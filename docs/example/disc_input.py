"""The input plug-in."""

import threading

import discs
import numpy as np
import tensorflow.compat.v1 as tf


def create_queues(hypes, phase):
    return tf.FIFOQueue(32, [tf.float32, tf.int32], [[discs.SIDE, discs.SIDE, 3], [discs.SIDE, discs.SIDE]])


def inputs(hypes, q, phase):
    return q.dequeue_many(hypes["solver"]["batch_size"])


def start_enqueuing_threads(hypes, q, phase, sess):
    image, mask = tf.placeholder(tf.float32), tf.placeholder(tf.int32)
    enqueue, generator = q.enqueue([image, mask]), np.random.default_rng(0)

    def feed():
        while True:  # until the frame closes the queue
            sess.run(enqueue, dict(zip((image, mask), discs.draw(generator), strict=True)))

    threading.Thread(target=feed, daemon=True).start()

"""The step that Muon (Jordan and others, 2024) is made of: a matrix with its singular values evened out."""

import functools

import numpy as np

from tensorvision.tf1 import tf

# The paper's polynomial, which draws singular values below 1 to between about 0.7 and 1.2.
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5


def orthogonalised(matrices: tf.Tensor, dtype: tf.DType = tf.float32, at_once: int = 1) -> tf.Tensor:
    """A stack of matrices with the same singular vectors, and singular values near 1.

    `at_once` iterations, 1 or all, are made on the Gram matrix alone. That halves the work for an oblong matrix,
    but needs float32.
    """
    _, rows, columns = matrices.shape.as_list()
    wide, (linear, cubic, quintic) = rows <= columns, NEWTON_SCHULZ
    identity = tf.constant(linear * np.eye(min(rows, columns)), dtype)
    result = tf.cast(tf.nn.l2_normalize(matrices, [1, 2], epsilon=1e-30), dtype)
    for _ in range(ITERATIONS // at_once):
        gram = tf.matmul(result, result, transpose_a=not wide, transpose_b=wide)
        factors: list[tf.Tensor] = []
        for _ in range(at_once):
            if factors:
                gram = factors[-1] @ gram @ factors[-1]
            factors.append(identity + cubic * gram + quintic * tf.matmul(gram, gram))
        factor = functools.reduce(tf.matmul, factors[::-1] if wide else factors)
        result = tf.matmul(factor, result) if wide else tf.matmul(result, factor)
    return tf.cast(result, tf.float32)

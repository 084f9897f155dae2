"""Muon (Jordan and others, 2024), for nets whose batch norm is folded into their kernels.

A kernel moves along its momentum with all singular values made about equal. Folding leaves each output channel with
a scale of its own, so each moves in proportion to the size that it started with. Biases move as in Adam.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tensorvision.tf1 import tf
from tensorvision.training.orthogonal import orthogonalised

Pair = tuple[tf.Tensor, tf.Variable]  # a gradient and its variable

MOMENTUM = 0.9
# A step changes a kernel by this many times the rate, as a share of its size. Adam's rates then suit both.
RELATIVE_STEP = 4.0


class MuonOptimizer(tf.train.AdamOptimizer):
    """``dtype`` is that of the matrix products, for which bfloat16 is exact enough."""

    def __init__(self, learning_rate: tf.Tensor, epsilon: float, dtype: tf.DType = tf.float32) -> None:
        super().__init__(learning_rate, epsilon=epsilon)
        self._rate, self._dtype = learning_rate, dtype

    def apply_gradients(self, grads_and_vars: Iterable[Pair], global_step: tf.Variable) -> tf.Operation:
        """The op that makes one update and counts the step."""
        others: list[Pair] = []
        by_shape: dict[tuple[int, int], list[Pair]] = defaultdict(list)
        for gradient, variable in grads_and_vars:
            is_kernel = variable.shape.rank == 4
            (by_shape[_matrix_shape(variable)] if is_kernel else others).append((gradient, variable))
        with tf.name_scope("Muon"):
            updates = [op for shape, pairs in by_shape.items() for op in self._moved(shape, pairs)]
        with tf.control_dependencies(updates):
            return super().apply_gradients(others, global_step)

    def _moved(self, shape: tuple[int, int], pairs: Sequence[Pair]) -> list[tf.Operation]:
        """Kernels of one shape are worked on as one stack, since an op costs more than their arithmetic."""
        gradients, kernels = (tf.reshape(tf.stack(each), [-1, *shape]) for each in zip(*pairs, strict=True))
        name = pairs[0][1].op.name
        momenta = _slot(f"{name}/Muon", [len(pairs), *shape])
        sizes = _slot(f"{name}/Muon_sizes", [len(pairs), 1, shape[1]])
        sizes = tf.cond(
            tf.reduce_any(sizes > 0),
            sizes.read_value,
            lambda sizes=sizes: tf.assign(
                sizes, tf.sqrt(tf.reduce_mean(tf.square(kernels), 1, keepdims=True))
            ),
        )
        momenta = tf.assign(momenta, MOMENTUM * momenta + gradients)
        directions = orthogonalised((gradients + MOMENTUM * momenta) * sizes, self._dtype)
        steps = tf.reshape(directions * sizes, [len(pairs), -1])
        rate = self._rate * (RELATIVE_STEP * max(shape) ** 0.5)
        return [
            tf.raw_ops.ApplyGradientDescent(
                var=kernel._ref(), alpha=rate, delta=tf.reshape(step, kernel.shape)
            ).op
            for (_, kernel), step in zip(pairs, tf.unstack(steps), strict=True)
        ]


def _matrix_shape(kernel: tf.Variable) -> tuple[int, int]:
    """A column for each output channel. A depthwise kernel has its channels on the third axis."""
    height, width, inputs, outputs = kernel.shape.as_list()
    return (height * width, inputs) if outputs == 1 and height > 1 else (height * width * inputs, outputs)


def _slot(name: str, shape: list[int]) -> tf.Variable:
    with tf.control_dependencies(None):
        return tf.get_variable(name, shape, initializer=tf.zeros_initializer(), trainable=False)

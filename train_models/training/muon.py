"""Muon (Jordan and others, 2024) for the face nets, from outside the recorded graph.

The graph makes its momentum update. Each kernel is then set to where it would be had it moved along that momentum
with the singular values evened out. This needs no state of its own, so checkpoints stay the original's.
"""

import contextlib
from collections.abc import Iterator

import numpy as np

from tensorvision.tf1 import bind, tf
from tensorvision.training.orthogonal import ITERATIONS, orthogonalised
from train_models.training.graph import MOMENTUM

# Times the rate: the root mean square of a step's changes, and the share by which the step shrinks a kernel.
STEP_SIZE, DECAY = 0.06, 0.015
_SMALL = (144, 32)  # Matrices up to this size take less time than their ops take to start.


class Muon:
    """Moves the kernels of the training graph in `sess`. It computes in a session of its own, with `config`."""

    def __init__(self, sess: tf.Session, config: tf.ConfigProto) -> None:
        variables = {each.op.name: each for each in sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)}
        kernels = [each for each in variables.values() if each.trainable and each.shape.rank > 1]
        momenta = [variables[f"{kernel.op.name}/Momentum"] for kernel in kernels]
        self._state, self._momenta = (
            bind(sess, [], [each.value() for each in group], inline=True)
            for group in (kernels + momenta, momenta)
        )
        assignments = [kernel.initializer for kernel in kernels]
        self._assign = bind(sess, [each.inputs[1] for each in assignments], [], assignments, inline=True)
        self._helper = tf.Session(graph=tf.Graph(), config=config)
        with self._helper.graph.as_default():
            rate = tf.placeholder(tf.float32, ())
            inputs = [[tf.placeholder(tf.float32, kernel.shape) for kernel in kernels] for _ in range(3)]
            moved = _moved(rate, *inputs)
        is_small = all(kernel.shape.num_elements() <= np.prod(_SMALL) for kernel in kernels)
        self._move = bind(self._helper, [rate, *inputs[0], *inputs[1], *inputs[2]], moved, inline=is_small)

    def close(self) -> None:
        self._helper.close()

    @contextlib.contextmanager
    def overriding(self, rate: float) -> Iterator[None]:
        """The block makes one of the graph's updates."""
        # What is fetched shares its memory with the variables, which the update changes in place.
        before = [values.copy() for values in self._state()]
        yield
        self._assign(*self._move(np.array(rate, np.float32), *before, *self._momenta()))


def _moved(
    rate: tf.Tensor, kernels: list[tf.Tensor], last_momenta: list[tf.Tensor], momenta: list[tf.Tensor]
) -> list[tf.Tensor]:
    nesterov = [
        tf.reshape(momentum + MOMENTUM * (momentum - last), [-1, momentum.shape[-1]])
        for last, momentum in zip(last_momenta, momenta, strict=True)
    ]
    kept = 1 - DECAY * rate
    return [
        kept * kernel - (STEP_SIZE * max(direction.shape) ** 0.5 * rate) * tf.reshape(direction, kernel.shape)
        for kernel, direction in zip(kernels, _directions(nesterov), strict=True)
    ]


def _directions(matrices: list[tf.Tensor]) -> list[tf.Tensor]:
    """Each matrix orthogonalised. The small ones go as one stack, padded with zeros, which change nothing."""
    stacks: dict[tuple[int, ...], list[int]] = {}
    for number, matrix in enumerate(matrices):
        stacks.setdefault(
            _SMALL if np.less_equal(matrix.shape, _SMALL).all() else tuple(matrix.shape), []
        ).append(number)
    directions = list(matrices)
    for shape, numbers in stacks.items():
        padded = [
            tf.pad(matrices[n], [(0, gap) for gap in np.subtract(shape, matrices[n].shape)]) for n in numbers
        ]
        stack = orthogonalised(tf.stack(padded), at_once=ITERATIONS)
        for number, direction in zip(numbers, tf.unstack(stack), strict=True):
            directions[number] = tf.slice(direction, [0, 0], matrices[number].shape)
    return directions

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


class Muon:
    """Moves the kernels of the training graph in `sess`. It computes in a session of its own, with `config`."""

    def __init__(self, sess: tf.Session, config: tf.ConfigProto) -> None:
        variables = {each.op.name: each for each in sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)}
        kernels = [each for each in variables.values() if each.trainable and each.shape.rank > 1]
        momenta = [variables[f"{kernel.op.name}/Momentum"] for kernel in kernels]
        self._kernels, self._momenta = (
            bind(sess, [], [each.value() for each in group]) for group in (kernels, momenta)
        )
        assignments = [kernel.initializer for kernel in kernels]
        self._assign = bind(sess, [each.inputs[1] for each in assignments], [], assignments)
        self._helper = tf.Session(graph=tf.Graph(), config=config)
        with self._helper.graph.as_default():
            rate = tf.placeholder(tf.float32, ())
            inputs = [[tf.placeholder(tf.float32, kernel.shape) for kernel in kernels] for _ in range(3)]
            moved = [_moved(rate, *each) for each in zip(*inputs, strict=True)]
        self._move = bind(self._helper, [rate, *inputs[0], *inputs[1], *inputs[2]], moved)

    def close(self) -> None:
        self._helper.close()

    @contextlib.contextmanager
    def overriding(self, rate: float) -> Iterator[None]:
        """The block makes one of the graph's updates."""
        # What is fetched shares its memory with the variables, which the update changes in place.
        before = [values.copy() for values in (*self._kernels(), *self._momenta())]
        yield
        self._assign(*self._move(np.array(rate, np.float32), *before, *self._momenta()))


def _moved(rate: tf.Tensor, kernel: tf.Tensor, last_momentum: tf.Tensor, momentum: tf.Tensor) -> tf.Tensor:
    nesterov = momentum + MOMENTUM * (momentum - last_momentum)
    direction = orthogonalised(tf.reshape(nesterov, [1, -1, kernel.shape[-1]]), at_once=ITERATIONS)
    size = STEP_SIZE * max(direction.shape) ** 0.5
    return (1 - DECAY * rate) * kernel - (size * rate) * tf.reshape(direction, kernel.shape)

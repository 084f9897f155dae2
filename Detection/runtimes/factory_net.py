"""A user's own net, which runs in TensorFlow as its factory builds it."""

import numpy as np

from Detection.runtimes.networks import Heads, NetFactory
from tensorvision.graphs import checkpoints
from tensorvision.support.files import PathLike
from tensorvision.tf1 import new_graph, session_config, tf


class FactoryNet:
    """Whatever `net_factory(inputs, training=False)` builds, restored from a checkpoint."""

    architecture = None

    def __init__(self, net_factory: NetFactory, shape: list[int | None], model_path: PathLike) -> None:
        with new_graph():
            self._inputs = tf.placeholder(tf.float32, shape)
            self._heads = tuple(net_factory(self._inputs, training=False))
            self._session = tf.Session(config=session_config())
            checkpoints.restore(self._session, checkpoints.find_checkpoint(model_path))
        self.landmarks: int = self._heads[2].shape[-1] // 2 if self._heads[2:] else 0

    def predict(self, inputs: np.ndarray) -> Heads:
        """The three heads for normalised N×H×W×3 BGR."""
        return self._session.run(self._heads, {self._inputs: inputs})

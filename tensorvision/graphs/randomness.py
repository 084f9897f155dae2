"""Random numbers that follow from the seed and the step alone.

TensorFlow's random ops keep a counter that no checkpoint holds, so a resumed run would draw other dropout
masks and colours than an unbroken one. Feeding those ops' outputs avoids that and leaves the graph as it is.
"""

import zlib
from typing import Any

import numpy as np

from tensorvision.graphs.walk import ancestors
from tensorvision.tf1 import tf


class SeededRandomOps:
    """Stands in for the float32 ``RandomUniform`` ops of fixed shape that ``fetches`` depend on."""

    def __init__(self, fetches: Any, seed: int) -> None:
        self._seed = seed
        outputs = [op.outputs[0] for op in ancestors(fetches) if op.type == "RandomUniform"]
        self._tensors = [
            tensor
            for tensor in outputs
            if tensor.dtype == tf.float32
            and tensor.shape.is_fully_defined()
            and tensor.graph.is_feedable(tensor)
        ]

    def feed(self, step: int, stream: int = 0) -> dict[tf.Tensor, np.ndarray]:
        """The feed of one step. Each ``stream``, such as a worker's number, gets numbers of its own."""
        feed = {}
        for tensor in self._tensors:
            generator = np.random.default_rng([self._seed, step, stream, zlib.crc32(tensor.name.encode())])
            feed[tensor] = generator.random(tensor.shape.as_list(), dtype=np.float32)
        return feed

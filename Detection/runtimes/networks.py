"""The port's own face nets, on ONNX Runtime. TensorFlow is needed only to read a checkpoint."""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from tensorvision.graphs.onnx_runtime import ThreadSessions
from train_models.nets.architectures import PIXEL_MEAN, PIXEL_SCALE, Architecture
from train_models.nets.exported_nets import CELLS, INPUT, OUTPUTS, PIXELS, SCANNER, THRESHOLD
from train_models.nets.net_weights import NetWeights

NetFactory = Callable[..., Any]
Heads = tuple[np.ndarray, np.ndarray, np.ndarray]


@runtime_checkable
class Net(Protocol):
    """What runs a net. `architecture` is None for a user's own factory."""

    @property
    def architecture(self) -> Architecture | None: ...

    @property
    def landmarks(self) -> int: ...

    def predict(self, inputs: np.ndarray) -> Heads:
        """The three heads for normalised N×H×W×3 BGR."""


def normalise(pixels: np.ndarray) -> np.ndarray:
    """uint8 pixels as the nets take them."""
    inputs = pixels.astype(np.float32)
    inputs -= PIXEL_MEAN
    inputs *= 1 / PIXEL_SCALE
    return inputs


def unknown_landmarks(like: np.ndarray, count: int) -> np.ndarray:
    """The third head of a net that was not trained to give these landmarks, beside another head of it."""
    return np.full((*like.shape[:-1], 2 * count), np.nan, np.float32)


class OnnxNet:
    """One of the three nets as an ONNX model. Each call runs on the calling thread alone.

    A model that was `edited` after its export may still carry a scanner, which is then that of another net.
    """

    def __init__(self, architecture: Architecture, model: bytes | Path, edited: bool = False) -> None:
        self.architecture, self.landmarks = architecture, architecture.landmarks
        self._sessions = ThreadSessions(model)
        self._outputs = OUTPUTS[: self._sessions.output_count]
        scanner = None if edited else self._sessions.metadata.get(SCANNER)
        self._scanner = ThreadSessions(base64.b64decode(scanner)) if scanner else None

    def predict(self, inputs: np.ndarray) -> Heads:
        """The three heads for normalised N×H×W×3 BGR."""
        return self.completed(self._sessions.run(self._outputs, {INPUT: inputs}))

    def scan(self, image: np.ndarray, threshold: float) -> list[np.ndarray]:
        """PNet on one uint8 image: the K×2 rows and columns of some cells, and each of their heads that is trained.

        They include all the cells that score above the threshold.
        """
        if self._scanner:
            inputs = {PIXELS: image[None], THRESHOLD: np.array(threshold, np.float32)}
            cells, *heads = self._scanner.run((CELLS, *self._outputs), inputs)
            return [cells.T[1:], *(each[0, 0, 1:] for each in heads)]
        maps = self._sessions.run(self._outputs, {INPUT: normalise(image[None])})
        faces = maps[0][0, ..., 1] > np.float32(threshold)
        return [np.argwhere(faces), *(each[0, faces] for each in maps)]

    def completed(self, heads: list[np.ndarray]) -> Heads:
        """With unknown landmarks, if they are not trained."""
        return heads[0], heads[1], heads[2] if heads[2:] else unknown_landmarks(heads[0], self.landmarks)


class LeanNet(OnnxNet):
    """Weights that are in memory, made into an ONNX model there."""

    def __init__(self, weights: NetWeights) -> None:
        # It takes longer to import than an export takes to detect.
        from Detection.runtimes.onnx_graph import net_model

        super().__init__(weights.architecture, net_model(weights).SerializeToString())

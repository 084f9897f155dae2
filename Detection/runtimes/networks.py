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
    """A net that can be run. `architecture` is None for a user's own factory."""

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
    """NaN for `count` untrained landmarks, with the leading axes of the head `like`."""
    return np.full((*like.shape[:-1], 2 * count), np.nan, np.float32)


class OnnxNet:
    """One of the three nets as an ONNX model. Each call runs on the calling thread alone.

    If the model was `edited` after its export, its embedded scanner no longer matches it, and is not used.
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
        """PNet on one uint8 image: the K×2 rows and columns of candidate cells, and their trained heads.

        Every cell that scores above the threshold is among them, and some others may be.
        """
        if self._scanner:
            inputs = {PIXELS: image[None], THRESHOLD: np.array(threshold, np.float32)}
            cells, *heads = self._scanner.run((CELLS, *self._outputs), inputs)
            return [cells.T[1:], *(each[0, 0, 1:] for each in heads)]
        maps = self._sessions.run(self._outputs, {INPUT: normalise(image[None])})
        faces = maps[0][0, ..., 1] > np.float32(threshold)
        return [np.argwhere(faces), *(each[0, faces] for each in maps)]

    def completed(self, heads: list[np.ndarray]) -> Heads:
        """All three heads, with NaN for the landmarks if the model has none."""
        return heads[0], heads[1], heads[2] if heads[2:] else unknown_landmarks(heads[0], self.landmarks)


class LeanNet(OnnxNet):
    """An `OnnxNet` that is built in memory from weights."""

    def __init__(self, weights: NetWeights) -> None:
        # Imported late, since onnx is slow to import and an export does not need it.
        from Detection.runtimes.onnx_graph import net_model

        super().__init__(weights.architecture, net_model(weights).SerializeToString())

"""Keeps the landmarks of weights that are fine-tuned on data which has none."""

import numpy as np

from Detection.runtimes.networks import LeanNet
from prepare_data.samples import FACE, LANDMARK
from train_models.nets.net_weights import NetWeights

_EVERY = 3


class LandmarkTeacher:
    """Turns every third face of a batch into a landmark sample, whose targets are the starting net's predictions."""

    def __init__(self, start: NetWeights) -> None:
        self._net = LeanNet(start)

    def __call__(self, batch: list[np.ndarray]) -> list[np.ndarray]:
        images, labels, offsets, landmarks = batch
        rows = np.flatnonzero(labels == FACE)[_EVERY - 1 :: _EVERY]
        if not len(rows):
            return batch
        labels, landmarks = labels.copy(), landmarks.copy()
        labels[rows], landmarks[rows] = LANDMARK, self._net.predict(images[rows])[2].reshape(len(rows), -1)
        return [images, labels, offsets, landmarks]

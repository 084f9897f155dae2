"""Landmark error: the mean distance of the points from their labels.

It is over the distance between the eyes for five points, and over the box's width for any other number.
"""

import logging
import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from Detection.scoring.benchmark import Detections, Score
from Detection.settings import point_names
from tensorvision.annotations.checks import with_usable_landmarks
from tensorvision.annotations.datasets import read_labels
from tensorvision.annotations.labels import Label, Problems
from tensorvision.annotations.splits import Part
from tensorvision.errors import UserError
from tensorvision.support.boxes import iou
from tensorvision.support.files import PathLike
from train_models.nets.architectures import FACE_LANDMARKS

MATCHING_IOU = 0.3  # Each data set draws its boxes in its own way, and they only tell which face is meant.
FAILURE_ERROR = 0.1

logger = logging.getLogger(__name__)


class Landmarks:
    """The faces of a landmark list in any supported format; by default `<data>/testImageList.txt`."""

    def __init__(self, data: PathLike, listing: PathLike | None = None, format: str | None = None) -> None:
        path, problems = Path(listing or Path(data, "testImageList.txt")), Problems()
        self.images: dict[str, Path] = {}
        self._labels: dict[str, list[Label]] = defaultdict(list)
        names: dict[Path, str] = {}
        images = read_labels(Part(path, format), problems, for_landmarks=True).images
        for image in with_usable_landmarks(images, problems, path):
            for label in image.labels:
                if not _unit(label):
                    problems.add(label.origin, "both eyes are at one point")
                elif not label.ignored:
                    # The same on every machine, and apart for namesakes in different folders.
                    name = names.setdefault(image.path, f"{len(names)}/{image.path.name}")
                    self.images[name] = image.path
                    self._labels[name].append(label)
        if problems.lines:
            logger.warning(problems.summary())
        if not self.images:
            raise UserError(f"{path}: lists no face with landmarks")
        self._count = len(next(iter(self._labels.values()))[0].landmarks or ()) // 2

    def score(self, detections: Detections) -> Score:
        if any(np.isnan(faces).any() for faces in detections.values()):
            raise UserError("these weights give no landmarks: their last net was trained without any")
        if others := {(faces.shape[1] - 5) // 2 for faces in detections.values() if len(faces)} - {
            self._count
        }:
            raise UserError(f"these weights give {min(others)} landmarks, and the labels have {self._count}")
        is_face = self._count == FACE_LANDMARKS
        names = point_names(self._count)
        labelled = [(label, faces) for name, faces in detections.items() for label in self._labels[name]]
        errors = np.reshape(
            [error for pair in labelled if (error := point_errors(*pair)) is not None], (-1, self._count)
        )
        means = np.sort(errors.mean(axis=1))
        found = len(means)
        figures = {
            "faces": len(labelled),
            "found": found,
            "error_over": "eye_distance" if is_face else "box_width",
            "mean_error": float(means.mean()) if found else None,
            "failure_rate": (len(labelled) - int((means <= FAILURE_ERROR).sum())) / len(labelled),
            "point_errors": dict(zip(names, errors.mean(axis=0).tolist(), strict=True)) if found else None,
        }
        labels = {
            "title": f"Landmarks of {len(labelled):,} faces",
            "x_label": "Error over the " + ("distance between the eyes" if is_face else "box's width"),
            "y_label": "Share of faces within it",
            "x_limit": 3 * FAILURE_ERROR,
        }
        curve = means, np.arange(1, found + 1) / len(labelled)
        return Score(figures, {f"failure rate {figures['failure_rate']:.3f}": curve}, labels)


def _unit(label: Label) -> float:
    points = label.landmarks or ()
    return (
        math.dist(points[:2], points[2:4])
        if len(points) == 2 * FACE_LANDMARKS
        else label.box[2] - label.box[0]
    )


def point_errors(label: Label, faces: np.ndarray) -> np.ndarray | None:
    """The errors of the detection that overlaps a labelled face most, or None if the face was missed."""
    overlaps = iou(np.array([label.box]), faces, inclusive=True)[0]
    if overlaps.max(initial=0) < MATCHING_IOU:
        return None
    offsets = faces[overlaps.argmax(), 5:] - np.array(label.landmarks)
    return np.linalg.norm(offsets.reshape(-1, 2), axis=1) / _unit(label)

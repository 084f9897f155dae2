"""Landmark error: the mean distance of the five points from their labels, over the distance between the eyes."""

import logging
from collections import defaultdict
from pathlib import Path

import numpy as np

from Detection.scoring.benchmark import Detections, Score
from tensorvision.annotations.formats import read_annotations
from tensorvision.annotations.labels import Label, Problems
from tensorvision.annotations.validation import usable_images
from tensorvision.errors import UserError
from tensorvision.support.boxes import iou
from tensorvision.support.files import PathLike

POINTS = ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth")
MATCHING_IOU = 0.3  # Each data set draws its boxes in its own way, and they only tell which face is meant.
FAILURE_ERROR = 0.1

logger = logging.getLogger(__name__)


class Landmarks:
    """The faces of a landmark list in any supported format; by default `<data>/testImageList.txt`."""

    def __init__(self, data: PathLike, listing: PathLike | None = None) -> None:
        path, problems = Path(listing or Path(data, "testImageList.txt")), Problems()
        self.images: dict[str, Path] = {}
        self._labels: dict[str, list[Label]] = defaultdict(list)
        names: dict[Path, str] = {}
        for image in usable_images(read_annotations(path, problems, for_landmarks=True), problems, path):
            for label in image.labels:
                if label.landmarks and label.landmarks[:2] == label.landmarks[2:4]:
                    problems.add(label.origin, "both eyes are at one point")
                elif label.landmarks and not label.ignored:
                    # The same on every machine, and apart for namesakes in different folders.
                    name = names.setdefault(image.path, f"{len(names)}/{image.path.name}")
                    self.images[name] = image.path
                    self._labels[name].append(label)
        if problems.lines:
            logger.warning(problems.summary())
        if not self.images:
            raise UserError(f"{path}: lists no face with landmarks")

    def score(self, detections: Detections) -> Score:
        if any(np.isnan(faces).any() for faces in detections.values()):
            raise UserError("these weights give no landmarks: their last net was trained without any")
        labelled = [(label, faces) for name, faces in detections.items() for label in self._labels[name]]
        errors = np.reshape(
            [error for pair in labelled if (error := point_errors(*pair)) is not None], (-1, 5)
        )
        means = np.sort(errors.mean(axis=1))
        found = len(means)
        figures = {
            "faces": len(labelled),
            "found": found,
            "mean_error": float(means.mean()) if found else None,
            "failure_rate": (len(labelled) - int((means <= FAILURE_ERROR).sum())) / len(labelled),
            "point_errors": dict(zip(POINTS, errors.mean(axis=0).tolist(), strict=True)) if found else None,
        }
        labels = {
            "title": f"Landmarks of {len(labelled):,} faces",
            "x_label": "Error over the distance between the eyes",
            "y_label": "Share of faces within it",
            "x_limit": 3 * FAILURE_ERROR,
        }
        curve = means, np.arange(1, found + 1) / len(labelled)
        return Score(figures, {f"failure rate {figures['failure_rate']:.3f}": curve}, labels)


def point_errors(label: Label, faces: np.ndarray) -> np.ndarray | None:
    """The five errors of the detection that overlaps a labelled face most, or None if the face was missed."""
    overlaps = iou(np.array([label.box]), faces, inclusive=True)[0]
    if overlaps.max(initial=0) < MATCHING_IOU:
        return None
    truth = np.reshape(np.array(label.landmarks), (5, 2))
    distances = np.linalg.norm(faces[overlaps.argmax(), 5:].reshape(5, 2) - truth, axis=1)
    return distances / np.linalg.norm(truth[0] - truth[1])

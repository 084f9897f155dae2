"""Average precision on WIDER FACE (Yang, Luo, Loy and Tang, 2016), by the protocol of its evaluation kit."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import scipy.io

from Detection.scoring.benchmark import Detections, Score, result_rows
from Detection.scoring.boxes import (
    FALSE_POSITIVE,
    IGNORED,
    TRUE_POSITIVE,
    GroundTruth,
    Matches,
    average_precision,
)
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike

LEVELS = ("easy", "medium", "hard")
THRESHOLD_COUNT = 1000

_TRUTH_FOLDERS = ("eval_tools/ground_truth", "ground_truth", "wider_face_split", ".")


class Wider:
    """The images under `<data>/WIDER_<split>/images`. Only "val" has public answers, and can be scored."""

    def __init__(self, data: PathLike, split: str = "val") -> None:
        folder = Path(data, f"WIDER_{split}", "images")
        found = sorted(path for path in folder.glob("*/[!.]*") if path.suffix.lower() == ".jpg")
        self.images = {f"{path.parent.name}/{path.stem}": path for path in found}
        self.label_files = [
            path for place in _TRUTH_FOLDERS for path in Path(data, place).glob("wider_*.mat")
        ]
        if split == "val" and self.images:
            self._faces = _read_truth(data, "face", "face_bbx_list")
            self._counted = {level: _read_truth(data, level, "gt_list") for level in LEVELS}
            self.images = {name: path for name, path in self.images.items() if name in self._faces}
        if not self.images:
            raise UserError(f"{folder}: holds none of WIDER FACE's images, as <event>/<name>.jpg")

    def score(self, detections: Detections) -> Score:
        faces = {name: self._faces[name].reshape(-1, 4).astype(float) for name in detections}
        corners = [np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:]]) for rows in faces.values()]
        figures, curves = {}, {}
        for level in LEVELS:
            counted = [self._counted[level][name].ravel().astype(int) - 1 for name in detections]
            recall, precision = precision_recall(zip(detections.values(), corners, counted, strict=True))
            figures[level] = average_precision(recall, precision)
            reached = precision > 0
            curves[f"{level}, AP {figures[level]:.3f}"] = recall[reached], precision[reached]
        title = f"WIDER FACE, {len(detections):,} of the {len(self._faces):,} validation images"
        return Score(figures, curves, {"title": title})

    def submission(self, detections: Detections) -> dict[str, str]:
        """The text of `<event>/<name>.txt` for each image."""
        return {
            f"{name}.txt": f"{self.images[name].stem}\n{result_rows(faces)}"
            for name, faces in detections.items()
        }


def precision_recall(
    images: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    """Recall and precision at each threshold, from each image's detections, faces and indices of those that count."""
    matched = [(*_match(detections, faces, counted), len(counted)) for detections, faces, counted in images]
    score_lists, status_lists, counts = zip(*matched, strict=True)
    scores, status = np.concatenate(score_lists), np.concatenate(status_lists)
    if len(scores):
        scores = (scores - scores.min()) / np.ptp(scores) if np.ptp(scores) else np.ones_like(scores)
    thresholds = 1 - np.arange(1, THRESHOLD_COUNT + 1) / THRESHOLD_COUNT
    true, false = (
        np.searchsorted(np.sort(-scores[status == kind]), -thresholds, side="right")
        for kind in (TRUE_POSITIVE, FALSE_POSITIVE)
    )
    return true / max(sum(counts), 1), true / np.maximum(true + false, 1)


def _match(detections: np.ndarray, faces: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The detections' scores, falling, and their status. Those on a face that is not counted are ignored."""
    matches = Matches.of(GroundTruth(faces, faces[:0]), detections)
    on_other_face = ~np.isin(matches.targets, [-1, *counted])
    return matches.boxes[:, 4], np.where(on_other_face, IGNORED, matches.status)


def _read_truth(data: PathLike, kind: str, key: str) -> dict[str, np.ndarray]:
    """One list of `wider_<kind>_val.mat`, by `<event>/<name>`."""
    paths = [Path(data, folder, f"wider_{kind}_val.mat") for folder in _TRUTH_FOLDERS]
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        raise UserError(f"{paths[0]}: is missing; it comes with WIDER FACE's evaluation kit, eval_tools.zip")
    try:
        content = scipy.io.loadmat(path, variable_names=["event_list", "file_list", key])
        events = zip(*(content[name].ravel() for name in ("event_list", "file_list", key)), strict=True)
        return {
            f"{event.item()}/{name.item()}": value
            for event, names, values in events
            for name, value in zip(names.ravel(), values.ravel(), strict=True)
        }
    except (ValueError, KeyError, OSError, IndexError, scipy.io.matlab.MatReadError) as error:
        raise UserError(f"{path}: is cut short, or is not WIDER FACE's ground truth ({error})") from error

"""What ``evaluate.py --data`` does: COCO's scores of any detector on any labelled set, and their pictures."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from KittiBox.detector import SHOWN_SCORE, CarDetector
from KittiBox.evals.coco_scores import coco_scores, detect_all
from KittiBox.evals.results import as_objects, detected_objects
from KittiBox.evals.scored_sets import WHOLE, ScoredSet
from KittiBox.evals.scores import Scores
from KittiBox.exported_run import find_export
from KittiBox.settings import type_key
from KittiBox.utils.stitching import PASSES, describe_stitching
from tensorvision.annotations.labels import labels_of
from tensorvision.errors import UserError
from tensorvision.scoring.coco_metrics import CocoScores
from tensorvision.support.files import PathLike

FORMAT_VERSION = 1
MOST_NAMES = 12

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SetScores:
    """``kitti`` is there if the labels are in KITTI's format. ``settings`` are what the scores were measured with."""

    coco: CocoScores
    kitti: Scores | None
    settings: dict[str, Any]
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        kitti = {"kitti": self.kitti.to_json()} if self.kitti else {}
        return self.coco.to_json() | kitti | {"settings": self.settings, "format_version": FORMAT_VERSION}

    def __str__(self) -> str:
        settings = ", ".join(f"{name} = {value}" for name, value in self.settings.items())
        coco = "\n".join([str(self.coco), *self.notes, f"Settings: {settings}"])
        return f"{coco}\n\nKITTI's metric:\n{self.kitti}" if self.kitti else coco

    def plot(self, path: PathLike) -> None:
        """KITTI's precision against recall."""
        assert self.kitti
        self.kitti.plot(path)


def score_set(
    detector: CarDetector,
    weights: PathLike,
    scored: ScoredSet,
    min_score: float = SHOWN_SCORE,
    rule: str | None = None,
    iou: float | None = None,
) -> SetScores:
    """Score the classes that the detector, which was loaded from ``weights``, shares with the set.

    ``min_score`` is for precision, recall and pictures. ``rule`` and ``iou`` are for KITTI's metric.
    """
    frames, known = scored.frames, detector.class_names
    shared = [name for name in known if type_key(name) in map(type_key, scored.class_names)]
    if not shared:
        raise UserError(
            f"{scored.path}: shares no class with the detector. It has {_listed(scored.class_names) or 'none'}; "
            f"{weights} detects {_listed(known)}"
        )
    found = detect_all(detector, frames)
    kitti = None
    if scored.is_kitti:
        labels = [as_objects(frame.labels) for frame in frames]
        objects = [detected_objects(each, known) for each in found]
        kitti = Scores.of([frame.path.stem for frame in frames], labels, objects, shared, rule, iou)
    settings = _settings(detector, weights, scored) | {"min_score": min_score}
    return SetScores(
        coco_scores(frames, found, shared, min_score), kitti, settings, _notes(scored, known, shared)
    )


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - MOST_NAMES} more" if names[MOST_NAMES:] else ""
    return ", ".join(names[:MOST_NAMES]) + more


def _notes(scored: ScoredSet, known: Sequence[str], shared: Sequence[str]) -> list[str]:
    labelled = {label.name for label in labels_of(scored.frames, ignored=False)}
    unscored = {
        "the detector lacks": sorted(name for name in labelled if type_key(name) not in map(type_key, known)),
        "the set lacks": [name for name in known if name not in shared],
    }
    notes = [
        f"Not scored, since {cause} them: {_listed(names)}." for cause, names in unscored.items() if names
    ]
    if scored.split == WHOLE:
        notes.append("All images of the set are scored, also any that the detector was trained on.")
    return notes


def _settings(detector: CarDetector, weights: PathLike, scored: ScoredSet) -> dict[str, Any]:
    hypes, stitching = detector.hypes, describe_stitching(detector.hypes)
    if not (file := find_export(weights)):
        from tensorvision.graphs.checkpoints import find_checkpoint

        file = find_checkpoint(Path(weights).expanduser())
    return {
        "weights": str(file),
        "data": str(scored.path),
        "split": scored.split,
        "images": len(scored.frames),
        "image_width": hypes["image_width"],
        "image_height": hypes["image_height"],
        "keep_shape": bool(hypes.get("keep_shape")),
        "stitching": stitching["method"],
        "tau": hypes["tau"],
        "ap_min_score": stitching.get("least_score", round(float(PASSES[-1, 0]), 6)),
    }

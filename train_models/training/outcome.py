"""The end of a training command: which weights and thresholds make the folder's detector, and how good it is."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from Detection.cascade.assembly import cascade_of
from Detection.scoring.boxes import Matches, ap50, rates_above
from Detection.scoring.own_set import every_stage
from train_models.nets.detector_settings import THRESHOLDS
from train_models.nets.net_weights import NetWeights
from train_models.training.net_validation import LENIENT, ValidationSet

_STEP = 0.1
_MOST_LOST = 0.01
_LEAST_LAST_THRESHOLD = 0.3
_RESAMPLINGS, _SURE = 200, 0.9

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    """A cascade on the validation images: for each image the boxes of each stage, and the last stage's judged."""

    thresholds: tuple[float, ...]
    stages: list[list[np.ndarray]]
    judged: list[Matches]

    @classmethod
    def of(cls, nets: Sequence[NetWeights], thresholds: Sequence[float], images: ValidationSet) -> "Trial":
        detector = cascade_of(nets, thresholds)
        stages = images.map(lambda _, pixels: every_stage(detector, len(nets), pixels))
        return cls(tuple(thresholds), stages, images.judge([boxes[-1] for boxes in stages]))


def _candidates(stage: int, least: float) -> list[float]:
    """From the usual threshold down: a higher one would cost faces on other images for little."""
    return np.arange(THRESHOLDS[stage], least - _STEP / 2, -_STEP).round(2).tolist()


def _passing_threshold(lenient: Trial, stage: int) -> float:
    """The highest at which a stage passes on nearly all the faces that are found in the end. Few faces prove none."""
    found = [np.isfinite(image.found_at) for image in lenient.judged]
    for threshold in _candidates(stage, LENIENT[stage]):
        lost = sum(
            int((wanted & image.truth.covered_by(boxes[stage]) & ~image.truth.covered_by(passed)).sum())
            for wanted, image, boxes in zip(found, lenient.judged, lenient.stages, strict=True)
            for passed in [boxes[stage][boxes[stage][:, 4] > threshold]]
        )
        if lost + 1 <= _MOST_LOST * sum(map(np.sum, found)):
            break
    return threshold


def choose_thresholds(lenient: Trial) -> tuple[float, ...]:
    """ONet's is that of the best F2 score, for which a miss weighs more than a false find."""

    def merit(threshold: float) -> tuple[float, float]:
        precision, recall = (
            rates_above(lenient.judged, threshold)[name] or 0 for name in ("precision", "recall")
        )
        return 5 * precision * recall / (4 * precision + recall or 1), -abs(threshold - 0.5)

    depth = len(lenient.stages[0])
    chosen = [_passing_threshold(lenient, stage) for stage in range(min(depth, 2))]
    chosen += [max(_candidates(2, _LEAST_LAST_THRESHOLD), key=merit)] if depth == 3 else THRESHOLDS[depth:]
    return tuple(chosen)


def is_surely_better(one: Sequence[Matches], other: Sequence[Matches]) -> bool:
    """Whether its AP is the higher in nearly all resamplings of the images. A few images favour either by chance."""
    resamplings = np.random.default_rng(0).integers(0, len(one), (_RESAMPLINGS, len(one)))
    wins = [ap50([one[row] for row in rows]) > ap50([other[row] for row in rows]) for rows in resamplings]
    return bool(np.mean(wins) >= _SURE)


def choose(
    trained: Sequence[NetWeights],
    start: Sequence[NetWeights] | None,
    start_thresholds: Sequence[float],
    images: ValidationSet,
    start_images: ValidationSet,
) -> tuple[float, ...] | None:
    """Log the table of before and after, and give the trained cascade's thresholds, or None if the start is better."""
    lenient = Trial.of(trained, LENIENT, images)
    rows = {"After": Trial.of(trained, choose_thresholds(lenient), images)}
    is_better = True
    if start is not None:
        rows = {"Before": Trial.of(start, start_thresholds, start_images), **rows}
        is_better = ap50(rows["After"].judged) >= ap50(rows["Before"].judged) and is_surely_better(
            lenient.judged, Trial.of(start, LENIENT, start_images).judged
        )
    _log_table(rows, len(trained))
    return rows["After"].thresholds if is_better else None


def _log_table(rows: Mapping[str, Trial], depth: int) -> None:
    judged = rows["After"].judged
    boxes = sum(len(image.found_at) for image in judged)
    lines = [
        f"On {len(judged):,} validation images with {boxes:,} boxes:",
        f"{'':8}{'AP50':>8}{'Recall':>8}{'Precision':>11}  Thresholds",
    ]
    for name, trial in rows.items():
        rates, thresholds = (
            rates_above(trial.judged),
            " ".join(f"{each:g}" for each in trial.thresholds[:depth]),
        )
        figures = f"{ap50(trial.judged):8.3f}{rates['recall'] or 0:8.3f}{rates['precision'] or 0:11.3f}"
        lines.append(f"{name:8}{figures}  {thresholds}")
    logger.info("\n".join(lines))

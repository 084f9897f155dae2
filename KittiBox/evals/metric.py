"""KITTI's 2D average precision (Geiger, Lenz and Urtasun, 2012).

Follows the evaluator bundled with MarvinTeichmann/KittiBox, ``submodules/KittiObjective2``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tensorvision.support.boxes import area, intersection


class Difficulty(NamedTuple):
    name: str
    least_height: float
    most_occlusion: int
    most_truncation: float


DIFFICULTIES = (
    Difficulty("easy", 40, 0, 0.15),
    Difficulty("moderate", 25, 1, 0.3),
    Difficulty("hard", 25, 2, 0.5),
)
RULES = {
    "bundled": "the original's evaluator: a low detection can be false",
    "later": "the later KITTI kits: a detection below the least height, or a label of just that, is ignored",
}
# The rule behind each average's published figures: ap41 is in the original's logs, and the others in papers.
USUAL_RULES = {"ap41": "bundled", "ap40": "later", "ap11": "later"}
NEUTRAL_TYPES = {"car": "van", "pedestrian": "person_sitting"}
IGNORED_TYPE = "dontcare"
POINTS = 41
AVERAGES = {"ap41": slice(None), "ap40": slice(1, None), "ap11": slice(None, None, 4)}


@dataclass(frozen=True)
class Objects:
    """The labels or the detections of one frame, in file order."""

    types: np.ndarray  # n names in lower case
    boxes: np.ndarray  # n x 4: x1 y1 x2 y2
    truncation: np.ndarray
    occlusion: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class ClassScore:
    """One class's result. Each field has an entry for easy, moderate and hard."""

    precision: np.ndarray  # 3 x 41, at the recalls 0, 1/40, ..., 1
    counts: list[int]  # of the labels that count

    def average(self, kind: str) -> list[float]:
        """The average precisions, 0 to 1, of a kind in ``AVERAGES``."""
        return self.precision[:, AVERAGES[kind]].mean(axis=1).tolist()


def least_overlap(name: str) -> float:
    """The IoU that a match must exceed."""
    return 0.7 if name == "car" else 0.5


def _thresholds(scores: list[float], count: int) -> list[float]:
    """The scores at which recall comes nearest to 0, 1/40, 2/40 and so on."""
    thresholds, recall = [], 0.0
    for rank, score in enumerate(sorted(scores, reverse=True), 1):
        if rank == len(scores) or (rank + 1) / count - recall >= recall - rank / count:
            thresholds.append(score)
            recall += 1 / (POINTS - 1)
    return thresholds


class Matches:
    """One class's labels and detections, numbered through all frames, and which of them match.

    A match must exceed the IoU ``overlap``, which by default is the benchmark's for the class.
    """

    def __init__(
        self,
        labels: Sequence[Objects],
        detections: Sequence[Objects],
        name: str,
        overlap: float | None = None,
    ) -> None:
        name = name.lower()
        overlap = overlap or least_overlap(name)
        # For each frame with a match: its labels in file order, each with its detections by falling IoU.
        self._matches: list[dict[int, list[int]]] = []
        attributes, boxes, scores, in_dont_care = (
            [np.zeros((0, 4))],
            [np.zeros((0, 4))],
            [np.zeros(0)],
            [np.zeros(0, bool)],
        )
        first_label = first_detection = 0
        for truth, found in zip(labels, detections, strict=True):
            own, detected = truth.types == name, found.types == name
            relevant = own | (truth.types == NEUTRAL_TYPES.get(name, name))
            heights = truth.boxes[:, 3] - truth.boxes[:, 1]
            attributes.append(np.column_stack([own, heights, truth.occlusion, truth.truncation])[relevant])
            boxes.append(found.boxes[detected])
            scores.append(found.scores[detected])

            shared, areas = intersection(truth.boxes, boxes[-1]), area(boxes[-1])
            with np.errstate(divide="ignore", invalid="ignore"):  # boxes of no area match nothing
                in_dont_care.append((shared[truth.types == IGNORED_TYPE] / areas > overlap).any(axis=0))
                iou = (shared / (area(truth.boxes)[:, None] + areas - shared))[relevant]
            rows, columns = np.nonzero(iou > overlap)
            if len(rows):
                order = np.lexsort((-iou[rows, columns], rows))
                self._matches.append({})
                for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
                    self._matches[-1].setdefault(first_label + row, []).append(first_detection + column)
            first_label += len(iou)
            first_detection += len(areas)

        self._attributes, self._scores = np.concatenate(attributes), np.concatenate(scores)
        self._in_dont_care = np.concatenate(in_dont_care)
        self._heights = np.abs(np.diff(np.concatenate(boxes)[:, 1::2]))[:, 0]

    def score(self, rule: str) -> ClassScore:
        """The precisions by one of the ``RULES``."""
        if rule not in RULES:
            raise ValueError(f"The rule must be one of {', '.join(RULES)}, not {rule!r}.")
        curves, counts = [], []
        for difficulty in DIFFICULTIES:
            counted, too_low = self._masks(difficulty, rule)
            counts.append(int(counted.sum()))
            thresholds = _thresholds(self._true_scores(counted, too_low), counts[-1])
            true, false = self._true_and_false(thresholds, counted, too_low)
            precision = np.zeros(POINTS)
            precision[: len(thresholds)] = true / np.maximum(true + false, 1)
            curves.append(np.maximum.accumulate(precision[::-1])[::-1])
        return ClassScore(np.array(curves), counts)

    def mistakes(self) -> int:
        """The number of misses and false positives of any score, on moderate by the later rule."""
        counted, too_low = self._masks(DIFFICULTIES[1], "later")
        (true,), (false,) = self._true_and_false([-np.inf], counted, too_low)
        return int(counted.sum() - true + false)

    def _masks(self, difficulty: Difficulty, rule: str) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the labels that count at this difficulty, and of the detections that are ignored as too low."""
        own, height, occlusion, truncation = self._attributes.T
        counted = (
            (own == 1)
            & (height > difficulty.least_height if rule == "later" else height >= difficulty.least_height)
            & (occlusion <= difficulty.most_occlusion)
            & (truncation <= difficulty.most_truncation)
        )
        return counted, self._heights < (difficulty.least_height if rule == "later" else -np.inf)

    def _true_scores(self, counted: np.ndarray, too_low: np.ndarray) -> list[float]:
        """The true positives' scores, when each label in turn takes its unmatched candidate of highest score."""
        scores, taken, result = self._scores.tolist(), set(), []
        for frame in self._matches:
            for label, candidates in frame.items():
                free = [detection for detection in sorted(candidates) if detection not in taken]
                if free:
                    best = max(free, key=scores.__getitem__)
                    taken.add(best)
                    if counted[label] and not too_low[best]:
                        result.append(scores[best])
        return result

    def _true_and_false(
        self, thresholds: list[float], counted: np.ndarray, too_low: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of true and of false positives at each of the falling ``thresholds``."""
        # The first threshold that each detection reaches.
        levels = np.searchsorted(-np.array(thresholds), -self._scores)
        can_be_false = ~(too_low | self._in_dont_care)  # false, unless a label takes it
        # Changes from one threshold to the next. A frame's assignment changes only where a match comes in.
        false = np.bincount(levels[can_be_false], minlength=len(thresholds) + 1).tolist()
        true = [0] * len(false)
        level_of, may_be_false, is_too_low, counts = (
            a.tolist() for a in (levels, can_be_false, too_low, counted)
        )
        for frame in self._matches:
            hits_before = matched_before = 0
            for level in sorted(
                {level_of[detection] for candidates in frame.values() for detection in candidates}
            ):
                taken: set[int] = set()
                hits = 0
                for label, candidates in frame.items():
                    free = [d for d in candidates if level_of[d] <= level and d not in taken]
                    if free:
                        best = next((d for d in free if not is_too_low[d]), min(free))
                        taken.add(best)
                        hits += counts[label] and not is_too_low[best]
                matched = sum(may_be_false[detection] for detection in taken)
                true[level] += hits - hits_before
                false[level] -= matched - matched_before
                hits_before, matched_before = hits, matched
        return np.cumsum(true)[:-1], np.cumsum(false)[:-1]

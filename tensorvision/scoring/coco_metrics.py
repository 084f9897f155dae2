"""COCO's detection metrics (Lin and others, 2014) for a labelled set of any classes, computed by `pycocotools`.

Boxes are `x1 y1 x2 y2` on a continuous axis, so a width is `x2 - x1`.
"""

import contextlib
import io
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tensorvision.annotations.labels import AnnotatedImage, Label


class Predictions(NamedTuple):
    """One image's detections: N×4 boxes, N scores, and N indices into the class names."""

    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray


@dataclass(frozen=True)
class ImageMatches:
    """One image's matches at IoU 0.5. A detection can match only an object of its own class.

    So an object that is taken for another class is a miss with a false positive on it.
    """

    image: AnnotatedImage
    objects: np.ndarray  # The M×4 boxes to find.
    object_classes: np.ndarray
    found: Predictions  # Those of at least the `min_score`, in the order given.
    targets: np.ndarray  # Of each detection: the index of the object that it matches, or -1.
    ignored: np.ndarray  # Of each detection: whether it matches no object, but lies in an ignored region.

    @property
    def false_positives(self) -> np.ndarray:
        """A mask of the detections."""
        return (self.targets < 0) & ~self.ignored

    @property
    def misses(self) -> np.ndarray:
        """A mask of the objects."""
        return ~np.isin(np.arange(len(self.objects)), self.targets)


@dataclass(frozen=True)
class ClassScores:
    """`ap` is the mean over IoU 0.5 to 0.95. `precision` and `recall` are at IoU 0.5. A share of nothing is None."""

    objects: int
    ap: float | None
    ap50: float | None
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class CocoScores:
    """`map` and `map50` are means over the classes that have objects, or None if none has."""

    map: float | None
    map50: float | None
    classes: dict[str, ClassScores]
    matches: list[ImageMatches]
    min_score: float

    def to_json(self) -> dict[str, Any]:
        classes = {name: asdict(scores) for name, scores in self.classes.items()}
        return {"map": self.map, "map50": self.map50, "classes": classes, "min_score": self.min_score}

    def __str__(self) -> str:
        objects = sum(scores.objects for scores in self.classes.values())
        rows = [(name, *astuple(scores)) for name, scores in self.classes.items()]
        # The names come last, since a console's columns cannot be told from the count of their letters.
        lines = ["".join(f"{title:>10}" for title in ("objects", "AP", "AP50", "precision", "recall"))]
        for name, count, *shares in [*rows, ("mean (map, map50)", objects, self.map, self.map50)]:
            figures = "".join(f"{'-':>10}" if share is None else f"{share:10.4f}" for share in shares)
            lines.append(f"{count:10}{figures:40}  {name}")
        shares_at = f"Precision and recall are at IoU 0.5, from a score of {self.min_score:g}."
        return "\n".join([*lines, f"AP is COCO's, over IoU 0.5 to 0.95. {shares_at}"])


def score_detections(
    images: Sequence[AnnotatedImage],
    detections: Sequence[Predictions],
    class_names: Sequence[str],
    min_score: float = 0.0,
    name_key: Callable[[str], str] = str,
) -> CocoScores:
    """Score each image's detections. All of them count towards AP, where COCO's own limit is 100 an image.

    Labels of other classes are background. An ignored label is a crowd of its class or, if that is not among
    `class_names` (as KITTI's DontCare is not), of every class.

    Args:
        min_score: Precision, recall and the matches are of the detections that score at least this.
        name_key: A label is of a class if this gives the same for both names, as `str.lower` does in any case.
    """
    numbers = {name_key(name): number for number, name in enumerate(class_names)}
    truths = [_ground_truth(image, numbers, name_key) for image in images]
    evaluation = _evaluate(truths, detections, len(class_names))
    results: list[list[dict[str, Any]]] = [[] for _ in images]
    for result in filter(None, evaluation.evalImgs):
        results[result["image_id"]].append(result)
    matches = [
        _matches(*each, evaluation, min_score)
        for each in zip(images, truths, detections, results, strict=True)
    ]
    # IoU × recall × class. A class without objects has -1.
    precision = evaluation.eval["precision"][..., 0, 0]
    classes = dict(zip(class_names, _class_scores(matches, precision), strict=True))
    return CocoScores(_mean(precision), _mean(precision[0]), classes, matches, min_score)


Truth = list[tuple[Label, int]]  # An image's labels with their classes. The ignored ones come last.


def _ground_truth(image: AnnotatedImage, numbers: dict[str, int], name_key: Callable[[str], str]) -> Truth:
    truth: Truth = []
    for label in sorted(image.labels, key=lambda label: label.ignored):
        if (key := name_key(label.name)) in numbers:
            truth.append((label, numbers[key]))
        elif label.ignored:
            truth += ((label, number) for number in numbers.values())
    return truth


def _dataset(images: list[list[dict[str, Any]]], class_count: int) -> COCO:
    """Each image's annotations as a COCO set. `row` is an annotation's index within its image."""
    annotations: list[dict[str, Any]] = []
    for image_id, entries in enumerate(images):
        for row, entry in enumerate(entries):
            x1, y1, x2, y2 = map(float, entry["box"])
            # Ids start at 1, since pycocotools takes 0 for no match. Areas only sort objects by size.
            place = {"id": len(annotations) + 1, "image_id": image_id, "row": row}
            annotations.append({**entry, **place, "bbox": [x1, y1, x2 - x1, y2 - y1], "area": 0})
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": number} for number in range(class_count)],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco


def _evaluate(truths: Sequence[Truth], detections: Sequence[Predictions], class_count: int) -> COCOeval:
    labelled = [
        [{"box": label.box, "category_id": number, "iscrowd": label.ignored} for label, number in truth]
        for truth in truths
    ]
    detected = [
        [
            {"box": box, "score": float(score), "category_id": int(number)}
            for box, score, number in zip(*found, strict=True)
        ]
        for found in detections
    ]
    if unknown := {entry["category_id"] for found in detected for entry in found} - set(range(class_count)):
        raise ValueError(f"a detection has the class {unknown.pop()}; expected 0 to {class_count - 1}")
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints its progress.
        evaluation = COCOeval(_dataset(labelled, class_count), _dataset(detected, class_count), "bbox")
        evaluation.params.areaRng = evaluation.params.areaRng[:1]  # All sizes together.
        evaluation.params.maxDets = [max(map(len, detected), default=0)]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation


def _matches(
    image: AnnotatedImage,
    truth: Truth,
    found: Predictions,
    results: list[dict[str, Any]],
    evaluation: COCOeval,
    min_score: float,
) -> ImageMatches:
    """`results` are pycocotools' for each class of this image. Their first rows are those at IoU 0.5."""
    targets, ignored = np.full(len(found.scores), -1), np.zeros(len(found.scores), bool)
    for result in results:
        for own_id, match, in_crowd in zip(
            result["dtIds"], result["dtMatches"][0], result["dtIgnore"][0], strict=True
        ):
            row = evaluation.cocoDt.anns[own_id]["row"]
            ignored[row] = in_crowd
            if match and not in_crowd:
                targets[row] = evaluation.cocoGt.anns[int(match)]["row"]
    objects = np.reshape([(*label.box, number) for label, number in truth if not label.ignored], (-1, 5))
    # Higher scores are matched first, so leaving out the lower ones changes no other match.
    kept = found.scores >= min_score
    shown = Predictions(found.boxes[kept], found.scores[kept], found.classes[kept].astype(int))
    return ImageMatches(image, objects[:, :4], objects[:, 4].astype(int), shown, targets[kept], ignored[kept])


def _class_scores(matches: Sequence[ImageMatches], precision: np.ndarray) -> list[ClassScores]:
    count = precision.shape[2]
    objects, true, false = np.zeros((3, count), int)
    for image in matches:
        objects += np.bincount(image.object_classes, minlength=count)
        true += np.bincount(image.found.classes[image.targets >= 0], minlength=count)
        false += np.bincount(image.found.classes[image.false_positives], minlength=count)
    return [
        ClassScores(
            int(objects[number]),
            _mean(precision[..., number]),
            _mean(precision[0, :, number]),
            _share(true[number], true[number] + false[number]),
            _share(true[number], objects[number]),
        )
        for number in range(count)
    ]


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _mean(precision: np.ndarray) -> float | None:
    known = precision[precision >= 0]
    return _share(known.sum(), known.size)

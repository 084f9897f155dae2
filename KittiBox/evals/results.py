"""KITTI result files: writing detections, and reading results and labels for the metric."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from KittiBox.evals.metric import IGNORED_TYPE, Objects
from KittiBox.settings import type_key
from KittiBox.utils.stitching import Detections
from tensorvision.annotations.kitti import read_kitti_file
from tensorvision.annotations.labels import Label, Problems
from tensorvision.errors import UserError
from tensorvision.support.files import write_text
from tensorvision.support.outputs import numbered_apart


def result_names(images: Sequence[Path]) -> list[str]:
    """Each image's ``<stem>.txt``, numbered where stems repeat."""
    return [path.name for path in numbered_apart(Path(f"{image.stem}.txt") for image in images)]


def write_result(path: Path, found: Detections, class_names: Sequence[str]) -> None:
    """Write a row for each detection, as KITTI's server takes it. Unused fields have its kit's defaults."""
    rows = (
        f"{'_'.join(class_names[number - 1].split())} -1 -1 -10 {x1:f} {y1:f} {x2:f} {y2:f} "
        f"-1 -1 -1 -1000 -1000 -1000 -10 {score:f}\n"
        for (x1, y1, x2, y2), score, number in zip(found.boxes, found.scores, found.classes, strict=True)
    )
    write_text(path, "".join(rows))


def as_objects(labels: Sequence[Label]) -> Objects:
    """Labels of any format for the metric. An ignored one, such as a crowd, acts as DontCare."""
    types = np.array([IGNORED_TYPE if label.ignored else type_key(label.name) for label in labels], str)
    rows = np.reshape(
        [(*label.box, label.truncation, label.occlusion, label.score or 0) for label in labels], (-1, 7)
    )
    return Objects(types, rows[:, :4], rows[:, 4], rows[:, 5], rows[:, 6])


def detected_objects(found: Detections, class_names: Sequence[str]) -> Objects:
    """Detections for the metric."""
    types = np.array([type_key(class_names[number - 1]) for number in found.classes], str)
    return Objects(types, found.boxes, np.zeros(len(types)), np.zeros(len(types)), found.scores)


def read_labels(path: Path) -> Objects:
    """A frame's KITTI labels. A bad row is an error."""
    return as_objects(read_kitti_file(path, Problems(strict=True)))


def read_result(path: Path) -> Objects:
    """A frame's detections. A bad row is an error."""
    rows = read_kitti_file(path, Problems(strict=True))
    for row in rows:
        if row.score is None:
            raise UserError(f"{row.origin}: a result needs its score as a 16th field")
    return as_objects(rows)

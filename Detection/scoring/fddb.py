"""The discrete ROC of FDDB (Jain and Learned-Miller, 2010): rectangles against the annotated ellipses."""

from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from Detection.scoring.benchmark import Detections, Score, result_rows
from tensorvision.errors import UserError
from tensorvision.images import image_size
from tensorvision.support.files import PathLike, read_text

MATCHING_IOU = 0.5
FALSE_POSITIVE_COUNTS = (0, 10, 50, 100, 500, 1000, 2000)


class Fddb:
    """Every fold in `FDDB-folds/`, with its pictures in `originalPics/`; both in `data` or in `<data>/FDDB`."""

    def __init__(self, data: PathLike) -> None:
        root = Path(data, "FDDB") if Path(data, "FDDB").is_dir() else Path(data)
        self.label_files = sorted(root.glob("FDDB-folds/FDDB-fold-*-ellipseList.txt"))
        self._folds = {path.name.split("-")[2]: read_ellipses(path) for path in self.label_files}
        self._ellipses = {name: rows for fold in self._folds.values() for name, rows in fold.items()}
        if not self._ellipses:
            raise UserError(f"{root / 'FDDB-folds'}: holds no FDDB-fold-NN-ellipseList.txt with images")
        # The official archive unpacks its year folders without a parent.
        pictures = root / "originalPics" if (root / "originalPics").is_dir() else root
        self.images = {name: pictures / f"{name}.jpg" for name in self._ellipses}

    def score(self, detections: Detections) -> Score:
        score_lists, gain_lists = [], []
        for name, faces in detections.items():
            faces = faces[np.argsort(-faces[:, 4], kind="stable")]
            score_lists.append(faces[:, 4])
            gain_lists.append(
                _gains(ellipse_overlaps(faces, self._ellipses[name], image_size(self.images[name])))
            )
        scores, gains = np.concatenate(score_lists), np.concatenate(gain_lists)
        order = np.argsort(-scores, kind="stable")
        # Detections of equal score pass a threshold together, so they give one point of the curve.
        ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
        true = np.append(0, np.cumsum(gains[order])[ends])
        false = np.append(0, ends + 1) - true
        face_count = sum(len(self._ellipses[name]) for name in detections)
        recall = true / max(face_count, 1)
        figures = {
            "images": len(detections),
            "faces": face_count,
            "recall": float(recall[-1]),
            "false_positives": int(false[-1]),
            "recall_at_false_positives": {
                str(count): float(recall[false <= count].max()) for count in FALSE_POSITIVE_COUNTS
            },
        }
        labels = {
            "title": f"FDDB, {len(self._folds)} of the 10 folds",
            "x_label": "False positives",
            "y_label": "True positive rate",
            "x_limit": None,
        }
        return Score(figures, {f"discrete, {recall[-1]:.3f} at {false[-1]}": (false, recall)}, labels)

    def submission(self, detections: Detections) -> dict[str, str]:
        """The text of `fold-NN-out.txt` for each fold."""
        return {
            f"fold-{number}-out.txt": "".join(
                f"{name}\n{result_rows(detections.get(name, np.empty((0, 5))))}" for name in fold
            )
            for number, fold in self._folds.items()
        }


def read_ellipses(path: PathLike) -> dict[str, np.ndarray]:
    """For each image, N×5 rows of major radius, minor radius, angle of the major axis, and centre x and y."""
    lines = (
        (number, line.strip()) for number, line in enumerate(read_text(path).splitlines(), 1) if line.strip()
    )
    ellipses = {}
    for number, name in lines:
        try:
            number, count = next(lines)
            rows = []
            for _ in range(int(count)):
                number, row = next(lines)
                major, minor, angle, x, y = map(float, row.split()[:5])
                rows.append([major, minor, angle, x, y])
                if not (np.isfinite(rows[-1]).all() and major > 0 and minor > 0):
                    raise ValueError(row)
        except StopIteration:
            raise UserError(f"{path}:{number}: the file ends inside the entry of {name}") from None
        except ValueError:
            raise UserError(
                f"{path}:{number}: expected a count, then rows of `major minor angle x y` for {name}"
            ) from None
        ellipses[name.replace("\\", "/")] = np.reshape(rows, (-1, 5))
    return ellipses


def ellipse_overlaps(boxes: np.ndarray, ellipses: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The N×M intersections over unions, counted in the pixels of an image of this width and height."""
    left, top, right, bottom = (
        np.clip(np.round(boxes[:, :4]) + np.array([0, 0, 1, 1]), 0, size * 2).astype(int).T
    )
    areas = np.maximum(right - left, 0) * np.maximum(bottom - top, 0)
    y, x = np.ogrid[: size[1], : size[0]]
    overlaps = np.zeros((len(boxes), len(ellipses)))
    for column, (major, minor, angle, centre_x, centre_y) in enumerate(ellipses):
        along = (x - centre_x) * np.cos(angle) + (y - centre_y) * np.sin(angle)
        across = (y - centre_y) * np.cos(angle) - (x - centre_x) * np.sin(angle)
        inside = (along / major) ** 2 + (across / minor) ** 2 <= 1
        shared = np.array(
            [inside[y1:y2, x1:x2].sum() for x1, y1, x2, y2 in zip(left, top, right, bottom, strict=True)]
        )
        overlaps[:, column] = shared / np.maximum(areas + inside.sum() - shared, 1)
    return overlaps


def _gains(overlaps: np.ndarray) -> np.ndarray:
    """The true positives that each detection adds. Each prefix is matched anew, for the highest total IoU."""
    found = [0]
    for count in range(1, len(overlaps) + 1):
        matching = linear_sum_assignment(overlaps[:count], maximize=True)
        found.append(int((overlaps[matching] > MATCHING_IOU).sum()))
    return np.diff(found)

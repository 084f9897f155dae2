"""The scores of a set of frames: computing them for each class, and their text, files and plots."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from KittiBox.evals.metric import (
    AVERAGES,
    DIFFICULTIES,
    IGNORED_TYPE,
    POINTS,
    RULES,
    ClassScore,
    Objects,
    score_class,
)
from KittiBox.evals.results import as_objects, read_labels, read_result, result_names
from KittiBox.settings import type_key
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.errors import UserError
from tensorvision.support.console import progress
from tensorvision.support.files import PathLike, write_text
from tensorvision.support.plots import plot_curves

FORMAT_VERSION = 1
RECALLS = np.linspace(0, 1, POINTS)


@dataclass(frozen=True)
class Scores:
    """Each class's score, by its name in lower case."""

    classes: dict[str, ClassScore]
    rule: str
    frames: int

    @classmethod
    def of(
        cls, labels: Sequence[Objects], detections: Sequence[Objects], names: Iterable[str], rule: str
    ) -> Scores:
        """Score the classes ``names``, frame by frame."""
        classes = {name: score_class(labels, detections, name, rule) for name in map(type_key, names)}
        return cls(classes, rule, len(labels))

    def to_json(self) -> dict[str, Any]:
        """For each class, each kind of average and the number of ``labels``, as easy, moderate and hard."""
        return {
            name: {kind: score.average(kind) for kind in AVERAGES}
            | {"labels": score.counts, "rule": self.rule, "format_version": FORMAT_VERSION}
            for name, score in self.classes.items()
        }

    def notes(self) -> list[str]:
        """The rule, and a warning for each class with too few labels to reach an AP of 1."""
        notes = [f"Frames: {self.frames}. Rule: {self.rule} ({RULES[self.rule]})."]
        for name, score in self.classes.items():
            small = [
                f"{count / POINTS:.2f} on {difficulty.name} ({count} labels)"
                for difficulty, count in zip(DIFFICULTIES, score.counts, strict=True)
                if count < POINTS
            ]
            if small:
                notes.append(
                    f"The set is small: a perfect {name} detector's ap41 is only {', '.join(small)}."
                )
        return notes

    def __str__(self) -> str:
        width = max(map(len, self.classes)) + 6
        lines = [" " * width + "".join(f"{difficulty.name:>10}" for difficulty in DIFFICULTIES)]
        for name, score in self.classes.items():
            for kind in AVERAGES:
                lines.append(
                    f"{name} {kind}".ljust(width) + "".join(f"{ap:10.4f}" for ap in score.average(kind))
                )
        return "\n".join(lines + self.notes())

    def plot(self, path: PathLike, names: Iterable[str] | None = None) -> None:
        """Draw precision against recall, for all classes or for some."""
        curves = {
            f"{name}, {difficulty.name}: {precision.mean():.3f}": (RECALLS, precision)
            for name in names or self.classes
            for difficulty, precision in zip(DIFFICULTIES, self.classes[name].precision, strict=True)
        }
        plot_curves(path, curves, f"KITTI 2D detection, ap41, {self.rule} rule")

    def write_files(self, folder: Path) -> None:
        """Write the original evaluator's ``stats_<class>_detection.txt`` and ``plot/``, and ``plot/rule.txt``."""
        for name, score in self.classes.items():
            stem = "".join(letter if letter.isalnum() else "_" for letter in name) + "_detection"
            lines = ("".join(f"{value:f} " for value in curve) + "\n" for curve in score.precision)
            write_text(folder / f"stats_{stem}.txt", "".join(lines))
            rows = (
                " ".join(f"{value:f}" for value in row) + "\n"
                for row in zip(RECALLS, *score.precision, strict=True)
            )
            write_text(folder / "plot" / f"{stem}.txt", "".join(rows))
            self.plot(folder / "plot" / f"{stem}.png", [name])
        write_text(folder / "plot" / "rule.txt", "\n".join(self.notes()) + "\n")


def score_folders(labels: PathLike, results: PathLike, rule: str = "bundled") -> Scores:
    """Score the frames that have a result file against the KITTI label files of the same names.

    Every type that is detected is scored; if there is none, cars are.
    """
    files = sorted(
        file
        for file in Path(results).iterdir()
        if file.suffix.lower() == ".txt" and not file.name.startswith((".", "stats_"))
    )
    if not files:
        raise UserError(f"{results}: holds no result files (<frame>.txt)")
    truth, detections = [], []
    for file in progress(files, "Reading", unit="frame"):
        truth.append(read_labels(Path(labels, f"{file.stem}.txt")))
        detections.append(read_result(file))
    types = {name for found in detections for name in found.types.tolist()} - {IGNORED_TYPE}
    return Scores.of(truth, detections, sorted(types) or ["car"], rule)


def score_frames(
    frames: Sequence[AnnotatedImage], results: Path, names: Iterable[str], rule: str = "bundled"
) -> Scores:
    """Score the classes ``names`` on exactly these frames, each of which must have its file in ``results``."""
    files = [results / name for name in result_names([frame.path for frame in frames])]
    if missing := [file for file in files if not file.is_file()]:
        raise UserError(
            f"{missing[0]}: is missing, as are the results of {len(missing)} of {len(files)} frames in all"
        )
    return Scores.of(
        [as_objects(frame.labels) for frame in frames], list(map(read_result, files)), names, rule
    )

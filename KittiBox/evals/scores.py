"""The scores of a set of frames: computing them for each class, and their text, files and plots."""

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
    USUAL_RULES,
    ClassScore,
    Matches,
    Objects,
    least_overlap,
)
from KittiBox.evals.results import as_objects, read_labels, read_result, result_names
from KittiBox.settings import type_key
from KittiBox.splits import LEAK_NOTE, in_original_validation, listed_frames
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.errors import UserError
from tensorvision.support.console import progress
from tensorvision.support.files import PathLike, write_text
from tensorvision.support.plots import plot_curves

FORMAT_VERSION = 1
RECALLS = np.linspace(0, 1, POINTS)
FRAMES_WITH_RESULTS = "results"


@dataclass(frozen=True)
class Scores:
    """The scores of a set of frames. ``by_rule`` has, for each rule, each class's by its name in lower case."""

    by_rule: dict[str, dict[str, ClassScore]]
    rules: dict[str, str]  # of each kind of average
    iou: float | None  # None is the benchmark's, which depends on the class
    stems: Sequence[str]  # of the frames

    @classmethod
    def of(
        cls,
        stems: Sequence[str],
        labels: Sequence[Objects],
        detections: Sequence[Objects],
        names: Iterable[str],
        rule: str | None = None,
        iou: float | None = None,
    ) -> Scores:
        """Score the classes ``names``, frame by frame. Without a ``rule``, each average has its usual one."""
        rules = dict.fromkeys(AVERAGES, rule) if rule else USUAL_RULES
        matches = {name: Matches(labels, detections, name, iou) for name in map(type_key, names)}
        by_rule = {
            used: {name: pairs.score(used) for name, pairs in matches.items()}
            for used in dict.fromkeys(rules.values())
        }
        return cls(by_rule, rules, iou, stems)

    @property
    def classes(self) -> dict[str, ClassScore]:
        """The scores by ``ap41``'s rule, which the tables and plots show."""
        return self.by_rule[self.rules["ap41"]]

    def average(self, name: str, kind: str) -> list[float]:
        """A class's easy, moderate and hard average precisions of a kind in ``AVERAGES``."""
        return self.by_rule[self.rules[kind]][name].average(kind)

    def to_json(self) -> dict[str, Any]:
        """For each class, each kind of average and the number of ``labels``, as easy, moderate and hard."""
        return {
            name: {kind: self.average(name, kind) for kind in AVERAGES}
            | {
                "labels": score.counts,
                "rule": self.rules["ap41"] if len(self.by_rule) == 1 else "mixed",
                "rules": self.rules,
                "iou": self._overlap(name),
                "leaking_split": in_original_validation(self.stems),
                "format_version": FORMAT_VERSION,
            }
            for name, score in self.classes.items()
        }

    def _overlap(self, name: str) -> float:
        return self.iou or least_overlap(name)

    def notes(self) -> list[str]:
        """The rules used, and warnings of the leaking split and of classes with too few labels for an AP of 1."""
        notes = [f"Frames: {len(self.stems)}."]
        for rule in self.by_rule:
            kinds = ", ".join(kind for kind, own in self.rules.items() if own == rule)
            notes.append(f"Rule: {rule} for {kinds} ({RULES[rule]}).")
        if in_original_validation(self.stems):
            notes.append(LEAK_NOTE)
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
        for name in self.classes:
            for kind, rule in self.rules.items():
                figures = "".join(f"{ap:10.4f}" for ap in self.average(name, kind))
                lines.append(
                    f"{f'{name} {kind}':{width}}{figures}   IoU {self._overlap(name):g}, {rule} rule"
                )
        return "\n".join(lines + self.notes())

    def plot(self, path: PathLike, names: Iterable[str] | None = None) -> None:
        """Draw precision against recall, for all classes or for some."""
        curves = {
            f"{name}, {difficulty.name}: {precision.mean():.3f}": (RECALLS, precision)
            for name in names or self.classes
            for difficulty, precision in zip(DIFFICULTIES, self.classes[name].precision, strict=True)
        }
        title = f"KITTI 2D detection, ap41, {self.rules['ap41']} rule"
        title += f", IoU {self.iou:g}" if self.iou else ""
        title += "\non the original's split, which leaks" if in_original_validation(self.stems) else ""
        plot_curves(path, curves, title)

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


def frame_files(folder: PathLike) -> dict[str, Path]:
    """A folder's label or result files, by their stems."""
    return {
        file.stem: file
        for file in sorted(Path(folder).iterdir())
        if file.suffix.lower() == ".txt" and not file.name.startswith((".", "stats_"))
    }


def score_folders(
    labels: PathLike,
    results: PathLike,
    rule: str | None = None,
    iou: float | None = None,
    frames: PathLike | None = None,
) -> Scores:
    """Score result files against the KITTI label files of the same names.

    Every type that is detected is scored; if there is none, cars are.

    Args:
        frames: A list of the frames that are meant, of which those without a result count as misses; or the
            word "results", for those that have a result. Without it, every labelled frame needs a result.
    """
    label_files, result_files = frame_files(labels), frame_files(results)
    if not result_files:
        raise UserError(f"{results}: holds no result files (<frame>.txt)")
    stems = list(result_files) if frames in (None, FRAMES_WITH_RESULTS) else listed_frames(Path(str(frames)))
    if unlabelled := [stem for stem in stems if stem not in label_files]:
        raise UserError(
            f"{labels}: has no label file for {len(unlabelled)} of {len(stems)} frames, such as {unlabelled[0]}"
        )
    if frames is None and (missing := [stem for stem in label_files if stem not in result_files]):
        raise UserError(
            f"{results}: {len(missing)} of the {len(label_files)} labelled frames have no result file, such as "
            f"{missing[0]}. Say which frames are meant, with --frames LIST or --frames results"
        )
    truth, detections = [], []
    for stem in progress(stems, "Reading", unit="frame"):
        truth.append(read_labels(label_files[stem]))
        detections.append(read_result(result_files[stem]) if stem in result_files else as_objects([]))
    types = {name for found in detections for name in found.types.tolist()} - {IGNORED_TYPE}
    return Scores.of(stems, truth, detections, sorted(types) or ["car"], rule, iou)


def score_frames(
    frames: Sequence[AnnotatedImage],
    results: Path,
    names: Iterable[str],
    rule: str | None = None,
    iou: float | None = None,
) -> Scores:
    """Score the classes ``names`` on exactly these frames, each of which must have its file in ``results``."""
    files = [results / name for name in result_names([frame.path for frame in frames])]
    if missing := [file for file in files if not file.is_file()]:
        raise UserError(
            f"{missing[0]}: is missing, as are the results of {len(missing)} of {len(files)} frames in all"
        )
    labels = [as_objects(frame.labels) for frame in frames]
    return Scores.of([file.stem for file in files], labels, list(map(read_result, files)), names, rule, iou)

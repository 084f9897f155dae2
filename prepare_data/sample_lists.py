"""Sample lists: per line a crop, its label, and the four offsets or the landmark values that the label has.

A crop is `<pack>#<row>`, relative to the work folder, or as in the original the path of an image.
"""

import array
import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from prepare_data.packs import read_pack
from prepare_data.samples import BACKGROUND, FACE, LANDMARK, PART, sample_dtype
from tensorvision.annotations.labels import Problems
from tensorvision.errors import UserError
from tensorvision.images import read_bgr
from tensorvision.support.files import atomic_path, read_text
from train_models.nets.architectures import FACE_LANDMARKS

_FIELDS = {FACE: "roi", PART: "roi", BACKGROUND: "roi", LANDMARK: "landmark"}
_LABELS = {str(label): label for label in _FIELDS}
_LINE = re.compile(r"\s*((?:[^.]*+\.)+?[A-Za-z]{3,4})(?:#(\d{1,18}))?\s+(0|1|-1|-2)(?=\s|$)(.*)")
_MOST_FACES = 250_000


def write_lists(lists: Mapping[int, Path], packs: Sequence[Path], work: Path) -> dict[int, int]:
    """Write the list of each label's samples, one pack at a time, and give the counts."""
    counts = dict.fromkeys(lists, 0)
    with contextlib.ExitStack() as stack:
        partials = {label: stack.enter_context(atomic_path(path)) for label, path in lists.items()}
        files = {
            label: stack.enter_context(partial.open("w", encoding="utf-8", newline="\n"))
            for label, partial in partials.items()
        }
        for pack in packs:
            samples = read_pack(pack)
            for label, file in files.items():
                rows = np.flatnonzero(samples["label"] == label)
                field = _FIELDS[label]
                width = 0 if label == BACKGROUND else samples[field].shape[1]
                # Nine digits give a float32 back exactly.
                line = f"{pack.relative_to(work).as_posix()}#%d {label}{' %.9g' * width}\n"
                table = np.column_stack([rows, samples[field][rows, :width]])
                file.write(line * len(rows) % tuple(table.ravel().tolist()))
                counts[label] += len(rows)
    return counts


def read_lines(path: Path) -> list[str]:
    return [line for line in read_text(path).split("\n") if line and not line.isspace()]


def labels_in(path: Path) -> set[int]:
    return {int(match[3]) for line in read_lines(path) if (match := _LINE.match(line))}


def balanced_for_pnet(lines: Mapping[int, list[str]], rng: np.random.Generator) -> dict[int, list[str]]:
    """Background, faces and parts as 3:1:1, as far as there are that many, and all landmark samples."""
    faces = min(len(lines[FACE]), _MOST_FACES)
    most = {FACE: faces, PART: faces, BACKGROUND: 3 * faces}
    return {
        label: [of_kind[row] for row in np.sort(rng.permutation(len(of_kind))[: most.get(label)]).tolist()]
        for label, of_kind in lines.items()
    }


def _crop_folder(written: str, roots: Sequence[Path]) -> Path:
    """The original's paths start where its script ran, so try each tail of one below each root."""
    parts = Path(written).parts
    candidates = (root.joinpath(*parts[start:]) for start in range(len(parts) or 1) for root in roots)
    return next(filter(Path.is_dir, candidates), roots[0] / written)


@dataclass(frozen=True)
class SampleList:
    """A parsed list. For each sample, `targets` has its label, offsets, landmarks, line, file and row in it."""

    path: Path
    files: list[Path]
    targets: np.ndarray

    @classmethod
    def read(cls, path: Path, roots: Sequence[Path], problems: Problems) -> SampleList:
        """Parse a list, whose crops are looked for below `roots`."""
        numbers: dict[str, int] = {}
        widths = {FACE: 4, PART: 4, BACKGROUND: 0}
        locations = {label: array.array("q") for label in _FIELDS}
        values = {label: array.array("d") for label in _FIELDS}
        for number, line in enumerate(read_text(path).split("\n"), 1):
            try:
                if not (match := _LINE.match(line)):
                    raise ValueError("expected a crop, then a label of 0, 1, -1 or -2")
                name, row, written_label, rest = match.groups()
                label, fields = _LABELS[written_label], rest.split()
                if label == LANDMARK and fields and not len(fields) % 2:
                    widths.setdefault(LANDMARK, len(fields))  # The first such line says how many there are.
                if len(fields) != (width := widths.get(label, 2 * FACE_LANDMARKS)):
                    raise ValueError(f"label {label} takes {width} values, found {len(fields)}")
                if fields:
                    values[label].fromlist(list(map(float, fields)))
                locations[label].fromlist([number, numbers.setdefault(name, len(numbers)), int(row or -1)])
            except ValueError as error:
                if line.strip():
                    problems.add(f"{path}:{number}", str(error))

        widths.setdefault(LANDMARK, 2 * FACE_LANDMARKS)
        dtype = [
            ("label", "i4"),
            ("roi", "f4", 4),
            ("landmark", "f4", widths[LANDMARK]),
            ("location", "i8", 3),
        ]
        kinds = [np.zeros(len(locations[label]) // 3, dtype) for label in _FIELDS]
        for kind, (label, field) in zip(kinds, _FIELDS.items(), strict=True):
            width = widths[label]
            kind["label"] = label
            kind["location"] = np.reshape(locations[label], (-1, 3))
            kind[field][:, :width] = np.reshape(values[label], (len(kind), width))
        targets = np.concatenate(kinds)
        finite = np.isfinite(targets["roi"]).all(axis=1) & np.isfinite(targets["landmark"]).all(axis=1)
        for number in targets["location"][~finite, 0]:
            problems.add(f"{path}:{number}", "a value is not a finite number")

        splits = [name.replace("\\", "/").rpartition("/") for name in numbers]
        folders = {folder: _crop_folder(folder, roots) for folder in {folder for folder, _, _ in splits}}
        return cls(path, [folders[folder] / name for folder, _, name in splits], targets[finite])

    def samples(self, chosen: np.ndarray, side: int, problems: Problems) -> Iterator[np.ndarray]:
        """The samples at the indices `chosen`, in that order, some tens of megabytes at a time."""
        step = 2**26 // sample_dtype(side).itemsize
        for start in range(0, len(chosen), step):
            yield self._load(self.targets[chosen[start : start + step]], side, problems)

    def _load(self, targets: np.ndarray, side: int, problems: Problems) -> np.ndarray:
        samples = np.zeros(len(targets), sample_dtype(side, targets["landmark"].shape[1] // 2))
        for field in ("label", "roi", "landmark"):
            samples[field] = targets[field]
        lines, files, rows = targets["location"].T
        loaded = np.ones(len(targets), bool)
        by_file = np.argsort(files, kind="stable")
        bounds = np.flatnonzero(np.diff(files[by_file], prepend=-1, append=-1))
        for first, end in itertools.pairwise(bounds):
            group = by_file[first:end]
            file = self.files[files[group[0]]]
            if file.suffix == ".npy":
                pixels = read_pack(file)["pixels"]
                if pixels.shape[1] != side or not 0 <= rows[group].min() <= rows[group].max() < len(pixels):
                    raise UserError(f"{self.path}: names crops of {side}x{side} that {file} does not hold")
                samples["pixels"][group] = pixels[rows[group]]
                continue
            try:
                samples["pixels"][group] = cv2.resize(read_bgr(file), (side, side))
            except UserError as error:
                loaded[group] = False
                for line in lines[group]:
                    problems.add(f"{self.path}:{line}", str(error))
        return samples if loaded.all() else samples[loaded]

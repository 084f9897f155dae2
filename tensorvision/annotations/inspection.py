"""The report of `tv-check-data`."""

import contextlib
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tensorvision.annotations.checks import decodable
from tensorvision.annotations.contact_sheet import crop_tile, frame_tile, sheet_of, spread
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.errors import UserError
from tensorvision.images import check_image_path, write_rgb
from tensorvision.support.files import read_json, write_text
from tensorvision.support.outputs import STANDARD_OUTPUT, check_named

_CROPS_SHOWN, _FRAMES_SHOWN = 65, 10


@dataclass
class _Report:
    """What was understood, for `--json`, and what was skipped."""

    sheet: Path | None
    json_file: Path | None
    problems: Problems = field(default_factory=Problems)
    parts: dict[str, list[AnnotatedImage]] = field(default_factory=dict)

    def check_outputs(self, images: Sequence[AnnotatedImage] = ()) -> None:
        files = {file for image in images for file in (image.path, *image.sources)}
        skipped = (re.sub(r":\d+$", "", part) for line in self.problems.lines for part in line.split(": "))
        check_named([self.sheet, self.json_file], [*files, *skipped])

    def draw(self, tiles: Callable[[], list[np.ndarray]]) -> None:
        if self.sheet and (drawn := tiles()):
            write_rgb(self.sheet, sheet_of(drawn))
            print(f"Contact sheet: {self.sheet}")

    def as_json(self, refusal: UserError | None = None) -> str:
        content: dict[str, Any] = {"images": []}
        content |= {key: list(map(_entry, images)) for key, images in self.parts.items()}
        content["problems"] = list(dict.fromkeys(self.problems.lines)) + ([str(refusal)] if refusal else [])
        return json.dumps(content) + "\n"


def _entry(image: AnnotatedImage) -> dict[str, Any]:
    examples = [label for label in image.labels if not label.ignored]
    entry: dict[str, Any] = {
        "image": str(image.path),
        "boxes": [label.box for label in examples],
        "classes": [label.name for label in examples],
        "ignored": [label.box for label in image.labels if label.ignored],
    }
    if any(label.landmarks for label in examples):
        entry["landmarks"] = [label.landmarks for label in examples]
    return entry


def _holds_other_data(path: Path) -> bool:
    try:
        return path.is_file() and not {"images", "problems"} <= set(read_json(path))
    except (UserError, TypeError):
        return True


@contextlib.contextmanager
def _reporting(sheet: Path | None, json_file: Path | None) -> Iterator[_Report]:
    """List every problem at the end, also when there are so many that the set is refused."""
    report, results = _Report(sheet, json_file), sys.stdout
    is_piped = str(json_file) == STANDARD_OUTPUT

    def write(text: str) -> None:
        if is_piped:
            results.write(text)
        elif json_file:
            write_text(json_file, text)

    report.check_outputs()
    if sheet:
        check_image_path(sheet)
    with contextlib.redirect_stdout(sys.stderr if is_piped else results):
        try:
            yield report
        except UserError as refusal:
            # Which files a refused set consists of is not known, so only an earlier report may be replaced.
            if json_file and (is_piped or not _holds_other_data(json_file)):
                write(report.as_json(refusal))
            raise
        finally:
            if lines := list(dict.fromkeys(report.problems.lines)):
                print("\n  ".join([f"{len(lines):,} bad rows or images, which training skips:", *lines]))
        write(report.as_json())


def _describe(title: str, images: Sequence[AnnotatedImage], net_size: tuple[int, int] | None = None) -> None:
    labels = [label for image in images for label in image.labels]
    examples = [(image, label) for image in images for label in image.labels if not label.ignored]
    empty = sum(not image.labels for image in images)
    print(f"{title}: {len(images):,} images ({empty:,} without a box), {len(examples):,} boxes", end="")
    print(f", and {len(labels) - len(examples):,} to be ignored")
    if not examples:
        return
    classes = Counter(label.name for _, label in examples)
    print("  classes: " + ", ".join(f"{name} {count:,}" for name, count in classes.most_common()))
    boxes = np.array([label.box for _, label in examples])
    sizes = boxes[:, 2:] - boxes[:, :2]
    if net_size:
        sizes *= np.divide(net_size, np.array([image.size for image, _ in examples]))
    for side, values in zip(("width", "height"), sizes.T, strict=True):
        least, low, median, high, most = np.percentile(values, [0, 10, 50, 90, 100])
        print(
            f"  {side}: least {least:.0f}, 10% {low:.0f}, median {median:.0f}, 90% {high:.0f}, most {most:.0f} px"
        )


def _crops(images: Sequence[AnnotatedImage]) -> list[np.ndarray]:
    labelled = [(image, label) for image in images for label in image.labels]
    return [crop_tile(image, label) for image, label in spread(labelled, _CROPS_SHOWN)]


def inspect_face_set(faces: FaceSet, sheet: Path | None = None, json_file: Path | None = None) -> int:
    """Print the report on a face set and its validation part, write the files named, and give the exit status."""
    with _reporting(sheet, json_file) as report:
        problems, validation = report.problems, faces.validation_part()
        read = {"images": faces.read_boxes(problems), "landmarks": faces.read_landmarks(problems)}
        if validation:
            read["validation"] = validation.read_boxes(problems)
        report.check_outputs([image for images in read.values() for image in images])
        report.parts = {key: decodable(images, problems) for key, images in read.items()}
        boxed, marked = report.parts["images"], report.parts["landmarks"]
        _describe(f"Boxes in {faces.box_file()}", boxed)
        if marked:
            _describe(f"Landmarks in {faces.landmark_file() or faces.box_file()}", marked)
            print(f"  points: {len(marked[0].labels[0].landmarks or ()) // 2} for each box")
        else:
            print("No landmarks: the nets will learn boxes alone")
        if validation:
            _describe(f"Validation part, in {validation.box_file()}", report.parts["validation"])
        report.draw(lambda: _crops(boxed) + _crops(marked))
    return 1 if problems.lines else 0


def inspect_frames(
    read: Callable[[Problems], list[AnnotatedImage]],
    net_size: Callable[[], tuple[int, int]],
    sheet: Path | None = None,
    json_file: Path | None = None,
) -> int:
    """The same for a set of whole frames, which a net gets stretched to its width and height."""
    with _reporting(sheet, json_file) as report:
        images, size = read(report.problems), net_size()
        report.check_outputs(images)
        images = report.parts["images"] = decodable(images, report.problems)
        _describe(f"Training set, at the net's {size[0]}x{size[1]}", images, size)
        report.draw(lambda: [frame_tile(image, size) for image in spread(images, _FRAMES_SHOWN)])
    return 1 if report.problems.lines else 0

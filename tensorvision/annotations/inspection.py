"""The report of `tv-check-data`."""

import contextlib
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tensorvision.annotations.checks import decodable
from tensorvision.annotations.contact_sheet import contact_sheet
from tensorvision.annotations.labels import AnnotatedImage, Problems, labels_of
from tensorvision.errors import UserError
from tensorvision.images import check_image_path, write_rgb
from tensorvision.support.files import read_json, write_text
from tensorvision.support.outputs import STANDARD_OUTPUT, check_named

Parts = dict[str, list[AnnotatedImage]]
_PERCENTILES = {"least": 0, "10%": 10, "median": 50, "90%": 90, "most": 100}
_TITLES = {"images": "Training set", "landmarks": "Landmarks", "validation": "Validation set"}


def _entry(image: AnnotatedImage) -> dict[str, Any]:
    examples = labels_of([image], ignored=False)
    points = [label.landmarks for label in examples]
    return {
        "image": str(image.path),
        "boxes": [label.box for label in examples],
        "classes": [label.name for label in examples],
        "ignored": [label.box for label in image.labels if label.ignored],
    } | ({"landmarks": points} if any(points) else {})


def _describe(title: str, images: Sequence[AnnotatedImage], net_size: tuple[int, int] | None) -> None:
    examples = [(image, label) for image in images for label in image.labels if not label.ignored]
    empty = sum(not image.labels for image in images)
    title += f", at the net's {net_size[0]}x{net_size[1]}" if net_size else ""
    print(f"{title}: {len(images):,} images ({empty:,} without a box), {len(examples):,} boxes", end="")
    print(f", and {len(labels_of(images)) - len(examples):,} to be ignored")
    if not examples:
        return
    classes = Counter(label.name for _, label in examples)
    print("  classes: " + ", ".join(f"{name} {count:,}" for name, count in classes.most_common()))
    boxes = np.array([label.box for _, label in examples])
    scale = np.divide(net_size, np.array([image.size for image, _ in examples])) if net_size else 1
    for side, values in zip(("width", "height"), ((boxes[:, 2:] - boxes[:, :2]) * scale).T, strict=True):
        figures = zip(_PERCENTILES, np.percentile(values, list(_PERCENTILES.values())), strict=True)
        print(f"  {side}: {', '.join(f'{name} {value:.0f}' for name, value in figures)} px")
    if points := examples[0][1].landmarks:
        print(f"  points: {len(points) // 2} for each box")


def _holds_other_data(path: Path) -> bool:
    try:
        return path.is_file() and not {"images", "problems"} <= set(read_json(path))
    except UserError, TypeError:
        return True


def inspect(
    read: Callable[[Problems], Parts],
    sheet: Path | None = None,
    json_file: Path | None = None,
    frame_size: Callable[[], tuple[int, int] | None] = lambda: None,
) -> int:
    """Print the report on a set's `images`, `landmarks` and `validation`, and give the exit status.

    With a `frame_size`, the net gets whole frames stretched to that; without, it gets crops.
    """
    problems, results, is_piped = Problems(), sys.stdout, str(json_file) == STANDARD_OUTPUT

    def write_report(parts: Parts, *refusal: str) -> None:
        content = {key: list(map(_entry, images)) for key, images in parts.items()}
        text = json.dumps(content | {"problems": [*dict.fromkeys(problems.lines), *refusal]}) + "\n"
        if is_piped:
            results.write(text)
        elif json_file:
            write_text(json_file, text)

    check_named([sheet, json_file], [])
    if sheet:
        check_image_path(sheet)
    with contextlib.redirect_stdout(sys.stderr if is_piped else results):
        try:
            parts, net_size = read(problems), frame_size()
            files = {file for part in parts.values() for each in part for file in (each.path, *each.sources)}
            skipped = (re.sub(r":\d+$", "", name) for line in problems.lines for name in line.split(": "))
            check_named([sheet, json_file], [*files, *skipped])
            for key, images in parts.items():
                parts[key] = decodable(images, problems)
                if images or key != "landmarks":
                    _describe(_TITLES[key], parts[key], net_size)
                else:
                    print("No landmarks: the nets will learn boxes alone")
        except UserError as refusal:
            # Which files a refused set consists of is not known, so only an earlier report may be replaced.
            if json_file and (is_piped or not _holds_other_data(json_file)):
                write_report({"images": []}, str(refusal))
            raise
        finally:
            if lines := list(dict.fromkeys(problems.lines)):
                print("\n  ".join([f"{len(lines):,} bad rows or images:", *lines]))
        if sheet and labels_of(parts["images"]):
            write_rgb(sheet, contact_sheet([parts["images"], parts.get("landmarks", [])], net_size))
            print(f"Contact sheet: {sheet}")
    write_report(parts)
    return 1 if problems.lines else 0

"""Pictures that explain a detector's scores: its confusion matrix, and the images with the most mistakes."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from PIL import Image

from tensorvision.images import read_rgb
from tensorvision.scoring.coco_metrics import CocoScores, ImageMatches
from tensorvision.scoring.mistakes import MATCHING_IOU, confusion_matrix, mistakes_in
from tensorvision.support.files import PathLike
from tensorvision.support.plots import figure_file, fonts_for

MOST_CLASSES, MOST_LETTERS = 80, 28
WORST_IMAGES, MOST_CAPTIONS = 6, 12  # The captions are for each kind of mistake in an image.
SHEET_INCHES, TILE_PIXELS = 13, 1000


class _Kind(NamedTuple):
    name: str
    colour: str
    line: Literal["solid", "dashed", "dashdot"]


_CORRECT = _Kind("correct", "#00e676", "solid")
_MISSED = _Kind("missed", "#ffd600", "dashed")
_FALSE = _Kind("false positive", "#ff5277", "solid")
_CONFUSED = _Kind("wrong class", "#40c4ff", "dashdot")


def _shortened(name: str) -> str:
    """Names that are alike mostly differ at one end, so the middle goes."""
    name, half = " ".join(name.split()), MOST_LETTERS // 2
    return name if len(name) <= MOST_LETTERS else f"{name[:half]}…{name[1 - half :]}"


def _legible_names(scores: CocoScores) -> list[str]:
    """A name gets its class's number if it could not be told from another, as when no font has its letters."""
    names = list(map(_shortened, scores.classes))
    _, lacking = fonts_for("".join(names))
    return [
        f"{number}: {name}" if names.count(name) > 1 or lacking & set(name) else name
        for number, name in enumerate(names, 1)
    ]


def _conditions(scores: CocoScores) -> str:
    return f"score ≥ {scores.min_score:g}, IoU ≥ {MATCHING_IOU}"


def draw_confusion_matrix(path: PathLike, scores: CocoScores) -> None:
    """Counts, shaded by their share of the row. Classes with neither objects nor detections are left out."""
    names = _legible_names(scores)
    counts = confusion_matrix(scores.matches, len(names))
    involved = (counts.sum(axis=0) + counts.sum(axis=1))[:-1]
    present, errors = np.flatnonzero(involved), involved - 2 * counts.diagonal()[:-1]
    shown = sorted(sorted(present, key=lambda number: -errors[number])[:MOST_CLASSES])
    title = f"Confusion matrix of {len(scores.matches):,} images\n{_conditions(scores)}"
    if len(shown) < len(present):
        title += f"; the {len(shown)} of {len(present)} classes with the most mistakes"
    names, cells = [names[number] for number in shown], np.ix_([*shown, -1], [*shown, -1])
    shares, counts = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[cells], counts[cells]

    cell = np.clip(7 / len(counts), 0.24, 0.9)  # inches
    side, points = max(cell * len(counts), 3) + 2, min(25 * cell, 11)
    with figure_file(path, (side + 1, side), "".join(names)) as figure:
        axes = figure.subplots()
        shading = axes.imshow(np.ma.masked_equal(shares, 0), cmap="Blues", vmin=-0.1, vmax=1)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            text = axes.text(
                column, row, str(counts[row, column]), c=colour, size=points, ha="center", va="center"
            )
            text.set_in_layout(False)
        ticks, size = range(len(counts)), min(points + 2, 10)
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(ticks, [*names, "background\n(missed)"], size=size, **slant)
        axes.set_yticks(ticks, [*names, "background\n(false positive)"], size=size)
        for draw_line in (axes.axhline, axes.axvline):
            draw_line(len(names) - 0.5, color="grey", linewidth=0.8)
        axes.set(title=title, xlabel="Detected as", ylabel="Labelled as")
        bar = figure.colorbar(shading, label="Share of the row", shrink=min(4 / side, 0.8))
        bar.ax.set_ylim(0, 1)


def draw_worst_images(path: PathLike, scores: CocoScores) -> None:
    """One sheet of the images with the most mistakes, worst first."""
    names = _legible_names(scores)
    counted = [(sum(map(len, mistakes_in(image))), image) for image in scores.matches]
    faulty = [image for count, image in sorted(counted, key=lambda pair: -pair[0]) if count]
    worst = (faulty or scores.matches)[:WORST_IMAGES]
    photos = [Image.fromarray(read_rgb(image.image.path)) for image in worst]
    shape = np.clip(np.median([photo.height / photo.width for photo in photos]), 0.25, 1.5)
    columns = min(2 if shape < 0.9 else 3, len(worst))
    rows = -(-len(worst) // columns)
    size = SHEET_INCHES, rows * (shape * SHEET_INCHES / max(columns, 2) + 0.35) + 0.8
    with figure_file(path, size, "".join(names + [image.image.path.name for image in worst])) as figure:
        for number, (image, photo) in enumerate(zip(worst, photos, strict=True), 1):
            _draw_image(figure.add_subplot(rows, columns, number), image, photo, names)
        title = f"Mistakes in {len(faulty):,} of {len(counted):,} images ({_conditions(scores)})"
        figure.suptitle(f"{title}, the worst first" if faulty else title)
        kinds = [_CORRECT, _MISSED, _FALSE, *[_CONFUSED] * (len(names) > 1)]
        lines = [Line2D([], [], color=kind.colour, linestyle=kind.line, linewidth=2.5) for kind in kinds]
        figure.legend(lines, [kind.name for kind in kinds], loc="outside lower center", ncols=len(kinds))


def _draw_image(axes: Axes, image: ImageMatches, photo: Image.Image, names: Sequence[str]) -> None:
    width, height = photo.size
    photo.thumbnail((TILE_PIXELS, TILE_PIXELS))
    axes.imshow(photo, extent=(0, width, height, 0))
    axes.set_axis_off()
    misses, false_positives, confusions = mistakes_in(image)
    found, labelled = image.found, [names[number] for number in image.object_classes]
    detected = [f"{names[number]} {score:.2f}" for _, score, number in zip(*found, strict=True)]
    wrong = {
        _MISSED: [(image.objects[index], f"missed {labelled[index]}") for index in misses],
        _FALSE: [(found.boxes[index], f"false {detected[index]}") for index in false_positives],
        _CONFUSED: [(found.boxes[own], f"{labelled[index]} as {detected[own]}") for index, own in confusions],
    }
    for box in found.boxes[image.targets >= 0]:
        _draw_box(axes, box, _CORRECT, 0.9)
    taken: list[Any] = []
    for kind, boxes in wrong.items():
        for number, (box, caption) in enumerate(boxes):
            _draw_box(axes, box, kind, 1.8)
            if number < MOST_CAPTIONS:
                _draw_caption(axes, caption, np.clip(box / np.tile([width, height], 2), 0, 1), kind, taken)
    counts = ", ".join(f"{len(boxes)} {kind.name}" for kind, boxes in wrong.items() if boxes)
    axes.set_title(f"{_shortened(image.image.path.name)}: {counts or 'no mistake'}", size=10)


def _draw_box(axes: Axes, box: np.ndarray, kind: _Kind, thickness: float) -> None:
    x1, y1, x2, y2 = box
    style: dict[str, Any] = {"edgecolor": kind.colour, "linestyle": kind.line, "linewidth": thickness}
    axes.add_artist(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, in_layout=False, **style))


def _draw_caption(axes: Axes, caption: str, box: np.ndarray, kind: _Kind, taken: list[Any]) -> None:
    """`box` is in shares of the image. A caption goes above it, so as not to hide a small object, or else below."""
    is_left = box[0] < 0.75
    x = box[0] if is_left else box[2]
    places = [(y, side) for y, side in ((box[1], "bottom"), (box[3], "top")) if 0.04 < y < 0.96]
    places.append((box[1], "top"))
    free = (
        each for each in places if not any(abs(x - u) < 0.14 and abs(each[0] - v) < 0.03 for u, v in taken)
    )
    y, side = next(free, places[0])
    taken.append((x, y))
    patch = {"facecolor": kind.colour, "linewidth": 0, "pad": 1}
    place: dict[str, Any] = {"transform": axes.transAxes, "ha": "left" if is_left else "right", "va": side}
    axes.text(x, 1 - y, caption, size=8, bbox=patch, in_layout=False, **place)

"""The report of `tv-check-data`."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tensorvision.annotations.contact_sheet import crop_tile, frame_tile, sheet_of, spread
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.errors import UserError
from tensorvision.images import read_rgb, write_rgb
from tensorvision.support.console import progress
from tensorvision.support.media import output_paths
from tensorvision.support.parallel import parallel_map

_CROPS_SHOWN, _FRAMES_SHOWN = 65, 10


@contextlib.contextmanager
def _listing_problems() -> Iterator[Problems]:
    """Print every problem at the end, also when there are so many that the set is refused."""
    problems = Problems()
    try:
        yield problems
    finally:
        lines = list(dict.fromkeys(problems.lines))
        if lines:
            print("\n  ".join([f"{len(lines):,} bad rows or images, which training skips:", *lines]))


def _decodable(images: Sequence[AnnotatedImage], problems: Problems) -> list[AnnotatedImage]:
    def fault(image: AnnotatedImage) -> str | None:
        try:
            read_rgb(image.path)
        except UserError as error:
            return str(error)
        return None

    whole = []
    for image, cause in zip(
        images, progress(parallel_map(fault, images), "Decoding", len(images)), strict=True
    ):
        if cause:
            problems.add(image.origin, cause)
        else:
            whole.append(image)
    return whole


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


def _finish(
    tiles: list[np.ndarray], sheet: Path | None, images: Sequence[AnnotatedImage], problems: Problems
) -> int:
    if tiles:
        protected = [image.path for image in images]
        if sheet is None:
            # Nobody named it, so it must replace nothing.
            sheet, protected = Path("contact_sheet.jpg"), list(Path().glob("contact_sheet*"))
        (sheet,) = output_paths([sheet], protected)
        write_rgb(sheet, sheet_of(tiles))
        print(f"Contact sheet: {sheet}")
    return 1 if problems.lines else 0


def inspect_face_set(faces: FaceSet, sheet: Path | None = None) -> int:
    """Print the report on a face set, draw its contact sheet, and give the exit status."""
    with _listing_problems() as problems:
        boxed = _decodable(faces.read_boxes(problems), problems)
        _describe(f"Boxes in {faces.box_file()}", boxed)
        marked = _decodable(faces.read_landmarks(problems), problems)
        if marked:
            _describe(f"Landmarks in {faces.landmark_file() or faces.box_file()}", marked)
        else:
            print("No landmarks: the nets will learn boxes alone")
        tiles = [
            crop_tile(image, label)
            for images in (boxed, marked)
            for image, label in spread(
                [(image, label) for image in images for label in image.labels], _CROPS_SHOWN
            )
        ]
        return _finish(tiles, sheet, boxed + marked, problems)


def inspect_frames(
    read: Callable[[Problems], list[AnnotatedImage]],
    net_size: Callable[[], tuple[int, int]],
    sheet: Path | None = None,
) -> int:
    """The same for a set of whole frames, which a net gets stretched to its width and height."""
    with _listing_problems() as problems:
        images, size = _decodable(read(problems), problems), net_size()
        _describe(f"Training set, at the net's {size[0]}x{size[1]}", images, size)
        return _finish(
            [frame_tile(image, size) for image in spread(images, _FRAMES_SHOWN)], sheet, images, problems
        )

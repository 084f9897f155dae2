"""Pictures of labels as a net will get them, side by side. Green is an example, grey is ignored."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from tensorvision.annotations.labels import AnnotatedImage, Label
from tensorvision.annotations.rows import probed
from tensorvision.images import read_rgb

_SHEET_WIDTH = 1280
_CROP_SIDE, _CROP_ZOOM = 48, 2
_GREEN, _GREY = (0, 255, 0), (160, 160, 160)
_RED, _BLUE, _YELLOW = (255, 0, 0), (0, 120, 255), (255, 255, 0)
_CROPS_SHOWN, _FRAMES_SHOWN = 65, 10
_MOST_LARGE_POINTS = 20


def _point_colours(count: int) -> list[Sequence[int]]:
    """So that points in the wrong order show: of five the left are red and the right blue; others go red to blue."""
    if count == 5:
        return [_RED, _BLUE, _YELLOW, _RED, _BLUE]
    ramp = np.transpose([_RED, _YELLOW, _BLUE])
    return np.transpose([np.interp(np.linspace(0, 2, count), (0, 1, 2), each) for each in ramp]).tolist()


def _draw(tile: np.ndarray, label: Label, origin: np.ndarray, scale: np.ndarray) -> None:
    def placed(coordinates: Sequence[float]) -> list[list[int]]:
        points = (np.reshape(coordinates, (-1, 2)) - origin) * scale
        return list(points.clip(-1e4, 1e4).round().astype(int).tolist())

    first, last = placed(label.box)
    cv2.rectangle(tile, first, last, _GREY if label.ignored else _GREEN)
    points = placed(label.landmarks or ())
    for point, colour in zip(points, _point_colours(len(points)), strict=True):
        cv2.circle(tile, point, 2 if len(points) <= _MOST_LARGE_POINTS else 1, colour, -1)


def _crop_tile(image: AnnotatedImage, label: Label) -> np.ndarray:
    """The square about one box, at the resolution of the largest face net."""
    box = np.array(label.box)
    side = (box[2:] - box[:2]).max() + 1
    origin = (box[:2] + box[2:] + 1 - side) / 2
    square = (*origin.tolist(), *(origin + side).tolist())
    crop = Image.fromarray(read_rgb(image.path)).transform(
        (_CROP_SIDE, _CROP_SIDE), Image.Transform.EXTENT, square, Image.Resampling.BILINEAR
    )
    tile = np.asarray(crop).repeat(_CROP_ZOOM, 0).repeat(_CROP_ZOOM, 1)
    _draw(tile, label, origin, len(tile) / side)
    return tile


def _frame_tile(image: AnnotatedImage, net_size: tuple[int, int]) -> np.ndarray:
    """The whole image with its boxes, stretched to the shape of a net's input."""
    width = min(net_size[0], _SHEET_WIDTH // 2 - 2)
    size = width, max(round(width * net_size[1] / net_size[0]), 1)
    pixels = read_rgb(image.path)
    tile = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    for label in image.labels:
        _draw(tile, label, np.zeros(2), np.divide(size, pixels.shape[1::-1]))
    return tile


def contact_sheet(parts: Sequence[Sequence[AnnotatedImage]], net_size: tuple[int, int] | None) -> np.ndarray:
    """Some frames of each part at a net's size, or without one some crops, in rows, as RGB."""
    if net_size:
        tiles = [_frame_tile(image, net_size) for part in parts for image in probed(part, _FRAMES_SHOWN)]
    else:
        labelled = ([(image, label) for image in part for label in image.labels] for part in parts)
        tiles = [_crop_tile(*pair) for pairs in labelled for pair in probed(pairs, _CROPS_SHOWN)]
    framed = [np.pad(tile, ((1, 1), (1, 1), (0, 0))) for tile in tiles]
    columns = min(_SHEET_WIDTH // framed[0].shape[1], len(framed))
    framed += [np.zeros_like(framed[0])] * (-len(framed) % columns)
    return np.vstack([np.hstack(framed[start : start + columns]) for start in range(0, len(framed), columns)])

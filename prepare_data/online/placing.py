"""Where online samples are cut: on the faces, beside them, anywhere, and where the detector has gone wrong."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from prepare_data.online.image_cache import ImageCache
from prepare_data.online.views import VIEW, squares_of, upright_views
from prepare_data.samples import BACKGROUND_IOU
from tensorvision.errors import UserError
from tensorvision.support.boxes import best_iou, mostly_inside, paired_iou

LEAST_FACE = 12
# Of a view with the square around its face. With the face's own box, a narrow face could never be an example.
FACE_IOU, PART_IOU = 0.62, 0.38
_SHARP_FACE = 40
_MOST_TURN, _MOST_SQUEEZE = np.radians(28), 0.15
_SPARE = 3  # Times as many are drawn as are wanted, since some fall outside their range of overlap.
_MOST_DRAWS = 20  # In a row, of which no view is usable.


@dataclass(frozen=True)
class Spread:
    """How far views stray from their square: deviations of the centre, in sides, and of the side's logarithm."""

    shift: float
    zoom: float


def by_image(views: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each image that has any of the views, and the indices of those."""
    order = np.argsort(views["image"], kind="stable")
    numbers, starts = np.unique(views["image"][order], return_index=True)
    return zip(numbers.tolist(), np.split(order, starts[1:]), strict=False)


def jittered(views: np.ndarray, spread: Spread, rng: np.random.Generator) -> np.ndarray:
    """The views moved, zoomed, turned, squeezed and mirrored at random."""
    views, count = views.copy(), len(views)
    views["centre"] += views["side"][:, None] * rng.normal(0, spread.shift, (count, 2))
    views["side"] *= np.exp(rng.normal(0, spread.zoom, count))
    views["angle"] += rng.triangular(-_MOST_TURN, 0, _MOST_TURN, count)
    views["squeeze"] = np.exp(rng.triangular(-_MOST_SQUEEZE, 0, _MOST_SQUEEZE, count))
    views["mirrored"] = rng.random(count) < 0.5
    return views


def face_chances(images: ImageCache) -> np.ndarray:
    """How often each face is drawn. Blurred specks and crowds would otherwise be most of what is learnt."""
    sides = upright_views(0, images.boxes)["side"]
    sharpness = np.where(sides < LEAST_FACE, 0, np.minimum(sides / _SHARP_FACE, 1) ** 1.5)
    crowding = np.bincount(images.owners, sharpness, len(images))[images.owners]
    return sharpness / np.maximum(crowding, 1) ** 0.3


def draw(chances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` indices, by their chances; none if there is no chance."""
    return rng.choice(len(chances), count, p=chances / chances.sum()) if chances.sum() else np.empty(0, int)


def on_faces(
    squares: np.ndarray,
    chances: np.ndarray,
    count: int,
    spread: Spread,
    overlaps: tuple[float, float],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """`count` views whose overlap with one of the faces' `squares` is within a range, and which face that is."""
    for _ in range(_MOST_DRAWS):
        faces = draw(chances, _SPARE * count + 100, rng)
        views = jittered(squares[faces], spread, rng)
        overlap = paired_iou(squares_of(views), squares_of(squares[faces]), inclusive=True)
        if len(usable := np.flatnonzero((overlap >= overlaps[0]) & (overlap < overlaps[1]))):
            kept = np.resize(usable, count)
            return views[kept], faces[kept]
    raise UserError(f"No crop overlaps a box by {overlaps[0]} to {overlaps[1]}, so the boxes give no sample")


def off_faces(
    images: ImageCache, propose: Callable[[], np.ndarray], count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` negatives, from among the views that `propose` gives."""
    for _ in range(_MOST_DRAWS):
        views = propose()
        clear = np.zeros(len(views), bool)
        for number, rows in by_image(views):
            clear[rows] = clear_of_faces(views[rows], images, number)
        if clear.any():
            return views[np.resize(rng.permutation(np.flatnonzero(clear)), count)]
    raise UserError(
        "The boxes and ignored regions fill the images, which leaves no room for negative samples"
    )


def anywhere(images: ImageCache, chances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Views of any size, place and angle, in images drawn by their chances."""
    views = np.zeros(count, VIEW)
    views["image"] = draw(chances, count, rng)
    sizes = images.sizes[views["image"]]
    views["centre"] = sizes * rng.random((count, 2))
    views["side"] = LEAST_FACE * np.maximum(sizes.min(axis=1) / LEAST_FACE, 1) ** rng.random(count) ** 1.5
    views["angle"] = np.where(rng.random(count) < 0.3, rng.uniform(-np.pi, np.pi, count), 0)
    return jittered(views, Spread(0, 0), rng)


def clear_of_faces(views: np.ndarray, images: ImageCache, number: int) -> np.ndarray:
    """Which views of one image are negatives."""
    squares, faces = squares_of(views), squares_of(upright_views(0, images.all_boxes[number]))
    is_apart = best_iou(squares, faces, inclusive=True)[0] < BACKGROUND_IOU
    return is_apart & ~mostly_inside(squares, images.ignored[number], inclusive=True)

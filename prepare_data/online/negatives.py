"""Hard negatives: a pool of the places where a detector sees a face and there is none, with their scores."""

from collections.abc import Callable

import cv2
import numpy as np

from Detection.MtcnnDetector import MtcnnDetector
from Detection.runtimes.networks import Heads, normalise
from prepare_data.online.appearance import recoloured
from prepare_data.online.image_cache import ImageCache
from prepare_data.online.placing import by_image, clear_of_faces
from prepare_data.online.views import VIEW, cut, upright_views
from tensorvision.support.console import progress
from tensorvision.support.parallel import parallel_map

POOL = np.dtype([("view", VIEW), ("score", "<f4")])
# What one mining round adds: so many for each image, and more in a set that is too small to fill a pool that way.
_PER_IMAGE, _SMALL_POOL = 100, 150_000
_QUARTER_TURNS = (0, 0, 0, 1, 2, 3)
_CROPS_AT_ONCE = 64


def _variant(pixels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float, np.ndarray]:
    """The image turned and zoomed, which shows a detector new things; the angle; and the 2×3 way back."""
    quarters, scale = rng.choice(_QUARTER_TURNS), rng.uniform(1, 1.4)
    angle = quarters * np.pi / 2 + rng.uniform(-0.4, 0.4)
    source = np.array(pixels.shape[1::-1])
    size = np.maximum((source[::-1] if quarters % 2 else source) / scale, 1).astype(int)
    axes = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    back = np.column_stack([axes, source / 2 - axes @ size / 2])
    turned = cv2.warpAffine(pixels, back, size.tolist(), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return recoloured(turned, rng), angle, back


def false_positives(
    detector: MtcnnDetector, images: ImageCache, numbers: np.ndarray, varied: np.ndarray, seed: list[int]
) -> np.ndarray:
    """A pool of the most confident mistakes in these images. Those of the mask `varied` are turned and recoloured."""
    most = max(_SMALL_POOL // len(numbers), _PER_IMAGE)

    def in_image(number: int) -> np.ndarray:
        pixels, angle, back = images.pixels(number), 0.0, np.eye(2, 3)
        if varied[number]:
            pixels, angle, back = _variant(pixels, np.random.default_rng([*seed, number]))
        boxes = detector.detect(pixels)[0]
        boxes = boxes[np.isfinite(boxes).all(axis=1) & (boxes[:, 2:4] > boxes[:, :2]).all(axis=1)]
        pool = np.zeros(len(boxes), POOL)
        pool["view"], pool["score"] = upright_views(number, boxes), boxes[:, 4]
        views = pool["view"]
        views["centre"] = views["centre"] @ back[:, :2].T + back[:, 2]
        views["side"] *= np.hypot(*back[0, :2])
        views["angle"] = angle
        return pool[clear_of_faces(views, images, number)][:most]

    pools = parallel_map(in_image, numbers.tolist())
    return np.concatenate(list(progress(pools, "Mining", len(numbers), unit="image")))


def scored_again(
    pool: np.ndarray, images: ImageCache, predict: Callable[[np.ndarray], Heads], side: int
) -> np.ndarray:
    """The pool with the scores that another net, given as its function of normalised crops, gives to its views."""

    def in_image(number_and_rows: tuple[int, np.ndarray]) -> None:
        number, rows = number_and_rows
        crops = cut(images.pixels(number), pool["view"][rows], side)
        # Kernels are compiled for each size of batch, so there are few sizes.
        padded = np.resize(crops, (-(-len(rows) // 16) * 16, side, side, 3))
        starts = range(0, len(padded), _CROPS_AT_ONCE)
        classes = [predict(normalise(padded[start : start + _CROPS_AT_ONCE]))[0] for start in starts]
        pool["score"][rows] = np.concatenate(classes).reshape(-1, 2)[: len(rows), 1]

    pool = pool.copy()
    groups = list(by_image(pool["view"]))
    list(progress(parallel_map(in_image, groups), "Scoring", len(groups), unit="image"))
    return pool

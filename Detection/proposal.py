"""The cascade's first stage: PNet over an image pyramid."""

from typing import Any

import cv2
import numpy as np

from Detection import mosaic
from Detection.candidates import Candidates
from Detection.fcn_detector import FcnDetector
from Detection.mosaic import STRIDE, WINDOW
from Detection.networks import LeanNet, normalise
from Detection.nms import suppress
from Detection.workers import share_out
from tensorvision.errors import UserError
from train_models.nets.architectures import Pool

MAX_PYRAMID_PIXELS = 400_000_000
OVERLAP_WITHIN_LEVEL = 0.5
OVERLAP_ACROSS_LEVELS = 0.7

# K×3 (level, row, column) of the cells above the threshold, and their scores, offsets and landmarks.
Hits = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def pyramid_scales(height: int, width: int, min_face_size: float, scale_factor: float) -> list[float]:
    """The scale of each level, from the one at which the smallest face fills PNet's window."""
    scales, scale = [], WINDOW / min_face_size
    while int(min(height, width) * scale) > WINDOW:
        scales.append(scale)
        scale *= scale_factor
    pixels = height * width * sum(scale**2 for scale in scales)
    if pixels > MAX_PYRAMID_PIXELS:
        raise UserError(
            f"at these settings the pyramid of a {width}×{height} image has {pixels / 1e6:.0f} megapixels, and the "
            f"limit is {MAX_PYRAMID_PIXELS // 10**6}; raise the minimum face size or lower the scale factor"
        )
    return scales


def propose(pnet: Any, image: np.ndarray, scales: list[float], threshold: float) -> Candidates:
    """The windows of a BGR image in which `pnet`, an `FcnDetector` or anything with its `predict`, sees a face."""
    if not scales:
        return Candidates.none()
    height, width = image.shape[:2]
    levels = share_out(lambda scale: cv2.resize(image, (int(width * scale), int(height * scale))), scales)
    is_lean = type(pnet) is FcnDetector and isinstance(pnet.net, LeanNet) and _pool(pnet.net).kernel == STRIDE
    hits = _scan_tiles(pnet.net, levels, threshold) if is_lean else _scan_levels(pnet, levels, threshold)
    cells, scores, offsets, shapes = map(np.concatenate, zip(*hits, strict=True))

    level, row, column = cells.T
    corners = STRIDE * cells[:, :0:-1]
    windows = np.round(np.hstack([corners, corners + WINDOW]) / np.array(scales)[level, None])
    # Of equal scores the first in this order wins, however the tiles were laid out.
    order = np.lexsort((column, row, level))
    # Set side by side, the levels cannot overlap, and one pass suppresses within each.
    apart = windows + np.outer(level * 2 * width, [1, 0, 1, 0])
    kept = order[suppress(apart[order], scores[order], OVERLAP_WITHIN_LEVEL)]
    return Candidates(windows, scores, offsets, shapes)[kept].suppressed(OVERLAP_ACROSS_LEVELS)


def _pool(net: LeanNet) -> Pool:
    return next(layer for layer in net.architecture.trunk if isinstance(layer, Pool))


def _scan_tiles(net: LeanNet, levels: list[np.ndarray], threshold: float) -> list[Hits]:
    rounding = _pool(net).padding == "SAME"  # It makes a cell of an odd side's last pixel.

    def cells_along(pixels: int) -> int:
        return (pixels + rounding - WINDOW) // STRIDE + 1

    def scan(tile: mosaic.Tile) -> Hits:
        places, (classes, offsets, shapes) = net.scan(*mosaic.paint_tile(tile, levels), threshold)
        found, cells = mosaic.locate_cells(tile, places)
        return cells, classes[found, 1], offsets[found], shapes[found]

    grids = tuple((cells_along(level.shape[0]), cells_along(level.shape[1])) for level in levels)
    return share_out(scan, mosaic.plan_tiles(grids))


def _scan_levels(pnet: Any, levels: list[np.ndarray], threshold: float) -> list[Hits]:
    hits = []
    for number, level in enumerate(levels):
        classes, offsets = pnet.predict(normalise(level))
        faces = classes[..., 1] > np.float32(threshold)
        cells = np.insert(np.argwhere(faces), 0, number, axis=1)
        hits.append((cells, classes[faces, 1], offsets[faces], np.full((len(cells), 10), np.nan)))
    return hits

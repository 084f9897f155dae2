"""The cascade's first stage: PNet over an image pyramid."""

from typing import Any

import cv2
import numpy as np

from Detection.cascade.candidates import Candidates
from Detection.cascade.tiles import plan_tiles
from Detection.cascade.workers import share_out
from Detection.fcn_detector import FcnDetector
from Detection.nms import suppress
from Detection.runtimes.networks import OnnxNet, normalise, unknown_landmarks
from tensorvision.errors import UserError
from train_models.nets.architectures import ARCHITECTURES

MAX_PYRAMID_PIXELS = 400_000_000
OVERLAP_WITHIN_LEVEL = 0.5
OVERLAP_ACROSS_LEVELS = 0.7

# K×3 (level, row, column) of the cells above the threshold, and their scores, offsets and landmarks.
Hits = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def pyramid_scales(
    height: int, width: int, min_face_size: float, scale_factor: float, window: int
) -> list[float]:
    """The scale of each level, from the one at which the smallest face fills PNet's window."""
    scales, scale = [], window / min_face_size
    while int(min(height, width) * scale) > window:
        scales.append(scale)
        scale *= scale_factor
    pixels = height * width * sum(scale**2 for scale in scales)
    if pixels > MAX_PYRAMID_PIXELS:
        raise UserError(
            f"at these settings the pyramid of a {width}×{height} image has {pixels / 1e6:.0f} megapixels, and the "
            f"limit is {MAX_PYRAMID_PIXELS // 10**6}; raise the minimum face size or lower the scale factor"
        )
    return scales


def propose(
    pnet: Any, image: np.ndarray, min_face_size: float, scale_factor: float, threshold: float
) -> Candidates:
    """The windows of a BGR image in which `pnet`, an `FcnDetector` or anything with its `predict`, sees a face."""
    architecture = pnet.architecture if isinstance(pnet, FcnDetector) else ARCHITECTURES["PNet"]
    height, width = image.shape[:2]
    scales = pyramid_scales(height, width, min_face_size, scale_factor, architecture.side)
    if not scales:
        return Candidates.none(pnet)
    levels = share_out(lambda scale: cv2.resize(image, (int(width * scale), int(height * scale))), scales)
    is_lean = type(pnet) is FcnDetector and isinstance(pnet.net, OnnxNet)
    hits = _scan_tiles(pnet.net, levels, threshold) if is_lean else _scan_levels(pnet, levels, threshold)
    cells, scores, offsets, shapes = hits

    level = cells[:, 0]
    corners = architecture.stride * cells[:, :0:-1]
    windows = np.round(np.hstack([corners, corners + architecture.side]) / np.array(scales)[level, None])
    # Of equal scores the first in this order wins, however the tiles were laid out.
    order = np.argsort(np.ravel_multi_index(cells.T, (len(levels), *levels[0].shape[:2])))
    # Set side by side, the levels cannot overlap, and one pass suppresses within each.
    apart = windows + np.outer(level * 2 * width, [1, 0, 1, 0])
    kept = order[suppress(apart[order], scores[order], OVERLAP_WITHIN_LEVEL)]
    return Candidates(windows, scores, offsets, shapes)[kept].suppressed(OVERLAP_ACROSS_LEVELS)


def _scan_tiles(net: OnnxNet, levels: list[np.ndarray], threshold: float) -> Hits:
    stride = net.architecture.stride
    tiles = [
        (number, rows, columns)
        for number, level in enumerate(levels)
        for rows, columns in plan_tiles(level.shape[0], level.shape[1], net.architecture)
    ]
    found = share_out(lambda tile: net.scan(levels[tile[0]][tile[1:]], threshold), tiles)
    places, *heads = map(np.concatenate, zip(*found, strict=True))
    origins = [(number, rows.start // stride, columns.start // stride) for number, rows, columns in tiles]
    cells = np.repeat(origins, [len(each[0]) for each in found], axis=0)
    cells[:, 1:] += places
    faces = np.flatnonzero(heads[0][:, 1] > np.float32(threshold))
    classes, offsets, shapes = net.completed([each[faces] for each in heads])
    return cells[faces], classes[:, 1], offsets, shapes


def _scan_levels(pnet: Any, levels: list[np.ndarray], threshold: float) -> Hits:
    hits = []
    for number, level in enumerate(levels):
        classes, offsets = pnet.predict(normalise(level))
        faces = classes[..., 1] > np.float32(threshold)
        cells = np.insert(np.argwhere(faces), 0, number, axis=1)
        hits.append((cells, classes[faces, 1], offsets[faces]))
    cells, scores, offsets = map(np.concatenate, zip(*hits, strict=True))
    return cells, scores, offsets, unknown_landmarks(cells, Candidates.none(pnet).shapes.shape[1] // 2)

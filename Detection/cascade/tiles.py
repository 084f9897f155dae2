"""Cuts a level of the image pyramid into overlapping tiles, which PNet scans one by one.

Tiles fit the CPU's cache, bound the memory of any image and spread evenly over threads.
"""

import itertools
import math

from train_models.nets.architectures import Architecture

TILE_PIXELS = 200 * 200
LONGEST_SIDE = 400

Tile = tuple[slice, slice]


def plan_tiles(height: int, width: int, architecture: Architecture) -> list[Tile]:
    """The rows and columns of tiles in which each of a level's windows lies once, and is seen as in the whole."""
    span = 1  # The pixels that one output depends on.
    for layer in reversed(architecture.trunk):
        if layer.padding == "SAME" and layer.kernel > min(layer.stride, 2):
            return [(slice(0, height), slice(0, width))]  # It would pad each tile's edges.
        span = (span - 1) * layer.stride + layer.kernel
    columns = _cut(width, LONGEST_SIDE, span, architecture.stride)
    rows = _cut(height, TILE_PIXELS // columns[0].stop, span, architecture.stride)
    return list(itertools.product(rows, columns))


def _cut(pixels: int, longest: int, span: int, stride: int) -> list[slice]:
    windows = max((pixels - span) // stride + 1, 1)
    count = min(math.ceil(pixels / longest), windows)
    starts = [windows * part // count * stride for part in range(count)]
    stops = [start - stride + span for start in starts[1:]]
    return list(map(slice, starts, [*stops, pixels], strict=True))

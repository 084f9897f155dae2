"""Packs the levels of an image pyramid into tiles of a few fixed shapes, for PNet.

oneDNN compiles its kernels anew for each input shape, which takes longer than running a small level. Tiles
of one shape avoid that, fit the CPU's cache, bound the memory of any image and spread evenly over threads.

The unit here is the cell: one PNet window, 12 pixels wide and 2 from the next.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

WINDOW = 12
STRIDE = 2
MARGIN = (WINDOW - STRIDE) // STRIDE  # Cells lost after each piece, where windows straddle two pieces.
TILE_ROWS, TILE_COLUMNS = 128, 128  # Margins included.
ROW_STEP = 16  # The last tile is cut down to a multiple of this.
SMALLEST_CUT = 3 * MARGIN  # A thinner slice of a level would be mostly margin.

_CONV1_INDICES = np.arange(TILE_ROWS * STRIDE * (TILE_COLUMNS * STRIDE - 2), dtype=np.int32).reshape(
    TILE_ROWS * STRIDE, -1
)


class Piece(NamedTuple):
    """A rectangle of one level's cells, and where in its tile it lies."""

    level: int
    row: int
    column: int
    rows: int
    columns: int
    top: int = 0
    left: int = 0


Tile = tuple[Piece, ...]


@lru_cache(maxsize=32)
def plan_tiles(grids: tuple[tuple[int, int], ...]) -> list[Tile]:
    """Lay out levels of the given (rows, columns) so that every cell is in exactly one piece."""
    waiting = [Piece(level, 0, 0, *grid) for level, grid in enumerate(grids)]
    tiles = []
    while waiting:
        tiles.append(_fill_tile(waiting))
    return tiles


def _fill_tile(waiting: list[Piece]) -> Tile:
    """Take from `waiting` what covers a tile best, and put the offcuts back."""
    placed = []
    spaces = [(0, 0, TILE_ROWS - MARGIN, TILE_COLUMNS - MARGIN)]
    while spaces and waiting:
        top, left, free_rows, free_columns = spaces.pop()
        cover = [_fit(piece.rows, free_rows) * _fit(piece.columns, free_columns) for piece in waiting]
        if not max(cover):
            continue
        whole = waiting.pop(cover.index(max(cover)))
        rows, columns = min(whole.rows, free_rows), min(whole.columns, free_columns)
        placed.append(Piece(whole.level, whole.row, whole.column, rows, columns, top, left))
        if columns < whole.columns:
            waiting.append(
                Piece(whole.level, whole.row, whole.column + columns, rows, whole.columns - columns)
            )
        if rows < whole.rows:
            waiting.append(
                Piece(whole.level, whole.row + rows, whole.column, whole.rows - rows, whole.columns)
            )
        spaces.append((top + rows + MARGIN, left, free_rows - rows - MARGIN, free_columns))
        spaces.append((top, left + columns + MARGIN, rows, free_columns - columns - MARGIN))
    return tuple(placed)


def _fit(wanted: int, free: int) -> int:
    if wanted <= free:
        return wanted
    return free if free >= SMALLEST_CUT else 0


def paint_tile(tile: Tile, levels: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return a tile's uint8 pixels, and the flat indices at which conv1's output must be hidden.

    On a level with an odd side, SAME pooling lets the last cell see one column (or row) of conv1's output
    instead of two. In a tile the second one exists, made from pixels beyond the level.
    """
    used_rows = max(piece.top + piece.rows for piece in tile) + MARGIN
    canvas = np.zeros((-(-used_rows // ROW_STEP) * ROW_STEP * STRIDE, TILE_COLUMNS * STRIDE, 3), np.uint8)
    hidden = [np.empty(0, np.int32)]
    for piece in tile:
        y, x, top, left = (STRIDE * cells for cells in (piece.row, piece.column, piece.top, piece.left))
        height, width = STRIDE * (piece.rows + MARGIN), STRIDE * (piece.columns + MARGIN)
        pixels = levels[piece.level][y : y + height, x : x + width]
        canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        last_y, last_x = top + height - 3, left + width - 3  # conv1 is 3×3.
        if pixels.shape[0] < height:
            hidden.append(_CONV1_INDICES[last_y, left : last_x + 1])
        if pixels.shape[1] < width:
            hidden.append(_CONV1_INDICES[top : last_y + 1, last_x])
    return canvas, np.concatenate(hidden)


def locate_cells(tile: Tile, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of flat indices into a tile's cells: which lie in a piece, and their K×3 (level, row, column)."""
    pieces = np.array(tile)
    within = np.column_stack(np.divmod(places, TILE_COLUMNS - MARGIN))[:, None] - pieces[:, 5:7]
    inside = (within >= 0) & (within < pieces[:, 3:5])
    found, piece = np.nonzero(inside[..., 0] & inside[..., 1])
    cells = pieces[piece, :3]
    cells[:, 1:] += within[found, piece]
    return found, cells

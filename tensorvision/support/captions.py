"""The captions on both systems' drawn boxes."""

from collections.abc import Sequence

import cv2
import numpy as np

TEXT_COLOUR = (0, 0, 0)


def line_unit(picture: np.ndarray) -> int:
    """The width in pixels of a thin line, which grows with the picture."""
    return max(round(min(picture.shape[:2]) / 700), 1)


def draw_caption(picture: np.ndarray, text: str, left: int, bottom: int, colour: Sequence[int]) -> None:
    """Write black text on a patch of `colour`, which is moved into the picture if it would reach outside."""
    unit = line_unit(picture)
    font, scale, padding = cv2.FONT_HERSHEY_SIMPLEX, 0.45 * unit, 2 * unit
    width, height = (side + 2 * padding for side in cv2.getTextSize(text, font, scale, unit)[0])
    left, bottom = max(min(left, picture.shape[1] - width), 0), max(min(bottom, len(picture)), height)
    cv2.rectangle(picture, (left, bottom - height), (left + width, bottom), colour, -1)
    cv2.putText(
        picture, text, (left + padding, bottom - padding), font, scale, TEXT_COLOUR, unit, cv2.LINE_AA
    )

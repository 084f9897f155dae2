"""Pictures of what the detector found."""

import cv2
import numpy as np

BOX_COLOUR = (80, 220, 60)
TEXT_COLOUR = (0, 0, 0)
LANDMARK_COLOUR = (0, 200, 255)
SMALLEST_LABELLED_FACE = 40  # In line widths. Labels would hide a crowd.


def draw_faces(image: np.ndarray, boxes: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """A copy of an H×W×3 uint8 BGR image with N×5 boxes, their scores and N×2n landmarks drawn on it."""
    picture = image.copy()
    unit = max(round(min(image.shape[:2]) / 700), 1)
    for box, points in zip(boxes, landmarks, strict=True):
        x1, y1, x2, y2 = np.round(box[:4]).astype(int).tolist()
        is_large = x2 - x1 >= SMALLEST_LABELLED_FACE * unit
        cv2.rectangle(picture, (x1, y1), (x2, y2), BOX_COLOUR, unit * (1 + is_large))
        if is_large:
            _label(picture, f"{box[4]:.3f}", x1 - unit, y1, unit)
        if np.isfinite(points).all():
            for x, y in np.round(points).astype(int).reshape(-1, 2).tolist():
                cv2.circle(picture, (x, y), max((x2 - x1) // 40, 1), LANDMARK_COLOUR, -1, cv2.LINE_AA)
    return picture


def _label(picture: np.ndarray, text: str, left: int, bottom: int, unit: int) -> None:
    font, scale, padding = cv2.FONT_HERSHEY_SIMPLEX, 0.45 * unit, 2 * unit
    (width, height), _ = cv2.getTextSize(text, font, scale, unit)
    left, bottom = max(left, 0), max(bottom, height + 2 * padding)
    cv2.rectangle(
        picture, (left, bottom - height - 2 * padding), (left + width + 2 * padding, bottom), BOX_COLOUR, -1
    )
    cv2.putText(
        picture, text, (left + padding, bottom - padding), font, scale, TEXT_COLOUR, unit, cv2.LINE_AA
    )

"""Pictures of what the detector found."""

import cv2
import numpy as np

from tensorvision.support.captions import draw_caption, line_unit

BOX_COLOUR = (80, 220, 60)
LANDMARK_COLOUR = (0, 200, 255)
SMALLEST_LABELLED_FACE = 40  # In line widths. Labels would hide a crowd.


def draw_faces(image: np.ndarray, boxes: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """A copy of an H×W×3 uint8 BGR image with N×5 boxes, their scores and N×2n landmarks drawn on it."""
    picture = image.copy()
    unit = line_unit(image)
    for box, points in zip(boxes, landmarks, strict=True):
        x1, y1, x2, y2 = np.round(box[:4]).astype(int).tolist()
        is_large = x2 - x1 >= SMALLEST_LABELLED_FACE * unit
        cv2.rectangle(picture, (x1, y1), (x2, y2), BOX_COLOUR, unit * (1 + is_large))
        if is_large:
            draw_caption(picture, f"{box[4]:.3f}", x1 - unit, y1, BOX_COLOUR)
        if np.isfinite(points).all():
            for x, y in np.round(points).astype(int).reshape(-1, 2).tolist():
                cv2.circle(picture, (x, y), max((x2 - x1) // 40, 1), LANDMARK_COLOUR, -1, cv2.LINE_AA)
    return picture

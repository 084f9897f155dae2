"""What is particular to faces in `detect.py`: their fields in a line, their drawing and their crops."""

from typing import TYPE_CHECKING

import numpy as np

from Detection.alignment import align_face
from Detection.drawing import draw_faces
from tensorvision.support.batch_detection import Finding, Record

if TYPE_CHECKING:
    from Detection.MtcnnDetector import MtcnnDetector


def find_faces(detector: MtcnnDetector, crop_size: int, image: np.ndarray) -> Finding:
    boxes, landmarks = detector.detect(image)
    return Finding(
        {"faces": describe_faces(boxes, landmarks)},
        lambda: draw_faces(image, boxes, landmarks),
        lambda: (align_face(image, *face, size=crop_size) for face in zip(boxes, landmarks, strict=True)),
    )


def describe_faces(boxes: np.ndarray, landmarks: np.ndarray) -> list[Record]:
    """Faces as plain data. `landmarks` is empty for a net that was trained without any."""
    return [
        {
            "box": box[:4].round(3).tolist(),
            "score": round(float(box[4]), 6),
            "landmarks": points.reshape(-1, 2).round(3).tolist() if np.isfinite(points).all() else [],
        }
        for box, points in zip(boxes, landmarks, strict=True)
    ]

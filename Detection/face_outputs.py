"""What is particular to faces in `detect.py`: their fields in a line, their drawing, crops and labels."""

from typing import TYPE_CHECKING

import numpy as np

from Detection.alignment import align_face
from Detection.drawing import draw_faces
from Detection.settings import point_names
from tensorvision.support.batch_detection import Finding, Record
from tensorvision.support.label_formats import Detected, Legend
from train_models.nets.architectures import FACE_LANDMARKS, FACE_MIRROR_ORDER

if TYPE_CHECKING:
    from Detection.MtcnnDetector import MtcnnDetector


def find_faces(detector: MtcnnDetector, crop_size: int, image: np.ndarray) -> Finding:
    boxes, landmarks = detector.detect(image)
    faces = describe_faces(boxes, landmarks)
    return Finding(
        {"faces": faces},
        lambda: draw_faces(image, boxes, landmarks),
        lambda: (align_face(image, *face, size=crop_size) for face in zip(boxes, landmarks, strict=True)),
        lambda: [Detected(face["box"], face["score"], points=face["landmarks"]) for face in faces],
    )


def face_legend(detector: MtcnnDetector) -> Legend:
    """Five landmarks are taken for a face's, as in training. Only its answer tells whether a net has learnt any."""
    net = next(filter(None, (detector.onet_detector, detector.rnet_detector, detector.pnet_detector))).net
    side = net.architecture.side
    count = np.isfinite(net.predict(np.zeros((1, side, side, 3), np.float32))[2]).sum() // 2
    return Legend(["face"], point_names(count), FACE_MIRROR_ORDER if count == FACE_LANDMARKS else None)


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

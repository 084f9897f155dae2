"""Looking at an image turned, padded or stretched, and bringing the faces back into its own pixels."""

from collections.abc import Callable

import cv2
import numpy as np

from Detection.cascade.stretch import stretched
from Detection.nms import suppress
from tensorvision.support.boxes import area

Faces = tuple[np.ndarray, np.ndarray]
Finder = Callable[[np.ndarray], Faces]

SAME_FACE_OVERLAP = 0.5
_ROTATIONS = (cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE)


def find_padded(find: Finder, padding: float, image: np.ndarray) -> Faces:
    """`find` on the image within a border of this share of its shorter side."""
    margin = round(padding * min(image.shape[:2]))
    boxes, landmarks = find(cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_CONSTANT))
    boxes = boxes - [margin, margin, margin, margin, 0]
    reaches_in = ((boxes[:, 2:4] >= 0) & (boxes[:, :2] < image.shape[1::-1])).all(axis=1)
    return boxes[reaches_in], landmarks[reaches_in] - margin


def find_stretched(find: Finder, stretch: float, image: np.ndarray) -> Faces:
    """`find` on the image made this many times as wide for its height."""
    seen = stretched(image, stretch)
    return rescaled(find(seen), seen.shape, image.shape)


def rescaled(faces: Faces, shape: tuple[int, ...], new_shape: tuple[int, ...]) -> Faces:
    """Faces in an image of one height and width, as faces in that image resized to another."""
    if shape[:2] == new_shape[:2]:
        return faces
    boxes, landmarks = (np.array(each, np.float64) for each in faces)
    factors = np.divide(new_shape[1::-1], shape[1::-1])
    # A box holds its last pixel, and a landmark is a pixel's centre.
    boxes[:, :2] *= factors
    boxes[:, 2:4] = (boxes[:, 2:4] + 1) * factors - 1
    return boxes, (landmarks + 0.5) * np.resize(factors, landmarks.shape[1]) - 0.5


def find_at_any_rotation(find: Finder, image: np.ndarray) -> Faces:
    """`find` at each quarter turn. Of a face that is found at several, the best score counts."""
    found = [find(image)]
    for turns, rotation in enumerate(_ROTATIONS, 1):
        turned = cv2.rotate(image, rotation)
        found.append(turn_back(find(turned), turns, turned.shape[:2]))
    boxes, landmarks = map(np.concatenate, zip(*found, strict=True))
    kept = suppress(boxes[:, :4], boxes[:, 4], SAME_FACE_OVERLAP, "Minimum")
    return boxes[kept], landmarks[kept]


def turn_back(faces: Faces, turns: int, shape: tuple[int, ...]) -> Faces:
    """Faces in `np.rot90(image, turns)`, which has this height and width, as faces in the image."""
    boxes, landmarks = faces
    points = np.hstack([boxes[:, :4], landmarks]).reshape(len(boxes), 2 + landmarks.shape[1] // 2, 2)
    for turn in range(turns):
        points = np.stack([shape[turn % 2] - 1 - points[..., 1], points[..., 0]], axis=-1)
    corners = np.sort(points[:, :2], axis=1).reshape(-1, 4)
    return np.column_stack([corners, boxes[:, 4]]), points[:, 2:].reshape(landmarks.shape)


def clipped(faces: Faces, shape: tuple[int, ...]) -> Faces:
    """The faces with their boxes cut to an image of this height and width."""
    boxes, landmarks = faces
    last = np.tile(shape[1::-1], 2) - 1
    return np.column_stack([np.clip(boxes[:, :4], 0, last), boxes[:, 4]]), landmarks


def largest(faces: Faces) -> Faces:
    """One row, for the face with the largest box; or none."""
    boxes, landmarks = faces
    rows = np.argsort(-area(boxes, inclusive=True), kind="stable")[:1]
    return boxes[rows], landmarks[rows]

"""A drawn set of cartoon faces among other shapes, for trying the training commands without any download."""

from pathlib import Path

import cv2
import numpy as np

from tensorvision.images import write_bgr
from tensorvision.support.files import write_text

_WIDTH, _HEIGHT = 320, 240
_COLUMNS = 3
# Eyes, nose and mouth corners, from the face's centre, in units of its half width and half height.
_LANDMARKS = np.array([[-0.4, -0.25], [0.4, -0.25], [0, 0.15], [-0.35, 0.5], [0.35, 0.5]])


def _colour(rng: np.random.Generator, low: object = 0, high: object = 256) -> list[int]:
    return list(rng.integers(low, high, 3).tolist())  # type: ignore[call-overload]


def _draw_face(
    picture: np.ndarray, centre: np.ndarray, radii: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    skin = (rng.uniform(0.55, 1) * np.array([160, 200, 250])).tolist()
    cv2.ellipse(picture, centre.tolist(), radii.tolist(), 0, 0, 360, skin, -1, cv2.LINE_AA)
    points = (
        centre + radii * (_LANDMARKS + rng.uniform(-0.06, 0.06, (5, 2)) + rng.uniform(-0.1, 0.1, 2))
    ).round()
    left_eye, right_eye, nose, *mouth = points.astype(int).tolist()
    stroke = max(int(radii[0]) // 7, 1)
    for eye in (left_eye, right_eye):
        cv2.circle(picture, eye, stroke + 1, _colour(rng, 0, 50), -1, cv2.LINE_AA)
    cv2.circle(picture, nose, stroke, [0.7 * channel for channel in skin], -1, cv2.LINE_AA)
    cv2.line(picture, mouth[0], mouth[1], _colour(rng, (20, 20, 110), (60, 60, 170)), stroke, cv2.LINE_AA)
    return points


def draw_picture(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A BGR picture, its faces' N×4 boxes `x1 y1 x2 y2`, and their N×10 landmarks."""
    picture = cv2.resize(
        rng.integers(40, 220, (4, 5, 3), np.uint8), (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC
    )
    for _ in range(14):
        centre, radii = rng.integers(0, (_WIDTH, _HEIGHT)).tolist(), rng.integers(3, 40, 2).tolist()
        cv2.ellipse(
            picture, centre, radii, rng.uniform(0, 180), 0, 360, _colour(rng), int(rng.choice([-1, 2]))
        )
    boxes, landmarks = [], []
    column_width = _WIDTH // _COLUMNS
    for column in range(_COLUMNS):
        radii = (rng.uniform(14, 44) * np.array([1, rng.uniform(1.05, 1.25)])).astype(int)
        centre = rng.integers(radii, (column_width, _HEIGHT) - radii) + np.array([column * column_width, 0])
        landmarks.append(_draw_face(picture, centre, radii, rng).ravel())
        boxes.append([*(centre - radii), *(centre + radii)])
    return picture, np.array(boxes), np.array(landmarks)


def draw_face_set(folder: Path, count: int = 150, seed: int = 0) -> None:
    """Write `count` pictures, with boxes in WIDER's form and landmarks in the LFW list's."""
    rng = np.random.default_rng(seed)
    box_rows, landmark_rows = [], []
    for number in range(count):
        name = f"images/{number:04}.jpg"
        picture, boxes, landmarks = draw_picture(rng)
        write_bgr(folder / name, picture)
        box_rows += [name, str(len(boxes)), *(f"{x1} {y1} {x2 - x1} {y2 - y1}" for x1, y1, x2, y2 in boxes)]
        x1, y1, x2, y2 = boxes[0]
        landmark_rows.append(f"{name} {x1} {x2} {y1} {y2} {' '.join(f'{value:g}' for value in landmarks[0])}")
    write_text(folder / "wider_face_train_bbx_gt.txt", "\n".join(box_rows) + "\n")
    write_text(folder / "trainImageList.txt", "\n".join(landmark_rows) + "\n")

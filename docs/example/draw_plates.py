"""Draws a practice set: scenes with number plates, each labelled as labelme would save it, with its four corners."""

import argparse
import json
import string
from pathlib import Path

import cv2
import numpy as np

WIDTH, HEIGHT = 480, 320
PLATE = np.float32([[0, 0], [180, 0], [180, 60], [0, 60]])


def letters(rng: np.random.Generator) -> str:
    return "".join(rng.choice(list(string.ascii_uppercase + string.digits), 6))


def clutter(rng: np.random.Generator) -> np.ndarray:
    """Blank signs, loose letters and lines, so that neither brightness nor text alone gives a plate away."""
    scene = cv2.resize(
        rng.integers(0, 200, (4, 6, 3), np.uint8), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC
    )
    for _ in range(6):
        a, b, c, d = rng.integers(0, (WIDTH, HEIGHT), (4, 2)).tolist()
        fill, ink = rng.integers(0, 256, (2, 3)).tolist()
        cv2.rectangle(scene, a, np.add(a, rng.integers(10, (150, 60))).tolist(), fill, -1)
        cv2.line(scene, b, c, ink, 2, cv2.LINE_AA)
        cv2.putText(
            scene, letters(rng), d, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.4, 1), ink, 2, cv2.LINE_AA
        )
    return scene


def add_plate(scene: np.ndarray, left: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a plate at a slant in one half of the scene, and give its corners clockwise from the top left."""
    plate = np.full((60, 180, 4), [rng.integers(60, 256), 235, 235, 255], np.uint8)
    cv2.rectangle(plate, (3, 3), (176, 56), (0, 0, 0, 255), 2)
    cv2.putText(plate, letters(rng), (14, 42), cv2.FONT_HERSHEY_SIMPLEX, 1.15, (0, 0, 0, 255), 3, cv2.LINE_AA)
    corners = (PLATE + rng.uniform(-6, 6, (4, 2))) * rng.uniform(0.35, 1.1)
    corners += rng.uniform((8, 8), (WIDTH / 2, HEIGHT) - corners.max(axis=0) - 2) + np.array([left, 0])
    warped = cv2.warpPerspective(
        plate, cv2.getPerspectiveTransform(PLATE, np.float32(corners)), (WIDTH, HEIGHT)
    )
    scene[:] = scene * (1 - warped[..., 3:] / 255) + warped[..., :3] * rng.uniform(0.6, 1)
    return corners.round(1)


def draw(path: Path, rng: np.random.Generator) -> None:
    scene, shapes = clutter(rng), []
    for left in rng.permutation([0, WIDTH // 2])[: rng.integers(1, 3)]:
        corners = add_plate(scene, left, rng)
        box = [corners.min(axis=0).tolist(), corners.max(axis=0).tolist()]
        shapes.append({"label": "plate", "shape_type": "rectangle", "points": box})
        for number, corner in enumerate(corners.tolist(), 1):
            shapes.append({"label": str(number), "shape_type": "point", "points": [corner]})
    cv2.imwrite(str(path), scene)
    labels = {"shapes": shapes, "imagePath": path.name, "imageWidth": WIDTH, "imageHeight": HEIGHT}
    path.with_suffix(".json").write_text(json.dumps(labels), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.folder.exists():
        parser.error(f"{arguments.folder} exists already")
    arguments.folder.mkdir(parents=True)
    rng = np.random.default_rng(arguments.seed)
    for number in range(arguments.count):
        draw(arguments.folder / f"{number:04}.jpg", rng)


if __name__ == "__main__":
    main()

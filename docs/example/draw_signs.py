"""Draw a labelled set of left and right arrows and red and green lights, in YOLO's format.

Its classes differ only by direction or only by colour.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("left arrow", "right arrow", "red light", "green light")
SIZES = ((480, 360), (400, 400), (320, 440))
RIGHT_ARROW = np.array([(0, 0.3), (0.55, 0.3), (0.55, 0), (1, 0.5), (0.55, 1), (0.55, 0.7), (0, 0.7)])


def draw_object(pen: ImageDraw.ImageDraw, name: str, box: np.ndarray, random: np.random.Generator) -> None:
    corner, size = box[:2], box[2:] - box[:2]
    if name.endswith("arrow"):
        outline = RIGHT_ARROW if name == "right arrow" else [1, 0] + [-1, 1] * RIGHT_ARROW
        paint = tuple(random.integers(170, 256, 3).tolist())
        pen.polygon((corner + size * outline).flatten().tolist(), paint, outline="black")
        return
    bright, dim = int(random.integers(190, 256)), int(random.integers(0, 60))
    pen.rounded_rectangle(box.tolist(), 4, (25, 25, 25))
    lamp = [*(corner + 0.15 * size), *(corner + 0.85 * size)]
    pen.ellipse(lamp, (bright, dim, dim) if name == "red light" else (dim, bright, dim))


def draw_scene(random: np.random.Generator) -> tuple[Image.Image, list[str]]:
    """A picture, and a row of its label file for each object."""
    size = np.array(SIZES[random.integers(len(SIZES))])
    blotches = Image.fromarray(random.integers(50, 170, (6, 6, 3), np.uint8))
    picture = blotches.resize(size.tolist(), Image.Resampling.BICUBIC)
    pen, rows = ImageDraw.Draw(picture), []
    for _ in range(8):
        ends, colour = random.uniform(0, np.tile(size, 2)), random.integers(0, 256, 3)
        pen.line(ends.tolist(), tuple(colour.tolist()), int(random.integers(1, 6)))
    for quarter in random.permutation([(0, 0), (0, 1), (1, 0), (1, 1)])[: random.integers(1, 5)]:
        number = int(random.integers(len(CLASSES)))
        sides = random.uniform(24, 90) * np.array([1.4 if number < 2 else 1, 1])
        corner = quarter * size / 2 + random.uniform(0, size / 2 - sides)
        draw_object(pen, CLASSES[number], np.hstack([corner, corner + sides]), random)
        shares = np.hstack([corner + sides / 2, sides]) / np.tile(size, 2)
        rows.append(f"{number} {' '.join(f'{share:.5f}' for share in shares)}\n")
    return picture, rows


def draw_set(folder: Path, count: int, seed: int = 0) -> None:
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(CLASSES) + "\n", encoding="utf-8")
    for number in range(count):
        picture, rows = draw_scene(np.random.default_rng([seed, number]))
        picture.save(folder / "images" / f"{number:04}.jpg", quality=90)
        (folder / "labels" / f"{number:04}.txt").write_text("".join(rows), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    draw_set(**vars(parser.parse_args()))

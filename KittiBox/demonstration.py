"""What ``train.py`` does when there is no data: a short run on road scenes that are drawn here."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from KittiBox.inputs.grid import encode
from KittiBox.inputs.resizing import resize_for_net
from tensorvision.hypes import Hypes
from tensorvision.images import write_rgb
from tensorvision.runs.new_runs import new_hypes
from tensorvision.support.boxes import intersection
from tensorvision.support.files import write_text

HYPES = Path(__file__).with_name("hypes") / "kittiBox_demo.json"
WIDTH, HEIGHT = 576, 192
KITTI_PAGE = "https://www.cvlibs.net/datasets/kitti/eval_object.php?obj_benchmark=2d"

logger = logging.getLogger(__name__)


def prepare(
    missing: Path, runs: Path, changes: Mapping[str, Any], name: str | None = None, project: str | None = None
) -> Hypes:
    """Draw the data set into ``<runs>/demo``, and give the hypes of a run on it, by default in the project ``demo``."""
    logger.info("There is no data folder %s.", missing)
    logger.info("Get KITTI from %s and unpack it with download_data.py, or set TV_DIR_DATA.", KITTI_PAGE)
    logger.info("Meanwhile, here is a demonstration: a tiny encoder learns to find drawn cars.")
    hypes = new_hypes(HYPES, changes, name, project or "demo", runs_dir=runs)
    hypes["dirs"]["data_dir"] = str(runs / "demo" / "DATA")
    draw_data_set(runs / "demo" / "DATA" / "KittiBox", train=200, val=30)
    return hypes


def draw_data_set(folder: Path, train: int, val: int) -> None:
    """Write drawn frames, their labels, ``train.txt`` and ``val.txt`` in KITTI's layout."""
    lines = []
    for number in range(train + val):
        image, label = f"training/image_2/{number:06}.png", f"training/label_2/{number:06}.txt"
        pixels, boxes = _scene(np.random.default_rng(number))
        write_rgb(folder / image, pixels)
        write_text(
            folder / label, "".join(f"Car 0 0 0 {' '.join(map(str, box))} 0 0 0 0 0 0 0\n" for box in boxes)
        )
        lines.append(f"{image} {label}\n")
    write_text(folder / "train.txt", "".join(lines[:train]))
    write_text(folder / "val.txt", "".join(lines[train:]))


def drawn_batch(hypes: Hypes) -> list[np.ndarray]:
    """A batch of drawn scenes as the queue would give it: images, confidences, boxes and mask."""
    scale = np.tile([hypes["image_width"] / WIDTH, hypes["image_height"] / HEIGHT], 2)
    samples = []
    for number in range(hypes["batch_size"]):
        pixels, boxes = _scene(np.random.default_rng(number))
        targets = encode(hypes, np.array(boxes) * scale, np.ones(len(boxes)), np.zeros((0, 4)))
        samples.append((resize_for_net(hypes | {"keep_shape": False}, pixels), *targets))
    return [np.array(part, np.float32) for part in zip(*samples, strict=True)]


def _scene(generator: np.random.Generator) -> tuple[np.ndarray, list[list[int]]]:
    def colour(low: tuple[int, int, int], spread: int) -> tuple[int, ...]:
        return tuple((low + generator.integers(0, spread, 3)).tolist())

    canvas = Image.new("RGB", (WIDTH, HEIGHT), colour((150, 180, 215), 40))
    pen = ImageDraw.Draw(canvas)
    horizon = int(generator.integers(50, 80))
    pen.rectangle((0, horizon, WIDTH, HEIGHT), fill=colour((95, 95, 95), 20))
    for x, radius in generator.integers((0, 12), (WIDTH, 30), (5, 2)).tolist():
        pen.circle((x, horizon - radius), radius, fill=colour((30, 100, 30), 50))

    boxes: list[list[int]] = []
    for _ in range(4):
        height = int(generator.integers(42, 66))
        width = int(height * generator.uniform(1.4, 1.8))
        left, top = generator.integers((0, horizon - 15), (WIDTH - width, HEIGHT - height)).tolist()
        box = [left, top, left + width, top + height]
        if not intersection(np.array([box]), np.reshape(boxes, (-1, 4))).any():
            _draw_car(pen, box, colour((150, 0, 0) if generator.random() < 0.5 else (0, 30, 150), 100))
            boxes.append(box)
    return np.asarray(canvas), boxes


def _draw_car(pen: ImageDraw.ImageDraw, box: list[int], paint: tuple[int, ...]) -> None:
    left, top, right, bottom = box

    def part(x1: float, y1: float, x2: float, y2: float) -> list[float]:
        return [
            left + (right - left) * x1,
            top + (bottom - top) * y1,
            left + (right - left) * x2,
            top + (bottom - top) * y2,
        ]

    pen.rounded_rectangle(part(0.2, 0, 0.8, 0.5), 6, fill=paint)
    pen.rounded_rectangle(part(0, 0.38, 1, 0.85), 6, fill=paint)
    pen.rectangle(part(0.28, 0.1, 0.72, 0.36), fill=(215, 235, 245))
    for x in (0.12, 0.66):
        pen.ellipse(part(x, 0.65, x + 0.22, 1), fill=(15, 15, 15))

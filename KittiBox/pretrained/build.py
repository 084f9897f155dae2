"""Train the weights that come with the project: on KITTI, and on WIDER FACE's photos as DETR labels them.

Run again, it goes on where it stopped.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[2])

from tensorvision import commands
from tensorvision.errors import UserError
from tensorvision.support import scripting
from tensorvision.support.files import atomic_path, read_json, read_text, write_text

HYPES = Path(__file__).parents[1] / "hypes" / "kittiBox_MobileNet.json"
KITTI_REPEATS = 2  # times that a KITTI frame is listed for each time that a photo is
SURE = 0.9
VEHICLES = ("car", "truck", "bus", "train")

Box = Sequence[float]


def kitti_type(name: str, score: float, box: Box, image_height: int) -> tuple[str, Box] | None:
    """What one of DETR's objects is in KITTI's terms, with its box; None for background."""
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    if name in VEHICLES:
        return "Car" if name == "car" and score >= SURE else "DontCare", box
    if name != "person":
        return None
    upright = height >= 2 * width and bottom < 0.98 * image_height
    if upright and score >= SURE:
        return "Pedestrian", box
    if not upright and height > 0.3 * image_height:  # a portrait
        return None
    # Only the cells near its centre could be a pedestrian's. The others still teach that a person is no car.
    return "DontCare", (left + width / 4, top + height / 4, right - width / 4, bottom - height / 4)


def write_training_list(kitti: Path, photos: Path, objects: dict[str, Any], work: Path) -> Path:
    """Write a KITTI label file for each photo, and the list of those and of KITTI's training frames."""
    from tensorvision.images import image_size

    frames = [[kitti / name for name in line.split()] for line in read_text(kitti / "train.txt").splitlines()]
    pairs = frames * KITTI_REPEATS
    for name, found in objects.items():
        _, height = image_size(photos / name)
        labels = filter(None, (kitti_type(kind, score, box, height) for kind, score, *box in found))
        rows = (
            f"{kind} 0 0 0 {' '.join(f'{edge:.2f}' for edge in box)} 0 0 0 0 0 0 0\n" for kind, box in labels
        )
        write_text(file := (work / "labels" / name).with_suffix(".txt"), "".join(rows))
        pairs.append([photos / name, file])
    lines = (" ".join(os.path.relpath(path, work) for path in pair) + "\n" for pair in pairs)
    write_text(work / "train.txt", "".join(lines))
    return work / "train.txt"


def main() -> None:
    parser = commands.new_parser(__doc__)
    parser.add_argument(
        "--kitti", required=True, type=Path, metavar="DIR", help="holds train.txt and val.txt"
    )
    parser.add_argument(
        "--photos", required=True, type=Path, metavar="DIR", help="WIDER FACE's training images"
    )
    parser.add_argument(
        "--work", required=True, type=Path, metavar="DIR", help="for the labels, the run and the export"
    )
    parser.add_argument(
        "--torch-python",
        default=sys.executable,
        metavar="FILE",
        help="a Python with torch, timm and transformers",
    )
    arguments = parser.parse_args()
    commands.set_up(arguments)
    from KittiBox.export import export_run
    from KittiBox.training import train
    from tensorvision.hypes import merge
    from tensorvision.train import continue_training

    kitti, photos, work = (path.resolve() for path in (arguments.kitti, arguments.photos, arguments.work))
    for needed in (kitti / "train.txt", kitti / "val.txt", photos):
        if not needed.exists():
            raise UserError(f"{needed}: does not exist")
    if not (work / "detr.json").is_file():
        with atomic_path(work / "detr.json") as out:
            if subprocess.call(
                [arguments.torch_python, Path(__file__).with_name("run_detr.py"), photos, out]
            ):
                raise UserError("DETR has failed. --torch-python must have torch, timm and transformers")
    if (work / "run" / "checkpoint").is_file():
        continue_training(work / "run", arguments.mod)
    else:
        training_list = write_training_list(kitti, photos, read_json(work / "detr.json"), work)
        changes = {
            "data": {"train_file": str(training_list), "val_file": str(kitti / "val.txt")},
            "dirs": {"data_dir": str(work), "output_dir": str(work / "run")},
        }
        merge(changes, arguments.mod)
        train(HYPES, changes)
    print(export_run(work / "run", "onnx", work / "export"))


if __name__ == "__main__":
    scripting.run(main)

"""Train the car detector. Follows ``train.py`` of MarvinTeichmann/KittiBox (MIT licence)."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision import commands
from tensorvision.errors import UserError
from tensorvision.support import scripting

DEFAULT_HYPES = "hypes/kittiBox.json"
_KEYS_OF_FLAGS = {
    "model_dir": "dirs.output_dir",
    "classes": "classes",
    "val": "data.val_file",
    "steps": "solver.max_steps",
    "format": "data.format",
}


def changes_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """What the flags change in the hypes."""
    from KittiBox.paths import SHIPPED_NAME
    from KittiBox.pretrained import SHIPPED_MODEL
    from tensorvision.hypes import lookup, merge

    if arguments.init == SHIPPED_NAME and not Path(SHIPPED_NAME).exists():
        arguments.init = SHIPPED_MODEL
    changes = commands.changes_of(arguments)
    for flag, key in _KEYS_OF_FLAGS.items():
        if (value := getattr(arguments, flag)) is not None:
            if lookup(changes, key) is not None:
                raise UserError(f"--{flag.replace('_', '-')} and {key} in --mod set the same; give one.")
            section, _, leaf = key.rpartition(".")
            merge(changes, {section: {leaf: value}} if section else {leaf: value})
    return changes


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def main() -> None:
    parser = commands.new_parser(
        "Train a detector: for a labelled set with --data, or as a hypes file says. "
        f"With neither, it is {DEFAULT_HYPES}, or without KITTI a short demonstration."
    )
    add = parser.add_argument
    add("--data", metavar="DIR", help="labelled images in any known format; the settings follow from them")
    add(
        "--model-dir",
        type=_absolute,
        metavar="DIR",
        help="the run's folder; with --data, a run there goes on",
    )
    add("--classes", nargs="+", metavar="NAME", help="the classes to detect (default with --data: all)")
    add(
        "--val",
        type=_absolute,
        metavar="PATH",
        help="the validation set (default with --data: its own, or a part held out)",
    )
    add("--steps", type=scripting.positive_int, metavar="N", help="the length of the run")
    add("--format", metavar="NAME", help="the labels' format, such as voc, coco or yolo, where several fit")
    commands.add_training_flags(parser, needs_hypes=False)
    arguments = parser.parse_args()
    if arguments.data and arguments.hypes:
        parser.error("--data chooses the hypes itself; change them with --mod, or name the data in --hypes")
    commands.set_up(arguments)
    rest = changes_of(arguments), arguments.name, arguments.project, arguments.save, arguments.trust_code
    if arguments.data:
        from KittiBox.own_objects import train_on

        train_on(arguments.data, *rest)
    else:
        from KittiBox.training import train

        train(arguments.hypes or DEFAULT_HYPES, *rest)


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()

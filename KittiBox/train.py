"""Train the car detector. Follows ``train.py`` of MarvinTeichmann/KittiBox (MIT licence)."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision import commands
from tensorvision.support import scripting


def main() -> None:
    parser = commands.new_parser("Train the car detector. With no data, run a short demonstration.")
    commands.add_training_flags(parser, hypes="hypes/kittiBox.json")
    arguments = parser.parse_args()
    commands.set_up(arguments)
    from KittiBox.training import train

    train(
        arguments.hypes,
        commands.changes_of(arguments),
        arguments.name,
        arguments.project,
        arguments.save,
        arguments.trust_code,
    )


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()

"""Check a data set before training: counts, box sizes, every bad row, and a contact sheet of the boxes.

Give --data (and its companions) for a face set, or --hypes for KittiBox's training list. Exits with 1 if any row
is bad.
"""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision import cli
from tensorvision.annotations.arguments import add_face_set_arguments, face_set_from


def main() -> int:
    parser = cli.ArgumentParser(description=__doc__)
    add_face_set_arguments(parser)
    parser.add_argument(
        "--hypes", type=Path, metavar="FILE", help="check the data of this hypes file instead"
    )
    parser.add_argument(
        "--sheet", type=Path, metavar="FILE", help="the contact sheet (default: a new contact_sheet.jpg here)"
    )
    arguments = parser.parse_args()
    if arguments.hypes and any(
        (arguments.data, arguments.annotations, arguments.images, arguments.landmarks)
    ):
        parser.error("--hypes names its own data; TV_DIR_DATA sets the folder")

    from tensorvision.annotations.inspection import inspect_face_set, inspect_hypes

    if arguments.hypes:
        return inspect_hypes(arguments.hypes, arguments.sheet)
    return inspect_face_set(face_set_from(arguments), arguments.sheet)


def command() -> None:
    cli.run(main)


if __name__ == "__main__":
    command()

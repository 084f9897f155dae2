"""Check a data set before training: counts, box sizes, every bad row, and if asked a contact sheet.

Give --data (and its companions) for a face set, or --hypes for KittiBox's data. Exits with 1 if any row
is bad.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision.annotations.arguments import add_face_set_arguments, face_set_from
from tensorvision.annotations.labels import VALIDATION_READER, AnnotatedImage, Problems
from tensorvision.commands import add_trust_flag
from tensorvision.errors import UserError
from tensorvision.support import scripting
from tensorvision.support.console import log_to_console
from tensorvision.support.outputs import STANDARD_OUTPUT, check_named

if TYPE_CHECKING:
    from tensorvision.annotations.face_sets import FaceSet


def inspect_face_set(faces: FaceSet, sheet: Path | None = None, json_file: Path | None = None) -> int:
    """Report on a face set, its landmarks and its validation part. Without `classes`, on all of its classes."""
    from tensorvision.annotations.inspection import inspect

    faces = replace(faces, every_class=True)

    def read(problems: Problems) -> dict[str, list[AnnotatedImage]]:
        parts = {"images": faces.read_boxes(problems), "landmarks": faces.read_landmarks(problems)}
        validation = faces.validation_part()
        return parts | ({"validation": validation.read_boxes(problems)} if validation else {})

    return inspect(read, sheet, json_file)


def inspect_hypes(
    hypes_file: Path, sheet: Path | None = None, json_file: Path | None = None, trust_code: bool = False
) -> int:
    """Report on the data of a hypes file, whose input plug-in has `read_dataset(hypes, problems)`.

    The validation part is found through the hypes, so that users' copies of the plug-in need no more than that.
    """
    from tensorvision.annotations.inspection import inspect
    from tensorvision.runs.new_runs import new_hypes
    from tensorvision.runs.plugins import load_modules_from_hypes

    check_named([sheet, json_file], [hypes_file])
    hypes = new_hypes(hypes_file, trust_code=trust_code)
    plugin = load_modules_from_hypes(hypes)["input"]
    if not hasattr(plugin, "read_dataset"):
        raise UserError(f"{hypes_file}: its input plug-in has no read_dataset(hypes, problems)")

    def read(problems: Problems) -> dict[str, list[AnnotatedImage]]:
        parts, validation = {"images": plugin.read_dataset(hypes, problems)}, hypes.get(VALIDATION_READER)
        return parts | ({"validation": validation(hypes, problems)} if validation else {})

    return inspect(read, sheet, json_file, lambda: (hypes["image_width"], hypes["image_height"]))


def main(argv: Sequence[str] | None = None) -> int:
    parser = scripting.ArgumentParser(description=__doc__)
    add_face_set_arguments(parser)
    parser.add_argument(
        "--hypes", type=Path, metavar="FILE", help="check the data of this hypes file instead"
    )
    parser.add_argument("--sheet", type=Path, metavar="FILE", help="draw a contact sheet of the boxes")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="write what was understood; - is standard output"
    )
    add_trust_flag(parser)
    arguments = parser.parse_args(argv)
    options = ("data", "annotations", "format", "images", "landmarks", "classes")
    if arguments.hypes and any(getattr(arguments, option) for option in options):
        parser.error("--hypes names its own data, format and classes; TV_DIR_DATA sets the folder")
    log_to_console(beside_results=str(arguments.json) == STANDARD_OUTPUT)

    if arguments.hypes:
        return inspect_hypes(arguments.hypes, arguments.sheet, arguments.json, arguments.trust_code)
    return inspect_face_set(face_set_from(arguments), arguments.sheet, arguments.json)


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()

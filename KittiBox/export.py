"""Export a trained run for other runtimes. It is checked against its checkpoint as it is written."""

import sys
from collections.abc import Sequence
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision.commands import add_trust_flag
from tensorvision.errors import UserError
from tensorvision.graphs.export_description import SUFFIXES, check_destination, require_packages
from tensorvision.support import scripting
from tensorvision.support.files import PathLike


def export_run(
    run: PathLike,
    file_format: str,
    out: PathLike,
    size: tuple[int, int] | None = None,
    trust_code: bool = False,
) -> Path:
    """Write the model and its JSON file, and return the model's path.

    Args:
        run: A run's folder, its ``best`` folder or one of its checkpoints.
        file_format: "pb", "savedmodel", "tflite" or "onnx".
        out: The model's name, if it has the format's suffix; else a folder for ``KittiBox.<format>``.
        size: A fixed width and height for the input, which a decoder of your own needs.
        trust_code: Execute the run's plug-ins even if they are neither stock ones nor from a run trained here.
    """
    require_packages(file_format)
    from KittiBox.frozen_run import freeze_run
    from tensorvision.graphs.export import ExportMismatch, export_model

    suffix = SUFFIXES[file_format]
    named = Path(out).suffix.lower() == suffix
    path = Path(out) if named else Path(out, f"KittiBox{suffix}")
    check_destination(path, file_format, named)
    try:
        export_model(freeze_run(run, size, trust_code), file_format, path, named)
    except ExportMismatch as error:
        if size:
            raise
        raise UserError(f"{error}. If the run's decoder is not a stock one, give --size") from error
    return path


def main(argv: Sequence[str] | None = None) -> None:
    parser = scripting.ArgumentParser(description=__doc__)
    add_trust_flag(parser)
    parser.add_argument(
        "--logdir", metavar="RUN", help="a run, its best/ or a checkpoint (default: KittiBox_pretrained)"
    )
    parser.add_argument("--format", required=True, choices=list(SUFFIXES))
    parser.add_argument(
        "--out", required=True, metavar="PATH", help="a folder, or a name with the format's suffix"
    )
    parser.add_argument(
        "--size",
        type=scripting.positive_int,
        nargs=2,
        metavar=("W", "H"),
        help="fix the input's size, as a decoder of your own needs (default: any size)",
    )
    arguments = parser.parse_args(argv)
    from KittiBox.paths import named_run
    from tensorvision.runs.plugins import load_plugins

    load_plugins()
    print(
        export_run(
            arguments.logdir or named_run(None),
            arguments.format,
            arguments.out,
            arguments.size,
            arguments.trust_code,
        )
    )


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()

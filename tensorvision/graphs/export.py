"""Exporting a trained net for both systems: write it, run it in its real runtime, compare, and describe it."""

import tempfile
from dataclasses import asdict
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.graphs.export_description import (
    FORMAT_VERSION,
    FrozenModel,
    check_destination,
    description_path,
    largest_error,
    model_digest,
    require_packages,
)
from tensorvision.graphs.export_runtimes import RUNTIMES
from tensorvision.graphs.export_writers import WRITERS
from tensorvision.support.files import PathLike, write_json
from tensorvision.tf1 import on_cpu

TOLERANCE = 1e-4  # Of an output's largest value, or of 1 if that is more.
ROUNDING_ALLOWANCE = 10  # Times a sample's `rounding`, where that gives more than the tolerance.


class ExportMismatch(UserError):
    """The exported model does not give its checkpoint's outputs."""


@on_cpu()
def export_model(model: FrozenModel, file_format: str, path: PathLike, named: bool = False) -> float:
    """Write the model to `path`, and its conventions to `<path>.json`. Returns its largest error.

    Nothing is written unless the exported model gives the outputs of every sample, up to rounding. Only an earlier
    export is replaced, unless the user `named` this very path. Files added to a SavedModel's folder stay.
    """
    if not (file_format == "onnx" and model.onnx):
        require_packages(file_format)
    path = Path(path)
    check_destination(path, file_format, named)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as staging:
        staged = Path(staging, path.name)
        WRITERS[file_format](model, staged)
        run = RUNTIMES[file_format](staged, model.input.name, [port.name for port in model.outputs])
        error = max(largest_error(run(sample.inputs), sample.outputs) for sample in model.samples)
        del run  # Windows moves no file that is open.
        rounding = max(sample.rounding for sample in model.samples)
        if error >= max(TOLERANCE, ROUNDING_ALLOWANCE * rounding):
            raise ExportMismatch(
                f"{path}: not written: its outputs differ from the checkpoint's by {error:.2g}"
            )
        description = {
            "format_version": FORMAT_VERSION,
            "format": file_format,
            "input": asdict(model.input),
            "outputs": [asdict(port) for port in model.outputs],
            **model.conventions,
            "largest_error": error,
            "sha256": model_digest(staged),
        }
        write_json(description_path(staged), description)
        _move_into(Path(staging), path.parent)
    return error


def _move_into(source: Path, folder: Path) -> None:
    for entry in sorted(source.iterdir()):
        if entry.is_dir() and (folder / entry.name).is_dir():
            _move_into(entry, folder / entry.name)
        else:
            entry.replace(folder / entry.name)

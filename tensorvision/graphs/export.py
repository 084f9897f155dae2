"""Exporting a trained net for both systems: write it, run it in its real runtime, compare, and describe it."""

from collections.abc import Mapping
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
from tensorvision.graphs.tf_errors import writing
from tensorvision.support.files import PathLike, atomic_files, write_json
from tensorvision.tf1 import on_cpu

TOLERANCE = 1e-4  # Of an output's largest value, or of 1 if that is more.
ROUNDING_ALLOWANCE = 10  # Times a sample's `rounding`, where that gives more than the tolerance.


class ExportMismatch(UserError):
    """The exported model does not give its checkpoint's outputs."""


def export_model(model: FrozenModel, file_format: str, path: PathLike, named: bool = False) -> float:
    """`export_models` for one model."""
    return export_models({Path(path).name: model}, file_format, Path(path).parent, named)


@on_cpu()
def export_models(
    models: Mapping[str, FrozenModel], file_format: str, folder: Path, named: bool = False
) -> float:
    """Write each model under its name, and its conventions to `<name>.json`. Returns their largest error.

    Nothing is written unless all can be, and each gives the outputs of every sample, up to rounding. Only an earlier
    export is replaced, unless the user `named` this very path. Files added to a SavedModel's folder stay.
    """
    if not (file_format == "onnx" and all(model.onnx for model in models.values())):
        require_packages(file_format)
    for name in models:
        check_destination(folder / name, file_format, named)
    with atomic_files(folder) as staging:
        errors = [_stage(model, file_format, staging / name, folder / name) for name, model in models.items()]
        for name in models:  # A file may have come there meanwhile.
            check_destination(folder / name, file_format, named)
    return max(errors)


def _stage(model: FrozenModel, file_format: str, staged: Path, path: Path) -> float:
    with writing(path):
        WRITERS[file_format](model, staged)
    run = RUNTIMES[file_format](staged, model.input.name, [port.name for port in model.outputs])
    error = max(largest_error(run(sample.inputs), sample.outputs) for sample in model.samples)
    rounding = max(sample.rounding for sample in model.samples)
    if error >= max(TOLERANCE, ROUNDING_ALLOWANCE * rounding):
        raise ExportMismatch(f"{path}: not written: its outputs differ from the checkpoint's by {error:.2g}")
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
    return error

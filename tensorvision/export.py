"""Exporting a trained net for both systems: write it, run it in its real runtime, compare, and describe it."""

import importlib.util
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensorvision.errors import UserError
from tensorvision.files import PathLike, write_json

FORMAT_VERSION = 1
SUFFIXES = {"pb": ".pb", "savedmodel": ".savedmodel", "tflite": ".tflite", "onnx": ".onnx"}
TOLERANCE = 1e-4  # Of an output's largest value, or of 1 if that is more.
ROUNDING_ALLOWANCE = 10  # Times a sample's `rounding`, where that gives more than the tolerance.

_PACKAGES = {"tflite": ("ai_edge_litert",), "onnx": ("tf2onnx", "onnxruntime")}

Outputs = Mapping[str, np.ndarray]
Runner = Callable[[np.ndarray], Outputs]


class ExportMismatch(UserError):
    """The exported model does not give its checkpoint's outputs."""


@dataclass(frozen=True)
class Port:
    """A float32 input or output: the name of its op, its shape with None for a free axis, and what it holds."""

    name: str
    shape: tuple[int | None, ...]
    meaning: str


@dataclass(frozen=True)
class Sample:
    """An input, the checkpoint's outputs for it, and how far a change in the input's last bit moves those.

    A deep net with per-image batch statistics magnifies `rounding` so much that no two runtimes agree closely.
    """

    inputs: np.ndarray
    outputs: Outputs
    rounding: float

    @classmethod
    def record(cls, checkpoint: Runner, inputs: np.ndarray) -> "Sample":
        outputs = checkpoint(inputs)
        nudged = checkpoint(np.nextafter(inputs, np.float32(np.inf)))
        return cls(inputs, outputs, _largest_error(nudged, outputs))


@dataclass(frozen=True)
class FrozenModel:
    """A GraphDef without variables, and what its user must know. `conventions` go into the JSON file."""

    graph_def: Any
    input: Port
    outputs: Sequence[Port]
    samples: Sequence[Sample]
    conventions: Mapping[str, Any]


def require_packages(file_format: str) -> None:
    """Refuse a format whose converter or runtime is not installed, before any long work."""
    missing = [name for name in _PACKAGES.get(file_format, ()) if importlib.util.find_spec(name) is None]
    if missing:
        raise UserError(
            f'{file_format} needs {" and ".join(missing)}; in the project\'s folder, run: pip install ".[export]"'
        )


def export_model(model: FrozenModel, file_format: str, path: PathLike) -> float:
    """Write the model to `path`, and its conventions to `<path>.json`. Returns its largest error.

    Nothing is written unless the exported model gives the outputs of every sample, up to rounding.
    """
    from tensorvision.export_formats import WRITERS
    from tensorvision.export_runtimes import RUNTIMES

    require_packages(file_format)
    path = Path(path)
    if path.is_dir() and any(path.iterdir()) and not (path / "saved_model.pb").is_file():
        raise UserError(f"{path}: is a folder with other files in it; name another place")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as staging:
        staged = Path(staging, path.name)
        WRITERS[file_format](model, staged)
        run = RUNTIMES[file_format](staged, model.input.name, [port.name for port in model.outputs])
        error = max(_largest_error(run(sample.inputs), sample.outputs) for sample in model.samples)
        del run  # Windows moves no file that is open.
        rounding = max(sample.rounding for sample in model.samples)
        if error >= max(TOLERANCE, ROUNDING_ALLOWANCE * rounding):
            raise ExportMismatch(
                f"{path}: not written: its outputs differ from the checkpoint's by {error:.2g}"
            )
        if path.is_dir():
            shutil.rmtree(path)
        staged.replace(path)
    description = {
        "format_version": FORMAT_VERSION,
        "format": file_format,
        "input": asdict(model.input),
        "outputs": [asdict(port) for port in model.outputs],
        **model.conventions,
        "largest_error": error,
    }
    write_json(description_path(path), description)
    return error


def description_path(model_path: PathLike) -> Path:
    return Path(f"{Path(model_path)}.json")


def _largest_error(actual: Outputs, expected: Outputs) -> float:
    errors = [
        np.abs(actual[name] - values).max() / max(np.abs(values).max(), 1)
        if actual[name].shape == values.shape
        else np.inf
        for name, values in expected.items()
    ]
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))

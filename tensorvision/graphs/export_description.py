"""The export formats, and the description that is saved beside a model. TensorFlow is not needed."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, file_digest, read_json, read_versioned_json
from tensorvision.support.installation import install_advice
from tensorvision.support.outputs import check_named, foreign_file

FORMAT_VERSION = 1
SUFFIXES = {"pb": ".pb", "savedmodel": ".savedmodel", "tflite": ".tflite", "onnx": ".onnx"}
SAVED_MODEL_FILE = "saved_model.pb"
SIGNATURE = "serving_default"

_PACKAGES = {"tflite": ("ai_edge_litert",), "onnx": ("tf2onnx",)}

Outputs = Mapping[str, np.ndarray]
Runner = Callable[[np.ndarray], Outputs]


@dataclass(frozen=True)
class Port:
    """A float32 input or output: the name of its op, its shape with None for a free axis, and what it holds."""

    name: str
    shape: tuple[int | None, ...]
    meaning: str


@dataclass(frozen=True)
class Sample:
    """A test input and the checkpoint's outputs. `rounding` is how far they move if the input's last bit changes.

    A deep net with per-image batch statistics magnifies `rounding` so much that no two runtimes agree closely.
    """

    inputs: np.ndarray
    outputs: Outputs
    rounding: float

    @classmethod
    def record(cls, checkpoint: Runner, inputs: np.ndarray) -> Sample:
        outputs = checkpoint(inputs)
        nudged = checkpoint(np.nextafter(inputs, np.float32(np.inf)))
        return cls(inputs, outputs, largest_error(nudged, outputs))


@dataclass(frozen=True)
class FrozenModel:
    """A GraphDef without variables, and what its user must know. `conventions` go into the JSON file.

    `onnx`, if given, is the same net as a serialised ONNX model, which then needs no converter.
    """

    graph_def: Any
    input: Port
    outputs: Sequence[Port]
    samples: Sequence[Sample]
    conventions: Mapping[str, Any]
    onnx: bytes | None = None


def require_packages(file_format: str) -> None:
    """Refuse a format whose converter or runtime is not installed, before any long work."""
    missing = [name for name in _PACKAGES.get(file_format, ()) if importlib.util.find_spec(name) is None]
    if missing:
        raise UserError(f"{file_format} needs {' and '.join(missing)}; {install_advice('export')}")


def require_tensorflow(weights: PathLike) -> None:
    """Refuse weights that need TensorFlow, in an installation that is meant for ONNX exports."""
    if importlib.util.find_spec("tensorflow") is None:
        raise UserError(
            f"{weights}: is no ONNX export, and a checkpoint needs TensorFlow, which is not installed; "
            "export it with --format onnx where TensorFlow is"
        )


def read_description(model: PathLike) -> dict[str, Any]:
    """What the JSON file beside an exported model says."""
    for path in (Path(model), description_path(model)):
        if not path.exists():
            raise UserError(f"{path}: is missing; an exported model and its .json file go together")
    return read_versioned_json(description_path(model), FORMAT_VERSION)


def description_path(model_path: PathLike) -> Path:
    return Path(f"{Path(model_path)}.json")


def model_digest(path: Path) -> str:
    """The SHA-256 of a model's file, which for a SavedModel is the one that holds its graph."""
    return file_digest(path / SAVED_MODEL_FILE if path.is_dir() else path)


def check_destination(path: PathLike, file_format: str, named: bool = False) -> None:
    """Refuse to export over anything but an earlier export, or a model that the user `named` as the output."""
    path, beside = Path(path), description_path(path)
    model = path / SAVED_MODEL_FILE if file_format == "savedmodel" else path
    check_named([model, beside])
    earlier = _earlier_description(beside, file_format)
    if model.exists():
        # Some descriptions of format version 1 have no digest.
        is_ours = earlier is not None and earlier.get("sha256") in (None, file_digest(model))
        if not (is_ours or named):
            raise foreign_file(path)
    elif path.is_dir() and any(path.iterdir()) and earlier is None:
        raise UserError(f"{path}: is a folder with other files in it; name another place")
    if beside.exists() and earlier is None:
        raise foreign_file(beside)


def _earlier_description(path: Path, file_format: str) -> dict[str, Any] | None:
    try:
        content = read_json(path)
    except UserError, FileNotFoundError:
        return None
    is_description = isinstance(content, dict) and {"format_version", "largest_error"} <= content.keys()
    return content if is_description and content.get("format") == file_format else None


def largest_error(actual: Outputs, expected: Outputs) -> float:
    errors = [
        np.abs(actual[name] - values).max() / max(np.abs(values).max(), 1)
        if actual[name].shape == values.shape
        else np.inf
        for name, values in expected.items()
    ]
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))

"""A run that was exported to ONNX, as hypes and a function. TensorFlow is not needed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorvision.errors import UserError
from tensorvision.graphs.export_description import SUFFIXES, read_description
from tensorvision.hypes import Hypes, Key, check_keys, number, whole
from tensorvision.support.files import PathLike

_CHANGEABLE = {"image_width": Key(whole()), "image_height": Key(whole()), "tau": Key(number(0, 1))}


def find_export(run: PathLike) -> Path | None:
    """The ONNX model that a path is, or that a folder holds. A run's own checkpoints come before it."""
    path = Path(run).expanduser()
    if path.suffix.lower() == ".onnx":
        return path
    if path.suffix.lower() in SUFFIXES.values():
        raise UserError(f"{path}: of exports, only ONNX can detect here; export with --format onnx")
    if any(path.glob("*.index")) or (path / "model_files").is_dir():
        return None
    models = [model for model in sorted(path.glob("*.onnx")) if model.stem not in ("PNet", "RNet", "ONet")]
    if len(models) > 1:
        raise UserError(f"{path}: holds {' and '.join(model.name for model in models)}; name one of them")
    return models[0] if models else None


def exported_hypes(model: Path, changes: Mapping[str, Any]) -> Hypes:
    """The hypes that resizing and stitching read, from the model's JSON file."""
    description = read_description(model)
    if "cell_size" not in description:
        raise UserError(f"{model}: is not an exported KittiBox run")
    if fixed := changes.keys() - _CHANGEABLE.keys():
        raise UserError(f"{model}: an export can change only {', '.join(_CHANGEABLE)}, not {min(fixed)}")
    hypes = {
        "classes": description["classes"][1:],
        "image_width": description["image_size"]["width"],
        "image_height": description["image_size"]["height"],
        "keep_shape": description.get("keep_shape", False),
        "region_size": description["cell_size"],
        "tau": description["stitching_iou"],
        "stitching": description.get("stitching", {"method": "original"})["method"],
        **changes,
    }
    check_keys(hypes, _CHANGEABLE)
    for side, only in zip(("height", "width"), description["input"]["shape"][1:3], strict=True):
        hypes[f"grid_{side}"], rest = divmod(hypes[f"image_{side}"], hypes["region_size"])
        if rest or only not in (None, hypes[f"image_{side}"]):
            needed = only or f"a multiple of {hypes['region_size']}"
            raise UserError(f"{model}: image_{side} must be {needed}")
    return hypes

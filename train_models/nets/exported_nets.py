"""A folder of exported face nets, and what their JSON files say. TensorFlow is not needed."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from tensorvision.graphs.export_description import read_description
from train_models.nets.architectures import ARCHITECTURES, Architecture, Conv, Dense, Pool
from train_models.nets.detector_settings import THRESHOLDS, DetectorSettings
from train_models.nets.published_weights import CAFFE_FILES

INPUT = "image"
OUTPUTS = ("cls_prob", "bbox_pred", "landmark_pred")
# The key under which PNet's metadata holds its scanner, and that model's further inputs and output.
SCANNER, PIXELS, THRESHOLD, CELLS = "scanner-v1", "pixels", "threshold", "cells"

_LAYER_KINDS = {"convolution": Conv, "pool": Pool, "dense": Dense}
_OWN_WEIGHTS = ("*.index", "*[Nn][Ee][Tt]*/*.index", CAFFE_FILES["PNet"])


def holds_export(folder: Path, suffix: str = ".onnx") -> bool:
    """Whether a folder is an export. Weights beside one come first, since they may have been trained further."""
    has_models = any(any(folder.glob(net + suffix)) for net in ARCHITECTURES)
    return has_models and not any(any(folder.glob(pattern)) for pattern in _OWN_WEIGHTS)


def onnx_path(folder: Path, net: str) -> Path:
    return folder / f"{net}.onnx"


def describe_net(architecture: Architecture, settings: DetectorSettings) -> dict[str, Any]:
    """What a detector must know beyond the model itself."""
    kinds = {kind: name for name, kind in _LAYER_KINDS.items()}
    fields = {key: value for key, value in asdict(architecture).items() if key not in ("trunk", "dense")}
    layers = [{"layer": kinds[type(layer)], **asdict(layer)} for layer in architecture.layers]
    thresholds = dict(zip(ARCHITECTURES, (*settings.thresholds, *THRESHOLDS), strict=False))
    return {
        "threshold": thresholds[architecture.name],
        "stretch": settings.stretch,
        "architecture": {**fields, "layers": layers, "dense_heads": architecture.dense is not None},
    }


def exported_architecture(folder: Path, net: str) -> Architecture:
    """An exported net's layers. A description that has none is of a standard net, and 2018's serves for all those."""
    fields = read_description(onnx_path(folder, net)).get("architecture")
    if fields is None:
        return ARCHITECTURES[net]
    layers = [_LAYER_KINDS[layer.pop("layer")](**layer) for layer in fields.pop("layers")]
    dense = tuple(layer for layer in layers if isinstance(layer, Dense))
    return Architecture(
        trunk=tuple(layers[: len(layers) - len(dense)]),
        heads=tuple(fields.pop("heads")),
        dense=dense if fields.pop("dense_heads") else None,
        **fields,
    )


def exported_settings(folder: Path) -> DetectorSettings:
    paths = (onnx_path(folder, net) for net in ARCHITECTURES)
    stored = [read_description(path) if path.is_file() else {} for path in paths]
    thresholds = tuple(each.get("threshold", usual) for each, usual in zip(stored, THRESHOLDS, strict=True))
    return DetectorSettings(thresholds, stretch=stored[0].get("stretch", 1.0))

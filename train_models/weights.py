"""Loads face weights of any kind: a published name, a model folder, a checkpoint or a Caffe model.

TensorFlow is imported only for a checkpoint.
"""

import os
from pathlib import Path

import numpy as np

from tensorvision.errors import UserError
from tensorvision.graphs.export_description import SUFFIXES, require_tensorflow
from tensorvision.support.files import PathLike, file_digest
from train_models.nets.architectures import published_architecture
from train_models.nets.caffe_weights import read_caffe_model
from train_models.nets.detector_settings import DetectorSettings
from train_models.nets.exported_nets import exported_settings, holds_export, onnx_path
from train_models.nets.net_weights import NetWeights
from train_models.nets.published_weights import CAFFE_FILES, PUBLISHED, published_folder


def load_weights(source: PathLike, net: str) -> NetWeights:
    """Read the weights of "PNet", "RNet" or "ONet", with the architecture that their own files show.

    Args:
        source: "paper", "2017" or "2018", which are downloaded on first use; a folder that holds
            `<net>_landmark/`, `<net>/` or `det{1,2,3}.caffemodel`; a Caffe model; or a checkpoint, as its
            folder, its prefix or any of its files. A path may end in "@paper", "@2017" or "@2018", which
            names the graph of checkpoints that have no `.meta` file.
    """
    path, graph = split_graph(find_weights(source, net))
    weights = _read_caffe(path, net) if path.suffix == ".caffemodel" else _read_checkpoint(path, net, graph)
    for name, shape in weights.architecture.variable_shapes().items():
        value = weights.variables.get(name)
        if value is None:
            raise UserError(f"{path}: has no variable {name}")
        if value.shape != shape:
            raise UserError(f"{path}: {name} has the shape {value.shape}, and {net} needs {shape}")
        if not np.isfinite(value).all():
            raise UserError(
                f"{path}: {name} holds NaN or infinity, so its training diverged; use an earlier one"
            )
    return weights


def split_graph(source: PathLike) -> tuple[Path, str | None]:
    """A path such as "old@2018" as "old" and "2018". A file or folder that has such a name itself comes first."""
    path, _, graph = str(source).rpartition("@")
    if path and graph in PUBLISHED and not os.path.exists(os.path.expanduser(source)):
        return Path(path).expanduser(), graph
    return Path(source).expanduser(), None


def settings_of(source: PathLike) -> DetectorSettings:
    """What was chosen for a model folder's nets or their export, or else the usual settings."""
    if folder := export_folder(source):
        return exported_settings(folder)
    return DetectorSettings.read(split_graph(source)[0]) if _is_own(source) else DetectorSettings()


def export_folder(source: PathLike) -> Path | None:
    """The source as a path, if it is the folder of an ONNX export."""
    path = split_graph(source)[0]
    return path if _is_own(source) and holds_export(path) else None


def digest_of(source: PathLike, net: str) -> str:
    """A SHA-256 of a net's weights, or of its exported model."""
    folder = export_folder(source)
    return file_digest(onnx_path(folder, net)) if folder else load_weights(source, net).digest()


def _is_own(source: PathLike) -> bool:
    return str(source) not in PUBLISHED or (isinstance(source, Path) and source.is_dir())


def find_weights(source: PathLike, net: str) -> Path:
    """The Caffe model or checkpoint prefix that `load_weights` reads. A prefix keeps the source's "@graph"."""
    path, graph = split_graph(source) if _is_own(source) else (published_folder(str(source)), None)
    if path.suffix == ".caffemodel":
        return path
    if not path.is_dir():
        if not path.suffix and not path.exists() and not path.with_name(f"{path.name}.index").exists():
            raise UserError(f"{source}: no such folder or checkpoint, nor one of {', '.join(PUBLISHED)}")
    elif chosen := DetectorSettings.read(path).weights.get(net):
        path = path / chosen
    elif (path / CAFFE_FILES[net]).is_file() and not (path / f"{net}_landmark").is_dir():
        return path / CAFFE_FILES[net]
    if path.suffix in SUFFIXES.values() or any(holds_export(path, each) for each in SUFFIXES.values()):
        raise UserError(
            f"{path}: is an export. Detection takes the folder of one in ONNX; all else needs the weights themselves"
        )
    require_tensorflow(path)
    from train_models.nets.checkpoint_weights import find_checkpoint_of

    prefix = find_checkpoint_of(net, path)
    return Path(f"{prefix}@{graph}") if graph else prefix


def _read_caffe(path: Path, net: str) -> NetWeights:
    architecture = published_architecture("paper", net)
    try:
        variables = read_caffe_model(path, net)
    except ValueError as error:
        from tensorvision.graphs.checkpoints import describe_damage

        raise UserError(f"{describe_damage(path)} (as {net}: {error})") from error
    for name, shape in architecture.variable_shapes().items():
        if name.startswith(architecture.heads[2]):
            variables.setdefault(name, np.zeros(shape, np.float32))
    return NetWeights(architecture, variables)


def _read_checkpoint(prefix: Path, net: str, graph: str | None) -> NetWeights:
    from train_models.nets.checkpoint_weights import read_checkpoint

    return read_checkpoint(prefix, net, graph)

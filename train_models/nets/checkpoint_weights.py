"""Face weights in TensorFlow's checkpoints: finding a net's in a folder, and reading them."""

from pathlib import Path

import numpy as np

from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from train_models.nets.architectures import Architecture, published_architecture
from train_models.nets.graph_reading import NetInGraph, net_named_in, read_net
from train_models.nets.net_weights import STEP_COUNTER, NetWeights
from train_models.nets.published_weights import CAFFE_FILES


class NoCheckpoint(UserError):
    """A folder has no checkpoint of the net."""


def find_checkpoint_of(net: str, path: Path) -> Path:
    """The prefix of the net's checkpoint, given as itself, as its folder or as the folder above."""
    if not path.is_dir():
        return checkpoints.find_checkpoint(path)
    if (path / f"{net}_landmark").is_dir():
        path = path / f"{net}_landmark"
        if not checkpoints.list_checkpoints(path):
            raise NoCheckpoint(f"{path}: holds no checkpoint (no .index file)")
    else:
        path = _folder_named_after(net, path) or path
    present = checkpoints.list_checkpoints(path)
    if not present:
        raise NoCheckpoint(
            f"{path}: has no weights for {net}: expected {net}_landmark/ or {CAFFE_FILES[net]} in it"
        )
    # The three nets' checkpoints may share one folder.
    own = [prefix for prefix in present if net_named_in(prefix.name) == net] or present
    named = checkpoints.named_checkpoint(path)
    return named if named in own else max(reversed(own), key=lambda prefix: stored_step(prefix) or 0)


def _folder_named_after(net: str, parent: Path) -> Path | None:
    """The one folder such as `PNet/` or `pnet_model/` that holds checkpoints, unless the net's lie in `parent`."""
    if any(net_named_in(prefix.name) == net for prefix in checkpoints.list_checkpoints(parent)):
        return None
    named = (folder for folder in sorted(parent.iterdir()) if net_named_in(folder.name) == net)
    folders = [folder for folder in named if checkpoints.list_checkpoints(folder)]
    if len(folders) > 1:
        names = " and ".join(f"{folder.name}/" for folder in folders)
        raise UserError(f"{parent}: {names} hold weights for {net}; rename the right one to {net}_landmark/")
    return folders[0] if folders else None


def stored_step(prefix: Path) -> int | None:
    """How many steps a checkpoint's weights have had, if it says."""
    values = checkpoints.read_variables(prefix, STEP_COUNTER.__eq__)
    return int(values[STEP_COUNTER]) if values and values[STEP_COUNTER].shape == () else None


def has_own_graph(prefix: Path, graph: str | None) -> bool:
    """Whether the checkpoint has a `.meta` file. Without one it is refused, unless a published `graph` is named."""
    if (found := Path(f"{prefix}.meta").is_file()) or graph:
        return found
    raise UserError(
        f"{prefix}.meta: is missing, and only this file says which graph the weights belong to. If it is a published "
        "one, end the path with @2018 (MTCNN-Tensorflow's last), @2017 or @paper"
    )


def _read_as(prefix: Path, architecture: Architecture, graph: str) -> NetWeights:
    """The values of a checkpoint that must hold this net, and besides it only counters and an optimiser's slots."""
    needed, stored = architecture.variable_shapes(), checkpoints.variable_shapes(prefix)
    misfits = [f"it has no {name}" for name in needed if name not in stored]
    for name, shape in stored.items():
        if name in needed and shape != needed[name]:
            misfits.append(f"{name} has the shape {shape}, not {needed[name]}")
        elif name not in needed and shape and name.rpartition("/")[0] not in needed:
            misfits.append(f"it also has {name}")
    if misfits:
        raise UserError(f"{prefix}: does not fit {architecture.name}'s graph @{graph}: {misfits[0]}")
    return NetWeights(architecture, checkpoints.read_variables(prefix, needed.__contains__))


def read_checkpoint(prefix: Path, net: str, graph: str | None = None) -> NetWeights:
    """The net in the checkpoint's `.meta` file or, if there is none, that of the published weights `graph`."""
    if not has_own_graph(prefix, graph) and graph:
        return _read_as(prefix, published_architecture(graph, net), graph)
    found = read_net(checkpoints.read_meta_graph(prefix).graph_def, prefix)
    if found.architecture.name != net:
        raise NoCheckpoint(f"{prefix}: holds {found.architecture.name}'s weights, and {net}'s are needed")
    return weights_of(
        found, checkpoints.read_variables(prefix, set(found.stored_names.values()).__contains__)
    )


def weights_of(net: NetInGraph, stored: dict[str, np.ndarray]) -> NetWeights:
    """A checkpoint's values under the port's names. Variables that it should have and lacks are left out."""
    variables = {}
    for name, shape in net.architecture.variable_shapes().items():
        value = (
            stored.get(net.stored_names[name]) if name in net.stored_names else np.zeros(shape, np.float32)
        )
        if value is not None:
            # All channels may share one slope, and a row of them may have further axes of length 1.
            is_row = len(shape) == 1 and value.size in (1, *shape)
            variables[name] = np.resize(value, shape) if is_row else value
    return NetWeights(net.architecture, variables)

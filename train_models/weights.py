"""One way in for every kind of face weights: a published name, a model folder, a checkpoint or a Caffe model."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.support.files import PathLike
from train_models.nets.architectures import ARCHITECTURES, Architecture
from train_models.nets.caffe_weights import read_caffe_model
from train_models.nets.detector_settings import DetectorSettings
from train_models.nets.graph_reading import NetInGraph, net_named_in, read_net
from train_models.nets.published_weights import CAFFE_FILES, PUBLISHED, published_folder

STEP_COUNTER = "Variable"


@dataclass(frozen=True, eq=False)
class NetWeights:
    """A net's architecture, and a value for each of its `variable_shapes()`."""

    architecture: Architecture
    variables: dict[str, np.ndarray]

    @property
    def has_landmarks(self) -> bool:
        """Biases start at zero, and stay there in a landmark head that never saw a landmark sample."""
        return bool(np.any(self.variables.get(f"{self.architecture.heads[2]}/biases", 0)))

    def digest(self) -> str:
        """A SHA-256 of the generation and the values, whichever files they came from."""
        values = b"".join(value.tobytes() for _, value in sorted(self.variables.items()))
        return hashlib.sha256(self.architecture.stored_form().encode() + values).hexdigest()


def load_weights(source: PathLike, net: str) -> NetWeights:
    """Read the weights of "PNet", "RNet" or "ONet", with the architecture that their own files show.

    Args:
        source: "paper", "2017" or "2018", which are downloaded on first use; a folder that holds
            `<net>_landmark/`, `<net>/` or `det{1,2,3}.caffemodel`; a Caffe model; or a checkpoint, as its
            folder, its prefix or any of its files.
    """
    path = find_weights(source, net)
    weights = _read_caffe(path, net) if path.suffix == ".caffemodel" else _read_checkpoint(path, net)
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


def settings_of(source: PathLike) -> DetectorSettings:
    """What was chosen for a model folder's nets, or else the usual settings."""
    return DetectorSettings.read(Path(source).expanduser()) if _is_own(source) else DetectorSettings()


def thresholds_of(source: PathLike) -> tuple[float, ...]:
    return settings_of(source).thresholds


def _is_own(source: PathLike) -> bool:
    return str(source) not in PUBLISHED or (isinstance(source, Path) and source.is_dir())


def find_weights(source: PathLike, net: str) -> Path:
    """The Caffe model or checkpoint prefix that `load_weights` reads."""
    if not _is_own(source):
        source = published_folder(str(source))
    path = Path(source).expanduser()
    if path.suffix == ".caffemodel":
        return path
    if not path.is_dir():
        if not path.suffix and not path.exists() and not path.with_name(f"{path.name}.index").exists():
            raise UserError(f"{source}: no such folder or checkpoint, nor one of {', '.join(PUBLISHED)}")
        return checkpoints.find_checkpoint(path)
    if chosen := DetectorSettings.read(path).weights.get(net):
        return checkpoints.find_checkpoint(path / chosen)
    if (path / f"{net}_landmark").is_dir():
        checkpoints.find_checkpoint(path := path / f"{net}_landmark")
    elif (path / CAFFE_FILES[net]).is_file():
        return path / CAFFE_FILES[net]
    elif folder := _folder_named_after(net, path):
        path = folder
    present = checkpoints.list_checkpoints(path)
    if not present:
        raise UserError(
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


def _read_caffe(path: Path, net: str) -> NetWeights:
    architecture = ARCHITECTURES[net].with_dense_prelu()
    try:
        variables = read_caffe_model(path, net)
    except ValueError as error:
        raise UserError(f"{checkpoints.describe_damage(path)} (as {net}: {error})") from error
    for name, shape in architecture.variable_shapes().items():
        if name.startswith(architecture.heads[2]):
            variables.setdefault(name, np.zeros(shape, np.float32))
    return NetWeights(architecture, variables)


def _read_checkpoint(prefix: Path, net: str) -> NetWeights:
    found = read_net(checkpoints.read_meta_graph(prefix).graph_def, prefix)
    if found.architecture.name != net:
        raise UserError(f"{prefix}: holds {found.architecture.name}'s weights, and {net}'s are needed")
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

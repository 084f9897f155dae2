"""The face weights as `det{1,2,3}.npy`, which the aligner of David Sandberg's facenet and its copies read.

Those keep the paper's conventions: transposed RGB images, and five x and then five y for the landmarks.
"""

import pickle
from dataclasses import replace
from typing import Any

import numpy as np

from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, atomic_path
from train_models.nets.architectures import ARCHITECTURES, Architecture, Conv, Dense, Pool
from train_models.nets.caffe_weights import LANDMARK_ORDER
from train_models.nets.net_weights import NetWeights

Layers = dict[str, dict[str, np.ndarray]]


def facenet_layers(weights: NetWeights) -> Layers:
    """One net's variables, by facenet's names of layers and parameters."""
    architecture, variables = weights.architecture, weights.variables
    _check_layers(architecture)
    if architecture.name == "ONet" and not weights.has_landmarks:
        raise UserError("this ONet was trained without landmarks, which facenet's aligner always reads")
    layers: Layers = {}
    trunk = [layer for layer in architecture.layers if not isinstance(layer, Pool)]
    for number, layer in enumerate(trunk, 1):
        scope, biases = layer.name, variables[f"{layer.name}/biases"]
        layers[f"conv{number}"] = {
            "weights": _transposed(number, variables[f"{scope}/weights"]),
            "biases": biases,
        }
        # A ReLU is a PReLU of slope 0.
        alphas = variables.get(f"{scope}/alphas", np.full_like(biases, layer.slope))
        layers[f"{'PReLU' if architecture.name == 'PNet' else 'prelu'}{number}"] = {"alpha": alphas}
    for number, scope in enumerate(architecture.heads[: 3 if architecture.name == "ONet" else 2], 1):
        order = np.argsort(LANDMARK_ORDER) if number == 3 else slice(None)
        layers[f"conv{len(trunk) + 1}-{number}"] = {
            kind: variables[f"{scope}/{kind}"][..., order] for kind in ("weights", "biases")
        }
    return layers


def _check_layers(architecture: Architecture) -> None:
    def outline(layer: Conv | Pool | Dense) -> object:
        if isinstance(layer, Pool) or layer.activation not in ("prelu", "relu", "leaky_relu"):
            return replace(layer, name="")
        return replace(layer, name="", activation="prelu", slope=0.0)

    usual = ARCHITECTURES[architecture.name]
    if (architecture.side, *map(outline, architecture.layers)) != (usual.side, *map(outline, usual.layers)):
        raise UserError(
            f"this {architecture.name} has other pooling or other layers than facenet's aligner, "
            "as the 2017 weights have"
        )
    if architecture.name == "ONet" and architecture.landmarks not in (0, usual.landmarks):
        raise UserError(f"this ONet has {architecture.landmarks} landmarks, and facenet's aligner reads five")


def write_layers(layers: Layers, path: PathLike) -> None:
    """Like `np.save`, whose pickles the NumPy of a TensorFlow 1 installation cannot read."""
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": ()})
        _PortablePickler(file, protocol=3).dump(np.array(layers))


class _PortablePickler(pickle.Pickler):
    """Rebuilds arrays through names that every NumPy has, not through NumPy 2's `numpy._core`."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return NotImplemented
        if value.dtype == object:
            return np.array, (value.item(),)
        return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))


def _transposed(number: int, weights: np.ndarray) -> np.ndarray:
    if weights.ndim == 2:
        return weights.reshape(3, 3, -1).swapaxes(0, 1).reshape(weights.shape)
    return np.ascontiguousarray((weights[:, :, ::-1] if number == 1 else weights).swapaxes(0, 1))

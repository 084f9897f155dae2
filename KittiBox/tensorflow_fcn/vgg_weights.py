"""VGG16's ImageNet weights, from a ``vgg16.npy`` or else from torchvision's, in the layout of the former."""

import logging
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from KittiBox.encoder.torchvision_weights import HubWeights, fold_normalisation
from tensorvision.errors import UserError

MEAN_BGR = (103.939, 116.779, 123.68)
REPOSITORY = "timm/vgg16.tv_in1k"
REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
TORCHVISION_NAMES = {
    "conv1_1": "features.0",
    "conv1_2": "features.2",
    "conv2_1": "features.5",
    "conv2_2": "features.7",
    "conv3_1": "features.10",
    "conv3_2": "features.12",
    "conv3_3": "features.14",
    "conv4_1": "features.17",
    "conv4_2": "features.19",
    "conv4_3": "features.21",
    "conv5_1": "features.24",
    "conv5_2": "features.26",
    "conv5_3": "features.28",
    "fc6": "pre_logits.fc1",
    "fc7": "pre_logits.fc2",
    "fc8": "head.fc",
}
KERNEL, BIAS = 0, 1

logger = logging.getLogger(__name__)


class VggWeights:
    """Reads nothing until a value is asked for."""

    def __init__(self, npy_path: Path) -> None:
        self._npy_path = npy_path
        self._hub = HubWeights(REPOSITORY, REVISION, npy_path)
        self._unread: dict[tuple[str, int], np.ndarray] = {}

    def read(self, layer: str, part: int, shape: list[int]) -> np.ndarray:
        """A layer's ``KERNEL`` or ``BIAS`` as float32 of ``shape``, for the input BGR less ``MEAN_BGR``."""
        value = self._from_npy(layer, part) if self._npy_path.exists() else self._from_hub(layer, part)
        if value.size != np.prod(shape):
            raise UserError(f"{self._npy_path}: {layer} has the shape {value.shape}, not VGG16's {shape}.")
        return value.astype(np.float32, copy=False).reshape(shape)

    def _from_npy(self, layer: str, part: int) -> np.ndarray:
        if (layer, part) not in self._unread:
            logger.info("The encoder starts from %s.", self._npy_path)
            self._unread = read_npy(self._npy_path)
        if (layer, part) not in self._unread:
            raise UserError(f"{self._npy_path} has no weights for the layer {layer}.")
        return self._unread.pop((layer, part))  # so that half a gigabyte is not held for the whole run

    def _from_hub(self, layer: str, part: int) -> np.ndarray:
        name = TORCHVISION_NAMES[layer]
        if layer == "conv1_1":
            kernel, offset = fold_normalisation(self._hub[f"{name}.weight"], MEAN_BGR)
            return kernel if part == KERNEL else self._hub[f"{name}.bias"] + offset
        if part == BIAS:
            return self._hub[f"{name}.bias"]
        return self._hub[f"{name}.weight"].T if layer == "fc8" else self._hub[f"{name}.weight"]


class _ArrayUnpickler(pickle.Unpickler):
    """Builds arrays and plain containers, and can call nothing else."""

    ALLOWED = frozenset(
        {
            ("numpy", "ndarray"),
            ("numpy", "dtype"),
            ("numpy._core.multiarray", "_reconstruct"),
            ("_codecs", "encode"),  # bytes, as Python 3 writes them in protocol 2
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in self.ALLOWED:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, and only arrays are loaded")
        return super().find_class(module, name)


def read_npy(path: Path) -> dict[tuple[str, int], np.ndarray]:
    """The arrays of a ``vgg16.npy`` by layer and part. A pickle that holds anything else is refused."""
    with path.open("rb") as file:
        try:
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
            layers = _ArrayUnpickler(file, encoding="latin1").load().item()
            arrays = {(name, part): pair[part] for name, pair in layers.items() for part in (KERNEL, BIAS)}
            if not all(
                isinstance(value, np.ndarray) and value.dtype.kind == "f" for value in arrays.values()
            ):
                raise ValueError("it holds other things than arrays of numbers")
        except (
            pickle.UnpicklingError,
            EOFError,
            ValueError,
            AttributeError,
            TypeError,
            LookupError,
        ) as error:
            raise UserError(
                f"{path} is not a whole vgg16.npy: it may be cut short, or a web page ({error}). "
                f"Replace it, or delete it to start from {REPOSITORY}."
            ) from error
    return arrays

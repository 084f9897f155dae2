"""ImageNet weights from torchvision, as timm publishes them on Hugging Face. PyTorch is not needed."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open

from tensorvision.errors import UserError
from tensorvision.initial_values import loaded_initializer

# torchvision's nets take (RGB - MEAN) / STD, here for pixels from 0 to 255.
MEAN = 255 * np.array([0.485, 0.456, 0.406])
STD = 255 * np.array([0.229, 0.224, 0.225])
TORCHVISION_EPSILON = 1e-5

logger = logging.getLogger(__name__)


@dataclass
class HubWeights:
    """One model at a pinned revision. It is fetched when first read, into Hugging Face's own cache."""

    repository: str
    revision: str
    alternative: Path  # the user's own file, which is taken instead; here, if it is in the hub's format

    @cached_property
    def path(self) -> Path:
        if self.alternative.suffix == ".safetensors" and self.alternative.is_file():
            logger.info("The encoder starts from %s.", self.alternative)
            return self.alternative
        import huggingface_hub

        logger.info("There is no %s, so the encoder starts from %s.", self.alternative, self.repository)
        try:
            return Path(
                huggingface_hub.hf_hub_download(self.repository, "model.safetensors", revision=self.revision)
            )
        except Exception as error:  # the client raises its HTTP library's errors as well as its own
            raise UserError(
                f"Could not download {self.repository} from huggingface.co ({type(error).__name__}). "
                f"Check the connection, or provide {self.alternative}."
            ) from error

    def __getitem__(self, name: str) -> np.ndarray:
        """A tensor by its PyTorch name; convolution kernels come as height x width x inputs x outputs."""
        try:
            with safe_open(self.path, framework="np") as tensors:
                stored = tensors.get_tensor(name)
                return stored.transpose(2, 3, 1, 0) if stored.ndim == 4 else stored
        except SafetensorError as error:
            raise UserError(
                f"{self.path.resolve()} is cut short or is not a weights file ({error}). "
                "Delete it, and it will be downloaded again."
            ) from error

    def folded(
        self, convolution: str, norm: str, subtracted: ArrayLike = MEAN
    ) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and biases that do the work of a convolution and its batch norm, in TensorFlow's layout.

        A kernel over three channels is taken for the net's first, and made to take RGB less ``subtracted``.
        """
        gain = self[f"{norm}.weight"] / np.sqrt(self[f"{norm}.running_var"] + TORCHVISION_EPSILON)
        kernel = self[f"{convolution}.weight"] * gain
        biases = self[f"{norm}.bias"] - self[f"{norm}.running_mean"] * gain
        if kernel.shape[2] == len(STD):
            kernel /= STD[:, None]
            biases += np.einsum("hwio,i->o", kernel, np.asarray(subtracted) - MEAN)
        is_depthwise = kernel.shape[2] == 1
        return kernel.swapaxes(2, 3) if is_depthwise else kernel, biases

    def folded_initializers(
        self, convolution: str, norm: str, subtracted: ArrayLike = MEAN
    ) -> tuple[Any, Any]:
        """``folded`` as two initializers for ``tf.get_variable``. Nothing is read until they run."""
        return (
            loaded_initializer(lambda: self.folded(convolution, norm, subtracted)[0]),
            loaded_initializer(lambda: self.folded(convolution, norm, subtracted)[1]),
        )


def fold_normalisation(
    kernel: np.ndarray, mean_bgr: tuple[float, ...], input_scale: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Adapt a first convolution to the input ``input_scale * BGR - mean_bgr``.

    Returns the new kernel, and what must be added to its output to get torchvision's (away from the padding).
    """
    scaled = kernel[:, :, ::-1].astype(np.float64) / (input_scale * STD[::-1, None])
    offset = np.einsum("hwio,i->o", scaled, np.array(mean_bgr) - input_scale * MEAN[::-1])
    return scaled.astype(np.float32), offset.astype(np.float32)

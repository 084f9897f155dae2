"""A ResNet's ImageNet weights: the user's ``ResNet-L<layers>.ckpt``, or else torchvision's ResNet-50."""

import logging
from pathlib import Path

import numpy as np

from KittiBox.encoder.torchvision_weights import TORCHVISION_EPSILON, HubWeights, fold_normalisation
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import readable_prefix
from tensorvision.tf1 import tf

MEAN_BGR = (103.062623801, 115.902882574, 123.151630838)
INPUT_SCALE = 255.0  # the original scales pixels that already run to 255, and its checkpoints expect that
EPSILON = 0.001
REPOSITORY = "timm/resnet50.tv_in1k"
REVISION = "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"

logger = logging.getLogger(__name__)


def pretrained_values(data_dir: Path, layers: int, shapes: dict[str, list[int]]) -> dict[str, np.ndarray]:
    """Values for the encoder's variables, given as their names and shapes."""
    path = data_dir / "weights" / "tensorflow_resnet" / f"ResNet-L{layers}.ckpt"
    if path.exists() or Path(f"{path}.index").exists():
        logger.info("The encoder starts from %s.", path)
        return _from_checkpoint(path, shapes)
    if layers != 50:
        raise UserError(
            f"{path} is missing, and only ResNet-50 can be downloaded. Provide that file, "
            "use hypes/kittiBox_ResNet50.json, or set load_pretrained to false."
        )
    hub = HubWeights(REPOSITORY, REVISION, path)
    scopes = [name.removesuffix("/weights") for name in shapes if name.endswith("/weights")]
    return {f"{scope}/{name}": value for scope in scopes for name, value in convert(hub, scope).items()}


def _from_checkpoint(path: Path, shapes: dict[str, list[int]]) -> dict[str, np.ndarray]:
    # The published files are single-file checkpoints of TensorFlow 0.x, which this reader also takes.
    try:
        with readable_prefix(path) as readable:
            reader = tf.train.NewCheckpointReader(readable)
            stored = reader.get_variable_to_shape_map()
            for name, shape in shapes.items():
                if stored.get(name) != shape:
                    raise UserError(f"{path} is not this ResNet: it has no {name} of the shape {shape}.")
            return {name: reader.get_tensor(name) for name in shapes}
    except (tf.errors.OpError, RuntimeError, IndexError) as error:
        raise UserError(
            f"{path} is not a whole checkpoint: it may be cut short, or a web page. "
            f"Replace it or, for ResNet-50, delete it to start from {REPOSITORY}."
        ) from error


def convert(hub: HubWeights, scope: str) -> dict[str, np.ndarray]:
    """One convolution and its batch norm, from torchvision's conventions to this encoder's.

    Input scale and epsilon convert exactly. The stride does not: torchvision has it on ``b``, not on ``a``.
    """
    convolution, norm = _torchvision_names(scope)
    kernel, mean = hub[f"{convolution}.weight"], hub[f"{norm}.running_mean"]
    if scope == "scale1":
        kernel, offset = fold_normalisation(kernel, MEAN_BGR, INPUT_SCALE)
        mean = mean - offset
    # Batch norm ignores its input's scale but for epsilon. Scaling the convolution so that the two epsilons
    # weigh the same is exact both with the stored statistics and with a batch's.
    gain = np.float32((EPSILON / TORCHVISION_EPSILON) ** 0.5)
    return {
        "weights": kernel * gain,
        "beta": hub[f"{norm}.bias"],
        "gamma": hub[f"{norm}.weight"],
        "moving_mean": mean * gain,
        "moving_variance": hub[f"{norm}.running_var"] * gain**2,
    }


def _torchvision_names(scope: str) -> tuple[str, str]:
    if scope == "scale1":
        return "conv1", "bn1"
    scale, block, part = scope.split("/")
    prefix = f"layer{int(scale.removeprefix('scale')) - 1}.{int(block.removeprefix('block')) - 1}"
    if part == "shortcut":
        return f"{prefix}.downsample.0", f"{prefix}.downsample.1"
    index = "abc".index(part) + 1
    return f"{prefix}.conv{index}", f"{prefix}.bn{index}"

"""Face detection with the MTCNN cascade. `load_detector()` gives a detector that is ready to use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from Detection.settings import MIN_FACE_SIZE, SCALE_FACTOR, check_settings, nets_up_to

if TYPE_CHECKING:
    from Detection import MtcnnDetector as detector_module
    from tensorvision.support.files import PathLike

__all__ = ["load_detector"]


def load_detector(
    weights: PathLike = "paper",
    *,
    min_face_size: float = MIN_FACE_SIZE,
    scale_factor: float = SCALE_FACTOR,
    thresholds: Sequence[float] | None = None,
    last_net: str = "ONet",
    any_rotation: bool = False,
    padding: float = 0.0,
    clip: bool = False,
    largest_only: bool = False,
    threads: int | None = None,
    stretch: float | None = None,
) -> detector_module.MtcnnDetector:
    """Return an `MtcnnDetector`. TensorFlow is imported only if the weights are checkpoints.

    Args:
        weights: "paper", "2017" or "2018", which are downloaded on first use, a folder of weights, or the folder
            of an ONNX export. For checkpoints without `.meta` files, name their published graph: "folder@2018".
        min_face_size: The side of the smallest face to look for, in pixels.
        scale_factor: Each level of the image pyramid is this much the size of the one before.
        thresholds: The score that a face must exceed at PNet, RNet and ONet. By default, the weights' own.
        last_net: Stop the cascade after "PNet", "RNet" or "ONet". Later nets need not be in the folder.
        any_rotation: Also find faces on their side or upside down, at four times the work.
        padding: For faces that fill the image: look within a border of this share of its shorter side.
        clip: Cut boxes to the image.
        largest_only: Give only the largest face, still as one row.
        threads: The most threads that a call may detect on. By default, one for each core.
        stretch: Detect in images made this many times as wide for their height. By default, the weights' own.
    """
    nets = nets_up_to(last_net)
    check_settings(min_face_size, scale_factor, thresholds, len(nets), padding, threads)

    from Detection.detector import Detector
    from Detection.fcn_detector import FcnDetector
    from Detection.MtcnnDetector import MtcnnDetector
    from Detection.runtimes.loading import load_net
    from train_models.weights import settings_of

    first, *later = (load_net(weights, net) for net in nets)
    settings = settings_of(weights)
    proposer = FcnDetector(None, first)
    refiners = [Detector(None, net.architecture.side, 256, net) for net in later]
    return MtcnnDetector(
        [proposer, *refiners],
        min_face_size,
        threshold=settings.thresholds if thresholds is None else thresholds,
        scale_factor=scale_factor,
        any_rotation=any_rotation,
        padding=padding,
        clip=clip,
        largest_only=largest_only,
        threads=threads,
        stretch=settings.stretch if stretch is None else stretch,
    )

"""A cascade of weights that are in memory, as training needs it for mining and validation."""

from collections.abc import Sequence

from Detection.detector import Detector
from Detection.fcn_detector import FcnDetector
from Detection.MtcnnDetector import MtcnnDetector
from Detection.settings import MIN_FACE_SIZE
from train_models.mtcnn_model import NET_FACTORIES
from train_models.nets.net_weights import NetWeights


def cascade_of(
    nets: Sequence[NetWeights], thresholds: Sequence[float], min_face_size: float = MIN_FACE_SIZE
) -> MtcnnDetector:
    """PNet and any later nets, on images that are stretched already."""
    first, *later = nets
    refiners = [
        Detector(NET_FACTORIES[net.architecture.name], net.architecture.side, 256, net) for net in later
    ]
    return MtcnnDetector(
        [FcnDetector(NET_FACTORIES["PNet"], first), *refiners], min_face_size, threshold=thresholds
    )

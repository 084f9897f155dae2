"""RNet or ONet over crops, following MTCNN-Tensorflow's `Detection/detector.py` (MIT licence)."""

import numpy as np

from Detection.networks import Heads, LeanNet, NetFactory, open_net
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike
from train_models.weights import NetWeights


class Detector:
    """A net for square crops, with its weights.

    Args:
        net_factory: `R_Net` or `O_Net`, or a function like them.
        data_size: The side of a crop: 24 for RNet, 48 for ONet.
        batch_size: How many crops `predict` gives the net at a time.
        model_path: A checkpoint. For `R_Net` and `O_Net`, anything that `train_models.weights.load_weights` takes.
    """

    def __init__(
        self, net_factory: NetFactory, data_size: int, batch_size: int, model_path: PathLike | NetWeights
    ) -> None:
        self.net = open_net(net_factory, [None, data_size, data_size, 3], model_path)
        if isinstance(self.net, LeanNet) and data_size != self.net.architecture.side:
            architecture = self.net.architecture
            raise UserError(f"{architecture.name} takes crops of side {architecture.side}, not {data_size}")
        self.data_size = data_size
        self.batch_size = batch_size

    def predict(self, databatch: np.ndarray) -> Heads:
        """Classes N×2, box offsets N×4 and landmarks N×10 of N BGR crops, given as `(pixel - 127.5) / 128`."""
        crops = np.asarray(databatch, np.float32)
        if not len(crops):
            return np.empty((0, 2), np.float32), np.empty((0, 4), np.float32), np.empty((0, 10), np.float32)
        if crops.shape[1:] != (self.data_size, self.data_size, 3):
            raise UserError(f"expected crops of N×{self.data_size}×{self.data_size}×3, not {crops.shape}")
        starts = range(0, len(crops), self.batch_size)
        batches = [self.net.predict(crops[start : start + self.batch_size]) for start in starts]
        classes, boxes, landmarks = map(np.concatenate, zip(*batches, strict=True))
        return classes, boxes, landmarks

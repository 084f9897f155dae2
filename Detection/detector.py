"""RNet or ONet over crops, following MTCNN-Tensorflow's `Detection/detector.py` (MIT licence)."""

import numpy as np

from Detection.runtimes.loading import NetSource, open_net
from Detection.runtimes.networks import Heads, NetFactory
from tensorvision.errors import UserError


class Detector:
    """A net for square crops, with its weights.

    Args:
        net_factory: `R_Net` or `O_Net`, or a function like them.
        data_size: The side of a crop: 24 for RNet, 48 for ONet.
        batch_size: How many crops `predict` gives the net at a time.
        model_path: A checkpoint. For `R_Net` and `O_Net`, anything that `train_models.weights.load_weights` takes,
            or gives.
    """

    def __init__(
        self, net_factory: NetFactory | None, data_size: int, batch_size: int, model_path: NetSource
    ) -> None:
        self.net = open_net(net_factory, [None, data_size, data_size, 3], model_path)
        if (architecture := self.net.architecture) and data_size != architecture.side:
            raise UserError(f"{architecture.name} takes crops of side {architecture.side}, not {data_size}")
        self.data_size = data_size
        self.batch_size = batch_size

    def predict(self, databatch: np.ndarray) -> Heads:
        """Classes N×2, box offsets N×4 and landmarks N×2n of N BGR crops, given as `(pixel - 127.5) / 128`."""
        crops = np.asarray(databatch, np.float32)
        if not len(crops):
            empty = np.empty((0, 6 + 2 * self.net.landmarks), np.float32)
            return empty[:, :2], empty[:, 2:6], empty[:, 6:]
        if crops.shape[1:] != (self.data_size, self.data_size, 3):
            raise UserError(f"expected crops of N×{self.data_size}×{self.data_size}×3, not {crops.shape}")
        starts = range(0, len(crops), self.batch_size)
        batches = [self.net.predict(crops[start : start + self.batch_size]) for start in starts]
        classes, boxes, landmarks = map(np.concatenate, zip(*batches, strict=True))
        return classes, boxes, landmarks

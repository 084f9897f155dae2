"""PNet over a whole image, following MTCNN-Tensorflow's `Detection/fcn_detector.py` (MIT licence)."""

import numpy as np

from Detection.runtimes.loading import NetSource, open_net
from Detection.runtimes.networks import NetFactory
from tensorvision.errors import UserError
from train_models.nets.architectures import ARCHITECTURES


class FcnDetector:
    """A fully convolutional net with its weights.

    Args:
        net_factory: `P_Net`, or a function like it.
        model_path: A checkpoint. For `P_Net`, anything that `train_models.weights.load_weights` takes, or gives.
    """

    def __init__(self, net_factory: NetFactory | None, model_path: NetSource) -> None:
        self.net = open_net(net_factory, [1, None, None, 3], model_path)
        self.architecture = self.net.architecture or ARCHITECTURES["PNet"]

    def predict(self, databatch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class map H×W×2 and box map H×W×4 of one BGR image, given as `(pixel - 127.5) / 128`."""
        image = np.asarray(databatch, np.float32)
        side = self.architecture.side
        if image.ndim != 3 or image.shape[2] != 3 or min(image.shape[:2]) < side:
            raise UserError(
                f"expected one H×W×3 image of at least {side}×{side}, not an array of shape {image.shape}"
            )
        classes, boxes = (head.reshape(head.shape[-3:]) for head in self.net.predict(image[None])[:2])
        return classes, boxes

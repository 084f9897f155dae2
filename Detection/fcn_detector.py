"""PNet over a whole image, following MTCNN-Tensorflow's `Detection/fcn_detector.py` (MIT licence)."""

import numpy as np

from Detection.networks import NetFactory, open_net
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike
from train_models.weights import NetWeights


class FcnDetector:
    """A fully convolutional net with its weights.

    Args:
        net_factory: `P_Net`, or a function like it.
        model_path: A checkpoint. For `P_Net`, anything that `train_models.weights.load_weights` takes.
    """

    def __init__(self, net_factory: NetFactory, model_path: PathLike | NetWeights) -> None:
        self.net = open_net(net_factory, [1, None, None, 3], model_path)

    def predict(self, databatch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class map H×W×2 and box map H×W×4 of one BGR image, given as `(pixel - 127.5) / 128`."""
        image = np.asarray(databatch, np.float32)
        if image.ndim != 3 or image.shape[2] != 3 or min(image.shape[:2]) < 12:
            raise UserError(
                f"expected one H×W×3 image of at least 12×12, not an array of shape {image.shape}"
            )
        classes, boxes = (head.reshape(head.shape[-3:]) for head in self.net.predict(image[None])[:2])
        return classes, boxes

"""The MTCNN cascade, following MTCNN-Tensorflow's `Detection/MtcnnDetector.py` (MIT licence).

Images are H×W×3 uint8 BGR. A box is `x1 y1 x2 y2 score`, with both ends included. Landmarks are x y pairs: left
eye, right eye, nose, left and right mouth corner. They are NaN if the last net was trained without any.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from Detection.candidates import Candidates
from Detection.nms import suppress
from Detection.proposal import propose, pyramid_scales
from Detection.refinement import crop_windows, refine
from Detection.settings import MIN_FACE_SIZE, SCALE_FACTOR, check_settings
from Detection.workers import occupying_a_core
from tensorvision.errors import UserError
from tensorvision.images import MAX_PIXELS
from tensorvision.support.parallel import parallel_map
from train_models.nets.detector_settings import THRESHOLDS

RNET_OVERLAP = 0.6
ONET_OVERLAP = 0.6

Faces = tuple[np.ndarray, np.ndarray]
StageResult = tuple[np.ndarray, np.ndarray, np.ndarray | None]


class MtcnnDetector:
    """PNet, RNet and ONet in a cascade. One detector may be called from several threads at once.

    Args:
        detectors: An `FcnDetector` and two `Detector`s, or other objects with their `predict`. The later ones
            may be None or left out.
        min_face_size: The side of the smallest face to look for, in pixels.
        stride: Has no effect, as in the original.
        threshold: The score that a face must exceed at each net.
        scale_factor: Each level of the image pyramid is this much the size of the one before.
        slide_window: Has no effect, as in the original.

    Attributes:
        skipped_candidates: How many candidates so far were inside out or outside their image.
    """

    def __init__(
        self,
        detectors: Sequence[Any],
        min_face_size: float = MIN_FACE_SIZE,
        stride: int = 2,
        threshold: Sequence[float] = THRESHOLDS,
        scale_factor: float = SCALE_FACTOR,
        slide_window: bool = False,
    ) -> None:
        if not 1 <= len(detectors) <= 3 or detectors[0] is None:
            raise UserError("detectors must be [PNet, RNet, ONet]; only the later two may be None")
        self.pnet_detector, self.rnet_detector, self.onet_detector = [*detectors, None, None][:3]
        self.min_face_size = min_face_size
        self.thresh = list(threshold)
        self.scale_factor = scale_factor
        self.skipped_candidates = 0
        self._counting = threading.Lock()
        self._check_settings()

    def detect(self, img: np.ndarray) -> Faces:
        """The faces of one image, best first: boxes N×5 and landmarks N×10. Grey and BGRA are taken too."""
        image = as_bgr(img)
        with occupying_a_core():
            faces = self._pnet(image)
            if self.rnet_detector is not None:
                faces = self._rnet(image, faces.boxes())
            if self.onet_detector is not None:
                faces = self._onet(image, faces.boxes())
        return faces.boxes(), faces.landmarks()

    def detect_stream(self, images: Iterable[np.ndarray]) -> Iterator[Faces]:
        """`detect` for each image in order, several at a time. Only a few images are read ahead."""
        # A camera loop often fills one array again and again.
        return parallel_map(self.detect, (as_bgr(image).copy() for image in images))

    def detect_face(self, test_data: Iterable[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The boxes of each image, and the landmarks of each."""
        results = list(self.detect_stream(test_data))
        return [boxes for boxes, _ in results], [landmarks for _, landmarks in results]

    def detect_pnet(self, im: np.ndarray) -> StageResult:
        """PNet's boxes before regression, the same after it, and None."""
        faces = self._pnet(as_bgr(im))
        return faces.boxes_before(), faces.boxes(), None

    def detect_rnet(self, im: np.ndarray, dets: np.ndarray) -> StageResult:
        """Of PNet's boxes `dets`, those that RNet keeps: before regression, after it, and None."""
        faces = self._rnet(as_bgr(im), dets)
        return faces.boxes_before(), faces.boxes(), None

    def detect_onet(self, im: np.ndarray, dets: np.ndarray) -> StageResult:
        """Of RNet's boxes `dets`, those that ONet keeps: before regression, after it, and their landmarks."""
        faces = self._onet(as_bgr(im), dets)
        return faces.boxes_before(), faces.boxes(), faces.landmarks()

    def _check_settings(self) -> None:
        depth = 3 if self.onet_detector is not None else 2 if self.rnet_detector is not None else 1
        check_settings(self.min_face_size, self.scale_factor, self.thresh, depth)

    def _pnet(self, image: np.ndarray) -> Candidates:
        self._check_settings()  # They are public attributes.
        scales = pyramid_scales(image.shape[0], image.shape[1], self.min_face_size, self.scale_factor)
        return propose(self.pnet_detector, image, scales, self.thresh[0])

    def _rnet(self, image: np.ndarray, boxes: np.ndarray) -> Candidates:
        return self._refine(self.rnet_detector, 24, image, boxes, self.thresh[1]).suppressed(RNET_OVERLAP)

    def _onet(self, image: np.ndarray, boxes: np.ndarray) -> Candidates:
        faces = self._refine(self.onet_detector, 48, image, boxes, self.thresh[2])
        return faces[suppress(faces.boxes()[:, :4], faces.scores, ONET_OVERLAP, "Minimum")]

    def _refine(
        self, detector: Any, side: int, image: np.ndarray, boxes: np.ndarray, threshold: float
    ) -> Candidates:
        if detector is None:
            raise UserError("this detector was made without that stage's net")
        if not len(boxes):
            return Candidates.none()
        windows = crop_windows(np.asarray(boxes, np.float64), *image.shape[:2])
        with self._counting:
            self.skipped_candidates += len(boxes) - len(windows)
        return refine(detector, side, image, windows, threshold)


def as_bgr(image: object) -> np.ndarray:
    """A uint8 grey, BGR or BGRA array as contiguous BGR. Anything else is an error that says what is expected."""
    expected = "expected one image as a uint8 array of H×W×3 (BGR, 0 to 255), H×W or H×W×4"
    if not isinstance(image, np.ndarray):
        hint = ", which cv2.imread gives for a file that it cannot read" if image is None else ""
        raise UserError(f"{expected}, not {'None' if image is None else type(image).__name__}{hint}")
    if (
        image.dtype != np.uint8
        or not image.size
        or image.ndim < 2
        or image.shape[2:] not in ((), (1,), (3,), (4,))
    ):
        raise UserError(f"{expected}, not {image.dtype} of shape {image.shape}")
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise UserError(
            f"an image of {image.shape[1]}×{image.shape[0]} is over the limit of {MAX_PIXELS // 10**6} megapixels"
        )
    if image.shape[2:] == (3,):
        return np.ascontiguousarray(image)
    return cv2.cvtColor(image, cv2.COLOR_BGRA2BGR if image.shape[2:] == (4,) else cv2.COLOR_GRAY2BGR)

"""The MTCNN cascade, following MTCNN-Tensorflow's `Detection/MtcnnDetector.py` (MIT licence).

An image is a path, a file's bytes, a binary file, a PIL image or a uint8 array, which is BGR unless `order="RGB"`.
A box is `x1 y1 x2 y2 score`, with both ends included. Landmarks are the last net's x y pairs. A face has five:
left eye, right eye, nose, left and right mouth corner. They are NaN if the last net was trained without any.
"""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from Detection.cascade.candidates import Candidates
from Detection.cascade.framing import (
    Faces,
    Finder,
    clipped,
    find_at_any_rotation,
    find_padded,
    find_stretched,
    largest,
    rescaled,
)
from Detection.cascade.original_methods import OldMethods
from Detection.cascade.proposal import propose
from Detection.cascade.refinement import crop_windows, refine
from Detection.cascade.stretch import stretched
from Detection.cascade.workers import occupying_a_core
from Detection.nms import suppress
from Detection.settings import LARGEST_STRETCH, MIN_FACE_SIZE, SCALE_FACTOR, check_settings
from tensorvision.errors import UserError
from tensorvision.images import ImageLike, as_pixels, each_image
from tensorvision.support.parallel import parallel_map, prompt_map
from train_models.nets.detector_settings import THRESHOLDS

RNET_OVERLAP = 0.6
ONET_OVERLAP = 0.6

StageResult = tuple[np.ndarray, np.ndarray, np.ndarray | None]


class MtcnnDetector(OldMethods):
    """PNet, RNet and ONet in a cascade. One detector may be called from several threads at once.

    Args:
        detectors: An `FcnDetector` and two `Detector`s, or other objects with their `predict`. The later ones
            may be None or left out.
        min_face_size: The side of the smallest face to look for, in pixels.
        stride: Has no effect, as in the original.
        threshold: The score that a face must exceed at each net.
        scale_factor: Each level of the image pyramid is this much the size of the one before.
        slide_window: Has no effect, as in the original.
        any_rotation, padding, clip, largest_only, threads, stretch: See `load_detector`. The original has none of them.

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
        *,
        any_rotation: bool = False,
        padding: float = 0.0,
        clip: bool = False,
        largest_only: bool = False,
        threads: int | None = None,
        stretch: float = 1.0,
    ) -> None:
        if not 1 <= len(detectors) <= 3 or detectors[0] is None:
            raise UserError("detectors must be [PNet, RNet, ONet]; only the later two may be None")
        self.pnet_detector, self.rnet_detector, self.onet_detector = [*detectors, None, None][:3]
        self.min_face_size = min_face_size
        self.thresh = list(threshold)
        self.scale_factor = scale_factor
        self.any_rotation, self.padding = any_rotation, padding
        self.clip, self.largest_only, self.threads = clip, largest_only, threads
        self.stretch = stretch
        self.skipped_candidates = 0
        self._counting = threading.Lock()
        self._check_settings()

    def detect(self, img: ImageLike, order: str = "BGR") -> Faces:
        """The faces of one image, best first: boxes N×5 and landmarks N×2n. Arrays may be grey or have alpha."""
        return self._detect(img, order, self.threads)

    def detect_stream(self, images: Iterable[ImageLike], order: str = "BGR") -> Iterator[Faces]:
        """`detect` for each image in order, each as soon as it is ready. Another thread reads a few ahead."""
        return prompt_map(self._sharing_threads(order), each_image(images), self.threads)

    def detect_face(
        self, test_data: Iterable[ImageLike] | ImageLike, order: str = "BGR"
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The boxes of each image, and the landmarks of each. One image counts as a list of one."""
        results = list(parallel_map(self._sharing_threads(order), each_image(test_data), self.threads))
        return [boxes for boxes, _ in results], [landmarks for _, landmarks in results]

    def detect_pnet(self, im: ImageLike) -> StageResult:
        """PNet's boxes before regression, the same after it, and None."""
        return *self._stage(lambda image, _: self._pnet(image), im, ())[:2], None

    def detect_rnet(self, im: ImageLike, dets: np.ndarray) -> StageResult:
        """Of PNet's boxes `dets`, those that RNet keeps: before regression, after it, and None."""
        return *self._stage(self._rnet, im, dets)[:2], None

    def detect_onet(self, im: ImageLike, dets: np.ndarray) -> StageResult:
        """Of RNet's boxes `dets`, those that ONet keeps: before regression, after it, and their landmarks."""
        return self._stage(self._onet, im, dets)

    def _stage(
        self, net: Callable[[np.ndarray, np.ndarray], Candidates], im: ImageLike, dets: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._check_settings()
        image, boxes = _as_bgr(im), np.asarray(dets, np.float64)
        seen = stretched(image, self.stretch)
        if len(boxes):
            boxes = rescaled((boxes, boxes[:, :0]), image.shape, seen.shape)[0]
        with occupying_a_core(self.threads):
            faces = net(seen, boxes)
        windows, _ = rescaled((faces.boxes_before(), faces.landmarks()), seen.shape, image.shape)
        return windows, *rescaled((faces.boxes(), faces.landmarks()), seen.shape, image.shape)

    def _sharing_threads(self, order: str) -> Callable[[ImageLike], Faces]:
        """`detect` for a pool that already has as many threads as are allowed."""
        return functools.partial(self._detect, order=order, threads=self.threads and 1)

    def _detect(self, img: ImageLike, order: str, threads: int | None) -> Faces:
        self._check_settings()
        image = _as_bgr(img, order)
        find: Finder = functools.partial(find_stretched, self._cascade, self.stretch)
        if self.any_rotation:
            find = functools.partial(find_at_any_rotation, find)
        with occupying_a_core(threads):
            faces = find_padded(find, self.padding, image) if self.padding else find(image)
        if self.largest_only:
            faces = largest(faces)
        return clipped(faces, image.shape) if self.clip else faces

    def _cascade(self, image: np.ndarray) -> Faces:
        faces = self._pnet(image)
        if self.rnet_detector is not None:
            faces = self._rnet(image, faces.boxes())
        if self.onet_detector is not None:
            faces = self._onet(image, faces.boxes())
        return faces.boxes(), faces.landmarks()

    def _check_settings(self) -> None:
        """They are public attributes, so each call checks them."""
        if not 1 / LARGEST_STRETCH <= self.stretch <= LARGEST_STRETCH:
            raise UserError(
                f"the stretch must be from {1 / LARGEST_STRETCH} to {LARGEST_STRETCH}, not {self.stretch}"
            )
        depth = 3 if self.onet_detector is not None else 2 if self.rnet_detector is not None else 1
        check_settings(self.min_face_size, self.scale_factor, self.thresh, depth, self.padding, self.threads)

    def _pnet(self, image: np.ndarray) -> Candidates:
        return propose(self.pnet_detector, image, self.min_face_size, self.scale_factor, self.thresh[0])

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
            return Candidates.none(detector)
        windows = crop_windows(np.asarray(boxes, np.float64), *image.shape[:2])
        with self._counting:
            self.skipped_candidates += len(boxes) - len(windows)
        return refine(detector, side, image, windows, threshold)


def _as_bgr(image: ImageLike, order: str = "BGR") -> np.ndarray:
    return as_pixels(image, order, "BGR")

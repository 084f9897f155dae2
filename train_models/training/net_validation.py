"""A net's figures on the validation images while it trains, with the earlier nets before it."""

import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from Detection.cascade.assembly import cascade_of
from Detection.cascade.stretch import stretched, stretched_labels
from Detection.scoring.boxes import GroundTruth, Matches, ap50, rates_above
from Detection.scoring.own_set import stage_boxes
from Detection.settings import MIN_FACE_SIZE
from prepare_data.stamps import images_fingerprint
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.images import read_bgr
from tensorvision.support.files import fingerprint
from tensorvision.support.parallel import parallel_map
from tensorvision.tf1 import tf
from tensorvision.training.event_writer import write_scalars
from tensorvision.training.store import CheckpointStore
from tensorvision.training.validation import Figures, Validation
from train_models.nets.architectures import Architecture
from train_models.nets.detector_settings import THRESHOLDS
from train_models.nets.net_weights import NetWeights
from train_models.training.course import Course
from train_models.training.task import EPOCHS_PER_SAVE, FaceTask

# Low enough that a net is judged by its order of the windows, and not by where its scores happen to lie.
LENIENT = (0.3, 0.2, 0.1)
_WINDOWS_PASSED_ON = (200, 50)  # For each image, by PNet and by RNet.
_VALIDATIONS = 3
# An easy set's figures are soon near 1, while boxes and landmarks still gain from training.
_SLACK = 0.01

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ValidationSet:
    """Images that are known to decode, as a detector with this `stretch` sees them."""

    images: Sequence[AnnotatedImage]
    stretch: float = 1.0

    @functools.cached_property
    def truths(self) -> list[GroundTruth]:
        return [GroundTruth.of(stretched_labels(image, self.stretch)) for image in self.images]

    @functools.cached_property
    def digest(self) -> str:
        return fingerprint(images_fingerprint(self.images), self.stretch)

    def map(self, function: Callable[[int, np.ndarray], object]) -> list:
        """`function` of each image's number and pixels."""

        def call(number: int) -> object:
            return function(number, stretched(read_bgr(self.images[number].path), self.stretch))

        return list(parallel_map(call, range(len(self.images))))

    def judge(self, found: Sequence[np.ndarray]) -> list[Matches]:
        return [Matches.of(truth, boxes) for truth, boxes in zip(self.truths, found, strict=True)]


@dataclass(frozen=True)
class NetValidation:
    images: ValidationSet
    earlier: Sequence[NetWeights]

    @property
    def best_by(self) -> str:
        """The earlier nets only have to leave the faces among a few windows, and ONet has to put them first."""
        return f"recall_of_best_{self._windows}" if self._windows else "ap50"

    @property
    def _windows(self) -> int | None:
        return (*_WINDOWS_PASSED_ON, None)[len(self.earlier)]

    @functools.cached_property
    def _truths(self) -> list[GroundTruth]:
        """Faces under the size that is looked for are found only by chance, and a crowd of them would pick the best."""
        return [truth.ignoring_under(MIN_FACE_SIZE) for truth in self.images.truths]

    def _judge(self, found: Sequence[np.ndarray]) -> list[Matches]:
        return list(map(Matches.of, self._truths, found))

    @functools.cached_property
    def identity(self) -> str:
        return fingerprint(self.images.digest, [net.digest() for net in self.earlier], self.best_by)

    @functools.cached_property
    def _given(self) -> list[np.ndarray]:
        if not self.earlier:
            return [np.empty((0, 5))] * len(self.images.images)
        detector = cascade_of(self.earlier, LENIENT)
        return self.images.map(lambda _, pixels: detector.detect(pixels)[0])

    def figures(self, weights: NetWeights) -> Figures:
        stage, given, detector = len(self.earlier), self._given, cascade_of([*self.earlier, weights], LENIENT)
        found = self.images.map(lambda number, pixels: stage_boxes(detector, stage, pixels, given[number]))
        judged = self._judge(found)
        usual = rates_above(judged, THRESHOLDS[stage])
        figures = [("ap50", ap50(judged)), *((name, usual[name] or 0) for name in ("recall", "precision"))]
        if self._windows:
            best = self._judge([boxes[: self._windows] for boxes in found])
            figures.append((self.best_by, rates_above(best)["recall"] or 0))
        return figures

    def hook(
        self,
        task: FaceTask,
        store: CheckpointStore,
        writer: tf.summary.FileWriter,
        architecture: Architecture,
        course: Course,
    ) -> Validation:
        """Validates at the end of each leg; in a course of one leg, at a few of the checkpoints too."""

        def measure() -> Figures:
            names = architecture.variable_shapes()
            return self.figures(
                NetWeights(architecture, task.sess.run({name: f"{name}:0" for name in names}))
            )

        def report(done: int, figures: Figures) -> None:
            listed = ", ".join(f"{name}: {value:.3f}" for name, value in figures)
            logger.info(f"Validation of {task.name} after step {done}: {listed}")
            write_scalars(writer, "validation", figures, done)

        def is_due(done: int) -> bool:
            if course.end_of_leg(0) < course.total_steps:
                return done > 0 and course.end_of_leg(done - 1) == done
            saves = EPOCHS_PER_SAVE * course.steps_per_epoch
            return done > 0 and done % (saves * max(course.total_steps // saves // _VALIDATIONS, 4)) == 0

        return Validation(task, store, measure, report, is_due, self.best_by, self.identity, _SLACK)

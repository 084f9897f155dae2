"""Model selection on the validation images: each net's best checkpoint, the thresholds, and tuned against start."""

import functools
import itertools
import logging
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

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
from train_models.nets.detector_settings import THRESHOLDS, DetectorSettings
from train_models.nets.net_weights import NetWeights
from train_models.training.task import FaceTask

# Low enough that a net is judged by its order of the windows, and not by where its scores happen to lie.
LENIENT: tuple[float, ...] = (0.3, 0.2, 0.1)
_WINDOWS_PASSED_ON = (200, 50, None)  # For each image, by each net.
# An easy set's figures are soon near 1, while boxes and landmarks still gain from training.
_SLACK = 0.01
_CANDIDATES, _LEAST_LAST_THRESHOLD = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9), 0.3
_PIXELS_PER_WINDOW = (1000, 8000)  # PNet scans so many in the time that RNet, or ONet, takes for one window.
_AP_PER_DOUBLING = 0.03  # What twice the time must gain.
_FACES_PER_UNIT = 1  # What a threshold must gain for each unit of its distance from the usual one.
_SIGNIFICANCE, _PERMUTATIONS = 0.1, 1024

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ValidationSet:
    """Images that are known to decode, as a detector with this `stretch` sees them."""

    images: Sequence[AnnotatedImage]
    stretch: float = 1.0

    @functools.cached_property
    def digest(self) -> str:
        return fingerprint(images_fingerprint(self.images), self.stretch)

    @functools.cached_property
    def _truths(self) -> list[GroundTruth]:
        return [GroundTruth.of(stretched_labels(image, self.stretch)) for image in self.images]

    def map[Result](self, function: Callable[[int, np.ndarray], Result]) -> list[Result]:
        """`function` of each image's number and pixels."""

        def call(number: int) -> Result:
            return function(number, stretched(read_bgr(self.images[number].path), self.stretch))

        return list(parallel_map(call, range(len(self.images))))

    def detect(self, nets: Sequence[NetWeights], thresholds: Sequence[float]) -> list[np.ndarray]:
        detector = cascade_of(nets, thresholds)
        return self.map(lambda _, pixels: detector.detect(pixels)[0])

    def match(self, found: Sequence[np.ndarray], least_side: float = 0) -> list[Matches]:
        """Each image's detections against its boxes. Those under `least_side` are ignored."""
        truths = (truth.ignoring_under(least_side) for truth in self._truths)
        return list(map(Matches.of, truths, found, strict=True))


@dataclass(frozen=True)
class NetValidation:
    """Scores a net's checkpoints while it trains, behind the `earlier` nets."""

    images: ValidationSet
    earlier: Sequence[NetWeights]

    @property
    def best_by(self) -> str:
        """The earlier nets only have to leave the faces among a few windows, and ONet has to put them first."""
        windows = _WINDOWS_PASSED_ON[len(self.earlier)]
        return f"recall_of_best_{windows}" if windows else "ap50"

    @functools.cached_property
    def identity(self) -> str:
        return fingerprint(self.images.digest, [net.digest() for net in self.earlier], self.best_by)

    @functools.cached_property
    def _given(self) -> list[np.ndarray]:
        if not self.earlier:
            return [np.empty((0, 5))] * len(self.images.images)
        return self.images.detect(self.earlier, LENIENT)

    def figures(self, weights: NetWeights) -> Figures:
        """Faces under the size that is looked for are ignored: they are found only by chance, and may be a crowd."""
        stage, given, detector = len(self.earlier), self._given, cascade_of([*self.earlier, weights], LENIENT)
        found = self.images.map(lambda number, pixels: stage_boxes(detector, stage, pixels, given[number]))
        matches = self.images.match(found, MIN_FACE_SIZE)
        usual = rates_above(matches, THRESHOLDS[stage])
        figures = [("ap50", ap50(matches)), *((name, usual[name] or 0) for name in ("recall", "precision"))]
        if windows := _WINDOWS_PASSED_ON[stage]:
            best = self.images.match([boxes[:windows] for boxes in found], MIN_FACE_SIZE)
            figures.append((self.best_by, rates_above(best)["recall"] or 0))
        return figures

    def hook(
        self,
        task: FaceTask,
        store: CheckpointStore,
        writer: tf.summary.FileWriter,
        architecture: Architecture,
        is_due: Callable[[int], bool],
    ) -> Validation:
        def measure() -> Figures:
            tensors = {name: f"{name}:0" for name in architecture.variable_shapes()}
            return self.figures(NetWeights(architecture, task.sess.run(tensors)))

        def report(done: int, figures: Figures) -> None:
            listed = ", ".join(f"{name}: {value:.3f}" for name, value in figures)
            logger.info(f"Validation of {task.name} after step {done}: {listed}")
            write_scalars(writer, "validation", figures, done)

        return Validation(task, store, measure, report, is_due, self.best_by, self.identity, _SLACK)


def choose_thresholds(nets: Sequence[NetWeights], images: ValidationSet) -> tuple[float, ...]:
    """Net by net: the first two trade AP against time, and the last misses against false positives."""
    if len(nets) < len(THRESHOLDS):
        return THRESHOLDS  # What an earlier net should pass on depends on the later ones.
    chosen = LENIENT[:2]
    for stage in (0, 1):
        tried = [
            (*chosen[:stage], each, *chosen[stage + 1 :]) for each in _CANDIDATES if each >= LENIENT[stage]
        ]
        results = dict(zip(tried, _evaluate(nets, images, tried), strict=True))
        merits = {
            pair: ap50(matches) - _AP_PER_DOUBLING * np.log2(work) - _oddness(matches, stage, pair[stage])
            for pair, (matches, work) in results.items()
        }
        chosen = max(merits, key=merits.__getitem__)
    matches = results[chosen][0]

    def merit(last: float) -> float:
        rates = rates_above(matches, last)
        return statistics.harmonic_mean([rates["precision"] or 0, rates["recall"] or 0]) - _oddness(
            matches, 2, last
        )

    return *chosen, max((each for each in _CANDIDATES if each >= _LEAST_LAST_THRESHOLD), key=merit)


def _evaluate(
    nets: Sequence[NetWeights], images: ValidationSet, tried: Sequence[Sequence[float]]
) -> list[tuple[list[Matches], float]]:
    """For each pair of thresholds of PNet and RNet: the matches, and the work that detection took."""
    detector = cascade_of(nets, LENIENT)

    def in_image(_: int, pixels: np.ndarray) -> list[tuple[np.ndarray, int]]:
        proposals, results = detector.detect_pnet(pixels)[1], []
        for thresholds in tried:
            boxes, work = proposals, pixels[..., 0].size
            for stage, threshold in enumerate(thresholds):
                boxes = boxes[boxes[:, 4] > threshold]
                work += len(boxes) * _PIXELS_PER_WINDOW[stage]
                boxes = stage_boxes(detector, stage + 1, pixels, boxes)
            results.append((boxes, work))
        return results

    return [
        (images.match([boxes for boxes, _ in results], MIN_FACE_SIZE), sum(work for _, work in results))
        for results in zip(*images.map(in_image), strict=True)
    ]


def _oddness(matches: Sequence[Matches], stage: int, threshold: float) -> float:
    """What an unusual threshold must gain, since a few faces could favour it by chance."""
    faces = sum(len(each.found_at) for each in matches)
    return _FACES_PER_UNIT * abs(threshold - THRESHOLDS[stage]) / max(faces, 1)


def chance_of_gain(one: Sequence[Matches], other: Sequence[Matches]) -> float:
    """The p-value of the first detector's lead in AP, by a paired permutation test.

    It is the share of the ways to swap the two detectors' results, image by image, in which the lead is no less.
    So N images can never give less than 2 to the power of -N.
    """
    if 2 ** len(one) <= _PERMUTATIONS:
        flips = np.array(list(itertools.product((0, 1), repeat=len(one))))
    else:
        flips = np.random.default_rng(0).integers(0, 2, (_PERMUTATIONS, len(one)))
        flips[0] = 0  # As it was observed.
    pairs = list(zip(one, other, strict=True))

    def mixed_ap(sides: np.ndarray) -> float:
        return ap50([pair[side] for pair, side in zip(pairs, sides, strict=True)])

    leads = np.array([mixed_ap(sides) - mixed_ap(1 - sides) for sides in flips])
    return float(np.mean(leads >= leads[0] - 1e-9))


def select(
    trained: Sequence[NetWeights],
    images: ValidationSet,
    start: Sequence[NetWeights] | None,
    start_settings: DetectorSettings,
) -> tuple[float, ...] | None:
    """The trained cascade's thresholds; or None if it was fine-tuned, and is not surely better than its start."""
    thresholds = choose_thresholds(trained, images)
    after = images.match(images.detect(trained, thresholds))
    if start is None:
        _log_table({"After": (after, thresholds[: len(trained)])})
        return thresholds
    start_images, own = replace(images, stretch=start_settings.stretch), start_settings.thresholds
    before = start_images.match(start_images.detect(start, own))
    _log_table({"Before": (before, own[: len(start)]), "After": (after, thresholds[: len(trained)])})
    tuned = images.match(images.detect(trained, LENIENT))
    untuned = start_images.match(start_images.detect(start, LENIENT))
    chance = chance_of_gain(tuned, untuned)
    logger.info(
        f"At equal, low thresholds AP50 has gone from {ap50(untuned):.3f} to {ap50(tuned):.3f}. "
        f"Chance alone would do as well with p = {chance:.3f}; a gain is sure at {_SIGNIFICANCE} or less."
    )
    if chance <= _SIGNIFICANCE and ap50(after) >= ap50(before):
        return thresholds
    logger.info(
        "Training has not made the detector surely better on these images, so it keeps its starting weights. "
        "More validation images would tell smaller gains, and under four can tell none; "
        "--val none takes the trained weights as they are."
    )
    return None


def _log_table(rows: Mapping[str, tuple[Sequence[Matches], Sequence[float]]]) -> None:
    images = rows["After"][0]
    lines = [
        f"On {len(images):,} validation images with {sum(len(each.found_at) for each in images):,} boxes:",
        f"{'':8}{'AP50':>8}{'Recall':>8}{'Precision':>11}  Thresholds",
    ]
    for name, (matches, thresholds) in rows.items():
        rates = rates_above(matches)
        figures = f"{ap50(matches):8.3f}{rates['recall'] or 0:8.3f}{rates['precision'] or 0:11.3f}"
        lines.append(f"{name:8}{figures}  {' '.join(f'{each:g}' for each in thresholds)}")
    logger.info("\n".join(lines))

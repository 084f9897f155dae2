"""The course for a small set: fresh samples at every step, backgrounds mined again and again, and a falling rate."""

import contextlib
import functools
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from Detection.cascade.assembly import cascade_of
from Detection.runtimes.networks import LeanNet
from prepare_data.online import backgrounds, placing
from prepare_data.online.pictures import Pictures
from prepare_data.online.stream import FreshBatches, FreshSamples, Mix
from prepare_data.online.views import upright_views
from prepare_data.read_tfrecord_v2 import Batch, queue_samples
from prepare_data.samples import BACKGROUND, FACE, KINDS, LANDMARK, PART, mirror_order
from tensorvision.distributed import current_cluster
from tensorvision.support.boxes import iou
from tensorvision.support.files import atomic_path, fingerprint
from tensorvision.support.parallel import parallel_map
from train_models.MTCNN_config import config
from train_models.nets.architectures import ARCHITECTURES
from train_models.nets.defaults import DEFAULTS, FRESH, ORIGINAL_BATCH_SIZE
from train_models.nets.net_weights import NetWeights
from train_models.training.material import Material
from train_models.weights import load_weights

_FULL_SET, _LEAST_SHARE, _TUNING_SHARE = 2500, 0.15, 0.35
_WARM_UP_STEPS = 300
_MINING_THRESHOLDS = (0.5, 0.05)

logger = logging.getLogger(__name__)


def _steps_for(net: str, pictures: Pictures, is_tuning: bool) -> int:
    """Fewer faces have less to teach, and weights that are only tuned less to learn."""
    share = np.clip(math.sqrt(placing.face_chances(pictures).sum() / _FULL_SET), _LEAST_SHARE, 1)
    return int(FRESH[net].steps * (max(share * _TUNING_SHARE, _LEAST_SHARE) if is_tuning else share))


class FreshCourse:
    """An epoch is a fixed part of the default course, so checkpoints have their usual names.

    Args:
        folder: The net's, where each leg's mined backgrounds are kept.
        earlier: The nets before this one.
        start: The weights that are fine-tuned, if any.
    """

    def __init__(
        self,
        net: str,
        material: Material,
        folder: Path,
        earlier: Sequence[NetWeights],
        start: NetWeights | None,
        *,
        seed: int,
        steps: int | None,
        epochs: int | None,
        swaps: Sequence[Sequence[int]] | None,
    ) -> None:
        self._net, self._folder, self._earlier, self._start, self._seed = net, folder, earlier, start, seed
        self._pictures, self._marked = material.pictures, material.marked
        self.side = (start.architecture if start else ARCHITECTURES[net]).side
        self.points = None if self._marked is None else material.points
        self._mirror_order = mirror_order(self.points, swaps)
        usual_epochs, workers = DEFAULTS[net].epochs, current_cluster().size
        steps = (
            steps
            or max(_steps_for(net, self._pictures, start is not None) // workers // usual_epochs, 1)
            * usual_epochs
        )
        self.steps_per_epoch = max(steps // usual_epochs, 1)
        self.total_steps = steps if epochs is None else epochs * self.steps_per_epoch
        self._leg_starts = sorted(
            {round(part * usual_epochs) * self.steps_per_epoch for part in FRESH[net].legs}
        )
        self._mix = self._mix_of(net)
        self.samples_per_epoch = float(self.steps_per_epoch * config.BATCH_SIZE)
        self.description = f"fresh samples of {len(self._pictures):,} images"
        self.digest = fingerprint(material.digest, [each.digest() for each in earlier])
        self.settings: Mapping[str, Any] = {"steps": steps, "mirror": list(self._mirror_order or ())}

    def _mix_of(self, net: str) -> Mix:
        recipe = FRESH[net]
        size = recipe.batch_size if config.BATCH_SIZE == ORIGINAL_BATCH_SIZE else config.BATCH_SIZE
        faces, parts, landmarks = (max(round(size * share), 1) for share in recipe.shares)
        counts = {
            FACE: faces,
            PART: parts,
            BACKGROUND: max(size - faces - parts - landmarks, 1),
            LANDMARK: landmarks,
        }
        if self.points is None:
            counts[FACE] += counts.pop(LANDMARK) // 2
        return Mix(counts, placing.Spread(*recipe.spread), recipe.mined)

    def end_of_leg(self, step: int) -> int:
        return min([start for start in self._leg_starts if start > step] + [self.total_steps])

    def overrides(self, base_lr: float, step: int) -> Mapping[str, float]:
        warm_up = min((step + 1) / min(_WARM_UP_STEPS, self.total_steps / 10), 1)
        rate, recipe = base_lr * (1 + math.cos(math.pi * step / self.total_steps)) / 2, FRESH[self._net]
        # The weight rises only as the rate falls, since their product decides whether the head diverges.
        weight = ARCHITECTURES[self._net].landmark_weight * max(recipe.lr / rate, 1) if rate else math.inf
        return {"learning_rate": rate * warm_up, "landmark_weight": min(weight, recipe.landmark_weight)}

    @contextlib.contextmanager
    def batches(self, first_step: int, latest: Path | None) -> Iterator[Batch]:
        leg = sum(start <= first_step for start in self._leg_starts) - 1
        side, worker = self.side, current_cluster().index
        samples = FreshSamples(
            side,
            self._mix,
            self._pictures,
            self._shared_pool(leg, latest),
            self._marked,
            self._marked_squares,
            self._mirror_order,
            [self._seed, side, leg, worker],
        )
        labels = [label for label in KINDS.values() if label in self._mix.counts]
        queues = [labels] if self._net == "PNet" else [[label] for label in labels]
        with FreshBatches(samples, self._leg_starts[leg], self.end_of_leg(first_step), first_step) as fresh:
            sources = [(fresh.of(each), sum(self._mix.counts[label] for label in each)) for each in queues]
            yield queue_samples(sources, side, samples.points)

    def _pool_file(self, leg: int) -> Path:
        return self._folder / f"backgrounds-v1-{leg}.npy"

    def _shared_pool(self, leg: int, latest: Path | None) -> np.ndarray:
        cluster, pool = current_cluster(), np.zeros(0, backgrounds.POOL)
        if cluster.is_chief:
            if not self._pool_file(leg).is_file():
                with atomic_path(self._pool_file(leg)) as partial:
                    np.save(
                        partial, self._mine(leg, load_weights(latest, self._net) if latest else self._start)
                    )
            self._pool_file(leg - 1).unlink(missing_ok=True)
            pool = np.load(self._pool_file(leg))
        cluster.barrier()
        return np.frombuffer(cluster.bytes_from_chief(pool.tobytes()), backgrounds.POOL)

    def _mine(self, leg: int, own: NetWeights | None) -> np.ndarray:
        """The last leg's pool and new mistakes of the earlier nets, all scored by this net as far as it has come."""
        earlier_pool = self._pool_file(leg - 1)
        pools = [np.load(earlier_pool) if earlier_pool.is_file() else np.zeros(0, backgrounds.POOL)]
        if finders := self._earlier or ([own] if own else []):
            detector = cascade_of(finders, _MINING_THRESHOLDS)
            seed = [self._seed, len(self._earlier), leg]
            pools.append(backgrounds.false_finds(detector, self._pictures, seed, vary=len(pools[0]) > 0))
        pool = np.concatenate(pools)
        if own and len(pool):
            pool = backgrounds.scored_again(pool, self._pictures, LeanNet(own).predict, own.architecture.side)
            wrong = int((pool["score"] > 0.5).sum())
            logger.info(f"Of {len(pool):,} mined backgrounds, {self._net} takes {wrong:,} for faces.")
        return pool

    @functools.cached_property
    def _marked_squares(self) -> np.ndarray:
        """A landmark list draws its boxes in its own way, so its faces are framed as the earlier nets frame them."""
        marked = self._marked
        if marked is None:
            return upright_views(0, np.empty((0, 4)))
        boxes = marked.boxes.copy()
        if self._earlier:
            detector = cascade_of(self._earlier, (0.6, 0.5))

            def reframe(number: int) -> None:
                rows = np.flatnonzero(marked.owners == number)
                found = detector.detect(marked.pixels(number))[0]
                for row, overlaps in zip(rows, iou(boxes[rows], found, inclusive=True), strict=True):
                    if len(near := np.flatnonzero(overlaps > 0.4)):
                        boxes[row] = found[near[0], :4]

            list(parallel_map(reframe, range(len(marked))))
        return upright_views(marked.owners, boxes)

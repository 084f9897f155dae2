"""What a net trains on, and for how long. This is the original's way: epochs over a fixed set of records."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from prepare_data.read_tfrecord_v2 import Batch
from prepare_data.sample_order import SampleOrder
from prepare_data.samples import mirror_order
from tensorvision.distributed import current_cluster
from tensorvision.support.files import file_digest, fingerprint
from train_models.MTCNN_config import config
from train_models.nets.architectures import ARCHITECTURES
from train_models.training.graph import read_batches
from train_models.training.training_set import TrainingSet


class Course(Protocol):
    """A course is one leg or several. Each is trained in a session of its own, and ends in a checkpoint."""

    description: str
    digest: str  # Of the samples.
    settings: Mapping[str, Any]  # What else the weights follow from, for `training.json`.
    side: int  # Of a sample.
    points: int | None  # The landmarks of a landmark sample, if there are any.
    samples_per_epoch: float  # For each worker.
    steps_per_epoch: int
    total_steps: int

    def end_of_leg(self, step: int) -> int:
        """After how many steps the leg ends that `step` is in."""

    def batches(self, first_step: int, latest: Path | None) -> contextlib.AbstractContextManager[Batch]:
        """Add the queues of a leg to the graph. `latest` is the checkpoint that the chief goes on from."""

    def overrides(self, base_lr: float, step: int) -> Mapping[str, float]:
        """What a step has in place of the graph's own rate and weights."""


def steps_per_epoch(samples: int) -> int:
    return int(samples / current_cluster().size / config.BATCH_SIZE + 1)


class RecordCourse:
    def __init__(
        self, net: str, folder: Path, epochs: int, seed: int, swaps: Sequence[Sequence[int]] | None = None
    ) -> None:
        self._net, self._seed, self._set = net, seed, TrainingSet.open(folder, net)
        self.description = f"{self._set.samples:,} samples"
        self.digest = fingerprint(*(file_digest(file.path) for file in self._set.files))
        self.settings: Mapping[str, Any] = {} if swaps is None else {"mirror": [list(pair) for pair in swaps]}
        self.side, self.points = ARCHITECTURES[net].side, self._set.points
        self._mirror_order = mirror_order(self.points, swaps)
        self.samples_per_epoch = self._set.samples / current_cluster().size
        self.steps_per_epoch = steps_per_epoch(self._set.samples)
        self.total_steps = epochs * self.steps_per_epoch

    def end_of_leg(self, step: int) -> int:
        return self.total_steps

    @contextlib.contextmanager
    def batches(self, first_step: int, latest: Path | None) -> Iterator[Batch]:
        cluster = current_cluster()
        order = SampleOrder(self._seed, first_step, True, cluster.index, cluster.size, self._mirror_order)
        yield read_batches(self._net, self._set.files, order)

    def overrides(self, base_lr: float, step: int) -> Mapping[str, float]:
        return {}

"""Offline sampling, the original's way: a net's samples are cut once, and read from record files."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prepare_data import layout
from prepare_data.read_tfrecord_v2 import Batch
from prepare_data.records import RecordFile
from prepare_data.sample_lists import labels_in, read_lines
from prepare_data.sample_order import SampleOrder
from prepare_data.samples import LANDMARK, mirror_order
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.support.files import file_digest, fingerprint
from train_models.nets.architectures import ARCHITECTURES
from train_models.training.graph import read_batches

logger = logging.getLogger(__name__)


def record_paths(folder: Path, net: str) -> list[Path]:
    """The record files to read. One of parts or of landmarks may be absent, if the list has no such sample."""
    names, sample_list = layout.record_names(net), folder / layout.list_name(net)
    absent = [name for name in names if not (folder / name).exists()]
    needed = set(layout.REQUIRED_LABELS) | (
        labels_in(sample_list) if absent and sample_list.exists() else set()
    )
    for name in absent:
        if needed & set(names[name]):
            raise UserError(
                f"{folder / name}: no such record file; prepare_data/gen_{net}_tfrecords.py makes it"
            )
    return [folder / name for name in names if name not in absent]


@dataclass(frozen=True)
class OfflineSamples:
    """`count` sets the length of an epoch. As in the original it is the list's length, if there is a list."""

    net: str
    files: list[RecordFile]
    count: int
    swaps: Sequence[Sequence[int]] | None

    @classmethod
    def open(cls, folder: Path, net: str, swaps: Sequence[Sequence[int]] | None = None) -> OfflineSamples:
        files = [RecordFile(path, ARCHITECTURES[net].side) for path in record_paths(folder, net)]
        for file in files:
            logger.info("Read %s: %s samples", file.path, f"{len(file):,}")
        stored, sample_list = sum(map(len, files)), folder / layout.list_name(net)
        listed = len(read_lines(sample_list)) if sample_list.exists() else stored
        if not listed:
            raise UserError(f"{sample_list}: is empty")
        if listed != stored:
            logger.warning(
                f"{sample_list}: lists {listed:,} samples, but the records beside it hold {stored:,}"
            )
        samples = cls(net, files, listed, swaps)
        mirror_order(samples.points, swaps)  # It refuses swaps that do not fit the landmarks.
        return samples

    def __str__(self) -> str:
        return f"{self.count:,} offline samples"

    @property
    def points(self) -> int | None:
        """How many landmarks a landmark sample has, if there is one."""
        return next((file.points for file in self.files if (file.labels == LANDMARK).any()), None)

    @functools.cached_property
    def digest(self) -> str:
        return fingerprint(*(file_digest(file.path) for file in self.files))

    @property
    def settings(self) -> dict[str, Any]:
        """What the batches follow from besides the records, for the recipe."""
        return {} if self.swaps is None else {"mirror": [list(pair) for pair in self.swaps]}

    def batches(self, seed: int, first_step: int) -> Batch:
        """Add the queues to the default graph."""
        cluster, mirror = current_cluster(), mirror_order(self.points, self.swaps)
        order = SampleOrder(seed, first_step, True, cluster.index, cluster.size, mirror)
        return read_batches(self.net, self.files, order)

"""A net's records, opened and checked."""

import logging
from dataclasses import dataclass
from pathlib import Path

from prepare_data import layout
from prepare_data.records import RecordFile
from prepare_data.sample_lists import labels_in, read_lines
from prepare_data.samples import LANDMARK
from tensorvision.errors import UserError
from train_models.nets.architectures import ARCHITECTURES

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
class TrainingSet:
    """`samples` sets the length of an epoch. As in the original it is the list's length, if there is a list."""

    files: list[RecordFile]
    samples: int

    @classmethod
    def open(cls, folder: Path, net: str) -> "TrainingSet":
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
        return cls(files, listed)

    @property
    def points(self) -> int | None:
        """How many landmarks a landmark sample has, if there is one."""
        return next((file.points for file in self.files if (file.labels == LANDMARK).any()), None)

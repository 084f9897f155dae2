"""Which frames a list names, and the original's split of KITTI."""

from collections.abc import Sequence
from pathlib import Path

from tensorvision.annotations.rows import read_rows, split_name
from tensorvision.errors import UserError
from tensorvision.hypes import as_path
from tensorvision.images import IMAGE_SUFFIXES

TRAIN_FRAMES, ALL_FRAMES = 7000, 7481
LEAK_NOTE = (
    "These frames are of the original's validation split, which shares its drives with the training frames. "
    "Scores on new roads will be lower."
)


def listed_frames(path: Path) -> list[str]:
    """The stems of the frames in a list of bare ids or of files, each once."""
    names = [as_path(split_name(row)[0]) for _, row in read_rows(path)]
    if not names:
        raise UserError(f"{path}: is empty")
    stems = (name.stem if name.suffix.lower() in {*IMAGE_SUFFIXES, ".txt"} else name.name for name in names)
    return list(dict.fromkeys(stems))


def in_original_validation(stems: Sequence[str]) -> bool:
    """Whether all these frames have the names of the original's validation frames."""
    return bool(stems) and set(stems) <= {f"{number:06}" for number in range(TRAIN_FRAMES, ALL_FRAMES)}

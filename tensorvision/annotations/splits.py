"""The training, validation and test parts of a set: their usual names, and the files of one part."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
_WORDS = {
    split: re.compile(rf"(?<![a-z])(?:{'|'.join(names)})(?![a-z])", re.IGNORECASE)
    for split, names in _NAMES.items()
}
_LEVELS_RENAMED = 3


@dataclass(frozen=True)
class Part:
    """Where one part's labels are. `split` chooses it if `path` holds several; `train` is also a whole set.

    `images` and `labels` are folders that the user named. Spare ones are tried after those nearby.
    """

    path: Path
    format: str | None = None
    split: str = "train"
    images: Path | None = None
    spare_images: Path | None = None
    labels: Path | None = None
    spare_labels: Path | None = None

    def image_folders(self, *nearby: Path | None) -> list[Path]:
        return [self.images] if self.images else list(filter(None, [*nearby, self.spare_images]))


def spellings(split: str) -> list[str]:
    return [case(name) for case in (str.lower, str.capitalize, str.upper) for name in _NAMES[split]]


def part_in(folder: Path, split: str, suffix: str = "") -> Path | None:
    """What a folder holds under a name of this split, such as `valid` or `Train.txt`."""
    return next(filter(os.path.exists, (folder / f"{name}{suffix}" for name in spellings(split))), None)


def subfolder_of(folder: Path, split: str) -> Path | None:
    """The subfolder that is this split. One inside a part, such as `train/images/test`, is none."""
    *_, above, name = "", *Path(os.path.abspath(folder)).parts
    name = above if name.lower() in ("images", "labels", "annotations") else name
    is_part = any(word.search(name) for word in _WORDS.values())
    return None if is_part and not part_in(folder, "train") else part_in(folder, split)


def twin_of(path: Path, split: str) -> Path | None:
    """What exists under the same name with this split's word for `train`."""
    parts = Path(os.path.abspath(path)).parts
    for count in range(1, min(_LEVELS_RENAMED, len(parts) - 1) + 1):
        base, tail = Path(*parts[:-count]), "/".join(parts[-count:])
        for name in spellings(split):
            twin, changes = _WORDS["train"].subn(name, tail)
            if changes and (base / twin).exists():
                return Path(*path.parts[:-count], twin) if count <= len(path.parts) else base / twin
    return None


def files_under(folder: Path, suffixes: Collection[str], split: str | None = None) -> list[Path]:
    """The files of a folder and its subfolders, or of one `split` of them, sorted, but for hidden ones."""
    held_out = {other: subfolder_of(folder, other) for other in ("val", "test") if split}
    files, seen = [], set()
    for parent, folders, names in os.walk(held_out.get(split or "") or folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        shown = (name for name in folders if not name.startswith((".", "__MACOSX")))
        folders[:] = sorted(name for name in shown if Path(parent, name) not in held_out.values())
        wanted = (name for name in names if os.path.splitext(name)[1].lower() in suffixes)
        files += [Path(parent, name) for name in wanted if not name.startswith(".")]
    return sorted(files)

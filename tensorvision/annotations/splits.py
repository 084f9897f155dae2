"""The names that data sets give their training, validation and test parts, and the files of one part."""

import os
import re
from collections.abc import Collection
from pathlib import Path

_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
_WORDS = {
    split: re.compile(rf"(?<![a-z])(?:{'|'.join(names)})(?![a-z])", re.IGNORECASE)
    for split, names in _NAMES.items()
}
_PARTS_RENAMED = 3


def spellings(split: str) -> list[str]:
    return [case(name) for case in (str.lower, str.capitalize, str.upper) for name in _NAMES[split]]


def is_held_out(name: str) -> bool:
    """Whether a word of a file's name is that of a validation or test part."""
    return bool(_WORDS["val"].search(name) or _WORDS["test"].search(name))


def part_in(folder: Path, split: str, suffix: str = "") -> Path | None:
    """What a folder holds under a name of this split, such as `valid` or `Train.txt`."""
    return next(filter(os.path.exists, (folder / f"{name}{suffix}" for name in spellings(split))), None)


def validation_twin(path: Path) -> Path | None:
    """What exists under the same name with `val`, `valid` or `validation` for `train`."""
    parts = Path(os.path.abspath(path)).parts
    for count in range(1, min(_PARTS_RENAMED, len(parts) - 1) + 1):
        base, tail = Path(*parts[:-count]), "/".join(parts[-count:])
        for name in spellings("val"):
            twin, changes = _WORDS["train"].subn(name, tail)
            if changes and (base / twin).exists():
                return Path(*path.parts[:-count], twin) if count <= len(path.parts) else base / twin
    return None


def files_under(folder: Path, suffixes: Collection[str], split: str | None = None) -> list[Path]:
    """The files of a folder and its subfolders, sorted, but for hidden ones.

    With a `split`, subfolders of validation and test data are left out, or only the validation's is taken.
    """
    top = (split == "val" and part_in(folder, "val")) or folder
    left_out = {"__MACOSX", *(spellings("val") + spellings("test") if split else ())}
    files, seen = [], set()
    for parent, folders, names in os.walk(top, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name not in left_out and not name.startswith("."))
        files += [
            Path(parent, name)
            for name in names
            if os.path.splitext(name)[1].lower() in suffixes and not name.startswith(".")
        ]
    return sorted(files)

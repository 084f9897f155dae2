"""The images, folders, videos, cameras and streams that a command is given."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.images import IMAGE_SUFFIXES
from tensorvision.support.files import PathLike
from tensorvision.support.ledger import LEDGER_NAMES
from tensorvision.support.video import VIDEO_SUFFIXES, Video, open_camera, open_file, open_stream

MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES

# A password is often typed as it is, with its @, ? or #.
_ADDRESS = re.compile(
    r"(?P<scheme>rtsps?|https?)://(?:[^/?#]*:[^/]*@|[^?#]*@)?(?P<place>[^?#]*)", re.IGNORECASE
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MediaFile:
    """An input, and its name below the folder `root` that it was found in.

    A camera has its number as its `address`, and a stream its URL; their `path` only names their outputs.
    `problem` says why a folder gave nothing.
    """

    path: Path
    relative: Path
    address: int | str | None = None
    root: Path | None = None
    problem: str | None = None

    @property
    def is_video(self) -> bool:
        return self.address is not None or self.path.suffix.lower() in VIDEO_SUFFIXES

    @property
    def name(self) -> str:
        """What results and messages call it. An address loses its password and query."""
        if isinstance(self.address, str) and (parts := _ADDRESS.match(self.address)):
            return f"{parts['scheme']}://{parts['place']}"
        return str(self.path if self.address is None else self.address)

    def open_video(self) -> Video:
        if isinstance(self.address, int):
            return open_camera(self.address, self.name)
        return open_file(self.path) if self.address is None else open_stream(self.address, self.name)


def find_media(
    inputs: Iterable[PathLike],
    skip: Iterable[PathLike] = (),
    is_output: Callable[[Path], bool] = lambda path: False,
) -> list[MediaFile]:
    """Expand folders, at any depth and in order of name. One line of the log counts what each leaves out.

    That is hidden and other files, the subfolders `skip`, and what `is_output` knows for an earlier output. Any
    other input is kept as it is, so that reading it can say what is wrong.
    """
    skipped = set(map(os.path.realpath, skip))
    found = []
    for given in (os.fspath(each) for each in inputs):
        if os.path.isdir(given):
            found += _search(Path(given), skipped, is_output)
        elif _ADDRESS.match(given):
            found.append(MediaFile(Path("stream.mp4"), Path("stream.mp4"), given))
        elif re.fullmatch("[0-9]{1,2}", given) and not os.path.lexists(given):
            found.append(MediaFile(Path(f"camera{given}.mp4"), Path(f"camera{given}.mp4"), int(given)))
        else:
            found.append(MediaFile(Path(given), Path(Path(given).name or "unnamed")))
    if found and all(file.problem for file in found):
        raise UserError(f"{found[0].path}: {found[0].problem}")
    return found


def _search(root: Path, skipped: set[str], is_output: Callable[[Path], bool]) -> list[MediaFile]:
    found: list[MediaFile] = []
    left_out: Counter[str] = Counter()
    top = Path(os.path.realpath(root))
    entered = {top, *top.parents}

    def add(path: Path, problem: str | None = None) -> None:
        found.append(MediaFile(path, path.relative_to(root), root=root, problem=problem))

    def reason_against_folder(path: Path) -> str | None:
        real = Path(os.path.realpath(path))
        if path.name.startswith("."):
            return "hidden folder"
        if str(real) in skipped:
            return "output folder"
        if path.is_symlink() and (real in entered or real.is_relative_to(top)):
            return "link that leads back"
        entered.add(real)
        return None

    def reason_against_file(path: Path) -> str | None:
        if path.name.startswith("."):
            return "hidden"
        if path.suffix.lower() not in MEDIA_SUFFIXES:
            return path.suffix.lower() or "without a suffix"
        if os.path.exists(path) and not path.is_file():
            return "pipe or device"
        return "earlier output" if is_output(path) else None

    for parent, folders, names in os.walk(
        root, onerror=lambda error: add(Path(error.filename), error.strerror), followlinks=True
    ):
        folders.sort()
        for name in list(folders):
            if reason := reason_against_folder(Path(parent, name)):
                left_out[reason] += 1
                folders.remove(name)
        for path in (Path(parent, name) for name in names if name not in LEDGER_NAMES):
            if reason := reason_against_file(path):
                left_out[reason] += 1
            else:
                add(path)
    if left_out:
        kinds = [f"{kind}: {count:,}" for kind, count in left_out.most_common()]
        listed = ", ".join(kinds[:8]) + ", ..." * (len(kinds) > 8)
        logger.warning(f"{root}: passed over {left_out.total():,} of its entries ({listed})")
    if not found:
        add(root, "holds no images or videos")
    return sorted(found, key=lambda file: file.path)

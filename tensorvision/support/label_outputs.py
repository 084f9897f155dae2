"""`--labels OUT`: detections as a labelled set. Labels that anyone has changed since are never replaced."""

import abc
import contextlib
import logging
import os
import shutil
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.images import IMAGE_SUFFIXES
from tensorvision.support import label_formats
from tensorvision.support.files import PathLike, file_digest, partial_path, rename_if_absent
from tensorvision.support.label_formats import YOLO_IMAGES, YOLO_LABELS, Detections, Legend
from tensorvision.support.media import MediaFile
from tensorvision.support.outputs import NameChooser, OutputFolder, check_named, foreign_file
from tensorvision.support.signals import uninterrupted

_COMMAND = "label"
_OTHER_FORMATS = (".jsonl", ".txt", ".xml", ".yaml", ".yml", ".csv", ".zip")

logger = logging.getLogger(__name__)


def _is_coco(out: PathLike) -> bool:
    return Path(out).suffix.lower() == ".json"


def copies_folder(out: PathLike | None) -> list[Path]:
    """Where the set keeps copies of its images, if anywhere. They are no inputs of a later run."""
    return [Path(out, YOLO_IMAGES)] if out and not _is_coco(out) else []


def _location(file: MediaFile) -> Path:
    """Its absolute path. Links below a folder that was named stay, as part of the name."""
    return Path(os.path.realpath(file.root or file.path.parent), file.relative)


class LabelSet(abc.ABC):
    """The labels of these still images. Threads may share it."""

    def __init__(self, out: Path, files: Sequence[MediaFile], legend: Legend) -> None:
        self._out, self._legend = out, legend
        self._files: dict[Path, MediaFile] = {}
        for file in files:
            if file.path.suffix.lower() in IMAGE_SUFFIXES and os.path.isfile(file.path):
                self._files.setdefault(_location(file), file)

    def add(self, file: MediaFile, found: Detections) -> None:
        if (location := _location(file)) not in self._files:
            raise UserError("--labels takes only files whose names end as an image's do, such as .jpg")
        if self._files[location] is file:  # One that is named twice counts once.
            self._add(location, found)

    @abc.abstractmethod
    def _add(self, location: Path, found: Detections) -> None: ...

    @abc.abstractmethod
    def finish(self, is_whole: bool) -> None: ...


class _CocoFile(LabelSet):
    """One file. It names the images where they lie, from the folder that they all share."""

    def __init__(self, out: Path, files: Sequence[MediaFile], legend: Legend) -> None:
        super().__init__(out, files, legend)
        self._folder, self._found = OutputFolder(out.parent, _COMMAND), dict[Path, Detections]()
        if not self._folder.may_update(out):
            raise UserError(
                f"{out}: was not made by this command, or has been changed since; name another file"
            )
        homes = [os.path.realpath(file.root or file.path.parent) for file in self._files.values()]
        try:
            self._root = os.path.commonpath(homes or [os.path.realpath(out.parent)])
            self._way = Path(os.path.relpath(self._root, os.path.realpath(out.parent))).as_posix()
        except ValueError:
            raise UserError(f"{out}: must be on one drive with all its images; or name a folder") from None

    def _add(self, location: Path, found: Detections) -> None:
        self._found[location] = found

    def finish(self, is_whole: bool) -> None:
        if not self._found or (not is_whole and os.path.lexists(self._out)):
            return
        done = filter(self._found.__contains__, self._files)
        images = {path.relative_to(self._root).as_posix(): self._found[path] for path in done}
        text, names = label_formats.coco_text(self._legend, images, self._way), NameChooser()
        while not self._folder.update(path := names.choose(self._out), text):
            logger.warning(f"{path}: is someone else's by now, and stays")
        logger.info(f"The labels of {len(images):,} images are in {path}")
        stems = Counter(os.path.splitext(name)[0] for name in images)
        if shared := [stem for stem, count in stems.items() if count > 1]:
            logger.warning(
                f"{shared[0]}.*: CVAT cannot tell images apart by their suffixes; for it, give --labels a folder"
            )


class _YoloFolder(LabelSet):
    """A copy of each image, and its label file. It is a whole set at every moment, and later runs add to it."""

    def __init__(self, out: Path, files: Sequence[MediaFile], legend: Legend) -> None:
        super().__init__(out, files, legend)
        self._folder, self._description = OutputFolder(out, _COMMAND), label_formats.yolo_description(legend)
        path = out / "data.yaml"
        self._is_begun = path.is_file() and path.read_bytes() == self._description.encode()
        if not self._is_begun and any(out.glob("[!.]*")):
            raise UserError(
                f"{out}: holds other files, or a data.yaml that is not this detector's; name a new folder"
            )
        present = [path for path in out.glob(f"{YOLO_IMAGES}/[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES]
        self._known = self._copies_among(sorted(present))
        self._new, self._is_written = self._free_names(present), dict[Path, bool]()

    def _label_of(self, copy: Path) -> Path:
        return self._out / YOLO_LABELS / f"{copy.stem}.txt"

    def _copies_among(self, present: Sequence[Path]) -> dict[Path, Path]:
        """The inputs that the set has already, under any name. They keep their place, and so their corrections."""
        sizes, by_digest, copies = set(map(os.path.getsize, self._files)), defaultdict(list), {}
        for copy in present:
            if copy.is_file() and copy.stat().st_size in sizes:
                by_digest[file_digest(copy)].append(copy)
        for location in self._files if by_digest else ():
            with contextlib.suppress(OSError):  # Decoding it will say what is wrong.
                if twins := by_digest.get(file_digest(location)):
                    copies[location] = twins.pop(0)
        return copies

    def _free_names(self, present: Sequence[Path]) -> dict[Path, Path]:
        """For each other input, a place for its copy whose stem nothing else has."""
        names, copies = NameChooser(spelling=_spelling), {}
        for label in [*map(self._label_of, present), Path("classes.txt")]:
            names.take(label)
        for location, file in self._files.items():
            # Without subfolders, since tools give a meaning to those named `images` or `val`.
            wanted = self._label_of(Path("_".join(file.relative.parts).lstrip(".")))
            while location not in self._known and location not in copies:
                if self._folder.may_update(label := names.choose(wanted)):
                    copies[location] = self._out / YOLO_IMAGES / f"{label.stem}{location.suffix}"
        return copies

    def _add(self, location: Path, found: Detections) -> None:
        if not self._is_begun:
            self._folder.update(self._out / "data.yaml", self._description)
            self._is_begun = True
        copy = self._known.get(location) or self._new[location]
        label, rows = self._label_of(copy), label_formats.yolo_rows(found)
        if location in self._known:
            self._is_written[label] = self._folder.update(label, rows)
            return
        with partial_path(copy) as partial:
            shutil.copyfile(location, partial)
            # The labels come first, since an image without them would be learnt as background.
            is_labelled = not os.path.lexists(copy) and self._folder.update(label, rows)
            if not (is_labelled and rename_if_absent(partial, copy)):
                raise foreign_file(copy if os.path.lexists(copy) else label)
        self._is_written[label] = True

    def finish(self, is_whole: bool) -> None:
        if kept := [label for label, is_written in self._is_written.items() if not is_written]:
            logger.warning(
                f"Labels that were changed stay as they are ({len(kept):,} in all, such as {min(kept)})"
            )
        if self._is_written:
            logger.info(f"The labels of {len(self._is_written):,} images are in {self._out}")


def _spelling(path: Path) -> str:
    return unicodedata.normalize("NFC", path.name).casefold()


@contextlib.contextmanager
def labelling(
    out: PathLike | None,
    files: Sequence[MediaFile],
    legend: Callable[[], Legend],
    json_path: PathLike | None = None,
) -> Iterator[LabelSet | None]:
    """The set at `out`: COCO for a `.json`, and else YOLO; or None. All that can be refused is, before the block.

    If the block is stopped, the images that were ready make the set; but they replace no earlier COCO file.
    """
    if out is None:
        yield None
        return
    out = Path(out)
    if video := next((file for file in files if file.is_video and not file.problem), None):
        raise UserError(
            f"{video.name}: --labels takes still images; save the frames to label as images first"
        )
    if out.suffix.lower() in _OTHER_FORMATS and not out.is_dir():
        raise UserError(f"{out}: --labels takes a .json file for COCO, or a folder for YOLO")
    check_named([json_path, out if _is_coco(out) else out / "data.yaml"])
    labels, is_whole = (_CocoFile if _is_coco(out) else _YoloFolder)(out, files, legend()), False
    try:
        yield labels
        is_whole = True
    finally:
        with uninterrupted():
            labels.finish(is_whole)

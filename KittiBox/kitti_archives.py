"""From KITTI's two archives to the data folder that the hypes expect."""

import logging
import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from urllib.parse import urlsplit

from KittiBox.splits import ALL_FRAMES, TRAIN_FRAMES, listed_frames
from tensorvision.errors import UserError
from tensorvision.runs.environment import folder_from
from tensorvision.runs.new_runs import default_folder
from tensorvision.support.console import progress
from tensorvision.support.downloads import fetch
from tensorvision.support.files import PathLike, atomic_path, write_text

IMAGES, LABELS = "data_object_image_2.zip", "data_object_label_2.zip"
LISTS = ("train.txt", "val.txt")

Split = dict[str, list[str]]  # the ids in each of LISTS

logger = logging.getLogger(__name__)


def set_up_kitti(
    data: PathLike | None = None,
    url: str | None = None,
    archives: PathLike | None = None,
    lists: PathLike | None = None,
) -> Path:
    """Fetch the archives if there is a ``url``, unpack them, and write the lists. Gives ``<data>/KittiBox``.

    ``lists`` is a folder whose ``train.txt`` and ``val.txt`` of bare ids take the place of the original's split.
    """
    data = Path(data or folder_from("TV_DIR_DATA") or default_folder("DATA"))
    split = read_split(Path(lists), data / "KittiBox") if lists else None
    paths = [Path(archives or data, name) for name in (LABELS, IMAGES)]
    if url is not None and not urlsplit(url.strip()).path.endswith(f"/{IMAGES}"):
        raise UserError(f"--kitti_url must be the link that ends in {IMAGES}")
    for path in paths:
        if url is not None and not path.exists():
            fetch(url.strip().replace(IMAGES, path.name), path)
            if not zipfile.is_zipfile(path):
                path.unlink()
                raise UserError(
                    f"{path}: the host sent something else than an archive; the link may have expired"
                )
        if not path.is_file():
            raise UserError(
                f"{path}: is missing; name its folder with --archives, or your link with --kitti_url"
            )
    for path in paths:
        unpack(path, data / "KittiBox")
    write_lists(data / "KittiBox", split)
    return data / "KittiBox"


def unpack(archive: Path, folder: Path) -> None:
    """Extract the files that are not there yet. An archive with a path outside ``folder`` is refused whole."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            wanted = {}
            for member in zipped.infolist():
                name = PureWindowsPath(member.filename)  # which knows both separators, and drives
                if name.anchor or ".." in name.parts or ":" in member.filename:
                    raise UserError(f"{archive}: refused, as {member.filename!r} would land outside {folder}")
                if not member.is_dir() and not folder.joinpath(*name.parts).exists():
                    wanted[folder.joinpath(*name.parts)] = member
            folder.mkdir(parents=True, exist_ok=True)
            needed = sum(member.file_size for member in wanted.values())
            if needed > shutil.disk_usage(folder).free:
                raise UserError(
                    f"{folder}: the disk has no room for the {needed / 1e9:.1f} GB in {archive.name}"
                )
            for target, member in progress(wanted.items(), archive.name, unit="file"):
                with (
                    atomic_path(target) as partial,
                    zipped.open(member) as source,
                    partial.open("wb") as sink,
                ):
                    shutil.copyfileobj(source, sink)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(
            f"{archive}: is cut short or damaged ({error}); delete it and download it again"
        ) from error


def read_split(lists: Path, folder: Path) -> Split:
    """The ids in the folder ``lists``. They are refused if ``folder`` has another split, which runs may rely on."""
    split = {}
    for name in LISTS:
        if not (lists / name).is_file():
            raise UserError(f"{lists / name}: is missing; --lists needs a folder with {' and '.join(LISTS)}")
        split[name] = listed_frames(lists / name)
        if (folder / name).exists() and listed_frames(folder / name) != split[name]:
            raise UserError(
                f"{folder / name}: lists other frames than {lists / name}; move it away, "
                "or name your lists in the hypes (data.train_file and data.val_file)"
            )
    if both := sorted(set.intersection(*map(set, split.values()))):
        raise UserError(f"{lists}: {len(both)} frames are in both lists, such as {both[0]}")
    return split


def write_lists(folder: Path, split: Split | None = None) -> None:
    """List the labelled frames by ``split``, or as the original does, 7000 to 481. Lists that exist are kept."""
    stems = sorted(image.stem for image in (folder / "training" / "image_2").glob("[!.]*.png"))
    stems = [stem for stem in stems if (folder / "training" / "label_2" / f"{stem}.txt").is_file()]
    if len(stems) < 2:
        raise UserError(
            f"{folder}: the archives gave no labelled frames in training/image_2 and training/label_2"
        )
    cut = len(stems) * TRAIN_FRAMES // ALL_FRAMES
    train, val = split.values() if split else (stems[:cut], stems[cut:])
    if unknown := sorted({*train, *val} - set(stems)):
        raise UserError(
            f"--lists: {len(unknown)} ids are no labelled frames in {folder}, such as {unknown[0]}"
        )
    lists = {
        "train.txt": [f"training/image_2/{stem}.png training/label_2/{stem}.txt\n" for stem in train],
        "val.txt": [f"training/image_2/{stem}.png\n" for stem in val],
    }
    for name, lines in lists.items():
        if (folder / name).exists():
            logger.info(f"{folder / name} exists, and is kept.")
        else:
            write_text(folder / name, "".join(lines))
            logger.info(f"{folder / name} lists {len(lines)} frames.")

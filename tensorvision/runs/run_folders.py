"""Making the folder of a new run."""

import contextlib
import itertools
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import list_checkpoints, remove_checkpoint
from tensorvision.hypes import Hypes, as_path, lookup, storable
from tensorvision.runs import trust
from tensorvision.runs.new_runs import DEBUG_RUN, ENDS_IN_TIME, FILES_DIR, FORMAT_VERSION, point_at
from tensorvision.runs.plugins import ROLES, plugin_files
from tensorvision.support.files import PathLike, atomic_path, write_json
from tensorvision.support.log_files import create_filewrite_handler
from tensorvision.training.loop import owning
from tensorvision.training.validation import BEST_DIR, BEST_FILE, RECORD_FILE


def initialize_training_folder(hypes: Hypes, files_dir: str = FILES_DIR, logging: bool = True) -> None:
    """Make the run's folder, with copies of the hypes and the plug-ins; with ``logging``, start ``output.log``.

    If another run has the same minute in its name, ``output_dir`` gets a number.
    """
    with reserving(hypes, files_dir) as folder:
        fill_folder(hypes, files_dir)
    if logging:
        create_filewrite_handler(folder / "output.log")


@contextlib.contextmanager
def reserving(hypes: Hypes, files_dir: str = FILES_DIR) -> Iterator[Path]:
    """Point the hypes at a folder that no other run has. If it is never filled, nothing is left of it."""
    wanted, source = Path(hypes["dirs"]["output_dir"]), lookup(hypes, "solver.init_from")
    if source and as_path(source).resolve().is_relative_to(wanted.resolve()) and _is_reused(wanted):
        raise UserError(
            f"{wanted}: would be cleared, but holds the weights to start from; add --save or --name"
        )
    folder = _claim(wanted, files_dir)
    point_at(hypes, folder)
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):  # only an empty folder can be removed
            (folder / files_dir).rmdir()
            (folder / ".lock").unlink(missing_ok=True)
            folder.rmdir()


def fill_folder(hypes: Hypes, files_dir: str = FILES_DIR) -> None:
    """Copy the hypes and the plug-ins into a folder that is reserved. An earlier run in ``debug`` is removed."""
    files, folder = plugin_files(hypes), Path(hypes["dirs"]["output_dir"])
    if _is_reused(folder):
        with owning(folder):
            _clear(folder)
    (folder / "images").mkdir(exist_ok=True)
    for name, file in files.items():
        with atomic_path(folder / files_dir / ROLES[name].copy) as copy:
            shutil.copyfile(file, copy)
    if not all(map(trust.is_stock, files.values())):
        trust.note_trained_here(hypes, files.values())
    hypes["format_version"] = FORMAT_VERSION
    write_hypes(hypes, folder / files_dir)


def write_hypes(hypes: Hypes, folder: Path) -> None:
    """Write ``hypes.json``, without what only exists while running."""
    write_json(folder / "hypes.json", storable(hypes), sort_keys=True)


def _is_reused(folder: PathLike) -> bool:
    """Whether a new run takes the place of any that is in this folder."""
    return Path(folder).name == DEBUG_RUN


def _clear(folder: Path) -> None:
    """Remove an earlier run's weights and curves. Whatever else the user has put there stays."""
    for place in (folder, folder / BEST_DIR):
        for prefix in list_checkpoints(place):
            if re.fullmatch(r"model\.ckpt-\d+", prefix.name):
                remove_checkpoint(prefix)
        for name in ("checkpoint", BEST_FILE, RECORD_FILE):
            (place / name).unlink(missing_ok=True)
    for events in folder.glob("events.out.tfevents.*"):
        events.unlink()


def _claim(wanted: Path, files_dir: str) -> Path:
    if list_checkpoints(wanted) and not (wanted / files_dir).is_dir():
        raise UserError(f"{wanted}: holds checkpoints that are not of a run made here; name another folder")
    folder, numbers = wanted, itertools.count(2)
    while True:
        try:
            (folder / files_dir).mkdir(parents=True)  # succeeds for only one of several processes
            return folder
        except FileExistsError:
            if ENDS_IN_TIME.fullmatch(wanted.name):
                folder = wanted.with_name(f"{wanted.name}_{next(numbers)}")
            elif _is_reused(wanted) or not any(
                (folder / files_dir).iterdir()
            ):  # a killed start leaves it empty
                return folder
            else:
                raise UserError(
                    f"{wanted}: already holds a run; use tv-continue, or another folder"
                ) from None

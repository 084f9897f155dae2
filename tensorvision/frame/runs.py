"""Run folders: naming and making one."""

from __future__ import annotations

import itertools
import logging
import re
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorvision.errors import UserError
from tensorvision.frame import trust
from tensorvision.frame.environment import folder_from
from tensorvision.frame.plugins import BUNDLED, ROLES, plugin_files
from tensorvision.hypes import Hypes, as_path, lookup, read_hypes, storable, with_changes
from tensorvision.support.files import PathLike, atomic_path, folder_lock, write_json
from tensorvision.support.log_files import create_filewrite_handler

FORMAT_VERSION = 1
FILES_DIR = "model_files"
BEST_DIR = "best"
DEBUG_RUN = "debug"
_TIME_FORMAT = "%Y_%m_%d_%H.%M"
_ENDS_IN_TIME = re.compile(r".*_\d{4}_\d\d_\d\d_\d\d\.\d\d")

logger = logging.getLogger(__name__)


def find_hypes(path: PathLike) -> Path:
    """A hypes file, looked for from the current folder and then from ``KittiBox/``."""
    for place in (Path(path).expanduser(), BUNDLED / path):
        if place.is_file():
            return place.resolve()
    raise UserError(f"{path}: there is no such hypes file, here or in {BUNDLED}")


def default_folder(name: str, base_path: PathLike = BUNDLED / "hypes") -> Path:
    """``DATA`` or ``RUNS`` beside the hypes' folder; for installed hypes, in the current folder."""
    parent = Path(base_path).resolve().parent
    return (Path.cwd() if parent.parent.name in ("site-packages", "dist-packages") else parent) / name


def set_dirs(
    hypes: Hypes,
    hypes_fname: PathLike,
    name: str | None = None,
    project: str | None = None,
    save: bool = True,
    runs_dir: PathLike | None = None,
) -> None:
    """Fill in ``base_path``, ``data_dir`` and ``output_dir`` of ``hypes['dirs']``, keeping any that is given.

    ``name``, ``project`` and ``save`` are the training commands' flags. ``runs_dir`` overrides ``TV_DIR_RUNS``.
    """
    dirs, home = hypes.setdefault("dirs", {}), Path(hypes_fname).resolve().parent
    if "output_dir" in dirs and (name or project):
        raise UserError(
            "--name and --project would have no effect: dirs.output_dir in the hypes names the run."
        )
    base_path = home / as_path(dirs.get("base_path", "."))
    runs = Path(runs_dir or folder_from("TV_DIR_RUNS") or default_folder("RUNS", base_path), project or "")
    parts = filter(None, (name, Path(hypes_fname).stem, time.strftime(_TIME_FORMAT)))
    defaults = {
        "data_dir": folder_from("TV_DIR_DATA") or default_folder("DATA", base_path),
        "output_dir": runs.resolve() / ("_".join(parts) if save or name else DEBUG_RUN),
    }
    dirs["base_path"] = str(base_path.resolve())
    for key, default in defaults.items():
        dirs[key] = str((base_path / as_path(dirs[key])).resolve() if key in dirs else default)


def new_hypes(
    path: PathLike, changes: Mapping[str, Any] | None = None, *placing: Any, **named_placing: Any
) -> Hypes:
    """The hypes of a file (see ``find_hypes``), with ``changes`` and ``dirs``. Other arguments go to ``set_dirs``."""
    path = find_hypes(path)
    hypes = with_changes(read_hypes(path), changes)
    set_dirs(hypes, path, *placing, **named_placing)
    return hypes


def initialize_training_folder(hypes: Hypes, files_dir: str = FILES_DIR, logging: bool = True) -> None:
    """Make the run's folder, with copies of the hypes and the plug-ins; with ``logging``, start ``output.log``.

    If another run has the same minute in its name, ``output_dir`` gets a number.
    """
    files = plugin_files(hypes)
    wanted, source = Path(hypes["dirs"]["output_dir"]), lookup(hypes, "solver.init_from")
    if source and as_path(source).resolve().is_relative_to(wanted.resolve()) and wanted.name == DEBUG_RUN:
        raise UserError(
            f"{wanted}: would be cleared, but holds the weights to start from; add --save or --name"
        )
    folder = _claim(wanted, files_dir)
    point_at(hypes, folder)
    (folder / "images").mkdir(exist_ok=True)
    for name, file in files.items():
        with atomic_path(folder / files_dir / ROLES[name].copy) as copy:
            shutil.copyfile(file, copy)
    if not all(map(trust.is_stock, files.values())):
        trust.note_trained_here(hypes, files.values())
    hypes["format_version"] = FORMAT_VERSION
    write_hypes(hypes, folder / files_dir)
    if logging:
        create_filewrite_handler(folder / "output.log")


def write_hypes(hypes: Hypes, folder: Path) -> None:
    """Write ``hypes.json``, without what only exists while running."""
    write_json(folder / "hypes.json", storable(hypes), sort_keys=True)


def _claim(wanted: Path, files_dir: str) -> Path:
    if wanted.name == DEBUG_RUN:
        with folder_lock(wanted):
            for pattern in ("model.ckpt-*", "checkpoint", "events.out.tfevents.*", f"{BEST_DIR}/*"):
                for stale in wanted.glob(pattern):
                    shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
        return wanted
    folder, numbers = wanted, itertools.count(2)
    while True:
        try:
            (folder / files_dir).mkdir(parents=True)  # succeeds for only one of several processes
            return folder
        except FileExistsError:
            if not _ENDS_IN_TIME.fullmatch(wanted.name):
                raise UserError(
                    f"{wanted}: already holds a run; use tv-continue, or another folder"
                ) from None
            folder = wanted.with_name(f"{wanted.name}_{next(numbers)}")


def point_at(hypes: Hypes, folder: Path) -> None:
    """Have whatever follows these hypes write into ``folder``."""
    hypes["dirs"].update(output_dir=str(folder), image_dir=str(folder / "images"))

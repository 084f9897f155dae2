"""Run folders: naming and making one, and loading one again wherever it has been moved."""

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
from tensorvision.frame.environment import folder_from
from tensorvision.frame.plugins import BUNDLED, ROLES, Modules, add_paths_to_sys, load_modules, plugin_files
from tensorvision.hypes import LIVE_KEYS, Hypes, as_path, lookup, merge, read_hypes
from tensorvision.support.files import PathLike, atomic_path, folder_lock, read_versioned_json, write_json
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
    hypes = read_hypes(path)
    merge(hypes, changes or {})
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
    _point_at(hypes, folder)
    (folder / "images").mkdir(exist_ok=True)
    for name, file in files.items():
        with atomic_path(folder / files_dir / ROLES[name].copy) as copy:
            shutil.copyfile(file, copy)
    hypes["format_version"] = FORMAT_VERSION
    write_hypes(hypes, folder / files_dir)
    if logging:
        create_filewrite_handler(folder / "output.log")


def write_hypes(hypes: Hypes, folder: Path) -> None:
    """Write ``hypes.json``, without what only exists while running."""
    stored = {key: value for key, value in hypes.items() if key not in LIVE_KEYS}
    write_json(folder / "hypes.json", stored, sort_keys=True)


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


def _point_at(hypes: Hypes, folder: Path) -> None:
    hypes["dirs"].update(output_dir=str(folder), image_dir=str(folder / "images"))


def find_run(path: PathLike) -> Path:
    """The run folder that is, or holds, ``path``: a checkpoint's prefix or file, or ``best``."""
    path = Path(path).expanduser().resolve()
    inner = path if path.is_dir() else path.parent
    for folder in (inner, inner.parent) if inner.name == BEST_DIR else (inner,):
        if (folder / FILES_DIR / "hypes.json").is_file():
            return folder
    raise UserError(f"{path}: not a run folder (it has no {FILES_DIR}/hypes.json)")


def load_hypes_from_logdir(
    logdir: PathLike, subdir: str = FILES_DIR, base_path: PathLike | None = None
) -> Hypes:
    """A run's hypes, with ``dirs`` pointing at where the run is now.

    The data folder is ``TV_DIR_DATA`` if that is set, else the run's own if it exists, else ``DATA``.
    """
    folder = Path(logdir).resolve()
    path = folder / subdir / "hypes.json"
    hypes = read_hypes(path)
    if "format_version" in hypes:
        hypes = read_versioned_json(path, FORMAT_VERSION)
    dirs = hypes.setdefault("dirs", {})
    dirs["base_path"] = (
        str(Path(base_path).resolve()) if base_path else dirs.get("base_path", str(path.parent))
    )
    own = [Path(dirs["data_dir"])] if "data_dir" in dirs else []
    places = [*own, Path("DATA").resolve(), default_folder("DATA")]
    dirs["data_dir"] = str(folder_from("TV_DIR_DATA") or next(filter(Path.is_dir, places), places[0]))
    _point_at(hypes, folder)
    if _is_original_kittibox(hypes):
        hypes.pop("path", None)  # it leads to the Python 2 packages
    add_paths_to_sys(hypes)
    return hypes


def load_modules_from_logdir(logdir: PathLike, dirname: str = FILES_DIR, postfix: str = "") -> Modules:
    """Execute a run's copies of its five plug-ins. Only load runs whose authors you trust.

    In a run made by the original KittiBox, the port's modules stand in for the Python 2 copies.
    """
    hypes = load_hypes_from_logdir(logdir, dirname)
    files = {name: Path(logdir, dirname, role.copy) for name, role in ROLES.items()}
    if _is_original_kittibox(hypes):
        for name, role in ROLES.items():
            ported = BUNDLED.joinpath(*as_path(hypes["model"].get(role.key, "")).parts[-2:])
            converted = files[name].is_file() and b"compat.v1" in files[name].read_bytes()
            if ported.is_file() and not converted:
                logger.info("The original made this run: %s stands in for its %s.", ported, role.copy)
                files[name] = ported
    return load_modules(files, postfix)


def _is_original_kittibox(hypes: Hypes) -> bool:
    objective = as_path(hypes.get("model", {}).get("objective_file", ""))
    return "format_version" not in hypes and objective.name == "fastBox.py"

"""Opening a run again, wherever it has been moved, without running a stranger's code."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, as_path, changed_keys, lookup, read_hypes, with_changes
from tensorvision.runs import trust
from tensorvision.runs.environment import folder_from
from tensorvision.runs.new_runs import FILES_DIR, FORMAT_VERSION, default_folder, point_at
from tensorvision.runs.old_copies import Copy, kind_of
from tensorvision.runs.plugins import BUNDLED, ROLES, Modules, add_paths_to_sys, load_modules
from tensorvision.support.files import PathLike, read_versioned_json
from tensorvision.training.validation import BEST_DIR

# A run has its own plug-ins, weights and folder.
_SETTLED_KEYS = ("path", "solver.init_from", "dirs.output_dir", "dirs.image_dir", "dirs.base_path")
_MULTINET_DETECTOR = "detection"

logger = logging.getLogger(__name__)


def find_run(path: PathLike) -> Path:
    """The run folder that is, or holds, ``path``: a checkpoint's prefix or file, or ``best``."""
    path = Path(path).expanduser().resolve()
    inner = path if path.is_dir() else path.parent
    for folder in (inner, inner.parent) if inner.name == BEST_DIR else (inner,):
        if (folder / files_dir_of(folder) / "hypes.json").is_file():
            return folder
    raise UserError(f"{path}: not a run folder (it has no {files_dir_of(inner)}/hypes.json)")


def is_multinet(folder: Path) -> bool:
    """Whether a run has several tasks, each with a subfolder of its own, and one checkpoint for all."""
    top = folder / "hypes.json"
    return not (folder / FILES_DIR).is_dir() and top.is_file() and "model_list" in read_hypes(top)


def files_dir_of(folder: Path) -> str:
    """The subfolder with a run's hypes and plug-ins; of a MultiNet run, its detector's."""
    return _MULTINET_DETECTOR if is_multinet(folder) else FILES_DIR


def stored_hypes(logdir: PathLike, subdir: str = FILES_DIR) -> Hypes:
    """A run's hypes, with ``dirs`` pointing at where the run is now. Nothing else is done with them.

    The data folder is ``TV_DIR_DATA`` if that is set, else the run's own if it exists, else ``DATA``.
    """
    folder = Path(logdir).resolve()
    path = folder / subdir / "hypes.json"
    hypes = read_hypes(path)
    if "format_version" in hypes:
        hypes = read_versioned_json(path, FORMAT_VERSION)
    dirs = hypes.setdefault("dirs", {})
    dirs.setdefault("base_path", str(path.parent))
    own = [Path(dirs["data_dir"])] if "data_dir" in dirs else []
    places = [*own, Path("DATA").resolve(), default_folder("DATA")]
    dirs["data_dir"] = str(folder_from("TV_DIR_DATA") or next(filter(Path.is_dir, places), places[0]))
    point_at(hypes, folder)
    return hypes


def load_hypes_from_logdir(
    logdir: PathLike, subdir: str = FILES_DIR, base_path: PathLike | None = None, trust_code: bool = False
) -> Hypes:
    """``stored_hypes``. Their ``path`` goes on ``sys.path`` if this user trained the run, or with ``trust_code``."""
    hypes, copies = stored_hypes(logdir, subdir), _copies(Path(logdir, subdir)).values()
    trusted = trust_code or (all(map(Path.is_file, copies)) and trust.was_trained_here(hypes, copies))
    if base_path:
        hypes["dirs"]["base_path"] = str(Path(base_path).resolve())
    add_paths_to_sys(hypes if trusted else {})
    return hypes


def load_modules_from_logdir(
    logdir: PathLike, dirname: str = FILES_DIR, postfix: str = "", trust_code: bool = False
) -> Modules:
    """A run's five plug-ins. Today's stand in for copies of stock ones.

    Other copies are executed if they are this user's, or with ``trust_code``. In a run made by the original KittiBox,
    the port's plug-ins also stand in for unconverted copies, with a warning.
    """
    hypes = load_hypes_from_logdir(logdir, dirname, trust_code=trust_code)
    files = _copies(Path(logdir, dirname))
    if _is_original_kittibox(hypes):
        files = _with_stand_ins(hypes, files, trust_code)
    if not trust_code:
        trust.require_trust(logdir, hypes, files.values())
    return load_modules({role: trust.up_to_date(file) for role, file in files.items()}, postfix)


def open_run(
    folder: Path,
    changes: Mapping[str, Any] | None,
    base_path: PathLike | None = None,
    trust_code: bool = False,
) -> tuple[Hypes, Modules]:
    """A run's hypes with ``changes``, and its plug-ins."""
    files_dir = files_dir_of(folder)
    hypes = with_changes(load_hypes_from_logdir(folder, files_dir, base_path, trust_code), changes)
    for key in sorted(changed_keys(hypes)):
        if key.startswith("model.") or key in _SETTLED_KEYS:
            raise UserError(
                f"The change of {key} would have no effect on a run; start a new one with --init."
            )
    return hypes, load_modules_from_logdir(folder, files_dir, trust_code=trust_code)


def refuse_links_out(run: Path, written: Path) -> None:
    """Before writing in a run or in its subfolder ``written``: a stranger's link could lead to any file of the user's.

    Only folders and logs are written through. A link to any other file is itself replaced.
    """
    for path in (written, *(() if written.is_symlink() else written.rglob("*"))):
        leads_out = path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(run.resolve())
        if leads_out and (path.suffix == ".log" or not path.is_file()):
            raise UserError(f"{path}: is a link to outside the run, where files would be written; remove it")


def stock_plugin(hypes: Hypes, role: str) -> Path | None:
    """The shipped plug-in of the name that the hypes give for a role, if there is one."""
    named = BUNDLED.joinpath(*as_path(lookup(hypes, f"model.{ROLES[role].key}", "")).parts[-2:])
    return named if named in trust.stock_files() else None


def _copies(folder: Path) -> dict[str, Path]:
    return {name: folder / role.copy for name, role in ROLES.items()}


def _is_original_kittibox(hypes: Hypes) -> bool:
    return (
        "format_version" not in hypes
        and as_path(lookup(hypes, "model.objective_file", "")).name == "fastBox.py"
    )


def _with_stand_ins(hypes: Hypes, copies: dict[str, Path], trust_code: bool) -> dict[str, Path]:
    """The copies of a run of the original, with the port's plug-ins for those that nobody has converted."""
    files, replaced = dict(copies), {}
    for role, copy in copies.items():
        ported, kind = stock_plugin(hypes, role), kind_of(copy)
        if ported and (kind is Copy.OUTDATED or (kind is Copy.WRAPPER and not trust_code)):
            files[role], replaced[copy.name] = ported, ported.name
    if replaced:
        logger.warning(
            "%s: the original's %s are not run; the port's %s stand in. "
            "If a copy was edited, convert it and give --trust-code, or the edit has no effect.",
            copies["arch"].parent,
            ", ".join(replaced),
            ", ".join(replaced.values()),
        )
    return files

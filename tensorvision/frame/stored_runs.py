"""Opening a run again, wherever it has been moved, without running a stranger's code."""

from __future__ import annotations

import ast
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorvision.errors import UserError
from tensorvision.frame import trust
from tensorvision.frame.environment import folder_from
from tensorvision.frame.plugins import BUNDLED, ROLES, Modules, add_paths_to_sys, load_modules
from tensorvision.frame.runs import FILES_DIR, FORMAT_VERSION, default_folder, point_at
from tensorvision.hypes import Hypes, as_path, changed_keys, lookup, read_hypes, with_changes
from tensorvision.support.files import PathLike, read_versioned_json
from tensorvision.training.validation import BEST_DIR

# A run has its own plug-ins, weights and folder.
_SETTLED_KEYS = ("path", "solver.init_from", "dirs.output_dir", "dirs.image_dir", "dirs.base_path")

logger = logging.getLogger(__name__)


def find_run(path: PathLike) -> Path:
    """The run folder that is, or holds, ``path``: a checkpoint's prefix or file, or ``best``."""
    path = Path(path).expanduser().resolve()
    inner = path if path.is_dir() else path.parent
    for folder in (inner, inner.parent) if inner.name == BEST_DIR else (inner,):
        if (folder / FILES_DIR / "hypes.json").is_file():
            return folder
    raise UserError(f"{path}: not a run folder (it has no {FILES_DIR}/hypes.json)")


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
    if _is_original_kittibox(hypes):
        hypes.pop("path", None)  # it leads to the Python 2 packages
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
    """Execute a run's copies of its five plug-ins, if they are stock ones or this user's, or with ``trust_code``.

    In a run made by the original KittiBox, the port's modules stand in for copies that need TensorFlow 1.
    """
    hypes = load_hypes_from_logdir(logdir, dirname, trust_code=trust_code)
    files = _copies(Path(logdir, dirname))
    if _is_original_kittibox(hypes):
        for name, copy in list(files.items()):
            ported = stock_plugin(hypes, name)
            if ported and not (copy.is_file() and _is_converted(copy)):
                logger.info("%s is for TensorFlow 1, so %s stands in for it.", copy, ported)
                files[name] = ported
    foreign = [str(file) for file in files.values() if not trust.is_stock(file)]
    if foreign and not trust_code and not trust.was_trained_here(hypes, files.values()):
        raise UserError(
            f"{logdir}: opening this run would execute code that is neither a stock plug-in nor from a run that you "
            f"trained here: {', '.join(foreign)}. Read it and, if you trust it and the folders of its hypes' path, "
            "give --trust-code (trust_code=True in Python)"
        )
    return load_modules(files, postfix)


def open_run(
    folder: Path,
    changes: Mapping[str, Any] | None,
    base_path: PathLike | None = None,
    trust_code: bool = False,
) -> tuple[Hypes, Modules]:
    """A run's hypes with ``changes``, and its plug-ins."""
    hypes = with_changes(load_hypes_from_logdir(folder, FILES_DIR, base_path, trust_code), changes)
    for key in sorted(changed_keys(hypes)):
        if key.startswith("model.") or key in _SETTLED_KEYS:
            raise UserError(
                f"The change of {key} would have no effect on a run; start a new one with --init."
            )
    return hypes, load_modules_from_logdir(folder, trust_code=trust_code)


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


def _is_converted(copy: Path) -> bool:
    """Whether a plug-in is Python 3, and takes neither plain ``tensorflow`` for version 1 nor ``scipy.misc``."""
    try:
        nodes = list(ast.walk(ast.parse(copy.read_bytes())))
    except (SyntaxError, ValueError):
        return False
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {
        f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    takes_version_1 = "compat" in attributes or any("compat" in name or "tf1" in name for name in imported)
    return "scipy.misc" not in imported and (takes_version_1 or "tensorflow" not in imported)

"""A new run's hypes, and the names of its folders. TensorFlow is not needed."""

import logging
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, as_path, lookup, read_hypes, with_changes
from tensorvision.runs import trust
from tensorvision.runs.environment import folder_from
from tensorvision.runs.plugins import BUNDLED, plugin_files
from tensorvision.support.files import PathLike

FORMAT_VERSION = 1
FILES_DIR = "model_files"
DEBUG_RUN = "debug"
_TIME_FORMAT = "%Y_%m_%d_%H.%M"
ENDS_IN_TIME = re.compile(r".*_\d{4}_\d\d_\d\d_\d\d\.\d\d")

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
    path: PathLike,
    changes: Mapping[str, Any] | None = None,
    *placing: Any,
    trust_code: bool = False,
    **named_placing: Any,
) -> Hypes:
    """The hypes of a file (see ``find_hypes``), with ``changes`` and ``dirs``. Other arguments go to ``set_dirs``.

    Hypes that lie in a run name code, and so need ``trust_code`` wherever that run would.
    """
    given, path = Path(path).expanduser().absolute(), find_hypes(path)
    hypes = read_hypes(path)
    _forget_run_folder(hypes)
    hypes = with_changes(hypes, changes)
    set_dirs(hypes, path, *placing, **named_placing)
    if not trust_code and (_lies_in_a_run(given) or _lies_in_a_run(path)):
        files = plugin_files(hypes).values()
        trust.require_trust(path, hypes, files)
        if not trust.was_trained_here(hypes, files):
            hypes.pop("path", None)  # stock plug-ins would import from those folders too
    return hypes


def _lies_in_a_run(path: Path) -> bool:
    """A run is known by its copies of the plug-ins, or by its checkpoints."""
    return path.is_file() and any(
        (folder / FILES_DIR / "hypes.json").is_file() or any(folder.glob("model.ckpt-*.index"))
        for folder in path.parents[:2]
    )


def _forget_run_folder(hypes: Hypes) -> None:
    """Hypes that a run has stored name its folder, where a new run does not belong."""
    output, images = (lookup(hypes, f"dirs.{key}") for key in ("output_dir", "image_dir"))
    if output and images and as_path(images).parent == as_path(output):
        del hypes["dirs"]["output_dir"], hypes["dirs"]["image_dir"]


def point_at(hypes: Hypes, folder: Path) -> None:
    """Have whatever follows these hypes write into ``folder``."""
    hypes["dirs"].update(output_dir=str(folder), image_dir=str(folder / "images"))

"""The names of ``utils.py`` in TensorVision/TensorVision (MIT licence), for users' scripts and plug-ins."""

from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, lookup
from tensorvision.reporting import print_eval_dict
from tensorvision.runs import environment, new_runs
from tensorvision.runs.environment import cfg
from tensorvision.runs.plugins import add_paths_to_sys as _add_paths_to_sys
from tensorvision.runs.plugins import allow_bare_names, load_modules_from_hypes, load_plugins
from tensorvision.runs.script_flags import define_flags, flag_value
from tensorvision.runs.segmentation import (
    fast_overlay,
    get_color2class,
    load_labeled_files_json,
    load_segmentation_mask,
    overlay_segmentation,
    soft_overlay_segmentation,
)
from tensorvision.runs.stored_runs import load_hypes_from_logdir, load_modules_from_logdir
from tensorvision.support.downloads import fetch
from tensorvision.support.files import PathLike
from tensorvision.support.log_files import create_filewrite_handler

__all__ = [
    "_add_paths_to_sys",
    "cfg",
    "create_filewrite_handler",
    "download",
    "fast_overlay",
    "get_color2class",
    "load_hypes_from_logdir",
    "load_labeled_files_json",
    "load_modules_from_hypes",
    "load_modules_from_logdir",
    "load_plugins",
    "load_segmentation_mask",
    "overlay_segmentation",
    "print_eval_dict",
    "set_dirs",
    "set_gpus_to_use",
    "soft_overlay_segmentation",
]

# Scripts of the original count on both once they have imported this module.
allow_bare_names()
define_flags()


def set_dirs(
    hypes: Hypes,
    hypes_fname: PathLike,
    name: str | None = None,
    project: str | None = None,
    save: bool | None = None,
    runs_dir: PathLike | None = None,
) -> None:
    """Fill in ``base_path``, ``data_dir`` and ``output_dir`` of ``hypes['dirs']``, keeping any that is given.

    ``name``, ``project`` and ``save`` default to the script's ``tf.app.flags`` of those names, and its
    ``--nosummary`` takes effect here. ``runs_dir`` overrides ``TV_DIR_RUNS``.
    """
    if lookup(hypes, "dirs.output_dir") is None:
        name, project = name or flag_value("name"), project or flag_value("project")
    save = flag_value("save", True) if save is None else save
    new_runs.set_dirs(hypes, hypes_fname, name, project, save, runs_dir)
    cfg.summary = cfg.summary and bool(flag_value("summary", True))


def set_gpus_to_use(gpus: str | None = None) -> None:
    """Set ``CUDA_VISIBLE_DEVICES`` to ``gpus``, or the script's flag ``--gpus``, or ``TV_USE_GPUS``."""
    environment.set_gpus_to_use(flag_value("gpus") if gpus is None else gpus)


def download(url: str, dest_directory: PathLike) -> str:
    """Fetch a file under its own name, unless it is there already, and give its path."""
    name = PurePosixPath(unquote(urlsplit(url).path).replace("\\", "/")).name
    if name in ("", ".."):
        raise UserError("The link to download does not end in a file's name.")
    return str(fetch(url, Path(dest_directory, name)))

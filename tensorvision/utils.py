"""The names of ``utils.py`` in TensorVision/TensorVision (MIT licence), for users' scripts and plug-ins."""

from __future__ import annotations

from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from tensorvision.errors import UserError
from tensorvision.frame.environment import cfg, set_gpus_to_use
from tensorvision.frame.plugins import add_paths_to_sys as _add_paths_to_sys
from tensorvision.frame.plugins import load_modules_from_hypes, load_plugins
from tensorvision.frame.runs import set_dirs
from tensorvision.frame.segmentation import (
    fast_overlay,
    get_color2class,
    load_labeled_files_json,
    load_segmentation_mask,
    overlay_segmentation,
    soft_overlay_segmentation,
)
from tensorvision.frame.stored_runs import load_hypes_from_logdir, load_modules_from_logdir
from tensorvision.reporting import print_eval_dict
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


def download(url: str, dest_directory: PathLike) -> str:
    """Fetch a file under its own name, unless it is there already, and give its path."""
    name = PurePosixPath(unquote(urlsplit(url).path).replace("\\", "/")).name
    if name in ("", ".."):
        raise UserError("The link to download does not end in a file's name.")
    return str(fetch(url, Path(dest_directory, name)))

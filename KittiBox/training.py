"""What ``train.py`` does, as a function."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from KittiBox import demonstration
from KittiBox.paths import runs_folder_if_set
from tensorvision.errors import UserError
from tensorvision.hypes import as_path, lookup
from tensorvision.runs.environment import folder_from
from tensorvision.runs.new_runs import default_folder, new_hypes
from tensorvision.support.files import PathLike
from tensorvision.train import start_run

logger = logging.getLogger(__name__)


def train(
    hypes_file: PathLike = "hypes/kittiBox.json",
    changes: Mapping[str, Any] | None = None,
    name: str | None = None,
    project: str | None = None,
    save: bool = True,
    trust_code: bool = False,
) -> Path:
    """Train as a hypes file with ``changes`` says, and give the run's folder.

    If the default data folder is absent and no data were named, the run is the demonstration.
    """
    changes = changes or {}
    hypes = new_hypes(hypes_file, changes, name, project, save, runs_folder_if_set(), trust_code=trust_code)
    base_path, data_dir = hypes["dirs"]["base_path"], Path(hypes["dirs"]["data_dir"])
    stock_list = lookup(hypes, "data.train_file") == "KittiBox/train.txt"
    if data_dir.is_dir() or as_path(lookup(hypes, "data.train_file", "")).is_absolute():
        return start_run(hypes)
    if folder_from("TV_DIR_DATA") or data_dir != default_folder("DATA", base_path) or not stock_list:
        raise UserError(
            f"{data_dir}: there is no such data folder (it comes from TV_DIR_DATA or dirs.data_dir)"
        )
    runs = runs_folder_if_set() or default_folder("RUNS", base_path)
    run = start_run(demonstration.prepare(data_dir, runs, changes, name, project))
    logger.info("That was the demonstration. Its detections are drawn in %s", run / "val_images")
    return run

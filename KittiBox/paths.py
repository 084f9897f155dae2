"""Where KittiBox's scripts look for runs and data."""

from pathlib import Path

from KittiBox.pretrained import SHIPPED_MODEL
from tensorvision.errors import UserError
from tensorvision.runs.environment import folder_from
from tensorvision.runs.new_runs import default_folder

PRETRAINED_RUN = "KittiBox_pretrained"
SHIPPED_NAME = "pretrained"  # what --init calls the weights that come with the project


def runs_folder_if_set() -> Path | None:
    """``KittiBox`` within ``TV_DIR_RUNS``, if that is set."""
    runs = folder_from("TV_DIR_RUNS")
    return runs / "KittiBox" if runs else None


def default_detector() -> Path:
    """The original's published run if the runs folder has it, and else the weights that come with the project."""
    run = (runs_folder_if_set() or default_folder("RUNS")) / PRETRAINED_RUN
    return run if run.is_dir() else SHIPPED_MODEL


def named_run(name: str | None) -> Path:
    """A run in the runs folder; by default the original's published one."""
    run = (runs_folder_if_set() or default_folder("RUNS")) / (name or PRETRAINED_RUN)
    if not run.is_dir():
        raise UserError(f"{run}: there is no such run; train one with train.py, and name it with --logdir")
    return run

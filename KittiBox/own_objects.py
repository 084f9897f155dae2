"""What ``train.py --data`` does: from a labelled set to the hypes of a run, or on with the run that it began."""

import logging
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from KittiBox import dataset, fitted_hypes
from KittiBox.evals.explanation import explain_run
from KittiBox.paths import runs_folder_if_set
from KittiBox.settings import KEYS
from tensorvision.annotations.datasets import find_part, read_labels
from tensorvision.annotations.labels import Problems
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import list_checkpoints
from tensorvision.hypes import Hypes, as_path, check_keys, key_names, lookup, merge, read_hypes
from tensorvision.runs import fine_tuning, stored_runs, trust
from tensorvision.runs.new_runs import FILES_DIR, new_hypes
from tensorvision.runs.plugins import BUNDLED, TENSORVISION_KEYS
from tensorvision.support.files import PathLike
from tensorvision.train import continue_training, start_run
from tensorvision.training.loop import owning
from tensorvision.training.validation import BEST_DIR

TEMPLATE = BUNDLED / "hypes" / "own_objects.json"
HELD_OUT_SHARE, MOST_HELD_OUT = 0.15, 300
_NET_KEYS = ("arch.blocks", "pyramid_channels", "region_size")

logger = logging.getLogger(__name__)


def train_on(
    data: PathLike,
    changes: Mapping[str, Any] | None = None,
    name: str | None = None,
    project: str | None = None,
    save: bool = True,
    trust_code: bool = False,
) -> Path:
    """Train a detector for a labelled set of any format, and give the run's folder.

    ``changes`` to the hypes override what follows from the set. If their ``dirs.output_dir`` holds a run, it goes on.
    """
    given: Hypes = {}
    merge(given, changes or {})
    parts = _parts(Path(os.path.abspath(as_path(data))), given)
    folder = Path(lookup(given, "dirs.output_dir", ""))
    if lookup(given, "dirs.output_dir") and (folder / FILES_DIR / "hypes.json").is_file():
        if list_checkpoints(folder):
            _go_on(folder, parts, given, trust_code)
            _explain(folder, trust_code)
            return folder
        if not (folder / BEST_DIR).exists() and all(map(trust.is_stock, folder.glob(f"{FILES_DIR}/*.py"))):
            with owning(folder):  # it was killed before its first checkpoint, and holds nothing to lose
                shutil.rmtree(folder / FILES_DIR)
    hypes = new_hypes(TEMPLATE, _fitted(parts, given), name, project, save, runs_folder_if_set())
    folder = start_run(hypes)
    _explain(folder, trust_code)
    logger.info("To detect: kittibox-detect PHOTO --logdir %s", folder / BEST_DIR)
    return folder


def _explain(folder: Path, trust_code: bool) -> None:
    if current_cluster().is_chief:
        explain_run(folder, trust_code)


def _parts(data: Path, given: Hypes) -> Hypes:
    """The hypes' ``data`` section. Without a validation part, it has the training part twice."""
    format = lookup(given, "data.format")
    training, validation = (find_part(data, split, format) for split in ("train", "val"))
    assert training
    return {"train_file": str(training.path), "val_file": str((validation or training).path)} | (
        {} if validation or lookup(given, "data.val_file") else {"hold_out": HELD_OUT_SHARE}
    )


def _fitted(parts: Hypes, given: Hypes) -> Hypes:
    """The changes to the template. Each choice takes into account what the user has given."""
    chosen: Hypes = {"data": dict(parts)} | _net_of(lookup(given, "solver.init_from"))

    def so_far() -> Hypes:
        merge(chosen, given)
        hypes = new_hypes(TEMPLATE, chosen)
        check_keys(hypes, KEYS)
        return hypes

    labelled = read_labels(dataset.part_of(so_far(), "train"), Problems())
    chosen["classes"] = fitted_hypes.classes_of(labelled)
    if not chosen["classes"]:
        raise UserError(f"{parts['train_file']}: holds no boxes")
    dataset.require_examples(so_far(), frames := labelled.images)
    if "hold_out" in parts:
        chosen["data"]["hold_out"] = min(HELD_OUT_SHARE, MOST_HELD_OUT / len(frames))
    merge(chosen, fitted_hypes.fitted_size(frames, chosen["classes"]))
    merge(chosen, fitted_hypes.fitted_batches(frames, so_far()))
    check_keys(hypes := so_far(), {"solver.max_steps": TENSORVISION_KEYS["solver.max_steps"]})
    merge(chosen, fitted_hypes.fitted_mirror(frames, hypes))
    merge(chosen, fitted_hypes.fitted_logging(hypes["solver"]["max_steps"]))
    _log_choices(so_far())
    return chosen


def _net_of(start: str | None) -> Hypes:
    """A start that is a run with a stock encoder and the pyramid decoder keeps its net."""
    if start is None or (prefix := fine_tuning.find_start(as_path(start))).suffix == ".onnx":
        return {}
    run = stored_runs.find_run(prefix)
    stored = stored_runs.stored_hypes(run, stored_runs.files_dir_of(run))
    if not stored.get("pyramid_channels") or not (encoder := stored_runs.stock_plugin(stored, "arch")):
        raise UserError(
            f"{start}: --data starts only from a stock encoder with the pyramid decoder; use --hypes"
        )
    net = _only(stored, _NET_KEYS)
    return net | {"model": {"architecture_file": f"../encoder/{encoder.name}"}}


def _only(hypes: Hypes, keys: Iterable[str]) -> Hypes:
    """Hypes that have just these dotted keys."""
    part: Hypes = {}
    for key in keys:
        section, _, leaf = key.rpartition(".")
        (part.setdefault(section, {}) if section else part)[leaf] = lookup(hypes, key)
    return part


def _log_choices(hypes: Hypes) -> None:
    logger.info("The classes are %s.", ", ".join(hypes["classes"]))
    logger.info(
        "The net sees each image at about %d x %d pixels, and trains on batches of %d crops for %d steps.",
        *(lookup(hypes, key) for key in ("image_width", "image_height", "batch_size", "solver.max_steps")),
    )
    if share := lookup(hypes, "data.hold_out"):
        logger.info("The set has no validation part, so %.0f%% of its images are held out.", 100 * share)


def _go_on(folder: Path, parts: Hypes, given: Hypes, trust_code: bool) -> None:
    """Continue a run, with those of the given settings that are new. Its data may have moved, but not be other data."""
    stored, wanted = read_hypes(folder / FILES_DIR / "hypes.json"), {"data": dict(parts)}
    wanted["data"].pop("hold_out", None)
    merge(wanted, given)
    del wanted["dirs"]["output_dir"]
    if start := lookup(wanted, "solver.init_from"):
        wanted["solver"]["init_from"] = str(fine_tuning.find_start(as_path(start)).resolve())
    if not lookup(given, "data.val_file") and wanted["data"]["train_file"] == lookup(
        stored, "data.train_file"
    ):
        del wanted["data"]["val_file"]  # an earlier --val holds
    new = [key for key in key_names(wanted) if lookup(wanted, key) != lookup(stored, key)]
    has_moved = not Path(stored["dirs"]["data_dir"], lookup(stored, "data.train_file", "")).exists()
    for key in {"classes", "data.train_file"}.intersection(new) - (
        {"data.train_file"} if has_moved else set()
    ):
        raise UserError(
            f"{folder}: holds a run whose {key} is {lookup(stored, key, 'another')}. "
            f"Name another --model-dir; with --init {folder}, it starts from these weights"
        )
    if lookup(wanted, "data.val_file") not in (None, wanted["data"]["train_file"]) and lookup(
        stored, "data.hold_out"
    ):
        wanted["data"]["hold_out"], new = 0, [*new, "data.hold_out"]
    continue_training(folder, _only(wanted, new), trust_code)

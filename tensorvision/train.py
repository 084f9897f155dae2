"""Starting and continuing a run. Follows ``train.py`` of TensorVision/TensorVision (MIT licence)."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensorvision import core
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.feeding import supervised
from tensorvision.frame import fine_tuning, plugins, runs, stored_runs
from tensorvision.frame.loop import run_training
from tensorvision.frame.plugins import Modules
from tensorvision.frame.runs import initialize_training_folder
from tensorvision.frame.smoothing import ExpoSmoother, MedianSmoother
from tensorvision.graphs.checkpoints import find_checkpoint, restore
from tensorvision.graphs.walk import ancestors
from tensorvision.hypes import Hypes, as_path, lookup, seed_of
from tensorvision.support.files import PathLike, folder_lock
from tensorvision.support.log_files import close_log_files, create_filewrite_handler
from tensorvision.tf1 import new_graph, tf, writing

__all__ = [
    "ExpoSmoother",
    "MedianSmoother",
    "continue_training",
    "do_training",
    "initialize_training_folder",
    "maybe_download_and_extract",
    "run_training",
    "start_run",
]

logger = logging.getLogger(__name__)


def maybe_download_and_extract(hypes: Hypes) -> None:
    """Call the input plug-in's function of this name, if it has one."""
    plugins.call_hooks(plugins.load_modules_from_hypes(hypes), "maybe_download_and_extract", hypes)


def start_run(hypes: Hypes) -> Path:
    """Check the hypes (after ``set_dirs``) and the data, make the run's folder, and train. Returns the folder."""
    modules = plugins.load_modules_from_hypes(hypes)
    plugins.check_hypes(hypes, modules)
    plugins.call_hooks(modules, "maybe_download_and_extract", hypes)
    plugins.call_hooks(modules, "check_data", hypes)
    if current_cluster().is_chief:
        if source := lookup(hypes, "solver.init_from"):
            hypes["solver"]["init_from"] = str(find_checkpoint(as_path(source)).resolve())
        initialize_training_folder(hypes)
        logger.info("The run's folder is %s", hypes["dirs"]["output_dir"])
    try:
        _begin(hypes, modules)
    finally:
        close_log_files(hypes["dirs"]["output_dir"])
    return Path(hypes["dirs"]["output_dir"])


def do_training(hypes: Hypes) -> None:
    """Train from step 0, in the folder that ``initialize_training_folder`` has made."""
    modules = plugins.load_modules_from_hypes(hypes)
    plugins.check_hypes(hypes, modules)
    plugins.call_hooks(modules, "check_data", hypes)
    _begin(hypes, modules)


def continue_training(
    logdir: PathLike, changes: Mapping[str, Any] | None = None, trust_code: bool = False
) -> None:
    """Go on after a run's latest checkpoint, with the run's own hypes and plug-in copies.

    ``changes``, such as a higher ``solver.max_steps``, are merged into the run's hypes for good.
    """
    folder = stored_runs.find_run(logdir)
    cluster = current_cluster()
    with _lock(folder):
        # The other workers need only the run's model_files.
        prefix = _latest_checkpoint(logdir, folder) if cluster.is_chief else None
        hypes, modules = stored_runs.open_run(folder, changes, trust_code=trust_code)
        plugins.check_hypes(hypes, modules)
        start_step = int(cluster.from_chief(np.array([core.step_of(prefix) + 1 if prefix else 0]))[0])
        if start_step >= hypes["solver"]["max_steps"]:
            logger.info("%s has done all its steps. Raise solver.max_steps with --mod to go on.", folder)
            return
        plugins.call_hooks(modules, "check_data", hypes)

        def fill(_: dict[str, Any], sess: tf.Session) -> None:
            logger.info("Continuing from %s", prefix)
            restore(sess, str(prefix))
            if changes:  # only now is it known that they fit the checkpoint
                runs.write_hypes(hypes, folder / runs.FILES_DIR)

        if cluster.is_chief:
            create_filewrite_handler(folder / "output.log", mode="a")
        try:
            _train(hypes, modules, fill, start_step)
        finally:
            close_log_files(folder)


def _latest_checkpoint(logdir: PathLike, folder: Path) -> Path:
    prefix = find_checkpoint(folder)
    if find_checkpoint(Path(logdir).expanduser()).resolve() != prefix:
        raise UserError(f"{logdir}: a run goes on from its latest checkpoint; start a new run with --init")
    return prefix


def _lock(folder: PathLike) -> contextlib.AbstractContextManager[None]:
    """Only the chief writes, so only it keeps other runs out."""
    return folder_lock(folder) if current_cluster().is_chief else contextlib.nullcontext()


def _require_averaging(train_op: tf.Operation) -> None:
    if current_cluster().size > 1 and not any(op.type == "CollectiveReduceV2" for op in ancestors(train_op)):
        raise UserError(
            "With TF_CONFIG, the solver plug-in must pass its gradients through "
            "tensorvision.distributed.current_cluster().average."
        )


def _begin(hypes: Hypes, modules: Modules) -> None:
    source = lookup(hypes, "solver.init_from")
    with _lock(hypes["dirs"]["output_dir"]):
        _train(
            hypes, modules, functools.partial(fine_tuning.start_from, as_path(source)) if source else None, 0
        )


def _train(
    hypes: Hypes, modules: Modules, fill: Callable[[dict[str, Any], tf.Session], None] | None, start_step: int
) -> None:
    with plugins.missing_keys_named(), new_graph(), current_cluster().session() as sess:
        tf.set_random_seed(seed_of(hypes))
        with tf.name_scope("Queues"):
            queue = modules["input"].create_queues(hypes, "train")
        tv_graph = core.build_training_graph(hypes, queue, modules)
        _require_averaging(tv_graph["train_op"])
        tv_sess = core.start_tv_session(hypes, functools.partial(fill, tv_graph) if fill else None)
        try:
            with tf.variable_scope("", reuse=True, auxiliary_name_scope=False):
                tv_graph["image_pl"], tv_graph["inf_out"] = core.build_single_image_graph(hypes, modules)
            with supervised(
                sess, queue, lambda: modules["input"].start_enqueuing_threads(hypes, queue, "train", sess)
            ):
                run_training(hypes, modules, tv_graph, tv_sess, start_step)
        finally:
            tv_sess["coord"].request_stop()
            tv_sess["coord"].join(tv_sess["threads"])
            if tv_sess["writer"] is not None:
                with writing(hypes["dirs"]["output_dir"]):
                    tv_sess["writer"].close()

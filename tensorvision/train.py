"""Starting and continuing a run. Follows ``train.py`` of TensorVision/TensorVision (MIT licence)."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensorvision import core, reporting
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.feeding import supervised
from tensorvision.graphs.checkpoints import find_checkpoint, restore
from tensorvision.graphs.walk import ancestors
from tensorvision.hypes import Hypes, as_path, lookup, seed_of, storable, unread_changes
from tensorvision.runs import fine_tuning, new_runs, plugins, stored_runs, trust
from tensorvision.runs.environment import log_unset_variables
from tensorvision.runs.hooks import hooks_of
from tensorvision.runs.identity import validation_identity
from tensorvision.runs.plugins import Modules
from tensorvision.runs.run_folders import fill_folder, initialize_training_folder, reserving, write_hypes
from tensorvision.runs.smoothing import ExpoSmoother, MedianSmoother
from tensorvision.runs.task import Feeding, PluginTask, store_of
from tensorvision.support.files import PathLike
from tensorvision.support.log_files import close_log_files, create_filewrite_handler, logging_to_a_later_file
from tensorvision.tf1 import new_graph, tf
from tensorvision.training.event_writer import flush_events, write_scalars
from tensorvision.training.loop import owning, resume_point, run_loop
from tensorvision.training.validation import was_validated

__all__ = [
    "ExpoSmoother",
    "MedianSmoother",
    "_print_eval_dict",
    "_write_eval_dict_to_summary",
    "_write_images_to_disk",
    "_write_images_to_summary",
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
    with logging_to_a_later_file() as start_log, contextlib.ExitStack() as stack:
        modules = plugins.load_modules_from_hypes(hypes)
        plugins.check_hypes(hypes, modules)
        current_cluster().join()
        plugins.call_hooks(modules, "maybe_download_and_extract", hypes)
        if current_cluster().is_chief and (source := lookup(hypes, "solver.init_from")):
            hypes["solver"]["init_from"] = str(fine_tuning.find_start(as_path(source)).resolve())
        stored = storable(hypes)  # before plug-ins keep their own things in them
        plugins.call_hooks(modules, "check_data", hypes)

        folder = Path(hypes["dirs"]["output_dir"])
        if current_cluster().is_chief:
            folder = stack.enter_context(reserving(stored))
        new_runs.point_at(hypes, folder)

        def fill(tv_graph: dict[str, Any], sess: tf.Session) -> None:
            _start_weights(hypes, tv_graph, sess)
            fill_folder(stored)  # only now is it known that the run can start
            stack.callback(close_log_files, folder)
            start_log(folder / "output.log")
            logger.info("The run's folder is %s", folder)

        with owning(folder):
            _train(hypes, modules, fill, 0)
    return folder


def do_training(hypes: Hypes) -> None:
    """Train from step 0, in the folder that ``initialize_training_folder`` has made."""
    modules = plugins.load_modules_from_hypes(hypes)
    plugins.check_hypes(hypes, modules)
    with owning(folder := hypes["dirs"]["output_dir"]):
        if current_cluster().is_chief and store_of(hypes).present():
            raise UserError(f"{folder}: already holds checkpoints; use continue_training, or another folder")
        plugins.call_hooks(modules, "check_data", hypes)
        _train(hypes, modules, functools.partial(_start_weights, hypes), 0)


def continue_training(
    logdir: PathLike, changes: Mapping[str, Any] | None = None, trust_code: bool = False
) -> None:
    """Go on after a run's latest checkpoint, with the run's own hypes and plug-in copies.

    ``changes``, such as a higher ``solver.max_steps``, are merged into the run's hypes for good. Plug-ins that are
    neither stock ones nor from a run trained here need ``trust_code``.
    """
    folder, cluster = stored_runs.find_run(logdir), current_cluster()
    if stored_runs.is_multinet(folder):
        raise UserError(
            f"{folder}: is a MultiNet run, whose other tasks would be lost; "
            "start a new run from its detector with --init"
        )
    stored_runs.refuse_links_out(folder, folder)
    hypes, modules = stored_runs.open_run(folder, changes, trust_code=trust_code)
    plugins.check_hypes(hypes, modules)
    stored = storable(hypes)  # before plug-ins keep their own things in them
    with owning(folder), contextlib.ExitStack() as stack:
        if cluster.is_chief:
            create_filewrite_handler(folder / "output.log", mode="a")
            stack.callback(close_log_files, folder)
        # The other workers need only the run's model_files.
        prefix, done = resume_point(store_of(hypes))
        if cluster.is_chief:
            _require_latest(Path(logdir).expanduser(), folder, prefix)
        plugins.call_hooks(modules, "check_data", hypes)
        unfinished = cluster.is_chief and not was_validated(folder, done, validation_identity(hypes, modules))
        if done >= hypes["solver"]["max_steps"] and not cluster.any(unfinished):
            logger.info("%s has done all its steps. Raise solver.max_steps with --mod to go on.", folder)
            return

        def fill(_: dict[str, Any], sess: tf.Session) -> None:
            logger.info("Continuing from %s", prefix)
            restore(sess, str(prefix))
            if changes:  # only now is it known that they fit the checkpoint
                write_hypes(stored, folder / new_runs.FILES_DIR)

        _train(hypes, modules, fill, done)


def run_training(
    hypes: Hypes,
    modules: Modules,
    tv_graph: dict[str, Any],
    tv_sess: dict[str, Any],
    start_step: int = 0,
    feeding: Feeding = contextlib.nullcontext,
) -> None:
    """Train from ``start_step`` to the last step, logging, saving and evaluating as the hypes say.

    ``tv_graph`` is ``build_training_graph``'s dict, with ``image_pl`` and ``inf_out`` added, and ``tv_sess`` is
    ``start_tv_session``'s. ``feeding``, which the original lacks, runs the input's threads if the caller does not.
    """
    log_unset_variables()
    task, store = PluginTask(hypes, modules, tv_graph, tv_sess, feeding), store_of(hypes)
    run_loop(task, store, hooks_of(task, store, tv_sess), tv_sess["writer"], start_step)


# Scripts with a training loop of their own, such as MultiNet's, call these four by the original's names.


def _print_eval_dict(eval_names: Iterable[str], eval_results: Iterable[float], prefix: str = "") -> None:
    reporting.print_in_one_line(eval_names, eval_results, prefix)


def _write_eval_dict_to_summary(
    eval_dict: Iterable[tuple[str, float]], tag: str, summary_writer: tf.summary.FileWriter, global_step: int
) -> None:
    write_scalars(summary_writer, tag, eval_dict, global_step)
    flush_events(summary_writer)


def _write_images_to_summary(
    images: Iterable[tuple[str, np.ndarray]], summary_writer: tf.summary.FileWriter, step: int
) -> None:
    reporting.write_first_picture(images, summary_writer, step)


def _write_images_to_disk(hypes: Hypes, images: Iterable[tuple[str, np.ndarray]], step: int) -> None:
    reporting.save_pictures_of_step(hypes, images, step)


def _require_latest(given: Path, folder: Path, latest: Path | None) -> None:
    if latest is None:
        raise UserError(f"{folder}: holds no checkpoint to go on from")
    if given.resolve() != folder and find_checkpoint(given).resolve() != latest:
        raise UserError(f"{given}: a run goes on from its latest checkpoint; start a new run with --init")


def _require_averaging(train_op: tf.Operation) -> None:
    if current_cluster().size > 1 and not any(op.type == "CollectiveReduceV2" for op in ancestors(train_op)):
        raise UserError(
            "With TF_CONFIG, the solver plug-in must pass its gradients through "
            "tensorvision.distributed.current_cluster().average."
        )


def _require_changes_read(hypes: Hypes, modules: Modules) -> None:
    """Once the graph is built, refuse a key that the user has just changed and that nothing has read.

    A plug-in of the user's own may read a key that nobody declares at any later time, so such a key then passes.
    """
    modules["solver"].get_learning_rate(hypes, 0)
    declared = plugins.declared_keys(modules)
    for key in unread_changes(hypes):
        if key in declared or all(trust.is_stock(Path(str(module.__file__))) for module in modules.values()):
            raise UserError(f"The change of {key} would have no effect: with these hypes, nothing reads it.")


def _start_weights(hypes: Hypes, tv_graph: dict[str, Any], sess: tf.Session) -> None:
    if source := lookup(hypes, "solver.init_from"):
        fine_tuning.start_from(as_path(source), tv_graph, sess)
    else:
        core.initialize_as_the_hypes_say(hypes, sess)


def _train(
    hypes: Hypes, modules: Modules, fill: Callable[[dict[str, Any], tf.Session], None], done: int
) -> None:
    current_cluster().barrier()  # one of them may have been fetching data
    with plugins.missing_keys_named(), new_graph(), current_cluster().session() as sess:
        tf.set_random_seed(seed_of(hypes))
        with tf.name_scope("Queues"):
            queue = modules["input"].create_queues(hypes, "train")
        tv_graph = core.build_training_graph(hypes, queue, modules)
        _require_averaging(tv_graph["train_op"])
        if unread_changes(hypes):
            _require_changes_read(hypes, modules)
        tv_sess = core.start_tv_session(hypes, functools.partial(fill, tv_graph))
        try:
            with tf.variable_scope("", reuse=True, auxiliary_name_scope=False):
                tv_graph["image_pl"], tv_graph["inf_out"] = core.build_single_image_graph(hypes, modules)
            start_threads = functools.partial(
                modules["input"].start_enqueuing_threads, hypes, queue, "train", sess
            )
            run_training(
                hypes, modules, tv_graph, tv_sess, done, lambda: supervised(sess, queue, start_threads)
            )
        finally:
            tv_sess["coord"].request_stop()
            tv_sess["coord"].join(tv_sess["threads"])

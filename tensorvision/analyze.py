"""Loading and evaluating a trained run. Follows ``analyze.py`` of TensorVision/TensorVision (MIT licence)."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorvision import core
from tensorvision.graphs.checkpoints import find_checkpoint, restore
from tensorvision.graphs.walk import variables_behind
from tensorvision.hypes import Hypes
from tensorvision.reporting import Figures, print_eval_dict, save_pictures
from tensorvision.runs import new_runs, plugins
from tensorvision.runs.segmentation import (
    get_accuracy,
    get_class_distribution,
    get_color_distribution,
    get_confusion_matrix,
    get_f_score,
    get_frequency_weighted_iou,
    get_mean_accuracy,
    get_mean_iou,
    get_precision,
    get_recall,
    merge_cms,
)
from tensorvision.runs.stored_runs import find_run, open_run, refuse_links_out
from tensorvision.support.files import PathLike
from tensorvision.support.log_files import close_log_files, create_filewrite_handler
from tensorvision.tf1 import new_graph, session_config, tf

__all__ = [
    "LoadedRun",
    "analyze_run",
    "do_analyze",
    "get_accuracy",
    "get_class_distribution",
    "get_color_distribution",
    "get_confusion_matrix",
    "get_f_score",
    "get_frequency_weighted_iou",
    "get_mean_accuracy",
    "get_mean_iou",
    "get_precision",
    "get_recall",
    "load_run",
    "merge_cms",
]

logger = logging.getLogger(__name__)


@dataclass
class LoadedRun:
    """A run's inference graph, in a session of its own. As a context manager it closes the session."""

    hypes: Hypes
    modules: plugins.Modules
    checkpoint: Path
    sess: tf.Session
    image_pl: tf.Tensor  # one height x width x 3 image
    inf_out: Any  # the decoder's output

    def analysis_folder(self) -> Path:
        """Where evaluations write."""
        run = Path(self.hypes["dirs"]["output_dir"])
        refuse_links_out(run, run / "analyse")
        return run / "analyse"

    def __enter__(self) -> LoadedRun:
        return self

    def __exit__(self, *_: object) -> None:
        self.sess.close()


def load_run(
    path: PathLike,
    base_path: PathLike | None = None,
    changes: Mapping[str, Any] | None = None,
    trust_code: bool = False,
) -> LoadedRun:
    """Build a run's inference graph and restore the variables that it reads.

    Args:
        path: The run's folder (for its latest checkpoint), its ``best`` folder, or one of its checkpoints.
        base_path: Replaces ``dirs.base_path``, from which the hypes' ``path`` folders start.
        changes: Merged into the run's hypes, for this session only.
        trust_code: Execute the run's plug-ins even if they are neither stock ones nor from a run trained here.
    """
    folder, prefix = find_run(path), find_checkpoint(path)
    hypes, modules = open_run(folder, changes, base_path, trust_code)
    with new_graph():
        image_pl, inf_out = core.build_single_image_graph(hypes, modules)
        sess = tf.Session(config=session_config())
        logger.info("Loading %s", prefix)
        restore(sess, prefix, variables_behind(inf_out))
    return LoadedRun(hypes, modules, prefix, sess, image_pl, inf_out)


def analyze_run(run: LoadedRun) -> Figures:
    """Run the ``eval`` plug-in. Its log, its pictures and its own files go into ``analyse/``.

    The run may still be training, and evaluating into its own folder.
    """
    folder = run.analysis_folder()
    hypes = run.hypes | {"dirs": dict(run.hypes["dirs"])}
    new_runs.point_at(hypes, folder)
    create_filewrite_handler(folder / "output.log")
    try:
        logger.info("Evaluating %s", run.checkpoint)
        with run.sess.graph.as_default(), run.sess.as_default():
            figures, pictures = run.modules["eval"].evaluate(hypes, run.sess, run.image_pl, run.inf_out)
        figures = list(figures)
        print_eval_dict(figures)
        save_pictures(folder / "images", pictures or [])
    finally:
        close_log_files(folder)
    return figures


def do_analyze(logdir: PathLike, base_path: PathLike | None = None, trust_code: bool = False) -> Figures:
    """Load a run (see ``load_run``), evaluate it (see ``analyze_run``), and return its figures."""
    with load_run(logdir, base_path, trust_code=trust_code) as run:
        return analyze_run(run)

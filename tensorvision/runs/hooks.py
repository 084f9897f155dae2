"""What hangs on the steps of a plug-in task: the log, the summaries, and the evaluation with its pictures."""

import logging
from typing import Any

from tensorvision.hypes import lookup
from tensorvision.reporting import Pictures, Reporter
from tensorvision.runs.identity import validation_identity
from tensorvision.runs.plugins import call_hooks
from tensorvision.runs.task import PluginTask
from tensorvision.schedule import DISPLAY, WRITE
from tensorvision.training.devices import gpus_of
from tensorvision.training.loop import Hook, Losses
from tensorvision.training.store import CheckpointStore
from tensorvision.training.time_left import TimeLeft
from tensorvision.training.validation import Figures, Validation

logger = logging.getLogger(__name__)


def hooks_of(task: PluginTask, store: CheckpointStore, tv_sess: dict[str, Any]) -> list[Hook]:
    hypes, schedule, reporter = task.hypes, task.schedule, Reporter(task.hypes, tv_sess["writer"])
    evaluation = _Evaluation(task, reporter)
    validation = Validation(
        task,
        store,
        evaluation.measure,
        evaluation.report,
        lambda done: schedule.is_due(done - 1, schedule.eval_iter),
        lookup(hypes, "logging.keep_best"),
        validation_identity(hypes, task.modules),
    )

    def after_timing(seconds_left: float) -> None:
        if not gpus_of(task.sess):
            call_hooks(task.modules, "after_timing", hypes, seconds_left)

    log = _Log(task, reporter, tv_sess["summary_op"])
    return [log, TimeLeft(task.total_steps, after_timing), validation, evaluation]


class _Log(Hook):
    def __init__(self, task: PluginTask, reporter: Reporter, summary_op: Any) -> None:
        self._task, self._reporter = task, reporter
        self._summary_ops = [] if summary_op is None else [summary_op]

    def before_training(self, done: int) -> None:
        logger.info("Training from step %d of %d.", done, self._task.total_steps)

    def after_step(self, done: int, losses: Losses) -> None:
        task, reporter, step, loss = self._task, self._reporter, done - 1, losses["total_loss"]
        reporter.count_step(task.seconds)
        purposes = task.schedule.purposes(step)
        figures: dict[str, Figures] = {}
        summaries: list[bytes] = []
        if DISPLAY in purposes:
            reporter.status(step, loss, task.rate)
            figures = reporter.batch_figures(self._on_a_further_batch([])[0], log=True)
        if WRITE in purposes:
            named, summaries = self._on_a_further_batch(self._summary_ops)
            figures = figures or reporter.batch_figures(named, log=False)
        if step % task.schedule.write_iter == 0:
            reporter.write(step, loss, task.rate, figures, summaries[0] if summaries else None)

    def _on_a_further_batch(self, extras: list[Any]) -> tuple[Figures, list[bytes]]:
        graph = self._task.graph
        eval_list = graph["eval_list"] or []
        # Fetching the image makes sure that exactly one batch is taken, whatever the figures depend on.
        fetches = [[tensor for _, tensor in eval_list], extras, graph.get("image", [])]
        values, extra_values, _ = self._task.sess.run(fetches, self._task.next_feed())
        return [(name, value) for (name, _), value in zip(eval_list, values, strict=True)], extra_values


class _Evaluation(Hook):
    def __init__(self, task: PluginTask, reporter: Reporter) -> None:
        self._task, self._reporter = task, reporter
        self._pictures: Pictures | None = None

    def measure(self) -> Figures:
        task = self._task
        logger.info("Evaluating.")
        figures, self._pictures = task.modules["eval"].evaluate(
            task.hypes, task.sess, task.graph["image_pl"], task.graph["inf_out"]
        )
        return list(figures)

    def report(self, done: int, figures: Figures) -> None:
        self._reporter.evaluation(done - 1, figures, self._pictures)

    def after_saving(self, done: int) -> None:
        if self._task.schedule.is_due(done - 1, self._task.schedule.image_iter):
            self._reporter.save_latest_pictures(done - 1)

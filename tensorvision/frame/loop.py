"""The training loop: each step's update, and what the schedule hangs on it."""

from __future__ import annotations

import logging
import math
import re
from time import perf_counter
from typing import Any

import numpy as np

from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.frame.feature_cache import FeatureCache
from tensorvision.frame.plugins import Modules
from tensorvision.frame.run_checkpoints import RunCheckpoints
from tensorvision.graphs.randomness import SeededRandomOps
from tensorvision.hypes import Hypes, lookup, seed_of
from tensorvision.reporting import Figures, Reporter
from tensorvision.schedule import DISPLAY, WRITE, Schedule
from tensorvision.support.console import progress
from tensorvision.tf1 import python_cause, tf
from tensorvision.training.event_writer import histogram_met_non_finite, mark_start
from tensorvision.training.interrupt import deferred_interrupt, termination_as_interrupt

# How an op complains of a NaN that became an index before it reached the loss.
_NAN_AS_INDEX = re.compile(r"= -\d+ is not in \[")

logger = logging.getLogger(__name__)


class _Diverged(Exception):
    pass


def run_training(
    hypes: Hypes, modules: Modules, tv_graph: dict[str, Any], tv_sess: dict[str, Any], start_step: int = 0
) -> None:
    """Train from ``start_step`` to the last step, logging, saving and evaluating as the hypes say.

    ``tv_graph`` is ``build_training_graph``'s dict, with ``image_pl`` and ``inf_out`` added, and ``tv_sess`` is
    ``start_tv_session``'s. Whatever stops the run, its progress is saved, unless it has diverged.
    """
    if tv_sess["writer"] is not None:
        mark_start(tv_sess["writer"], start_step)
    loop = _Loop(hypes, modules, tv_graph, tv_sess)
    try:
        with termination_as_interrupt(), current_cluster().peer_failures():
            loop.run(start_step)
    except (_Diverged, tf.errors.InvalidArgumentError) as error:
        if not isinstance(error, _Diverged) and not (
            histogram_met_non_finite(error) or _NAN_AS_INDEX.search(error.message)
        ):
            raise
        cause = str(error) if isinstance(error, _Diverged) else "the net's outputs are not finite"
        good = loop.checkpoints.reject() if current_cluster().is_chief else "with the chief"
        raise UserError(
            f"Training diverged at step {loop.step}: {cause}. Lower the learning rate. "
            + (f"The last good checkpoint is {good}." if good else "There is no good checkpoint yet.")
        ) from error
    except tf.errors.UnknownError as error:  # a Python op, such as one that saves a picture, has raised
        raise UserError(f"Step {loop.step} failed: {python_cause(error.message)}") from error
    except (KeyboardInterrupt, tf.errors.OutOfRangeError):
        if loop.unsaved is not None:
            loop.save(loop.unsaved)
            logger.info(
                "Stopped after step %d. To go on: tv-continue --logdir %s",
                loop.step,
                hypes["dirs"]["output_dir"],
            )
        raise


class _Loop:
    def __init__(
        self, hypes: Hypes, modules: Modules, tv_graph: dict[str, Any], tv_sess: dict[str, Any]
    ) -> None:
        self._hypes, self._modules, self._graph = hypes, modules, tv_graph
        self._sess, self._summary_op = tv_sess["sess"], tv_sess["summary_op"]
        self._schedule = Schedule.of(hypes)
        self._cluster = current_cluster()
        self._reporter = Reporter(hypes, tv_sess["writer"])
        self._random = SeededRandomOps(tv_graph["train_op"], seed_of(hypes))
        self._cache = (
            FeatureCache(hypes, modules, tv_graph) if lookup(hypes, "solver.freeze_encoder") else None
        )
        with tf.name_scope("Health"):
            self._weights_are_finite = tf.reduce_all(
                [tf.reduce_all(tf.is_finite(v)) for v in tf.trainable_variables()]
            )
        self.checkpoints = RunCheckpoints(hypes, self._sess, tv_sess["saver"])
        self.step = 0
        self.unsaved: int | None = None  # the last step done, if no checkpoint holds it

    def run(self, start_step: int) -> None:
        schedule = self._schedule
        logger.info("Training from step %d of %d.", start_step, schedule.max_steps)
        steps = range(start_step, schedule.max_steps)
        for step in progress(
            steps, "Training", schedule.max_steps, initial=start_step, unit="step", disable=None
        ):
            with deferred_interrupt() as stop:
                self.step = step
                loss, rate = self._update(step)
                if self._cluster.any(stop.is_set()):
                    stop.set()
                if not self._cluster.is_chief:
                    continue
                self.unsaved = step
                self.checkpoints.confirm()
                if not stop.is_set():
                    self._report(step, loss, rate)
                if schedule.is_due(step, schedule.save_iter):
                    self.save(step)
            if schedule.is_due(step, schedule.eval_iter):
                self._evaluate(step)
            if schedule.is_due(step, schedule.image_iter):
                self._reporter.save_latest_pictures(step)
        self.checkpoints.confirm()
        self._cluster.barrier()

    def save(self, step: int) -> None:
        if not self._sess.run(self._weights_are_finite):
            raise _Diverged("the weights are not finite")
        self.checkpoints.save(step)
        self.unsaved = None

    def _next_batch(self) -> dict[tf.Tensor, np.ndarray]:
        """The feed for a batch. It is empty if the graph is to take one from the queue itself."""
        return self._cache.next_batch(self._sess) if self._cache else {}

    def _update(self, step: int) -> tuple[float, float]:
        started = perf_counter()
        rate = self._modules["solver"].get_learning_rate(self._hypes, step)
        feed = (
            {self._graph["learning_rate"]: rate}
            | self._random.feed(step, self._cluster.index)
            | self._next_batch()
        )
        terms = {
            name: term
            for name, term in self._graph["losses"].items()
            if tf.is_tensor(term) and term.shape.rank == 0
        }
        _, loss, values = self._sess.run(
            [self._graph["train_op"], self._graph["losses"]["total_loss"], terms], feed
        )
        if not math.isfinite(loss):
            raise _Diverged(", ".join(f"{name} = {value:g}" for name, value in values.items()))
        self._reporter.count_step(perf_counter() - started)
        return float(loss), rate

    def _report(self, step: int, loss: float, rate: float) -> None:
        purposes = self._schedule.purposes(step)
        eval_list = self._graph["eval_list"] or []
        # Fetching the image makes sure that exactly one batch is taken, whatever the figures depend on.
        fetches = [[tensor for _, tensor in eval_list], self._graph.get("image", [])]
        feed = {self._graph["learning_rate"]: rate}
        figures: dict[str, Figures] = {}
        summaries = None
        if DISPLAY in purposes:
            self._reporter.status(step, loss, rate)
            values, _ = self._sess.run(fetches, feed | self._next_batch())
            figures = self._reporter.batch_figures(_named(eval_list, values), log=True)
        if WRITE in purposes:
            wanted = [] if self._summary_op is None else [self._summary_op]
            values, _, *merged = self._sess.run(fetches + wanted, feed | self._next_batch())
            figures = figures or self._reporter.batch_figures(_named(eval_list, values), log=False)
            summaries = merged[0] if merged else None
        if step % self._schedule.write_iter == 0:
            self._reporter.write(step, loss, rate, figures, summaries)

    def _evaluate(self, step: int) -> None:
        logger.info("Evaluating after step %d.", step)
        evaluate = self._modules["eval"].evaluate
        figures, pictures = evaluate(self._hypes, self._sess, self._graph["image_pl"], self._graph["inf_out"])
        figures = list(figures)
        self._reporter.evaluation(step, figures, pictures)
        self.checkpoints.keep_if_best(step, figures)


def _named(eval_list: list[tuple[str, tf.Tensor]], values: list[float]) -> Figures:
    return [(name, value) for (name, _), value in zip(eval_list, values, strict=True)]

"""The plug-ins' graph as a task for the training loop, and where its checkpoints go."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from tensorvision.core import step_of
from tensorvision.distributed import current_cluster
from tensorvision.graphs.randomness import SeededRandomOps
from tensorvision.hypes import Hypes, lookup, seed_of
from tensorvision.runs.environment import cfg
from tensorvision.runs.feature_cache import FeatureCache
from tensorvision.runs.identity import run_identity
from tensorvision.runs.plugins import Modules
from tensorvision.schedule import Schedule
from tensorvision.tf1 import tf
from tensorvision.training.loop import Losses
from tensorvision.training.store import CheckpointStore

Feeding = Callable[[], contextlib.AbstractContextManager[None]]


class StepNames:
    """``model.ckpt-<step>``, by the number of the last step made."""

    stem = "model.ckpt"

    def name(self, done: int) -> str:
        return f"{self.stem}-{done - 1}"

    def steps_in(self, prefix: Path) -> int:
        return step_of(prefix) + 1

    def is_stopgap(self, prefix: Path) -> bool:
        return False


def store_of(hypes: Hypes) -> CheckpointStore:
    hours = lookup(hypes, "solver.keep_checkpoint_every_n_hours")
    return CheckpointStore(Path(hypes["dirs"]["output_dir"]), StepNames(), cfg.max_to_keep, hours)


class PluginTask:
    """``rate`` and ``seconds`` are those of the last step."""

    name, counts_from = "Training", 0

    def __init__(
        self,
        hypes: Hypes,
        modules: Modules,
        tv_graph: dict[str, Any],
        tv_sess: dict[str, Any],
        feeding: Feeding,
    ) -> None:
        self.hypes, self.modules, self.graph, self._feeding = hypes, modules, tv_graph, feeding
        self.sess, self.saver, self.counter = tv_sess["sess"], tv_sess["saver"], tv_graph["global_step"]
        self.schedule = Schedule.of(hypes)
        self.total_steps = self.schedule.max_steps
        self.how_to_go_on = f"To go on: tv-continue --logdir {hypes['dirs']['output_dir']}"
        self.rate = self.seconds = 0.0
        self._random = SeededRandomOps(tv_graph["train_op"], seed_of(hypes))
        self._cache = (
            FeatureCache(hypes, modules, tv_graph) if lookup(hypes, "solver.freeze_encoder") else None
        )
        self._terms = {
            name: term
            for name, term in tv_graph["losses"].items()
            if name == "total_loss" or (tf.is_tensor(term) and term.shape.rank == 0)
        }

    def identity(self) -> dict[str, object]:
        return run_identity(self.hypes, self.modules)

    def feeding(self) -> contextlib.AbstractContextManager[None]:
        return self._feeding()

    def next_feed(self) -> dict[tf.Tensor, np.ndarray | float]:
        """The rate, and a batch unless the graph is to take one from the queue itself."""
        return {
            self.graph["learning_rate"]: self.rate,
            **(self._cache.next_batch(self.sess) if self._cache else {}),
        }

    def step(self, number: int) -> Losses:
        started = perf_counter()
        self.rate = self.modules["solver"].get_learning_rate(self.hypes, number)
        feed = self.next_feed() | self._random.feed(number, current_cluster().index)
        _, losses = self.sess.run([self.graph["train_op"], self._terms], feed)
        self.seconds = perf_counter() - started
        return {name: float(value) for name, value in losses.items()}

    def health(self) -> Losses:
        """Trying the weights would take a batch that belongs to the next step, so that step is their trial."""
        return {}

    def saves_after(self, done: int) -> bool:
        return self.schedule.is_due(done - 1, self.schedule.save_iter)

"""From raw data to trained nets: one stage, or the whole cascade."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from prepare_data.pipeline import Preparation
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.support.files import folder_lock
from train_models.mtcnn_model import NET_FACTORIES
from train_models.nets.defaults import DEFAULTS, LOG_DIR, MODEL_DIR, SEED
from train_models.train import checkpoint_to_resume, train
from train_models.training.epoch_checkpoints import saved_checkpoints
from train_models.training.recipe import Recipe
from train_models.weights import find_weights

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    """What is None is as it was in the run that goes on, or else has the net's default."""

    model_dir: Path = MODEL_DIR
    log_dir: Path = LOG_DIR
    epochs: dict[str, int] = field(default_factory=dict)
    display: int | None = None
    lr: float | None = None
    seed: int | None = None
    init: str | None = None
    histogram_interval: int | None = None
    color_distort: bool | None = None

    def prefix(self, net: str) -> Path:
        return self.model_dir / f"{net}_landmark" / net

    def end_epoch(self, net: str) -> int:
        return self.epochs.get(net, DEFAULTS[net].epochs)

    def settings(self, net: str, earlier: Recipe | None) -> tuple[int, float, bool]:
        """The seed, the rate, and whether to distort colours."""
        seed, lr, distort = (
            (earlier.seed, earlier.base_lr, earlier.color_distort)
            if earlier
            else (SEED, DEFAULTS[net].lr, False)
        )
        return (
            seed if self.seed is None else self.seed,
            self.lr or lr,
            distort if self.color_distort is None else self.color_distort,
        )


def _records(net: str, preparation: Preparation) -> Path:
    """The chief prepares first, so that workers which share its folder find the work done."""
    cluster = current_cluster()
    if cluster.is_chief:
        records = preparation.records(net)
    cluster.barrier()
    return records if cluster.is_chief else preparation.records(net)


def _train(net: str, records: Path, options: Options, earlier: Recipe | None, resume: bool) -> None:
    seed, lr, color_distort = options.settings(net, earlier)
    train(
        NET_FACTORIES[net],
        options.prefix(net),
        options.end_epoch(net),
        records,
        options.display or DEFAULTS[net].display,
        lr,
        log_dir=options.log_dir,
        seed=seed,
        resume=resume,
        init=options.init,
        histogram_interval=options.histogram_interval,
        color_distort=color_distort,
    )


def train_stage(net: str, preparation: Preparation, options: Options, resume: bool = False) -> None:
    """Prepare what the net's records lack, then train it."""
    # Both can fail, and should before hours of preparation.
    checkpoint_to_resume(options.prefix(net), resume)
    if options.init:
        find_weights(options.init, net)
    miners = [str(options.model_dir), *filter(None, [options.init])]
    records = _records(net, replace(preparation, default_weights=miners))
    _train(net, records, options, Recipe.read(options.prefix(net).parent) if resume else None, resume)


def train_cascade(preparation: Preparation, options: Options, nets: Sequence[str] = tuple(DEFAULTS)) -> None:
    """Train each net on what those before it detect. A step is redone only if its inputs or settings changed."""
    for net in nets:
        folder = options.prefix(net).parent
        if saved_checkpoints(options.prefix(net)) and Recipe.read(folder) is None:
            raise UserError(f"{folder}: holds weights that were trained elsewhere; name another --model-dir")
        if options.init:
            find_weights(options.init, net)
    preparation = replace(preparation, weights="", default_weights=[str(options.model_dir)])
    for net in nets:
        records = _records(net, preparation)
        earlier = Recipe.read(options.prefix(net).parent)
        if earlier and current_cluster().is_chief:
            _set_aside_if_outdated(net, records, options, earlier)
        _train(net, records, options, earlier, resume=True)


def _set_aside_if_outdated(net: str, records: Path, options: Options, earlier: Recipe) -> None:
    folder, saved = options.prefix(net).parent, saved_checkpoints(options.prefix(net))
    if not saved:
        return
    recipe = Recipe.of(net, records, *options.settings(net, earlier), options.init)
    changes = [change for change in recipe.changes_from(earlier) if options.init or change != "init"]
    epoch, _, beyond = saved[-1].name.removeprefix(f"{net}-").partition("+")
    if net in options.epochs and int(epoch) + bool(beyond) > options.epochs[net]:
        changes.append("epochs")
    if changes:
        places = (
            options.model_dir / "superseded" / f"{folder.name}-{number}" for number in itertools.count(1)
        )
        place = next(place for place in places if not place.exists())
        place.parent.mkdir(exist_ok=True)
        with folder_lock(folder):
            pass  # Only to refuse while another run trains there: an open lock file could not be moved everywhere.
        folder.rename(place)
        logger.info(
            f"{net} has other {' and '.join(changes)} now, so it is trained anew. Its old weights are in {place}"
        )

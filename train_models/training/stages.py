"""From raw data to trained nets: one stage, or the whole cascade."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from prepare_data.pipeline import Preparation
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.training.loop import owning
from train_models.mtcnn_model import NET_FACTORIES
from train_models.nets.defaults import DEFAULTS, SEED
from train_models.train import refuse_to_overwrite, train
from train_models.training.checkpoint_names import epochs_begun, store_at
from train_models.training.options import NetSettings, Options
from train_models.training.recipe import Recipe
from train_models.weights import find_weights, load_weights

logger = logging.getLogger(__name__)


def train_stage(net: str, preparation: Preparation, options: Options, resume: bool = False) -> None:
    """Prepare what the net's records lack, then train it."""
    with owning(options.model_dir), owning(options.prefix(net).parent):
        if not resume:
            refuse_to_overwrite(options.prefix(net))
        settings = options.remembered(net) if resume else options.given(net)
        _check_start(net, options, settings)
        if _has_another_start(net, options):
            raise UserError(
                f"{options.prefix(net).parent}: did not start from {options.init}, so --init would have no effect "
                "on --resume; leave it out, or name another --model-dir"
            )
        miners = [str(options.model_dir), *filter(None, [settings.start])]
        records = _records(net, replace(preparation, default_weights=miners), settings)
        if current_cluster().is_chief:
            options.remember({net: settings})
        _train(net, records, options, _filled_in(net, options, settings, resume))


def train_cascade(preparation: Preparation, options: Options, nets: Sequence[str] = tuple(DEFAULTS)) -> None:
    """Train each net on what those before it detect. A step is redone only if its inputs or settings changed."""
    with owning(options.model_dir):
        settings = {net: options.remembered(net) for net in nets}
        for net in nets:
            folder = options.prefix(net).parent
            if store_at(options.prefix(net)).present() and Recipe.read(folder) is None:
                raise UserError(
                    f"{folder}: holds weights that were trained elsewhere; name another --model-dir"
                )
            _check_start(net, options, settings[net])
        if current_cluster().is_chief:
            options.remember(settings)
        preparation = replace(preparation, weights="", default_weights=[str(options.model_dir)])
        for net in nets:
            records = _records(net, preparation, settings[net])
            filled = _filled_in(net, options, settings[net], resume=True)
            with owning(options.prefix(net).parent):
                if current_cluster().is_chief and (changes := _changes(net, records, options, filled)):
                    _check_start(net, options, settings[net], anew=True)
                    _set_aside(net, options, changes)
                current_cluster().barrier()
                _train(net, records, options, filled)


def _check_start(net: str, options: Options, settings: NetSettings, anew: bool = False) -> None:
    """Weights that are needed can be missing, which should be known before hours of preparation."""
    if settings.start and (anew or options.init or not store_at(options.prefix(net)).present()):
        find_weights(settings.start, net)


def _has_another_start(net: str, options: Options) -> bool:
    if options.init is None or not store_at(options.prefix(net)).present():
        return False
    earlier, start = Recipe.read(options.prefix(net).parent), options.given(net).start
    return earlier is None or earlier.init != (start and load_weights(start, net).digest())


def _records(net: str, preparation: Preparation, settings: NetSettings) -> Path:
    """The chief prepares first, so that workers which share its folder find the work done."""
    cluster = current_cluster()
    if settings.seed is not None:
        preparation = replace(preparation, seed=settings.seed)
    if cluster.is_chief:
        records = preparation.records(net)
    cluster.barrier()
    if not cluster.is_chief:
        records = preparation.records(net)
    cluster.barrier()
    return records


def _filled_in(net: str, options: Options, settings: NetSettings, resume: bool) -> NetSettings:
    earlier = Recipe.read(options.prefix(net).parent) if resume else None
    defaults = NetSettings(
        DEFAULTS[net].epochs, DEFAULTS[net].lr, earlier.seed if earlier else SEED, None, False
    )
    return settings.over(defaults)


def _train(net: str, records: Path, options: Options, settings: NetSettings) -> None:
    assert settings.epochs and settings.lr and settings.seed is not None
    train(
        NET_FACTORIES[net],
        options.prefix(net),
        settings.epochs,
        records,
        options.display or DEFAULTS[net].display,
        settings.lr,
        log_dir=options.log_dir,
        seed=settings.seed,
        resume=True,
        init=settings.start,
        histogram_interval=options.histogram_interval,
        color_distort=bool(settings.color_distort),
    )


def _changes(net: str, records: Path, options: Options, settings: NetSettings) -> list[str]:
    """What the net's stored weights were trained with, and is different now."""
    latest, earlier = store_at(options.prefix(net)).latest(), Recipe.read(options.prefix(net).parent)
    if latest is None or earlier is None:
        return []
    assert settings.lr and settings.seed is not None
    recipe = Recipe.of(net, records, settings.seed, settings.lr, bool(settings.color_distort), None)
    changes = replace(recipe, init=earlier.init).changes_from(earlier)
    has_fewer_epochs = net in options.epochs and epochs_begun(latest) > options.epochs[net]
    return changes + ["init"] * _has_another_start(net, options) + ["epochs"] * has_fewer_epochs


def _set_aside(net: str, options: Options, changes: list[str]) -> None:
    folder = options.prefix(net).parent
    places = (options.model_dir / "superseded" / f"{folder.name}-{number}" for number in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.mkdir(parents=True)
    # The folder itself stays, with its lock. Its record goes last, so that a kill leaves the rest known as outdated.
    for path in sorted(folder.glob("[!.]*"), key=lambda path: path.name == "training.json"):
        path.rename(place / path.name)
    logger.info(
        "%s has other %s now, so it is trained anew. Its old weights are in %s",
        net,
        " and ".join(changes),
        place,
    )

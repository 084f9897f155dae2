"""From raw data to trained nets: one stage, or the whole cascade."""

import functools
import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from Detection.settings import NETS
from prepare_data.mining import Miner
from prepare_data.pipeline import Preparation
from prepare_data.steps import MissingInput
from tensorvision.annotations import holdout
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.training.loop import owning
from train_models.mtcnn_model import NET_FACTORIES
from train_models.nets.defaults import DEFAULTS, FRESH, MOST_IMAGES_FOR_FRESH_SAMPLES, SEED
from train_models.nets.net_weights import NetWeights
from train_models.train import refuse_to_overwrite
from train_models.training import model_folder
from train_models.training.checkpoint_names import epochs_begun, store_at
from train_models.training.course import Course, RecordCourse
from train_models.training.fresh_course import FreshCourse
from train_models.training.material import Material, whole_images
from train_models.training.net_run import NetRun, stored_start
from train_models.training.net_validation import NetValidation, ValidationSet
from train_models.training.options import NetSettings, Options
from train_models.training.recipe import Recipe
from train_models.weights import find_weights, load_weights, settings_of

logger = logging.getLogger(__name__)


def train_stage(net: str, preparation: Preparation, options: Options, resume: bool = False) -> None:
    """Prepare what the net needs, train it, and make the model folder a whole detector."""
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
        command = _Command.of(replace(preparation, default_weights=miners), options, {net: settings})
        command.run_of(net, command.preparation).train()
        command.finish([*filter(None, [preparation.weights, settings.start])])


def train_cascade(preparation: Preparation, options: Options, nets: Sequence[str] = NETS) -> None:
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
        command = _Command.of(replace(preparation, weights=""), options, settings)
        for net in nets:
            miners = {
                each: model_folder.trained_place(options, each, bool(command.validation)) for each in nets
            }
            with owning(options.prefix(net).parent):
                run = command.run_of(net, command.preparation.mined_by(miners))
                if current_cluster().is_chief and (changes := _changes(run, options)):
                    _check_start(net, options, settings[net], anew=True)
                    _set_aside(net, options, changes)
                current_cluster().barrier()
                run.train()
        command.finish([*filter(None, [settings[nets[0]].start])])


@dataclass(frozen=True)
class _Command:
    """What the nets of one command share: the images, their validation part and the settings."""

    preparation: Preparation
    options: Options
    settings: Mapping[str, NetSettings]

    @classmethod
    def of(cls, preparation: Preparation, options: Options, asked: Mapping[str, NetSettings]) -> "_Command":
        first = next(iter(asked.values()))
        preparation = replace(
            preparation,
            seed=preparation.seed if first.seed is None else first.seed,
            val=first.val or holdout.AUTOMATIC,
            swaps=first.mirror,
            fixed_stretch=first.stretch or _stretch_of_others(asked, preparation, options),
        )
        if first.val is None and not all(map(preparation.starts_from_images, asked)):
            preparation = replace(
                preparation, val=holdout.NOTHING
            )  # Ready samples may be of any of the images.
        settings = {net: _with_its_course(net, preparation, each) for net, each in asked.items()}
        if current_cluster().is_chief:
            options.remember(settings)
        return cls(preparation, options, settings)

    @functools.cached_property
    def validation(self) -> ValidationSet | None:
        images = whole_images(self.preparation.validation_images)
        if any(not label.ignored for image in images for label in image.labels):
            return ValidationSet(images, self.preparation.stretch)
        if self.preparation.val not in (holdout.AUTOMATIC, holdout.NOTHING):
            raise UserError(f"{self.preparation.val}: has no box to validate on")
        logger.info("There are no validation images, so the latest weights are taken as they are.")
        return None

    @functools.cached_property
    def _material(self) -> Material:
        return Material(self.preparation)

    def run_of(self, net: str, preparation: Preparation) -> NetRun:
        options, settings, prefix = self.options, self.settings[net], self.options.prefix(net)
        recipe = Recipe.read(prefix.parent) if store_at(prefix).present() else None
        seed = settings.seed if settings.seed is not None else recipe.seed if recipe else SEED
        validation = self.validation
        if settings.fresh:
            earlier = _earlier_nets(net, preparation)
            start = stored_start(prefix) if recipe and options.init is None else None
            course: Course = FreshCourse(
                net,
                self._material,
                prefix.parent,
                earlier,
                start or (load_weights(settings.start, net) if settings.start else None),
                seed=seed,
                steps=settings.steps,
                epochs=settings.epochs,
                swaps=settings.mirror,
            )
            rate = FRESH[net].tuning_lr if settings.start else FRESH[net].lr
        else:
            records = _records(net, preparation)
            course = RecordCourse(
                net, records, settings.epochs or DEFAULTS[net].epochs, seed, settings.mirror
            )
            rate = DEFAULTS[net].lr
            try:
                earlier = _earlier_nets(net, preparation) if validation else []
            except MissingInput:
                logger.info("%s is not validated, since the nets before it are not at hand.", net)
                earlier, validation = [], None
        if current_cluster().is_chief:
            model_folder.note_stretch(options, self.preparation.stretch)
        return NetRun(
            NET_FACTORIES[net],
            prefix,
            course,
            options.log_dir,
            seed,
            settings.lr or rate,
            options.display or (FRESH if settings.fresh else DEFAULTS)[net].display,
            options.histogram_interval,
            settings.start,
            bool(settings.color_distort),
            settings.width or 1.0,
            NetValidation(validation, earlier) if validation else None,
        )

    def finish(self, sources: Sequence[str]) -> None:
        if current_cluster().is_chief:
            model_folder.finish(
                self.options, list(self.settings), sources, self.validation, self.preparation.stretch
            )


def _with_its_course(net: str, preparation: Preparation, settings: NetSettings) -> NetSettings:
    """A run that has begun keeps its kind of samples, unless `--steps` asks for fresh ones."""
    if settings.steps or settings.fresh:
        if not preparation.starts_from_images(net):
            raise UserError(f"Fresh samples for {net} need images and annotations; name them with --data")
        return replace(settings, fresh=True)
    if settings.fresh is None and settings.epochs is None and preparation.starts_from_images(net):
        is_small = len(preparation.boxes.images) <= MOST_IMAGES_FOR_FRESH_SAMPLES
        if is_small and not preparation.has_samples(net):
            return replace(settings, fresh=True)
        if is_small:
            logger.info(
                f"{net} trains on the samples in {preparation.work}. With --steps it would get fresh ones."
            )
    return replace(settings, fresh=False)


def _stretch_of_others(
    asked: Mapping[str, NetSettings], preparation: Preparation, options: Options
) -> float | None:
    """Nets that work together must see images alike, so those that are not trained now settle the stretch."""
    if any(store_at(options.prefix(net)).present() for net in NETS if net not in asked):
        return settings_of(options.model_dir).stretch
    lender = preparation.weights or next(iter(asked.values())).start
    return settings_of(lender).stretch if lender and len(asked) < len(NETS) else None


def _earlier_nets(net: str, preparation: Preparation) -> list[NetWeights]:
    if net == "PNet":
        return []
    miner = Miner.find(net, [preparation.weights] if preparation.weights else preparation.default_weights)
    return miner.nets()


def _check_start(net: str, options: Options, settings: NetSettings, anew: bool = False) -> None:
    """Weights that are needed can be missing, which should be known before hours of preparation."""
    if settings.start and (anew or options.init or not store_at(options.prefix(net)).present()):
        find_weights(settings.start, net)


def _has_another_start(net: str, options: Options) -> bool:
    if options.init is None or not store_at(options.prefix(net)).present():
        return False
    earlier, start = Recipe.read(options.prefix(net).parent), options.given(net).start
    return earlier is None or earlier.init != (start and load_weights(start, net).digest())


def _records(net: str, preparation: Preparation) -> Path:
    """The chief prepares first, so that workers which share its folder find the work done."""
    cluster = current_cluster()
    if cluster.is_chief:
        records = preparation.records(net)
    cluster.barrier()
    if not cluster.is_chief:
        records = preparation.records(net)
    cluster.barrier()
    return records


def _changes(run: NetRun, options: Options) -> list[str]:
    """What the net's stored weights were trained with, and is different now."""
    latest, earlier = store_at(run.prefix).latest(), Recipe.read(run.prefix.parent)
    if latest is None or earlier is None:
        return []
    has_fewer_epochs = run.net in options.epochs and epochs_begun(latest) > options.epochs[run.net]
    changes = run.recipe(earlier.init).changes_from(earlier)
    return changes + ["init"] * _has_another_start(run.net, options) + ["epochs"] * has_fewer_epochs


def _set_aside(net: str, options: Options, changes: list[str]) -> None:
    folder = options.prefix(net).parent
    places = (options.model_dir / "superseded" / f"{folder.name}-{number}" for number in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.mkdir(parents=True)
    model_folder.forget(options, net)
    # The folder itself stays, with its lock. Its record goes last, so that a kill leaves the rest known as outdated.
    for path in sorted(folder.glob("[!.]*"), key=lambda path: path.name == "training.json"):
        path.rename(place / path.name)
    logger.info(
        f"{net} has other {' and '.join(changes)} now, so it is trained anew. Its old weights are in {place}"
    )

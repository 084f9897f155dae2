"""Decides what a training command will do with each net, and raises its refusals. Nothing here writes."""

import contextlib
import enum
import functools
import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from Detection.settings import NETS
from prepare_data.mining import Miner
from prepare_data.pipeline import Preparation
from prepare_data.samples import mirror_order
from prepare_data.steps import MissingInput
from tensorvision.annotations import holdout
from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.support.files import PathLike
from tensorvision.training.validation import was_validated
from train_models import MTCNN_config
from train_models.nets import detector_settings
from train_models.nets.architectures import ARCHITECTURES, Architecture
from train_models.nets.checkpoint_weights import NoCheckpoint
from train_models.nets.detector_settings import DetectorSettings, trained_checkpoints
from train_models.nets.net_weights import NetWeights
from train_models.nets.published_weights import PUBLISHED
from train_models.training.checkpoint_names import epochs_begun, store_at
from train_models.training.configuration import Configuration, IfTrained, NetConfig, has_other_trained_nets
from train_models.training.offline import OfflineSamples
from train_models.training.online import Dataset, OnlineSamples, whole_images
from train_models.training.schedule import Schedule, default_steps
from train_models.training.selection import NetValidation, ValidationSet
from train_models.training.stored import START_DIR, Recipe, net_folder, trained_weights
from train_models.weights import load_weights, settings_of, split_graph

logger = logging.getLogger(__name__)


class Action(enum.Enum):
    START = "start"
    RESUME = "resume"
    RETRAIN = "retrain"
    SKIP = "skip"


@dataclass(frozen=True)
class StoredRun:
    """A net's earlier training. `latest` is its newest whole checkpoint; if it has none, `fault` says why."""

    recipe: Recipe | None
    latest: Path | None = None
    done: int = 0
    architecture: Architecture | None = None
    fault: str = ""

    @classmethod
    def read(cls, config: NetConfig) -> StoredRun | None:
        store = store_at(config.prefix)
        if not (present := store.present()):
            return None
        if config.if_trained is IfTrained.REFUSE:
            raise UserError(
                f"{config.folder}: already holds {present[-1].name}; use --resume, or another --model-dir"
            )
        recipe = Recipe.read(config.folder)
        if config.if_trained is IfTrained.UPDATE and recipe is None:
            raise UserError(
                f"{config.folder}: holds weights that were trained elsewhere; name another --model-dir"
            )
        steps: dict[Path, int] = {}
        faults: list[UserError] = []
        for checkpoint in present:
            try:
                steps[checkpoint] = store.steps_in(checkpoint)
            except checkpoints.Damaged as damage:
                faults.append(damage)
        for checkpoint in sorted(steps, key=steps.__getitem__, reverse=True):
            try:
                return cls(
                    recipe, checkpoint, steps[checkpoint], load_weights(checkpoint, config.net).architecture
                )
            except UserError as damage:
                faults.append(damage)
        return cls(recipe, fault=str(faults[0]).partition(";")[0])


@dataclass(frozen=True, kw_only=True)
class NetPlan:
    """What is to be done with one net, and why.

    Attributes:
        start: The weights that it is fine-tuned from.
        samples: None while they wait for the earlier nets' training, or for their own preparation.
        has_new_miners: An earlier net, which mines its samples, is trained from the beginning.
    """

    config: NetConfig
    stored: StoredRun | None
    start: NetWeights | None
    samples: OfflineSamples | OnlineSamples | None = None
    validation: NetValidation | None = None
    has_new_miners: bool = False

    @classmethod
    def of(cls, config: NetConfig) -> NetPlan:
        """A run keeps the start that it has stored, unless this command names one."""
        stored, source = StoredRun.read(config), config.init
        if stored and "init" not in config.given and checkpoints.list_checkpoints(config.folder / START_DIR):
            source = config.folder / START_DIR
        return cls(config=config, stored=stored, start=load_weights(source, config.net) if source else None)

    @functools.cached_property
    def changes(self) -> list[str]:
        """What the stored weights were trained with, and is different now."""
        config, samples = self.config, self.samples
        if not (self.stored and (then := self.stored.recipe)):
            return []
        if config.online != then.online:
            return ["sampling"]
        has_changed = {
            "samples": self.has_new_miners or (samples and samples.digest != then.records),
            "mirror": samples and samples.settings.get("mirror") != then.more.get("mirror"),
            "seed": config.seed != then.seed,
            "lr": config.lr != then.base_lr,
            "color-distort": config.color_distort != then.color_distort,
            "init": self.has_another_start,
            "config": _graph_settings() != then.config,
            "width": config.width != then.more.get("width", 1),
            "steps": config.steps and config.steps != then.more["steps"],
            "epochs": "epochs" in config.given
            and self.stored.latest
            and epochs_begun(self.stored.latest) > config.epochs,
        }
        return [name for name, changed in has_changed.items() if changed]

    @property
    def has_another_start(self) -> bool:
        if not self.stored or not (self.start or "init" in self.config.given):
            return False
        return self.stored.recipe is None or self.stored.recipe.init != (self.start and self.start.digest())

    @property
    def continued(self) -> StoredRun | None:
        """The stored run, unless it is to be replaced."""
        return None if self.changes and self.config.if_trained is IfTrained.UPDATE else self.stored

    @functools.cached_property
    def action(self) -> Action:
        if not (run := self.continued):
            return Action.RETRAIN if self.stored else Action.START
        if self.samples is None or run.done < self.schedule.steps:
            return Action.RESUME
        if self.validation and not was_validated(self.config.folder, run.done, self.validation.identity):
            return Action.RESUME
        return Action.SKIP

    @functools.cached_property
    def schedule(self) -> Schedule:
        config, samples = self.config, self.samples
        if isinstance(samples, OfflineSamples):
            return Schedule.offline(config.net, config.lr, config.epochs, samples.count)
        assert samples is not None
        recipe = self.continued and self.continued.recipe
        steps = config.steps or (recipe and recipe.more.get("steps"))
        steps = steps or default_steps(config.net, samples.dataset.faces, self.start is not None)
        return Schedule.online(config.net, config.lr, steps)

    @property
    def architecture(self) -> Architecture:
        if self.continued and self.continued.architecture:
            return self.continued.architecture
        usual = self.start.architecture if self.start else ARCHITECTURES[self.config.net]
        return usual.resized(self.config.width, self.samples.points if self.samples else None)

    @property
    def recipe(self) -> Recipe:
        config, samples = self.config, self.samples
        assert samples is not None
        more = dict(samples.settings)
        if config.online:
            more["steps"] = self.schedule.steps
        if config.width != 1:
            more["width"] = config.width
        init = self.start.digest() if self.start else None
        if self.continued and self.continued.recipe:
            init = self.continued.recipe.init
        return Recipe(
            samples.digest, config.seed, config.lr, config.color_distort, init, _graph_settings(), more
        )

    def checked(self) -> NetPlan:
        """The plan itself, if it can be carried out."""
        config, run, architecture = self.config, self.continued, self.architecture
        if self.start and config.width != 1:
            raise UserError(
                f"--width would have no effect with --init {config.init}, whose widths are kept; "
                "give --width 1, or --init none"
            )
        if run and run.fault:
            raise UserError(f"{run.fault}. There is no whole checkpoint to go on from")
        if run and "init" in config.given and self.has_another_start:
            raise UserError(
                f"{config.folder}: did not start from {config.init or 'nothing'}, so --init would have no effect "
                "on --resume; leave it out, or name another --model-dir"
            )
        if run and "sampling" in self.changes and not config.online:
            raise UserError(
                f"{config.folder}: was trained on online samples, so it cannot go on for --epochs; give --steps, "
                "or name another --model-dir"
            )
        if run and self.samples and (points := self.samples.points) not in (None, architecture.landmarks):
            raise UserError(
                f"{run.latest}: gives {architecture.landmarks} landmarks, and the samples have {points}"
            )
        if not config.online and architecture.side != (side := ARCHITECTURES[config.net].side):
            raise UserError(
                f"This {config.net} takes crops of {architecture.side} pixels, and offline samples have {side}. "
                "With --steps it gets online ones of its own size"
            )
        return self

    def __str__(self) -> str:
        run, origin = self.continued, f"from {self.config.init}" if self.start else "from scratch"
        if run is None:
            why = f", since it has other {' and '.join(self.changes)} now" if self.stored else ""
            return f"{self.config.net}: {self.action.value} {origin}{why}"
        if self.samples is None:
            return f"{self.config.net}: resume after step {run.done:,}, or retrain if its samples come out otherwise"
        return (
            f"{self.config.net}: {self.action.value}, with {run.done:,} of {self.schedule.steps:,} steps done"
        )


def _graph_settings() -> dict[str, object]:
    return {**MTCNN_config.config, "LR_EPOCH": list(MTCNN_config.config.LR_EPOCH)}


class Plan:
    """What a whole command will do. Making it reads and checks all that the command needs.

    Attributes:
        settings: What the model folder is to remember.
        validation: The validation images, if there are any.
        nets: The plan of each net that is trained.
        others: The weights of the detector's other nets, as far as there are any.
        start_settings: The thresholds and the stretch with which the starting weights detect.
    """

    def __init__(self, configuration: Configuration) -> None:
        self.request, self.preparation = configuration.request, configuration.preparation
        self.settings = configuration.settings
        self.nets = {net: NetPlan.of(config).checked() for net, config in configuration.nets.items()}
        self.validation = _validation_set(self.preparation)
        if self.preparation.swaps:  # They are refused if they do not fit the landmarks.
            mirror_order(self.preparation.landmarks.points, self.preparation.swaps)
        is_online = any(config.online for config in configuration.nets.values())
        self._dataset = Dataset.read(self.preparation) if is_online else None
        for net in self.nets:
            self.nets[net] = self._as_far_as_known(net)
        self.others = {net: found for net in NETS if net not in self.nets and (found := self._other_net(net))}
        self.start_settings = self._start_settings()

    def _as_far_as_known(self, net: str) -> NetPlan:
        """A net's samples and validation depend on the earlier nets, which may be still to train."""
        plan, records = self.nets[net], self.preparation_of(net).ready_records
        earlier = {self.nets[each].action for each in itertools.takewhile(net.__ne__, self.nets)}
        if earlier <= {Action.SKIP}:
            plan = self.with_samples(plan, records)
        elif self.preparation.starts_from_images(net):
            plan = replace(plan, has_new_miners=bool(earlier & {Action.START, Action.RETRAIN}))
        elif folder := records(net):
            plan = replace(plan, samples=self._offline_samples(net, folder))
        if plan.action is Action.SKIP:
            load_weights(self.trained_weights(net), net)  # Damage is refused now, and not after hours.
        return plan.checked()

    def __str__(self) -> str:
        return "\n  ".join([f"The plan for {self.request.model_dir}:", *map(str, self.nets.values())])

    def trained_weights(self, net: str) -> Path:
        return trained_weights(net_folder(self.request.model_dir, net), self.validation is not None)

    def preparation_of(self, net: str) -> Preparation:
        """In a cascade the nets just trained mine the samples, and not those that the folder still detects with."""
        if self.request.is_cascade:
            return self.preparation.mined_by({each: self.trained_weights(each) for each in self.nets})
        return self.preparation

    def with_samples(self, plan: NetPlan, records: Callable[[str], Path | None]) -> NetPlan:
        """A net's plan once the earlier nets are final. `records` gives the folder of its offline samples."""
        net, samples = plan.config.net, plan.samples
        if self._dataset and plan.config.online:
            samples = OnlineSamples(net, plan.architecture.side, self._dataset, self._earlier_nets(net))
        elif samples is None and (folder := records(net)):
            samples = self._offline_samples(net, folder)
        validation = None
        if self.validation:
            with contextlib.suppress(MissingInput):  # Ready samples train without the earlier nets.
                validation = NetValidation(self.validation, self._earlier_nets(net))
        return replace(plan, samples=samples, validation=validation).checked()

    def _offline_samples(self, net: str, folder: Path) -> OfflineSamples:
        preparation = self.preparation
        swaps = preparation.mirror_swaps if preparation.starts_from_images(net) else preparation.swaps
        return OfflineSamples.open(folder, net, swaps)

    def _earlier_nets(self, net: str) -> list[NetWeights]:
        weights = self.request.weights
        return Miner.find(net, [weights] if weights else self.preparation_of(net).default_weights).nets()

    def _other_net(self, net: str) -> NetWeights | None:
        """The model folder's own, or else that of `--weights` or `--init`. Damaged weights are refused."""
        model_dir, first = self.request.model_dir, next(iter(self.nets.values())).config
        if net in DetectorSettings.read(model_dir).weights or trained_checkpoints(model_dir, net):
            return load_weights(model_dir, net)
        for source in filter(None, (self.request.weights, first.init)):
            is_miner = source == self.request.weights and NETS.index(net) < NETS.index(first.net)
            # A single file holds only the net that it was named for.
            if is_miner or source in PUBLISHED or split_graph(source)[0].is_dir():
                with contextlib.suppress(NoCheckpoint):
                    return load_weights(source, net)
        return None

    def _start_settings(self) -> DetectorSettings:
        first = next(iter(self.nets.values()))
        source, kept = first.config.init or self.request.weights, first.config.folder / START_DIR
        if first.stored and not first.has_another_start and (kept / detector_settings.FILE_NAME).is_file():
            source = kept
        elif first.start and has_other_trained_nets(self.request):
            source = self.request.model_dir
        return start_settings_of(source)


def start_settings_of(source: PathLike | None) -> DetectorSettings:
    settings = settings_of(source) if source else DetectorSettings()
    return DetectorSettings(settings.thresholds, stretch=settings.stretch)


def _validation_set(preparation: Preparation) -> ValidationSet | None:
    images = whole_images(preparation.validation_images)
    if any(not label.ignored for image in images for label in image.labels):
        return ValidationSet(images, preparation.stretch)
    if preparation.val not in (holdout.AUTOMATIC, holdout.FOR_TUNING, holdout.NOTHING):
        raise UserError(f"{preparation.val}: has no box to validate on")
    logger.info("There are no validation images, so the latest weights are taken as they are.")
    return None

"""Resolves a command into one configuration for each net: the defaults, then what is stored, then the flags."""

import enum
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from Detection.settings import NETS
from prepare_data.pipeline import Preparation
from tensorvision.annotations import holdout
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike
from train_models.nets.defaults import (
    DEFAULTS,
    LOG_DIR,
    MODEL_DIR,
    MOST_IMAGES_FOR_ONLINE_SCRIPTS,
    ONLINE,
    SEED,
)
from train_models.nets.detector_settings import trained_checkpoints
from train_models.training.stored import Recipe, Settings, net_folder, read_settings
from train_models.weights import settings_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Request:
    """A training command, as it was given.

    Attributes:
        flags: For each net that is to be trained, in order.
        is_cascade: Each net is trained behind those before it, and trained anew if it is out of date.
        resume, weights: For one net alone: whether it may go on, and the earlier nets that mine its samples.
    """

    faces: FaceSet
    flags: Mapping[str, Settings]
    is_cascade: bool = False
    resume: bool = False
    weights: str | None = None
    work: Path | None = None
    model_dir: Path = MODEL_DIR
    log_dir: Path = LOG_DIR
    display: int | None = None
    histogram_interval: int | None = None


class IfTrained(enum.Enum):
    """What to do with a net that already has checkpoints."""

    REFUSE = enum.auto()
    RESUME = enum.auto()  # Even with other data or settings.
    UPDATE = enum.auto()  # Resume, or retrain if the data or a setting has changed.


@dataclass(frozen=True, kw_only=True)
class NetConfig:
    """How one net is trained. `epochs` are for offline samples and `steps`, if named, for online ones.

    `given` are the names of the settings that this very command gave.
    """

    prefix: Path
    log_dir: Path
    if_trained: IfTrained
    lr: float
    epochs: int
    seed: int
    display: int
    histogram_interval: int
    online: bool = False
    steps: int | None = None
    init: PathLike | None = None
    color_distort: bool = False
    width: float = 1.0
    given: frozenset[str] = frozenset()

    @property
    def net(self) -> str:
        return self.prefix.name

    @property
    def folder(self) -> Path:
        return self.prefix.parent


@dataclass(frozen=True)
class Configuration:
    """A resolved command. `settings` are what the model folder is to remember of it."""

    request: Request
    preparation: Preparation
    settings: Mapping[str, Settings]
    nets: Mapping[str, NetConfig]


def resolve(request: Request) -> Configuration:
    stored = read_settings(request.model_dir)
    settings = dict(request.flags)
    if request.is_cascade or request.resume:
        for net, flags in request.flags.items():
            settings[net] = flags.over(stored.get(net) or _implied_settings(request.model_dir, net))
    preparation = _preparation(request, next(iter(settings.values())))
    for net, each in settings.items():
        settings[net] = replace(each, online=_samples_online(net, each, preparation, request.is_cascade))
    nets = {net: _net_config(net, each, request) for net, each in settings.items()}
    return Configuration(request, preparation, settings, nets)


def _implied_settings(model_dir: Path, net: str) -> Settings:
    """A net that was trained by `train`, or elsewhere, has no stored settings, and goes on as it began."""
    if not trained_checkpoints(model_dir, net):
        return Settings()
    begun = Settings(val=holdout.NOTHING, stretch=1.0, online=False)
    if recipe := Recipe.read(net_folder(model_dir, net)):
        lr = None if recipe.base_lr == DEFAULTS[net].lr else recipe.base_lr
        return replace(begun, lr=lr, color_distort=recipe.color_distort)
    return begun


def _preparation(request: Request, first: Settings) -> Preparation:
    """The nets of a command share their images, so the first one's settings say how those are read."""
    is_tuning = first.start and not first.holds_out_a_tenth
    preparation = Preparation(
        request.faces,
        request.work or request.faces.folder,
        seed=first.seed,
        weights="" if request.is_cascade else request.weights,
        default_weights=[str(request.model_dir), *filter(None, [first.start])],
        val=first.val or holdout.AUTOMATIC,
        swaps=first.mirror,
        fixed_stretch=first.stretch or _stretch_of_other_nets(request, first),
    )
    if first.val is None and not all(map(preparation.starts_from_images, request.flags)):
        return replace(preparation, val=holdout.NOTHING)  # Ready samples may be of any of the images.
    if is_tuning and preparation.val == holdout.AUTOMATIC:
        return replace(preparation, val=holdout.FOR_TUNING)
    return preparation


def has_other_trained_nets(request: Request) -> bool:
    return any(trained_checkpoints(request.model_dir, net) for net in NETS if net not in request.flags)


def _stretch_of_other_nets(request: Request, first: Settings) -> float | None:
    """Nets that work together must see images alike, so those that are not trained now settle the stretch."""
    if has_other_trained_nets(request):
        return settings_of(request.model_dir).stretch
    source = request.weights or first.start
    return settings_of(source).stretch if source and len(request.flags) < len(NETS) else None


def _samples_online(net: str, settings: Settings, preparation: Preparation, is_cascade: bool) -> bool:
    """`--steps` and `--epochs` say which it is. Without them, a run that has begun keeps its kind of samples."""
    has_images = preparation.starts_from_images(net)
    if settings.steps or settings.online:
        if not has_images:
            raise UserError(f"Online samples for {net} need images and annotations; name them with --data")
        return True
    if settings.epochs or settings.online is False or not has_images:
        return False
    if preparation.has_samples(net):
        logger.info(
            f"{net} trains on the samples in {preparation.work}. With --steps it would get online ones."
        )
        return False
    return is_cascade or len(preparation.boxes.images) <= MOST_IMAGES_FOR_ONLINE_SCRIPTS


def _net_config(net: str, settings: Settings, request: Request) -> NetConfig:
    folder, flags = net_folder(request.model_dir, net), request.flags[net]
    is_in_place = flags.start and Path(flags.start).resolve() == request.model_dir.resolve()
    if request.is_cascade or (is_in_place and not request.resume):
        if_trained = IfTrained.UPDATE
    else:
        if_trained = IfTrained.RESUME if request.resume else IfTrained.REFUSE
    usual = ONLINE[net] if settings.online else DEFAULTS[net]
    recipe = Recipe.read(folder) if trained_checkpoints(request.model_dir, net) else None
    display = request.display or usual.display
    return NetConfig(
        prefix=folder / net,
        log_dir=request.log_dir,
        if_trained=if_trained,
        lr=settings.lr or (ONLINE[net].tuning_lr if settings.online and settings.start else usual.lr),
        epochs=settings.epochs or DEFAULTS[net].epochs,
        seed=settings.seed if settings.seed is not None else recipe.seed if recipe else SEED,
        display=display,
        histogram_interval=request.histogram_interval or display,
        online=bool(settings.online),
        steps=settings.steps,
        init=settings.start,
        color_distort=bool(settings.color_distort),
        width=settings.width or 1.0,
        given=frozenset(name for name, value in asdict(flags).items() if value is not None),
    )

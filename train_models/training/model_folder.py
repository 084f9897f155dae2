"""Makes a model folder a whole detector: the nets that were not trained come along, and the choices are written."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from Detection.settings import NETS
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import list_checkpoints
from tensorvision.training.validation import BEST_DIR
from train_models.nets.detector_settings import THRESHOLDS, DetectorSettings, trained_checkpoints
from train_models.nets.net_weights import NetWeights
from train_models.training import outcome
from train_models.training.net_run import START_DIR, store_start, stored_start
from train_models.training.net_validation import ValidationSet
from train_models.training.options import Options
from train_models.weights import load_weights, settings_of

logger = logging.getLogger(__name__)


def trained_place(options: Options, net: str, is_validated: bool) -> Path:
    """The folder of the net's best checkpoint, or without validation of its latest."""
    folder = options.prefix(net).parent
    return folder / BEST_DIR if is_validated and list_checkpoints(folder / BEST_DIR) else folder


def weights_if_any(source: str | Path | None, net: str) -> NetWeights | None:
    try:
        return load_weights(source, net) if source else None
    except UserError:
        return None


def note_stretch(options: Options, stretch: float) -> None:
    """It is written before the training, so that a run which is stopped detects as it has learnt."""
    if (settings := DetectorSettings.read(options.model_dir)).stretch != stretch:
        replace(settings, stretch=stretch).write(options.model_dir)


def forget(options: Options, net: str) -> None:
    """Drop the choices that were made for a net whose weights are set aside."""
    settings = DetectorSettings.read(options.model_dir)
    if net in settings.weights:
        del settings.weights[net]
        settings.chosen_among.pop(net, None)
        replace(settings, thresholds=THRESHOLDS).write(options.model_dir)


def finish(
    options: Options,
    trained: Sequence[str],
    sources: Sequence[str],
    images: ValidationSet | None,
    stretch: float,
) -> None:
    """Put the detector together from the nets just `trained`, the folder's others, and those of the first source."""
    earlier = DetectorSettings.read(options.model_dir)
    places, nets = _places(options, earlier, trained, sources, images is not None)
    starts = [stored_start(options.prefix(net)) if net in trained else nets[net] for net in nets]
    source = settings_of(sources[-1]) if sources else DetectorSettings()
    thresholds = source.thresholds
    if images and set(trained) <= nets.keys():
        start = None if None in starts else [each for each in starts if each]
        is_first = not any(trained_checkpoints(options.model_dir, net) for net in nets if net not in trained)
        own = source if is_first else earlier
        chosen = outcome.choose(
            list(nets.values()), start, own.thresholds, images, replace(images, stretch=own.stretch)
        )
        if chosen is None:
            logger.info(
                "Training has not made the detector surely better on these images, so it keeps its starting weights. "
                "More validation images would tell smaller gains; --val none takes the trained weights as they are."
            )
            places |= {net: options.prefix(net).parent / START_DIR for net in trained}
            stretch = own.stretch
        thresholds = chosen or own.thresholds
    settings = DetectorSettings(
        thresholds,
        {net: place.relative_to(options.model_dir).as_posix() for net, place in places.items()},
        {net: trained_checkpoints(options.model_dir, net) for net in places},
        stretch,
    )
    if settings != earlier:
        settings.write(options.model_dir)


def _places(
    options: Options,
    earlier: DetectorSettings,
    trained: Sequence[str],
    sources: Sequence[str],
    is_validated: bool,
) -> tuple[dict[str, Path], Mapping[str, NetWeights]]:
    """The folder of each net that can be had, and the weights of those that make a cascade from PNet on."""
    places = {}
    for net in NETS:
        folder = options.prefix(net).parent
        if net in trained:
            places[net] = trained_place(options, net, is_validated)
        elif net in earlier.weights or list_checkpoints(folder):
            places[net] = options.model_dir / earlier.weights[net] if net in earlier.weights else folder
        elif lent := next(filter(None, (weights_if_any(source, net) for source in sources)), None):
            store_start(options.prefix(net), lent)
            places[net] = folder / START_DIR
    depth = next((number for number, net in enumerate(NETS) if net not in places), len(NETS))
    return places, {net: load_weights(places[net], net) for net in NETS[:depth]}

"""Trains one net from its records, following MTCNN-Tensorflow's `train_models/train.py` (MIT licence)."""

from dataclasses import replace
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.support.console import log_to_console
from tensorvision.support.files import PathLike
from tensorvision.training.loop import owning
from train_models.nets.architectures import ARCHITECTURES
from train_models.nets.defaults import LOG_DIR, SEED
from train_models.training.checkpoint_names import store_at
from train_models.training.configuration import IfTrained, NetConfig
from train_models.training.flipping import random_flip_images
from train_models.training.graph import NetFactory, image_color_distort, train_model
from train_models.training.offline import OfflineSamples
from train_models.training.plan import NetPlan, start_settings_of
from train_models.training.trainer import train_net

__all__ = ["image_color_distort", "random_flip_images", "train", "train_model"]


def train(
    net_factory: NetFactory,
    prefix: PathLike,
    end_epoch: int,
    base_dir: PathLike,
    display: int = 200,
    base_lr: float = 0.01,
    *,
    log_dir: PathLike = LOG_DIR,
    seed: int = SEED,
    resume: bool = False,
    init: PathLike | None = None,
    histogram_interval: int | None = None,
    color_distort: bool = False,
) -> None:
    """Train until `end_epoch`, saving `<prefix>-<epoch>` every second epoch, at the end, and on Ctrl-C.

    Args:
        net_factory: `P_Net`, `R_Net`, `O_Net`, or a function like them.
        prefix: Where checkpoints go. Its last part names the net: "PNet", "RNet" or "ONet".
        base_dir: The folder of the net's list and records.
        display: Steps between log lines.

    The original lacks these:
        log_dir: Events go to `<log_dir>/<Net>`.
        seed: Fixes the first weights, the order of the samples and their augmentation.
        resume: Go on from the newest checkpoint, if there is one. Otherwise having one is an error.
        init: Start from these weights, in their own generation: "paper", "2017", "2018", a folder or a checkpoint.
        histogram_interval: Steps between PNet's histograms (default: `display`).
        color_distort: Apply `image_color_distort` to each batch.
    """
    log_to_console()
    prefix, net = Path(prefix), Path(prefix).name
    if net not in ARCHITECTURES:
        raise UserError(f"{prefix}: must end in the net's name, one of {', '.join(ARCHITECTURES)}")
    samples = OfflineSamples.open(Path(base_dir), net)
    with owning(prefix.parent):
        config = NetConfig(
            prefix=prefix,
            log_dir=Path(log_dir),
            if_trained=IfTrained.RESUME if resume else IfTrained.REFUSE,
            lr=base_lr,
            epochs=end_epoch,
            seed=seed,
            display=display,
            histogram_interval=histogram_interval or display,
            init=None if store_at(prefix).present() else init,
            color_distort=color_distort,
        )
        plan = replace(NetPlan.of(config), samples=samples).checked()
        train_net(plan, net_factory, start_settings_of(config.init))

"""The command line of `train_{P,R,O}Net.py` and `train_cascade.py`."""

import argparse
import itertools
import logging
import os
import platform
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from Detection.settings import LARGEST_STRETCH, NETS
from prepare_data.gen_command import add_preparation_arguments, add_weights_argument, weights_setting
from tensorvision.annotations.arguments import DEFAULT_DATA, face_set_from
from tensorvision.support import scripting
from train_models.nets.defaults import DEFAULTS, LOG_DIR, MODEL_DIR
from train_models.nets.detector_settings import DetectorSettings

_DEMO = Path("demo")
_DEMO_EPOCHS = {"PNet": 14, "RNet": 8, "ONet": 6}
_DEMO_LR = 0.01
_MOST_WIDTH = 8

logger = logging.getLogger(__name__)


def _parse(nets: list[str], description: str | None) -> argparse.Namespace:
    def default(setting: str) -> str:
        return f"(default: {' '.join(str(getattr(DEFAULTS[net], setting)) for net in nets)})"

    parser = scripting.ArgumentParser(description=description)
    parser.set_defaults(weights=None)
    add_preparation_arguments(parser)
    add = parser.add_argument
    add("--model-dir", type=Path, metavar="DIR", help=f"checkpoints (default: {MODEL_DIR})")
    add("--log-dir", type=Path, metavar="DIR", help=f"TensorBoard's events (default: {LOG_DIR})")
    each = "+" if len(nets) > 1 else 1
    add(
        "--epochs",
        type=scripting.positive_int,
        nargs=each,
        metavar="N",
        help=f"train as the original does, for this many passes over offline samples {default('epochs')}",
    )
    add(
        "--steps",
        type=scripting.positive_int,
        nargs=each,
        metavar="N",
        help="train on online samples, for this many steps (default: by the set's size)",
    )
    add("--display", type=scripting.positive_int, metavar="N", help="steps between log lines")
    add(
        "--lr",
        type=scripting.positive_float,
        help=f"the highest learning rate; with --epochs {default('lr')}",
    )
    add("--width", type=scripting.positive_float, metavar="X", help="make a new net's layers X times as wide")
    add(
        "--resume",
        action="store_true",
        help="go on from the newest checkpoint" + ", as always" * (len(nets) > 1),
    )
    add(
        "--init",
        metavar="WEIGHTS",
        help="fine-tune paper, 2017, 2018, a folder or a checkpoint; none starts from nothing",
    )
    add(
        "--histogram-interval", type=scripting.positive_int, metavar="N", help="for PNet (default: --display)"
    )
    add(
        "--color-distort",
        action=argparse.BooleanOptionalAction,
        help="vary each batch's colours (default: no)",
    )
    if "PNet" not in nets:
        add_weights_argument(parser)
    arguments = parser.parse_args()
    for name in ("epochs", "steps"):
        if len(getattr(arguments, name) or nets) not in (1, len(nets)):
            parser.error(f"--{name} takes one number, or one for each of {', '.join(nets)}")
    if arguments.epochs and arguments.steps:
        parser.error("give --epochs or --steps, not both")
    if arguments.width and arguments.width > _MOST_WIDTH:
        parser.error(f"--width may be at most {_MOST_WIDTH}")
    if arguments.stretch and not 1 / LARGEST_STRETCH <= arguments.stretch <= LARGEST_STRETCH:
        parser.error(f"--stretch must be from {1 / LARGEST_STRETCH} to {LARGEST_STRETCH}")
    return arguments


def _set_up_demonstration(arguments: argparse.Namespace) -> None:
    from prepare_data.demo_faces import draw_face_set

    logger.info(
        f"There is no {DEFAULT_DATA} folder and no --data, so this is a demonstration on drawn faces, in {_DEMO}.\n"
        "For a real detector, get WIDER FACE (http://shuoyang1213.me/WIDERFACE/) and the LFW landmarks\n"
        "(http://mmlab.ie.cuhk.edu.hk/archive/CNN_FacePoint.htm), as docs/training-faces.md describes.",
    )
    # Drawn faces must never end up among a user's real samples or weights.
    for option, usual in (("work", "samples"), ("model_dir", "MTCNN_model"), ("log_dir", "logs")):
        named = getattr(arguments, option)
        setattr(arguments, option, named / _DEMO if named else _DEMO / usual)
    arguments.data = arguments.work / "faces"
    arguments.lr = arguments.lr or _DEMO_LR
    draw_face_set(arguments.data)


def _train(nets: list[str], arguments: argparse.Namespace) -> None:
    face_set_from(arguments)
    has_samples = arguments.work is not None and (arguments.work / "imglists").is_dir()
    names_data = any((arguments.data, arguments.annotations, arguments.images, arguments.landmarks))
    is_demonstration = not (names_data or has_samples or DEFAULT_DATA.is_dir())
    epochs, steps = (
        dict(zip(nets, (each or []) * len(nets), strict=False))
        for each in (arguments.epochs, arguments.steps)
    )
    if is_demonstration:
        _set_up_demonstration(arguments)
        epochs = {net: count for net, count in _DEMO_EPOCHS.items() if net not in steps} | epochs

    from train_models.training import trainer
    from train_models.training.configuration import Request
    from train_models.training.stored import Settings

    if is_demonstration:  # It trains the earlier nets too.
        nets = list(NETS[: NETS.index(nets[-1]) + 1])
    shared = Settings(
        lr=arguments.lr,
        seed=arguments.seed,
        init=weights_setting(arguments.init),
        color_distort=arguments.color_distort,
        val=arguments.val,
        width=arguments.width,
        mirror=arguments.mirror,
        stretch=arguments.stretch,
    )
    request = Request(
        faces=face_set_from(arguments),
        flags={net: replace(shared, epochs=epochs.get(net), steps=steps.get(net)) for net in nets},
        is_cascade=is_demonstration or len(nets) > 1,
        resume=arguments.resume,
        weights=None if is_demonstration else weights_setting(arguments.weights),
        work=arguments.work,
        model_dir=arguments.model_dir or MODEL_DIR,
        log_dir=arguments.log_dir or LOG_DIR,
        display=arguments.display,
        histogram_interval=arguments.histogram_interval,
    )
    trainer.run(request)
    picture = arguments.data / "images/0000.jpg" if is_demonstration else "PHOTO"
    _say_what_next(request.model_dir, request.log_dir, picture)


def _say_what_next(model_dir: Path, log_dir: Path, picture: object) -> None:
    at_hand = list(itertools.takewhile(DetectorSettings.read(model_dir).weights.__contains__, DEFAULTS))
    logger.info(
        f"The weights are in {model_dir}. To see the curves: tensorboard --logdir {shlex.quote(str(log_dir))}"
    )
    if at_hand:
        depth = ["--last-net", at_hand[-1]] * (len(at_hand) < len(DEFAULTS))
        words = [str(picture), "--weights", str(model_dir), *depth, "--draw", "drawn"]
        logger.info(f"To try them: {shlex.join([sys.executable, '-m', 'Detection.detect', *words])}")


def run_training(nets: list[str], description: str | None) -> NoReturn:
    if (sys.platform, platform.machine()) == ("linux", "x86_64"):
        # On a CPU with only AVX2, TensorFlow leaves oneDNN off, though it halves a face net's step. No other command
        # may turn it on: there its convolutions of a single image are hundreds of times slower.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    scripting.run(lambda: _train(nets, _parse(nets, description)))

"""The command line of the `gen_*.py` scripts, each of which is one step."""

import argparse
import logging
from pathlib import Path
from typing import Literal, NoReturn

from tensorvision.annotations.arguments import add_face_set_arguments, face_set_from
from tensorvision.errors import UserError
from tensorvision.support import scripting
from tensorvision.support.shards import Shard
from train_models.nets.defaults import MODEL_DIR, SEED

StepKind = Literal["crops", "landmarks", "list", "records"]

logger = logging.getLogger(__name__)


def add_preparation_arguments(parser: argparse.ArgumentParser) -> None:
    add_face_set_arguments(parser)
    parser.add_argument(
        "--work", type=Path, metavar="DIR", help="prepared samples (default: the data folder)"
    )
    parser.add_argument(
        "--seed",
        type=scripting.non_negative_int,
        help=f"fixes every random choice (default: the last run's, or {SEED})",
    )
    parser.add_argument(
        "--val",
        type=lambda text: text if text in ("auto", "none") else str(Path(text).expanduser().resolve()),
        metavar="PATH|none",
        help="validation images, which no sample comes from (default: the set's own, else a tenth of it)",
    )
    parser.add_argument(
        "--mirror",
        type=_pair,
        nargs="*",
        metavar="A:B",
        help="the landmarks, from 1, that swap in a mirror (default: 1:2 4:5 for five points, else no mirroring)",
    )
    parser.add_argument(
        "--stretch",
        type=scripting.positive_float,
        metavar="X",
        help="make images X times as wide for their height (default: such that the boxes are about square)",
    )


def _pair(text: str) -> list[int]:
    one, _, other = text.partition(":")
    if not (one.isdecimal() and other.isdecimal()):
        raise argparse.ArgumentTypeError(f"expected two landmarks' numbers, such as 1:2, not {text!r}")
    return [int(one), int(other)]


def add_weights_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights",
        help="the earlier nets that mine the samples: paper, 2017, 2018 or a folder (default: your own)",
    )


def weights_setting(weights: str | None) -> str | None:
    """A path is remembered in full, as a later run may start somewhere else."""
    from train_models.nets.published_weights import PUBLISHED

    if not weights or weights in (*PUBLISHED, "none"):
        return weights
    return str(Path(weights).expanduser().resolve())


def _parse(kind: StepKind, net: str | None, description: str | None) -> argparse.Namespace:
    parser = scripting.ArgumentParser(description=description)
    parser.set_defaults(net=net, shard=None, weights=None, thresholds=None, min_face=None)
    add_preparation_arguments(parser)
    if kind in ("crops", "landmarks"):
        parser.add_argument(
            "--shard",
            type=Shard.parse,
            metavar="I/N",
            help="do only part I of N, from 0; a run without --shard then joins the parts",
        )
    if net is None:
        parser.add_argument("--net", choices=("RNet", "ONet"), default="RNet", help="the net to mine for")
        parser.add_argument(
            "--thresholds", type=float, nargs="+", help="of PNet, and RNet (default: 0.3 0.1)"
        )
        parser.add_argument(
            "--min-face", type=scripting.positive_float, metavar="N", help="in pixels (default: 20)"
        )
    if net != "PNet" and kind != "landmarks":
        add_weights_argument(parser)
    return parser.parse_args()


def _run_step(kind: StepKind, arguments: argparse.Namespace) -> None:
    from prepare_data.pipeline import Preparation

    faces = face_set_from(arguments)
    work = arguments.work or faces.folder
    preparation = Preparation(
        faces,
        work,
        arguments.seed,
        weights_setting(arguments.weights),
        [str(MODEL_DIR)],
        arguments.thresholds,
        arguments.min_face,
        arguments.val or "auto",
        arguments.mirror,
        arguments.stretch,
    )
    if kind == "landmarks" and faces.landmark_file() is None and faces.annotations is None:
        raise UserError(f"{faces.folder}: holds no landmark list; name one with --landmarks")
    step = getattr(preparation, f"{kind}_step")(arguments.net)
    if arguments.shard:
        step.run_part(work, arguments.shard)
        logger.info(f"Shard {arguments.shard} is done. When all are, run this command without --shard.")
        return
    folder = preparation.run(step)
    state = (
        "was made elsewhere, and is kept; remove it to make it anew"
        if step.is_users_own(folder)
        else "is ready"
    )
    logger.info(f"{folder / step.outputs[0]} {state}.")


def run_step(kind: StepKind, net: str | None, description: str | None) -> NoReturn:
    """Run one kind of step for a net; if None, the step is mining, and the net is an argument."""
    scripting.run(lambda: _run_step(kind, _parse(kind, net, description)))

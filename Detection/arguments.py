"""The command-line options that choose and set up a detector."""

import argparse
import glob
from pathlib import Path
from typing import Any

from Detection.settings import MIN_FACE_SIZE, NETS, SCALE_FACTOR, nets_up_to


def add_weights_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights",
        default="paper",
        metavar="paper|2017|2018|DIR",
        help="a published set, downloaded on first use, a folder of weights, or an ONNX export (default: %(default)s). "
        "DIR@2018 or DIR@2017 names the graph of checkpoints without .meta files",
    )
    parser.add_argument("--last-net", choices=NETS, default=NETS[-1], help="stop the cascade after this net")


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    add_weights_argument(parser)
    parser.add_argument(
        "--min-face",
        type=float,
        default=MIN_FACE_SIZE,
        metavar="N",
        help="the smallest face, in pixels (default: %(default)s)",
    )
    parser.add_argument(
        "--scale-factor",
        type=float,
        default=SCALE_FACTOR,
        metavar="X",
        help="the step of the image pyramid (default: %(default)s)",
    )
    parser.add_argument(
        "--thresholds",
        type=float,
        nargs=3,
        metavar=("P", "R", "O"),
        help="the score to exceed at each net (default: the weights' own)",
    )
    parser.add_argument(
        "--any-rotation",
        action="store_true",
        help="also find faces on their side or upside down (4 times the work)",
    )
    parser.add_argument(
        "--padding",
        type=float,
        default=0.0,
        metavar="X",
        help="for tightly cut faces: add a border of this share of the shorter side, such as 0.5",
    )


def weight_files(weights: str, last_net: str) -> list[Path]:
    """The files that these weights are read from, which no output may replace."""
    from train_models.nets.detector_settings import FILE_NAME
    from train_models.weights import export_folder, find_weights, split_graph

    if folder := export_folder(weights):
        return list(folder.glob("?Net.onnx*"))
    prefixes = [split_graph(find_weights(weights, net))[0] for net in nets_up_to(last_net)]
    return [split_graph(weights)[0] / FILE_NAME] + [
        file
        for prefix in prefixes
        for pattern in (f"{glob.escape(prefix.name)}*", "checkpoint")
        for file in prefix.parent.glob(pattern)
    ]


def detector_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `load_detector`, besides the weights."""
    # Left out when unused, so that shards are of one job whichever release wrote them.
    framing = {"any_rotation": arguments.any_rotation, "padding": arguments.padding}
    return {
        "min_face_size": arguments.min_face,
        "scale_factor": arguments.scale_factor,
        "thresholds": arguments.thresholds,
        "last_net": arguments.last_net,
        **{name: value for name, value in framing.items() if value},
    }

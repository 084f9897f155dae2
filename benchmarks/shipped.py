"""The weights that come with the project, beside YOLO26n's net alone. TensorFlow is not needed."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Result, Row, Setting, interleave, script, timed
from KittiBox.detector import CarDetector
from KittiBox.pretrained import SHIPPED_MODEL
from tensorvision.errors import UserError
from tensorvision.graphs.onnx_runtime import onnxruntime
from tensorvision.images import read_rgb
from tensorvision.support.parallel import core_count

HEIGHT, WIDTH = 384, 1248
# Its weights are random, which does not change the net's time.
_EXPORT = (
    f"import ultralytics; ultralytics.YOLO('yolo26n.yaml').export(format='onnx', imgsz=({HEIGHT}, {WIDTH}))"
)


def _yolo(setting: Setting) -> Callable[[], object]:
    """One pass of the net, in a session with ONNX Runtime's default settings."""
    if setting.peers_python is None:
        raise UserError("this row needs --peers-python, with ultralytics installed")
    environment = os.environ | {"YOLO_OFFLINE": "True", "YOLO_AUTOINSTALL": "False"}
    command = [str(setting.peers_python.absolute()), "-c", _EXPORT]
    subprocess.run(command, cwd=setting.scratch, env=environment, check=True, capture_output=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = core_count()
    session = onnxruntime.InferenceSession(setting.scratch / "yolo26n.onnx", options)
    feed = {"images": np.random.default_rng(0).random((1, 3, HEIGHT, WIDTH), np.float32)}
    return lambda: session.run(None, feed)


def _after_a_pause(work: Callable[[], object]) -> Callable[[], float]:
    """The other session's threads spin for a while after its last call."""

    def contender() -> float:
        time.sleep(0.2)
        return timed(work)()

    return contender


def _frames(setting: Setting) -> list[Path]:
    return sorted((setting.data / "KittiBox/training/image_2").iterdir())


def beside_yolo(setting: Setting) -> Iterator[Result]:
    """From decoded frames to all their boxes, on the cores that the process may use."""
    frames = list(map(read_rgb, _frames(setting)))
    detector, yolo = CarDetector.load(SHIPPED_MODEL), _yolo(setting)
    contenders = {
        "ours": _after_a_pause(lambda: list(map(detector.detect, frames))),
        "yolo": _after_a_pause(lambda: [yolo() for _ in frames]),
    }
    ours, theirs = (seconds / len(frames) for seconds in interleave(contenders, rounds=7).values())
    net, voting = (1000 * each / detector.images for each in (detector.net_seconds, detector.post_seconds))
    note = f"of which the net {net:.1f} ms and voting {voting:.1f} ms"
    yield Result(f"Shipped weights, {core_count()} cores", ours, "YOLO26n's net alone", theirs, note=note)


def launch(setting: Setting) -> Iterator[Result]:
    """From launch to exit, with one picture drawn."""
    command = script(
        "KittiBox/demo.py", _frames(setting)[0], "--logdir", SHIPPED_MODEL, "--draw", setting.scratch
    )
    seconds = interleave({"one": command, "help": script("KittiBox/demo.py", "--help")}, rounds=5)
    yield Result(
        "KittiBox/demo.py, shipped weights", seconds["one"], "--help", seconds["help"], command.peak_bytes
    )


ROWS: dict[str, Row] = {"beside_yolo": beside_yolo, "launch": launch}

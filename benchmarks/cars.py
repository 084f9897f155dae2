"""KittiBox: the training step, inference, launch, and scoring a full set of results."""

import functools
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    IMPORT,
    ROOT,
    Command,
    Result,
    Row,
    Setting,
    beside_import,
    copies,
    interleave,
    peak_bytes_of,
    script,
    tenfold,
    timed,
)
from KittiBox.detector import CarDetector
from KittiBox.evals.results import read_labels, write_result
from KittiBox.tensorflow_fcn.fcn8_vgg import BLOCKS
from KittiBox.utils.stitching import Detections
from tensorvision import core
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import save_checkpoint
from tensorvision.images import read_rgb
from tensorvision.initial_values import initialize
from tensorvision.runs import new_runs, plugins
from tensorvision.tf1 import new_graph, session_config, tf
from tensorvision.train import initialize_training_folder, start_run

PRECISIONS = ("float32", "bfloat16")


def bare_vgg(precision: str, batch: int, backward: bool) -> Callable[[], float]:
    """A contender that runs VGG16's convolutions alone, on a full-size batch that is already in memory."""
    with new_graph():
        net = tf.cast(tf.Variable(tf.random_normal([batch, 384, 1248, 3]), trainable=False), precision)
        for convolutions, channels in BLOCKS:
            for _ in range(convolutions):
                inputs = int(net.shape[3])
                kernel = tf.Variable(
                    tf.random_normal([3, 3, inputs, channels], stddev=(2 / 9 / inputs) ** 0.5)
                )
                net = tf.nn.conv2d(net, tf.cast(kernel, precision), 1, "SAME")
                net = tf.nn.relu(tf.nn.bias_add(net, tf.cast(tf.Variable(tf.zeros(channels)), precision)))
            net = tf.nn.max_pool(net, 2, 2, "SAME")
        fetches = tf.gradients(tf.reduce_sum(net), tf.trainable_variables()) if backward else net
        sess = tf.Session(config=session_config())
        sess.run(tf.global_variables_initializer())
    return timed(lambda: sess.run(fetches))


class Training:
    """A contender that runs train.py until it logs ``last_line``, and then kills it."""

    def __init__(self, setting: Setting, last_line: str, precision: str = "float32") -> None:
        changes = json.dumps({"arch": {"precision": precision}, "logging": {"display_iter": 2}})
        self._command = [sys.executable, str(ROOT / "KittiBox/train.py"), "--nosummary", "--mod", changes]
        self._env = os.environ | {"TV_DIR_DATA": str(setting.data), "TV_DIR_RUNS": str(setting.scratch)}
        self._last_line = last_line
        self.peak_bytes, self.line = 0, ""

    def __call__(self) -> float:
        start = time.perf_counter()
        with subprocess.Popen(self._command, env=self._env, stdout=subprocess.PIPE, text=True) as process:
            self.line = next((line for line in process.stdout or () if self._last_line in line), "")
            seconds = time.perf_counter() - start
            if not self.line:
                raise UserError("KittiBox/train.py ended early")
            process.kill()
            self.peak_bytes = max(self.peak_bytes, peak_bytes_of(os.wait4(process.pid, 0)[2].ru_maxrss))
        return seconds

    def step_seconds(self) -> float:
        """Run, and give the status line's seconds per batch."""
        self()
        return float(re.findall(r"([\d.]+) sec", self.line)[0])


def _second_bare_step() -> float:
    return interleave({"bare": bare_vgg("float32", batch=5, backward=True)}, rounds=1)["bare"]


def bare_step_seconds() -> float:
    """Timed in a process of its own, or its gigabytes would count towards the peak of later children."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_second_bare_step).result()


def step(setting: Setting) -> Iterator[Result]:
    """Steps 1 and 2 of train.py, by its own status line, and then the bare step."""
    trainings = {precision: Training(setting, "Step 2/", precision) for precision in PRECISIONS}
    contenders = {precision: training.step_seconds for precision, training in trainings.items()}
    seconds = interleave(contenders | {"bare": bare_step_seconds}, rounds=1, warm_up=0)
    single, half, bare_seconds = seconds.values()
    yield Result(
        "KittiBox step, float32",
        single,
        "bare VGG16, forward and back",
        bare_seconds,
        trainings["float32"].peak_bytes,
    )
    yield Result(
        "KittiBox step, bfloat16", half, "the same in float32", single, trainings["bfloat16"].peak_bytes
    )


def untrained_run(setting: Setting) -> Path:
    """A run of the default hypes at its starting weights, whose many stray boxes are hard on stitching."""
    hypes = new_runs.new_hypes(
        "hypes/kittiBox.json", {"dirs": {"data_dir": str(setting.data)}}, runs_dir=setting.scratch
    )
    initialize_training_folder(hypes, logging=False)
    with new_graph(), tf.Session() as sess:
        core.build_single_image_graph(hypes, plugins.load_modules_from_hypes(hypes))
        initialize(sess)
        return save_checkpoint(
            tf.train.Saver(), sess, Path(hypes["dirs"]["output_dir"], "model.ckpt-0")
        ).parent


def first_frame(setting: Setting) -> Path:
    return min((setting.data / "KittiBox/training/image_2").iterdir())


def inference(setting: Setting) -> Iterator[Result]:
    """From a decoded frame to its boxes."""
    run, rgb = untrained_run(setting), read_rgb(first_frame(setting))
    for precision in PRECISIONS:
        detector = CarDetector.load(run, {"arch": {"precision": precision}})
        contenders = {
            "ours": timed(functools.partial(detector.detect, rgb)),
            "bare": bare_vgg(precision, 1, False),
        }
        seconds = interleave(contenders, rounds=9)
        note = f"of which stitching {1000 * detector.post_seconds / detector.images:.1f} ms"
        yield Result(
            f"KittiBox inference, {precision}",
            seconds["ours"],
            "bare VGG16 forward",
            seconds["bare"],
            note=note,
        )


def fast_inference(setting: Setting) -> Iterator[Result]:
    """From a decoded frame to its boxes, with the ResNet-18 hypes after a short training, so that it finds cars."""
    run = _short_run(setting)
    shipped, single = (CarDetector.load(run, {"arch": {"precision": name}}) for name in ("auto", "float32"))
    rgb = read_rgb(first_frame(setting))
    contenders = {"auto": shipped, "float32": single}
    seconds = interleave(
        {name: timed(functools.partial(detector.detect, rgb)) for name, detector in contenders.items()},
        rounds=25,
    )
    note = f"of which voting {1000 * shipped.post_seconds / shipped.images:.1f} ms"
    yield Result(
        "KittiBox inference, ResNet-18", seconds["auto"], "the same in float32", seconds["float32"], note=note
    )


def launch(setting: Setting) -> Iterator[Result]:
    """From starting a command to its first result."""
    drawn = setting.scratch / "drawn.png"
    demo = script(
        "KittiBox/demo.py",
        "--input",
        first_frame(setting),
        "--output",
        drawn,
        "--logdir",
        untrained_run(setting),
    )
    contenders: dict[str, Callable[[], float]] = {
        "KittiBox/demo.py on one image": demo,
        "KittiBox/train.py until its first step starts": Training(setting, "Training from step"),
        "KittiBox/train.py --help": script("KittiBox/train.py", "--help"),
    }
    seconds = interleave(contenders | {"import": Command(IMPORT)}, rounds=3, warm_up=0)
    for work in contenders:
        note = f"{seconds[work] - seconds['import']:+.1f} s"
        yield Result(work, seconds[work], "`import tensorflow`", seconds["import"], note=note)


def scoring(setting: Setting) -> Iterator[Result]:
    """evaluate.py on the sample's labels, repeated, each with two noisy boxes for every label and ten stray ones."""
    random, sources = np.random.default_rng(0), sorted((setting.data / "KittiBox/training/label_2").iterdir())
    commands = []
    for count in (748, 7481):
        labels, results = setting.scratch / f"labels{count}", setting.scratch / f"results{count}"
        labels.mkdir()
        for number in range(count):
            truth = read_labels(
                Path(shutil.copy(sources[number % len(sources)], labels / f"{number:06}.txt"))
            ).boxes
            boxes = np.vstack([truth, truth, np.sort(random.uniform(0, 370, (10, 4)))])
            scores = random.random(len(boxes))
            found = Detections(
                boxes + random.normal(0, 3, boxes.shape), scores, np.ones(len(boxes), int), scores
            )
            write_result(results / f"{number:06}.txt", found, ["Car"])
        commands.append(script("KittiBox/evaluate.py", "--labels", labels, "--results", results))
    yield tenfold("KittiBox/evaluate.py, 7,481 frames", commands[0], commands[1], rounds=3)


def _short_run(setting: Setting) -> Path:
    changes = {"dirs": {"data_dir": str(setting.data)}, "solver": {"max_steps": 200}}
    return start_run(new_runs.new_hypes("hypes/kittiBox_ResNet18.json", changes, runs_dir=setting.scratch))


def growth(setting: Setting) -> Iterator[Result]:
    """Whole commands with a ResNet-18 run, on 15 frames and on 150."""
    run, exported = _short_run(setting), setting.scratch / "exported"
    yield beside_import("KittiBox/export.py", "--logdir", run, "--format", "onnx", "--out", exported)
    yield beside_import("KittiBox/compare_checkpoint.py", run)
    frames = sorted(first_frame(setting).parent.iterdir())
    folders = [copies(frames, count, setting.scratch / str(count)) for count in (15, 150)]
    uses = {
        "KittiBox/demo.py": ("KittiBox/demo.py", run, "--input", "--output"),
        "The same from ONNX": ("KittiBox/demo.py", exported, "--input", "--output"),
        "KittiBox/evaluate.py --images": ("KittiBox/evaluate.py", run, "--images", "--results"),
    }
    for work, (path, logdir, source, out) in uses.items():
        small, large = (
            script(path, "--logdir", logdir, source, each, out, tempfile.mkdtemp(dir=setting.scratch))
            for each in folders
        )
        yield tenfold(f"{work}, 150 frames", small, large)


ROWS: dict[str, Row] = {
    "step": step,
    "inference": inference,
    "fast_inference": fast_inference,
    "launch": launch,
    "scoring": scoring,
    "growth": growth,
}

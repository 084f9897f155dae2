"""The face nets' training steps, data preparation and mining."""

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.harness import Command, Result, Row, Setting, interleave, script, tenfold, timed
from Detection import load_detector
from prepare_data import layout, mining
from prepare_data.online import placing
from prepare_data.online.image_cache import ImageCache
from prepare_data.online.negatives import POOL
from prepare_data.pipeline import Preparation
from prepare_data.read_tfrecord_v2 import Batch
from prepare_data.records import write_records
from prepare_data.sample_order import SampleOrder
from prepare_data.samples import KINDS, sample_dtype
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.images import read_bgr
from tensorvision.support.files import write_text
from tensorvision.support.parallel import parallel_map
from tensorvision.tf1 import new_graph, tf
from tensorvision.training.event_writer import open_events, recording
from train_models.MTCNN_config import config
from train_models.mtcnn_model import NET_FACTORIES
from train_models.nets.architectures import ARCHITECTURES
from train_models.nets.defaults import DEFAULTS, ONLINE
from train_models.training.graph import TrainingGraph, build_training_graph, read_batches
from train_models.training.offline import OfflineSamples
from train_models.training.online import CACHED_BYTES, Dataset, OnlineSamples
from train_models.training.schedule import Schedule, default_steps
from train_models.training.task import FaceLog, FaceTask, training_config

_STEPS_PER_ROUND = {"PNet": 200, "RNet": 30, "ONet": 8}
_ROUNDS = 7
_WIDER_IMAGES = 13_000
_ONLINE_ROUNDS = {"PNet": 12, "RNet": 4, "ONet": 4}


def _noise_records(folder: Path, net: str) -> OfflineSamples:
    """A step's time does not depend on what the crops show."""
    samples = np.zeros(20_000, sample_dtype(ARCHITECTURES[net].side))
    samples["pixels"] = np.random.default_rng(0).integers(0, 256, samples["pixels"].shape, np.uint8)
    samples["label"] = np.resize([*KINDS.values(), 0, 0], len(samples))
    for name, labels in layout.record_names(net).items():
        write_records(folder / name, [samples[np.isin(samples["label"], labels)]])
    return OfflineSamples.open(folder, net)


@contextlib.contextmanager
def _stepping(
    net: str,
    sess: tf.Session,
    graph: TrainingGraph,
    batches: Batch,
    writer: tf.summary.FileWriter,
    **options: Any,
) -> Iterator[Callable[[int], None]]:
    """A function that makes so many whole steps, with their summaries."""
    sess.run(graph.init_op)
    cadences: dict[str, Any] = {
        "total_steps": 10**9,
        "steps_per_save": 10**9,
        "histogram_interval": DEFAULTS[net].display,
        **options,
    }
    task, numbers = FaceTask(net, sess, graph, batches, seed=0, identity={}, **cadences), itertools.count()
    log = FaceLog(task, writer, 10**9, 10**9)

    def steps(count: int) -> None:
        for number in itertools.islice(numbers, count):
            log.after_step(number + 1, task.step(number))

    with recording(writer, 0), task.feeding():
        yield steps


def training_step(net: str, setting: Setting) -> Iterator[Result]:
    samples, count = _noise_records(setting.scratch, net), _STEPS_PER_ROUND[net]
    with new_graph() as tf_graph, tf.Session(config=training_config(net)) as sess:
        batches = read_batches(net, samples.files, SampleOrder(mirrors=True))
        graph = build_training_graph(NET_FACTORIES[net], net, config.BATCH_SIZE, samples.count, 0.001)
        with _stepping(net, sess, graph, batches, open_events(setting.scratch / "logs", tf_graph)) as steps:
            feed = dict(zip(graph.inputs, sess.run(batches), strict=True))
            contenders = {
                "whole": timed(lambda: steps(count)),
                "bare": timed(lambda: [sess.run(graph.train_op, feed) for _ in range(count)]),
            }
            seconds = interleave(contenders, _ROUNDS)
    yield Result(
        f"{net}: whole training step", seconds["whole"] / count, "bare step", seconds["bare"] / count
    )


def online_step(net: str, setting: Setting) -> Iterator[Result]:
    """The default schedule on a set as large as WIDER FACE, in which the sample's images repeat and take turns."""
    dataset = Dataset.read(Preparation(FaceSet(setting.data / "faces"), setting.scratch))
    repeated = list(itertools.islice(itertools.cycle(dataset.images.images), _WIDER_IMAGES))
    dataset = replace(dataset, images=ImageCache(repeated, 1.0, CACHED_BYTES))
    schedule = Schedule.online(net, ONLINE[net].lr, default_steps(net, dataset.faces, False))
    pool = np.zeros(200 * _WIDER_IMAGES, POOL)  # As after two rounds of mining.
    rng = np.random.default_rng(0)
    for part in np.split(pool, 200):
        part["view"] = placing.anywhere(dataset.images, np.ones(_WIDER_IMAGES), len(part), rng)
    samples = OnlineSamples(net, ARCHITECTURES[net].side, dataset, [])
    count = samples.steps_per_chunk
    with (
        new_graph() as tf_graph,
        tf.Session(config=training_config(net)) as sess,
        samples.batches(0, 0, schedule, pool) as batches,
    ):
        graph = build_training_graph(NET_FACTORIES[net], net, batches[1].shape[0], 1, 0.001)
        writer = open_events(setting.scratch, tf_graph)
        recipe = {"overrides": schedule.overrides, "uses_muon": schedule.uses_muon}
        with _stepping(net, sess, graph, batches, writer, **recipe) as steps:
            # A turn runs from late in one chunk to late in the next, so it holds all the making of one.
            steps(count * 2 // 3)
            feed = dict(zip(graph.inputs, sess.run(batches), strict=True))
            contenders = {
                "whole": timed(lambda: steps(count)),
                "bare": timed(lambda: [sess.run(graph.train_op, feed) for _ in range(count // 3)]),
            }
            seconds = interleave(contenders, _ONLINE_ROUNDS[net])
    whole, bare = seconds["whole"] / count, seconds["bare"] / (count // 3)
    yield Result(f"{net}: whole online step", whole, "bare step", bare)


def _new_folders(setting: Setting) -> Iterator[Path]:
    return (setting.scratch / f"work{number}" for number in itertools.count())


def preparation(setting: Setting) -> Iterator[Result]:
    faces, folders = FaceSet(setting.data / "faces"), _new_folders(setting)
    paths = [str(image.path) for image in faces.read_boxes(Problems()) + faces.read_landmarks(Problems())]

    def decode() -> None:
        for path in paths:
            cv2.imread(path)

    def crops() -> None:
        steps = Preparation(replace(faces), next(folders))  # A new set has not read its labels yet.
        steps.run(steps.crops_step("PNet"))
        steps.run(steps.landmarks_step("PNet"))

    contenders = {
        "crops": crops,
        "records": lambda: Preparation(replace(faces), next(folders)).records("PNet"),
        "decode": decode,
    }
    seconds = interleave({name: timed(work) for name, work in contenders.items()}, 3)
    files = [path for path in (setting.scratch / "work0").rglob("*") if path.is_file()]
    size = f"{len(files)} files, {sum(path.stat().st_size for path in files) / 1e6:.0f} MB"
    baseline = f"cv2.imread of the {len(paths):,} images", seconds["decode"]
    yield Result("PNet's crops and landmark samples", seconds["crops"], *baseline, note=size)
    yield Result("The same with the list and records", seconds["records"], *baseline)


def _annotation_file(path: Path, images: list[AnnotatedImage]) -> Path:
    rows = (
        " ".join([str(image.path), *(str(edge) for label in image.labels for edge in label.box)])
        for image in images
    )
    write_text(path, "\n".join(rows))
    return path


def mining_time(setting: Setting) -> Iterator[Result]:
    images, folders = FaceSet(setting.data / "faces").read_boxes(Problems())[::12], _new_folders(setting)
    faces = FaceSet(setting.scratch, _annotation_file(setting.scratch / "boxes.txt", images))

    def mine(net: str) -> None:
        steps = Preparation(faces, next(folders), weights=str(setting.weights))
        steps.run(steps.crops_step(net))

    def detect(last_net: str) -> None:
        detector = load_detector(setting.weights, thresholds=mining.THRESHOLDS, last_net=last_net)
        for _ in parallel_map(lambda image: detector.detect(read_bgr(image.path)), images):
            pass

    for last_net, net in itertools.pairwise(ARCHITECTURES):
        contenders = {"mine": functools.partial(mine, net), "detect": functools.partial(detect, last_net)}
        seconds = interleave({name: timed(work) for name, work in contenders.items()}, 2)
        yield Result(
            f"Mining for {net}, {len(images)} images", seconds["mine"], "detection alone", seconds["detect"]
        )


def growth(setting: Setting) -> Iterator[Result]:
    """Whole commands on a tenth of the images, and on all of them."""
    images = FaceSet(setting.data / "faces").read_boxes(Problems())[:640]
    weights, folders = setting.weights, _new_folders(setting)
    commands: dict[str, Callable[[Path], list[object]]] = {
        "tensorvision/check_data.py": lambda work: [
            "--sheet",
            work / "sheet.jpg",
            "--json",
            work / "read.json",
        ],
        "prepare_data/gen_PNet_tfrecords.py": lambda work: ["--work", work],
        "prepare_data/gen_hard_example.py --net ONet": lambda work: ["--work", work, "--weights", weights],
        "Detection/evaluate.py boxes": lambda work: ["--weights", weights, "--misses", work],
        "train_models/train_PNet.py --steps 900": lambda work: [
            "--model-dir",
            work,
            "--log-dir",
            work / "logs",
        ],
    }
    for name, arguments in commands.items():
        small, large = (
            script(
                *name.split(),
                "--annotations",
                _annotation_file(setting.scratch / f"{step}.txt", images[::step]),
                *arguments(next(folders)),
            )
            for step in (10, 1)
        )
        yield tenfold(f"{Path(name).name}, {len(images)} images", small, large)


def launch(setting: Setting) -> Iterator[Result]:
    command, bare = script("train_models/train_PNet.py", "--help"), Command([sys.executable, "-c", "pass"])
    seconds = interleave({"help": command, "bare": bare}, 5)
    yield Result(
        "train_PNet.py --help", seconds["help"], "an empty Python", seconds["bare"], command.peak_bytes
    )


ROWS: dict[str, Row] = {
    **{net: functools.partial(training_step, net) for net in ARCHITECTURES},
    **{f"online_{net}": functools.partial(online_step, net) for net in ARCHITECTURES},
    "preparation": preparation,
    "mining": mining_time,
    "growth": growth,
    "launch": launch,
}

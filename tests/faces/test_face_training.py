import os
import signal
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from face_samples import random_samples, write_random_records
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from prepare_data.records import RecordFile, write_records
from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.support.files import folder_lock
from tensorvision.tf1 import new_graph, tf
from train_models.MTCNN_config import config
from train_models.mtcnn_model import NET_FACTORIES, O_Net, P_Net, R_Net
from train_models.nets.architectures import ARCHITECTURES
from train_models.train import train, train_model
from train_models.train_PNet import train_PNet
from train_models.training.graph import distort_normalised
from train_models.training.net_comparison import compare_checkpoint
from train_models.training.task import FaceTask
from train_models.weights import load_weights

pytestmark = pytest.mark.usefixtures("small_batches")
STEPS_PER_EPOCH = 6


@pytest.fixture
def small_batches(monkeypatch, tmp_path):
    monkeypatch.setattr(config, "BATCH_SIZE", 12)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def records(tmp_path):
    return write_random_records(tmp_path / "records", "PNet")


def saved_names(folder):
    return [prefix.name for prefix in checkpoints.list_checkpoints(folder)]


def same_state(first, second):
    one, other = (checkpoints.read_variables(checkpoints.find_checkpoint(path)) for path in (first, second))
    return one.keys() == other.keys() and all(np.array_equal(one[name], other[name]) for name in one)


def before_step(monkeypatch, number, action):
    step = FaceTask.step

    def hooked(self, index):
        if index == number:
            action(self)
        return step(self, index)

    monkeypatch.setattr(FaceTask, "step", hooked)


def test_a_run_saves_logs_and_summarises(records, tmp_path, caplog):
    caplog.set_level("INFO")
    train_PNet(records, "model/PNet", 5, 4, 0.01)
    assert saved_names("model") == ["PNet-2", "PNet-4", "PNet-5"]
    lines = [line for line in caplog.messages if " : Step: " in line]
    assert [line.split("Step: ")[1].split(",")[0] for line in lines] == [
        f"{n}/30" for n in (*range(4, 30, 4), 30)
    ]

    events = EventAccumulator("logs/PNet", size_guidance={"histograms": 0}).Reload()
    assert "conv1/Conv2D" in {node.name for node in events.Graph().node}
    queues = {"input_producer/fraction_of_32_full", "batch/fraction_of_12_full"}
    assert (
        set(events.Tags()["scalars"])
        == {"cls_loss", "bbox_loss", "landmark_loss", "cls_accuracy", "total_loss"} | queues
    )
    losses = events.Scalars("total_loss")
    assert [event.step for event in losses] == list(range(30))
    assert max(event.value for event in losses[-3:]) < min(event.value for event in losses[:3])
    assert [event.step for event in events.Histograms("conv1/add/activations")] == list(range(0, 30, 4))
    assert compare_checkpoint("model").agrees


@pytest.mark.parametrize(("net", "color_distort"), [("PNet", True), ("RNet", False)])
def test_an_interrupted_run_resumes_to_the_same_bits(tmp_path, monkeypatch, net, color_distort):
    records = write_random_records(tmp_path / "records", net)
    monkeypatch.setattr(config, "LR_EPOCH", [1, 2])

    def run(folder, **options):
        train(NET_FACTORIES[net], f"{folder}/{net}", 3, records, color_distort=color_distort, **options)

    run("straight", seed=3)
    threads = set(threading.enumerate())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_step(patch, 7, lambda _: signal.raise_signal(signal.SIGINT))
        run("stopped", seed=3)
    assert saved_names("stopped") == [f"{net}-1+2"]
    assert {thread.name for thread in set(threading.enumerate()) - threads} == set()
    run("stopped", seed=3, resume=True)
    assert saved_names("stopped") == [f"{net}-2", f"{net}-3"]
    assert same_state("straight", "stopped")
    run("other", seed=4)
    assert not same_state("straight", "other")


def test_old_weights_and_a_running_run_are_not_overwritten(records):
    train(P_Net, "model/PNet", 1, records)
    with pytest.raises(UserError, match="already holds PNet-1; use --resume"):
        train(P_Net, "model/PNet", 2, records)
    with folder_lock("model"), pytest.raises(UserError, match="another run is using"):
        train(P_Net, "model/PNet", 2, records, resume=True)


@pytest.mark.parametrize("histogram_interval", [1, 1000])
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(records, histogram_interval):
    train(P_Net, "model/PNet", 2, records)
    with pytest.raises(UserError, match=r"diverged at step \d+.*last good checkpoint is model.PNet-2\.$"):
        train(
            P_Net, "model/PNet", 6, records, base_lr=1e30, resume=True, histogram_interval=histogram_interval
        )
    assert saved_names("model") == ["PNet-2"]
    load_weights("model", "PNet")


@pytest.mark.parametrize("momentum", [np.inf, 1e35])
def test_weights_that_overflow_in_the_last_step_are_not_saved(records, monkeypatch, momentum):
    def spoil(loop):
        checkpoints.assign_variables(loop.sess, {"conv1/biases/Momentum": np.full(10, momentum)})

    before_step(monkeypatch, STEPS_PER_EPOCH - 1, spoil)
    with pytest.raises(UserError, match="diverged at step 6"):
        train(P_Net, "model/PNet", 1, records)
    assert saved_names("model") == []


def test_an_error_in_an_enqueuing_thread_stops_the_run_with_its_cause(records, monkeypatch):
    def fail(*_):
        raise OSError("the disk has gone")

    monkeypatch.setattr(RecordFile, "__getitem__", fail)
    with pytest.raises(UserError, match=r"reading the samples failed: .*the disk has gone"):
        train(P_Net, "model/PNet", 1, records)


def test_a_log_disk_that_fills_stops_the_run_after_a_save(records, monkeypatch):
    before_step(
        monkeypatch, 3, lambda _: monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    )
    with pytest.raises(OSError, match=r"No space left on device: 'logs"):
        train(P_Net, "model/PNet", 6, records)
    assert saved_names("model") == ["PNet-2"]


def test_a_set_without_landmarks_or_parts_and_smaller_than_a_batch_trains(tmp_path):
    train(O_Net, "model/ONet", 2, write_random_records(tmp_path / "records", "ONet", 4, labels=(1, 0)))
    assert not load_weights("model", "ONet").has_landmarks


def test_a_missing_record_file_is_named(tmp_path):
    records = write_random_records(tmp_path / "records", "RNet")
    (records / "landmark_landmark.tfrecord_shuffle").unlink()
    with pytest.raises(UserError, match=r"landmark_landmark\.tfrecord_shuffle: no such record file"):
        train(R_Net, "model/RNet", 1, records)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: os.truncate(path, 0), "is empty"),
        (lambda path: os.truncate(path, 5), "is cut short"),
        (lambda path: os.truncate(path, path.stat().st_size - 100), "is cut short"),
        (lambda path: path.write_bytes(path.read_bytes() + b"\x10\x02"), "is cut short"),
        (lambda path: path.write_text("<html>Not found</html>"), "not a record file"),
        (lambda path: write_records(path, [random_samples(24, [1, 0])]), "belongs to another net"),
    ],
)
def test_a_bad_record_file_is_named(records, spoil, cause):
    spoil(records / "train_PNet_landmark.tfrecord_shuffle")
    with pytest.raises(UserError, match=rf"train_PNet_landmark\.tfrecord_shuffle: .*{cause}"):
        train(P_Net, "model/PNet", 1, records)


@pytest.mark.parametrize("generation", ["paper", "2017", "2018"])
def test_fine_tuned_weights_load_as_their_own_generation(shared, tmp_path, generation):
    source = shared / "checkpoints" / generation
    train(
        R_Net, "model/RNet", 1, write_random_records(tmp_path / "records", "RNet"), base_lr=1e-6, init=source
    )
    start, tuned = load_weights(source, "RNet"), load_weights("model", "RNet")
    assert tuned.architecture == start.architecture
    assert (tuned.architecture == ARCHITECTURES["RNet"]) == (generation == "2018")
    assert 0 < np.abs(tuned.variables["conv1/weights"] - start.variables["conv1/weights"]).max() < 1e-3


def test_the_rate_falls_to_a_tenth_after_each_boundary():
    with new_graph(), tf.Session() as sess:
        _, rate = train_model(0.01, tf.square(tf.Variable(1.0, name="weight")), 120)
        rates = []
        for step in (0, 60, 61, 140, 141, 200, 201):
            checkpoints.assign_variables(sess, {"Variable": np.int32(step)})
            rates.append(sess.run(rate))
    assert rates == pytest.approx([1e-2, 1e-2, 1e-3, 1e-3, 1e-4, 1e-4, 1e-5])


def test_colour_distortion_acts_and_stays_in_range():
    images = (np.random.default_rng(0).integers(0, 256, (4, 12, 12, 3)).astype(np.float32) - 127.5) / 128
    with new_graph(), tf.Session() as sess:
        tf.set_random_seed(0)
        distorted = sess.run(distort_normalised(tf.constant(images)))
    assert np.abs(distorted).max() <= 127.5 / 128
    assert 0.02 < np.abs(distorted - images).mean() < 0.6

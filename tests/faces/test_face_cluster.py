"""Two workers, as two processes on the loopback address."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from face_samples import write_random_records

from prepare_data.sample_order import SampleOrder
from tensorvision.distributed import parse_tf_config
from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.tf1 import new_graph, tf
from train_models.mtcnn_model import P_Net
from train_models.training.graph import build_training_graph, read_batches
from train_models.training.offline import OfflineSamples
from train_models.training.task import queue_runners

SCRIPT = Path(__file__).parents[2] / "train_models/train_PNet.py"


@pytest.fixture
def behind_a_proxy():
    """The environment of a machine whose proxy never answers."""
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        yield {"https_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}", "no_proxy": ""}


@pytest.fixture
def start_workers(tmp_path, behind_a_proxy):
    write_random_records(tmp_path / "data/imglists/PNet", "PNet", 700)
    started = []

    def start(*arguments, script=SCRIPT, seeds=(0, 0)):
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
            addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, other)]
        for index in range(2):
            (tmp_path / f"worker{index}").mkdir(exist_ok=True)
            tf_config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
            process = subprocess.Popen(
                [
                    sys.executable,
                    script,
                    "--data",
                    tmp_path / "data",
                    *map(str, [*arguments, "--seed", seeds[index]]),
                ],
                cwd=tmp_path / f"worker{index}",
                env={**os.environ, "TF_CONFIG": json.dumps(tf_config), **behind_a_proxy},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            started.append(process)
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(workers):
    results = [worker.communicate(timeout=200) for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], results
    return results


def lone_gradients(records, worker):
    """The first weights of seed 0, and this worker's gradients on its first batch, in one process."""
    with new_graph() as tf_graph:
        tf.set_random_seed(0)
        batches = read_batches(
            "PNet", OfflineSamples.open(records, "PNet").files, SampleOrder(0, 0, True, worker, 2)
        )
        graph = build_training_graph(P_Net, "PNet", 384, 700, 0.1)
        updates = {op.inputs[0].op.name: op for op in tf_graph.get_operations() if op.type == "ApplyMomentum"}
        with tf.Session() as sess, queue_runners(sess):
            sess.run(graph.init_op)
            fetches = [{name: update.inputs[index] for name, update in updates.items()} for index in (0, 3)]
            return sess.run(fetches, dict(zip(graph.inputs, sess.run(batches), strict=True)))


def test_the_update_is_the_mean_of_the_workers_gradients(start_workers, tmp_path):
    workers = start_workers("--epochs", 1, "--lr", 0.1)
    (start, first), (_, second) = (
        lone_gradients(tmp_path / "data/imglists/PNet", worker) for worker in range(2)
    )
    finish(workers)
    saved = checkpoints.read_variables(tmp_path / "worker0/data/MTCNN_model/PNet_landmark/PNet-1")
    assert saved["Variable"] == 1
    assert np.abs(first["conv1/weights"] - second["conv1/weights"]).max() > 1e-4
    for name, value in start.items():
        np.testing.assert_allclose(saved[name], value - 0.1 * (first[name] + second[name]) / 2, atol=1e-7)
    assert list((tmp_path / "worker1").iterdir()) == []


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_worker_stops_the_job_which_then_resumes(start_workers, tmp_path, victim):
    workers = start_workers("--epochs", 100_000, "--display", 5)
    assert any(" : Step: " in line for line in workers[0].stdout)
    workers[victim].kill()
    _, error = workers[1 - victim].communicate(timeout=100)
    assert workers[1 - victim].returncode == 1
    assert error.splitlines()[-1].startswith("error: another worker (127.0.0.1:")
    assert "Traceback" not in error
    if victim:  # Once is enough: resuming does not depend on who died.
        folder = tmp_path / "worker0/data/MTCNN_model/PNet_landmark"
        last = checkpoints.list_checkpoints(folder)[-1].name
        epochs = int(last.removeprefix("PNet-")) + 2
        (output, _), _ = finish(start_workers("--epochs", epochs, "--resume"))
        assert last in output.split("resuming")[1].splitlines()[0]
        assert checkpoints.read_variables(folder / f"PNet-{epochs}")["Variable"] == epochs


def test_a_worker_that_waits_for_a_dead_one_ends():
    with socket.create_server(("127.0.0.1", 0)) as peer:
        with socket.create_server(("127.0.0.1", 0)) as own:
            addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in (own, peer)]
        code = f"import tensorvision.distributed as d; c = d.Cluster({addresses}); c.session(); print(); c.barrier()"
        pipe = subprocess.PIPE
        worker = subprocess.Popen(
            [sys.executable, "-uc", code], cwd=SCRIPT.parents[1], stdout=pipe, stderr=pipe, text=True
        )
        worker.stdout.readline()
    try:
        assert f"another worker ({addresses[1]}) stopped" in worker.communicate(timeout=100)[1]
        assert worker.returncode == 1
    finally:
        worker.kill()


SLOW_CHIEF = """
import time
from prepare_data.pipeline import Preparation
from tensorvision import distributed
from train_models.training import command_line

def slowly(self, net, records=Preparation.records):
    if distributed.current_cluster().is_chief:
        assert "_server" in vars(distributed.current_cluster()), "the others would give up waiting for it"
        time.sleep(3)
    return records(self, net)

Preparation.records, distributed._SILENCE_SECONDS = slowly, 1
command_line.run_training(["PNet"], None)
"""


def test_workers_outwait_the_chiefs_preparation_and_must_agree(start_workers, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SCRIPT.parents[1]))
    (tmp_path / "slow.py").write_text(SLOW_CHIEF)
    for worker in start_workers("--epochs", 1, script=tmp_path / "slow.py", seeds=(1, 2)):
        assert "the workers differ in their settings" in worker.communicate(timeout=200)[1]


def test_a_chief_job_comes_first_and_no_config_is_one_worker():
    cluster = {"worker": ["127.0.0.1:2", "127.0.0.1:3"], "chief": ["127.0.0.1:1"]}
    parsed = parse_tf_config(json.dumps({"cluster": cluster, "task": {"type": "worker", "index": 1}}))
    assert (parsed.index, parsed.size, parsed.is_chief) == (2, 3, False)
    assert (parse_tf_config("").size, parse_tf_config("{}").is_chief) == (1, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{worker}", "Expecting property name"),
        ('{"cluster": {"worker": ["127.0.0.1:1"]}}', "'task' is missing"),
        ('{"cluster": {"ps": ["127.0.0.1:1"]}, "task": {}}', "not ps"),
        ('{"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 1}}', "no worker 1"),
    ],
)
def test_a_bad_config_is_explained(text, cause):
    with pytest.raises(UserError, match=f"TF_CONFIG: .*{cause}"):
        parse_tf_config(text)

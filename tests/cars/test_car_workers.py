"""Two training processes on loopback."""

import contextlib
import json
import socket

import numpy as np
from car_helpers import (
    NEVER,
    console_script,
    final_variables,
    launch,
    quick_hypes,
    train_command,
    training_graph,
    wait_for_line,
)

from KittiBox import dataset
from KittiBox.inputs.samples import Samples
from tensorvision.graphs.checkpoints import read_variables, restore
from tensorvision.graphs.randomness import SeededRandomOps
from tensorvision.tf1 import tf

RATE = 0.01
SOLVER = {"opt": "SGD", "learning_rates": [RATE], "steps": None}


@contextlib.contextmanager
def workers(*commands):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]}
    with contextlib.ExitStack() as stack:
        processes = []
        for index, command in enumerate(commands):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            processes.append(stack.enter_context(launch(command, TF_CONFIG=config, TV_MAX_KEEP="0")))
            stack.callback(processes[-1].kill)
        yield processes


def single_process_gradients(hypes, prefix, step):
    """Each worker's gradients at a step, from its own batch and its own random numbers."""
    with training_graph(hypes) as built, tf.Session() as sess:
        restore(sess, prefix)
        variables = tf.trainable_variables()
        gradients = dict(
            zip(
                (v.op.name for v in variables),
                tf.gradients(built["losses"]["total_loss"], variables),
                strict=True,
            )
        )
        samples, random_ops = (
            Samples(hypes, dataset.frames_of(hypes, "train")),
            SeededRandomOps(built["train_op"], 1),
        )
        for worker in range(2):
            batch = zip(*(samples.at(4 * step + 2 * worker + place) for place in range(2)), strict=True)
            feed = dict(zip(built["labels"][0].op.outputs, map(np.array, batch), strict=True))
            yield sess.run(gradients, feed | random_ops.feed(step, worker))


def test_the_update_is_the_mean_gradient_and_a_killed_worker_stops_a_job_that_then_resumes(drawn, tmp_path):
    run, unused = tmp_path / "chief", tmp_path / "other"
    changes = {"solver": SOLVER | {"max_steps": NEVER}, "clip_norm": 0, "logging": {"save_iter": 1}}
    with workers(*(train_command(drawn, folder, **changes) for folder in (run, unused))) as (chief, other):
        wait_for_line(chief, "model.ckpt-3")
        other.kill()
        _, errors = chief.communicate(timeout=120)
    assert chief.returncode == 1
    assert errors.startswith("error: another worker")
    assert errors.count("\n") == 1
    assert not unused.exists()

    steps = int(final_variables(run)["Optimizer/Variable"])
    resume = console_script(
        "resume", "--logdir", run, "--mod", json.dumps({"solver": {"max_steps": steps + 1}})
    )
    with workers(resume, resume) as processes:
        assert [(process.communicate(timeout=120)[1], process.returncode) for process in processes] == [
            ("", 0)
        ] * 2

    hypes = quick_hypes(drawn, tmp_path / "single", **changes)
    for step in (2, steps):  # one before the kill, and the resumed one
        before, after = (read_variables(run / f"model.ckpt-{each}") for each in (step - 1, step))
        first, second = single_process_gradients(hypes, run / f"model.ckpt-{step - 1}", step)
        assert not np.allclose(first["decoder/box_out"], second["decoder/box_out"], atol=1e-3)
        for name in first:
            np.testing.assert_allclose(
                after[name], before[name] - RATE * (first[name] + second[name]) / 2, atol=1e-6
            )


def test_workers_with_other_hypes_are_refused(drawn, tmp_path):
    commands = (train_command(drawn, tmp_path / f"run{width}", num_inner_channel=width) for width in (8, 16))
    with workers(*commands) as processes:
        for process in processes:
            assert "the workers differ in their hypes" in process.communicate(timeout=120)[1]

import os
import signal
import threading

import numpy as np
import pytest
from car_helpers import same_bits

from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.support.files import folder_lock
from tensorvision.tf1 import tf


def fail(_):
    raise LookupError("anything at all")


def interrupt_twice(_):
    signal.raise_signal(signal.SIGINT)
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("when", "action", "error", "saved"),
    [
        ("before", lambda _: signal.raise_signal(signal.SIGTERM), KeyboardInterrupt, 4),
        ("after", interrupt_twice, KeyboardInterrupt, 4),
        ("before", fail, LookupError, 3),
    ],
    ids=["terminated", "interrupted twice", "failed"],
)
def test_a_stop_loses_no_step_and_the_run_ends_in_the_same_bits(
    system, unbroken, monkeypatch, when, action, error, saved
):
    threads, handler = set(threading.enumerate()), signal.getsignal(signal.SIGTERM)
    with monkeypatch.context() as patch, pytest.raises(error):
        system.around_step(patch, 3, **{when: action})
        system.train(12)
    assert system.stored_steps() == [saved]
    assert (set(threading.enumerate()) - threads, signal.getsignal(signal.SIGTERM)) == (set(), handler)
    system.train(12)
    assert same_bits(system.weights(), unbroken)


def test_a_closed_queue_saves_the_steps_before_it(system, unbroken, monkeypatch):
    def close_queues(task):
        with task.sess.graph.as_default():
            for op in task.sess.graph.get_operations():
                if op.type == "FIFOQueueV2":
                    task.sess.run(tf.raw_ops.QueueCloseV2(handle=op.outputs[0], cancel_pending_enqueues=True))

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"samples failed|out of data"):
        system.around_step(patch, 2, before=close_queues)
        system.train(600)
    assert system.stored_steps()[-1] >= 2


@pytest.mark.parametrize("suffix", [".index", ".meta", ".data-00000-of-00001"])
def test_a_damaged_newest_checkpoint_is_set_aside(system, unbroken, caplog, suffix):
    system.train(6)
    system.train(12)
    newest = checkpoints.find_checkpoint(system.folder)
    os.truncate(f"{newest}{suffix}", 50)
    system.train(12)
    assert f"{newest.name}{suffix}: is cut short or damaged. It is set aside in" in caplog.text
    assert (system.folder / "damaged/1" / f"{newest.name}{suffix}").stat().st_size == 50
    assert same_bits(system.weights(), unbroken)


def test_with_no_whole_checkpoint_the_run_stops_and_nothing_moves(system):
    system.train(6)
    os.truncate(f"{checkpoints.find_checkpoint(system.folder)}.index", 50)
    with pytest.raises(UserError, match="no whole checkpoint"):
        system.train(12)
    assert not (system.folder / "damaged").exists()


def test_divergence_keeps_the_last_good_checkpoint_and_saves_nothing(system, monkeypatch):
    def spoil(task):
        variable = task.sess.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)[0]
        checkpoints.assign_variables(task.sess, {variable.op.name: np.full(variable.shape, np.nan)})

    system.train(6)
    system.around_step(monkeypatch, 8, before=spoil)
    with pytest.raises(UserError, match=r"diverged at step .*The last good checkpoint is"):
        system.train(12)
    assert system.stored_steps() == [6]


def test_a_busy_folder_is_refused_and_the_device_is_named(system, caplog):
    caplog.set_level("INFO")
    system.train(6)
    assert "Training on the " in caplog.text
    with folder_lock(system.folder), pytest.raises(UserError, match="another run is using"):
        system.train(12)

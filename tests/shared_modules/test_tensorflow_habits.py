"""What the port takes from TensorFlow beyond its public interface. These fail when a new release changes it."""

import subprocess
import sys

import numpy as np
import pytest
from car_helpers import ROOT

from tensorvision.errors import UserError
from tensorvision.graphs import tf_errors
from tensorvision.tf1 import bind, new_graph, tf


def error_of(build, value=np.nan):
    with new_graph(), tf.Session() as sess, pytest.raises(tf.errors.OpError) as caught:
        given = tf.placeholder(tf.float32, [1])
        sess.run(build(given), {given: [value]})
    return caught.value


def as_index(value):
    return tf.gather([1.0], tf.cast(value, tf.int32))


def test_a_nan_or_infinity_is_recognised_in_a_histogram_and_as_an_index():
    for value in (np.nan, np.inf):
        assert tf_errors.met_non_finite(error_of(lambda given: tf.summary.histogram("any", given), value))
    assert not tf_errors.met_non_finite(error_of(as_index, 5))
    assert tf_errors.met_non_finite(error_of(as_index, -np.inf))


def test_a_python_ops_error_is_found():
    error = error_of(lambda given: tf.py_func(lambda _: 1 // 0, [given], tf.float32))
    assert tf_errors.python_cause(error).endswith("ZeroDivisionError: division by zero")
    assert not tf_errors.lost_a_peer(error)


def test_an_ops_cause_is_found():
    error = error_of(lambda given: tf.reshape(tf.ones([5]), tf.cast(given, tf.int32)), 4)
    assert tf_errors.op_cause(error).startswith("Input to reshape is a tensor with 5 values")


def test_a_failed_write_gives_the_systems_cause(tmp_path):
    with (
        pytest.raises(UserError, match=r"^here: could not be written: Is a directory$"),
        tf_errors.writing("here"),
    ):
        tf.io.TFRecordWriter(str(tmp_path))


def test_a_bound_call_feeds_fetches_and_runs_its_targets():
    with new_graph(), tf.Session() as sess:
        given, count = tf.placeholder(tf.float32, []), tf.Variable(0)
        call = bind(sess, [given], [given * 2], [count.assign_add(1).op])
        sess.run(count.initializer)
        assert (call(np.array(3, np.float32)), sess.run(count)) == ([6], 1)


def test_a_command_imports_tensorflow_without_keras_which_a_plug_in_can_still_use():
    code = """
import sys
from tensorvision.support import scripting

def main():
    from tensorvision.tf1 import tf
    assert not [name for name in sys.modules if name.startswith("keras")]
    assert tf.keras.layers.Dense(2)(tf.ones([1, 3])).shape == (1, 2)

scripting.run(main)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")

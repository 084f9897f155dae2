"""The rows of "Converting a file" in docs/fidelity.md. The expected values are those of SciPy 1.0."""

import io
import json
import re
import sys

import numpy as np
import pytest
from car_helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from tensorvision import scipy_misc, utils
from tensorvision.tf1 import new_graph, tf

TABLE = (ROOT / "docs/fidelity.md").read_text("utf-8").partition("### Converting a file")[2]


def converted(old, **names):
    """Run the table's imports, and give the value of what it puts in place of `old`."""
    for line in re.findall(r"\| `((?:import|from) [^`]+)`[^|]*\|$", TABLE, re.MULTILINE):
        exec(line, names)
    return eval(re.search(rf"^\| `{re.escape(old)}`[^|]*\| `([^`]+)`", TABLE, re.MULTILINE)[1], names)


def test_a_probability_map_is_saved_with_its_whole_range(tmp_path):
    path = tmp_path / "map.png"
    converted("scipy.misc.imsave(path, image)", path=path, image=np.float32([[0.1, 0.3], [0.7, 0.9]]))
    assert converted("scipy.misc.imread(path)", path=path).tolist() == [[0, 64], [191, 255]]


@pytest.mark.parametrize("dtype", [bool, np.int32, np.float32, float])
def test_labels_of_0_and_1_are_resized_to_0_and_255(dtype):
    labels = np.array([[0, 1]], dtype)
    resized = converted(
        "scipy.misc.imresize(image, size, interp)", image=labels, size=(2, 4), interp="nearest"
    )
    assert (resized.dtype, resized.tolist()) == (np.uint8, [[0, 0, 255, 255]] * 2)


def test_a_float_picture_is_stretched_over_all_channels():
    picture = converted("scipy.misc.toimage(image)", image=np.array([[[-1, 0, 1], [3, 3, 3]]], float))
    assert (picture.mode, np.array(picture).tolist()) == ("RGB", [[[0, 64, 128], [255, 255, 255]]])


def test_listed_gradients_can_be_walked_and_then_applied():
    with new_graph(), tf.Session() as sess:
        weight = tf.Variable(3.0)
        pairs = converted("zip(grads, tvars)", grads=tf.gradients(weight**2, weight), tvars=[weight])
        assert [variable for _, variable in pairs] == [weight]
        sess.run(weight.initializer)
        sess.run(tf.train.GradientDescentOptimizer(0.25).apply_gradients(pairs))
        assert sess.run(weight) == 1.5


def test_a_stored_base_path_of_a_dot_is_overridden_to_find_incl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("incl", "hypes", "run/model_files"):
        (tmp_path / folder).mkdir(parents=True)
    hypes = {"path": ["../incl"], "dirs": {"base_path": "."}}
    (tmp_path / "run/model_files/hypes.json").write_text(json.dumps(hypes))
    utils.load_hypes_from_logdir("run", trust_code=True)
    assert str(tmp_path / "incl") not in sys.path
    utils.load_hypes_from_logdir("run", base_path="hypes", trust_code=True)
    assert str(tmp_path / "incl") in sys.path


@given(arrays(float, (5, 6), elements=st.integers(-1000, 1000)))
def test_scaling_keeps_the_order_and_fills_the_range(values):
    scaled = scipy_misc.bytescale(values)
    assert (np.diff(scaled.ravel()[np.argsort(values, axis=None)].astype(int)) >= 0).all()
    assert (scaled.min(), scaled.max()) == (0, 255 if np.ptp(values) else 0)


def test_bytes_given_limits_and_mode_f_are_not_stretched():
    assert np.array(scipy_misc.toimage(np.uint8([[0, 1]]))).tolist() == [[0, 1]]
    assert np.array(scipy_misc.toimage([[0.2, 2]], cmin=0, cmax=1)).tolist() == [[51, 255]]
    assert scipy_misc.imresize([[0.25, 0.75]], (1, 1), mode="F").tolist() == [[0.5]]


@pytest.mark.parametrize(("size", "shape"), [(50, (5, 10)), (0.25, (2, 5)), ((7, 9, 3), (7, 9))])
def test_a_size_is_a_percentage_a_fraction_or_a_shape(size, shape):
    assert scipy_misc.imresize(np.zeros((3, 10, 20)), size, "cubic").shape == (*shape, 3)


@pytest.mark.parametrize(
    ("stored", "options", "shape", "dtype"),
    [
        ("1", {}, (2, 5), np.uint8),
        ("P", {}, (2, 5, 3), np.uint8),
        ("RGBA", {}, (2, 5, 4), np.uint8),
        ("L", {"mode": "RGB"}, (2, 5, 3), np.uint8),
        ("RGB", {"flatten": True}, (2, 5), np.float32),
    ],
)
def test_an_image_is_read_in_its_own_mode_or_the_given_one(stored, options, shape, dtype):
    Image.new(stored, (5, 2), "white").save(file := io.BytesIO(), "png")
    pixels = scipy_misc.imread(file, **options)
    assert (pixels.shape, pixels.dtype, pixels.min()) == (shape, dtype, 255)

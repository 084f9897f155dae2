"""The parts of hypes/kittiBox_MobileNet.json: keeping an image's shape, the encoder, and Muon."""

import itertools

import numpy as np
import pytest
from car_helpers import NEVER, final_variables, same_bits, stock_hypes
from hypothesis import given
from hypothesis import strategies as st

from KittiBox import dataset
from KittiBox.detector import CarDetector
from KittiBox.encoder.mobilenet import depthwise
from KittiBox.inputs import feed
from KittiBox.inputs.resizing import net_size, resize_for_net
from KittiBox.inputs.samples import Samples
from KittiBox.optimizer.muon import RELATIVE_STEP, MuonOptimizer
from KittiBox.training import train
from KittiBox.utils.stitching import stitch
from tensorvision.annotations.labels import AnnotatedImage, Label
from tensorvision.images import write_rgb
from tensorvision.tf1 import new_graph, tf
from tensorvision.train import continue_training
from tensorvision.training.orthogonal import orthogonalised

HYPES = stock_hypes("kittiBox_MobileNet")
SIDES = st.integers(1, 20_000)


@given(SIDES, SIDES)
def test_an_image_gets_the_stated_area_in_its_own_shape(width, height):
    size = np.array(net_size(HYPES, (width, height)))
    assert not (size % 32).any() and size.min() >= 32 and size.prod() <= 1.5 * 1248 * 384
    if 1 / 100 < width / height < 100:
        exact = np.array([width, height]) * (1248 * 384 / (width * height)) ** 0.5
        assert np.abs(size - exact).max() <= 16.001


def test_kittis_frames_keep_their_size_and_the_originals_hypes_stretch():
    assert {net_size(HYPES, size) for size in [(1242, 375), (1224, 370), (1238, 374)]} == {(1248, 384)}
    assert net_size(HYPES, (1920, 1080)) == (928, 512)
    assert net_size(stock_hypes(), (1920, 1080)) == (1248, 384)


def test_a_large_photo_is_shrunk_without_skipping_pixels():
    stripes = np.zeros((3072, 9984, 3), np.uint8)
    stripes[:, ::8] = 240
    assert (resize_for_net(HYPES, stripes) == 30).all()


@pytest.mark.parametrize("size", [(640, 360), (200, 500)])
def test_a_square_is_trained_as_a_square_in_a_frame_of_any_shape(tmp_path, size):
    image = np.zeros((*size[::-1], 3), np.uint8)
    image[100:140, 50:90] = 255
    write_rgb(tmp_path / "a.png", image)
    frame = AnnotatedImage(tmp_path / "a.png", "a", [Label((50, 100, 90, 140), "a:1", "Car")], size)
    for mirrored in (False, True):
        pixels, classes, boxes, _ = Samples(HYPES, [frame]).sample(0, mirrored)
        (row, column), *_ = np.argwhere(classes)
        dx, dy, width, height = boxes[row, column]
        assert width == pytest.approx(height, rel=0.04)
        centre = np.argwhere(pixels[..., 0] > 127).mean(axis=0) + 0.5
        np.testing.assert_allclose([8 * row + 4 + dy, 8 * column + 4 + dx], centre, atol=0.6)


def test_no_object_of_a_crowded_image_is_dropped():
    probabilities = np.zeros((48, 156, 4))
    probabilities[::2, ::2, 1] = np.linspace(0.1, 0.9, 24 * 78).reshape(24, 78)
    boxes = np.tile([0, 0, 8.0, 8.0], (48, 156, 1))
    assert len(stitch(HYPES, probabilities, boxes, 0.45).scores) == 24 * 78
    assert len(stitch(HYPES, probabilities, boxes, 0.45, min_score=0.5).scores) == 12 * 78


def test_samples_are_enqueued_in_one_order_on_any_number_of_threads(drawn, monkeypatch):
    hypes = stock_hypes("kittiBox_MobileNet", dirs={"data_dir": str(drawn)}, batch_size=2)
    monkeypatch.setattr(feed, "core_count", lambda: 6)
    monkeypatch.setattr(feed, "start_feeding", lambda sess, queue, samples: samples)
    made = itertools.islice(feed.start_samples(hypes, None, "train", None), 12)
    samples = Samples(hypes, dataset.frames_of(hypes, "train"))
    places = [(0, 0), (1, 0), (0, 1), (1, 1), (0, 2), (1, 2), *((position, 0) for position in range(2, 8))]
    assert [sample[0].tobytes() for sample in made] == [samples.at(*place)[0].tobytes() for place in places]


@pytest.mark.parametrize(("side", "stride"), [(5, 1), (5, 2), (3, 2)])
def test_the_quick_depthwise_gradients_are_tensorflows(side, stride):
    random = np.random.default_rng(0)
    with new_graph(), tf.Session() as sess:
        shapes = (2, 8, 11, 4), (side, side, 4, 1)
        inputs = [tf.constant(random.normal(size=shape), tf.float32) for shape in shapes]
        own, plain = (tf.gradients(depthwise(*inputs, stride, train) ** 2, inputs) for train in (True, False))
        for found, expected in zip(*sess.run([own, plain]), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_muon_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    matrices = np.random.default_rng(0).normal(size=(3, *shape)) * np.logspace(-1, 0, shape[1])
    with new_graph(), tf.Session() as sess:
        results = sess.run(orthogonalised(tf.constant(matrices, tf.float32)))
    for matrix, result in zip(matrices, results, strict=True):
        left, _, right = np.linalg.svd(matrix, full_matrices=False)
        middle = left.T @ result @ right.T
        np.testing.assert_allclose(middle, np.diag(np.diag(middle)), atol=1e-4)
        assert 0.65 < np.diag(middle).min() < np.diag(middle).max() < 1.25


@pytest.mark.parametrize("shape", [(3, 3, 8, 2), (5, 5, 2, 1)])
def test_muon_moves_each_channel_in_proportion_to_its_size(shape):
    random = np.random.default_rng(0)
    start = (random.normal(size=(np.prod(shape) // 2, 2)) * [1, 100]).reshape(shape)
    with new_graph(), tf.Session() as sess:
        kernel, biases, step = tf.Variable(start, dtype=tf.float32), tf.Variable([1.0]), tf.Variable(0)
        optimizer = MuonOptimizer(tf.constant(0.01), 1e-8)
        loss = tf.reduce_sum(kernel * random.normal(size=shape)) + biases
        update = optimizer.apply_gradients(optimizer.compute_gradients(loss, [kernel, biases]), step)
        sess.run(tf.global_variables_initializer())
        sess.run(update)
        moved, before = (
            np.linalg.norm(each.reshape(-1, 2), axis=0) for each in (sess.run(kernel) - start, start)
        )
        assert moved / before == pytest.approx([0.01 * RELATIVE_STEP] * 2, rel=0.35)
        assert sess.run([biases[0], step]) == pytest.approx([0.99, 1])


def small_run(drawn, folder, **solver):
    changes = {
        "dirs": {"data_dir": str(drawn), "output_dir": str(folder)},
        "classes": ["Car"],
        "image_width": 192,
        "image_height": 64,
        "batch_size": 2,
        "load_pretrained": False,
        "augment": {"crop": [64, 64]},
        "logging": {"eval_iter": NEVER, "save_iter": 1},
        "solver": solver,
    }
    return train("hypes/kittiBox_MobileNet.json", changes)


def test_a_continued_run_with_muon_has_the_same_weights(drawn, frame, tmp_path):
    run = small_run(drawn, tmp_path / "run", max_steps=3)
    last = final_variables(run)
    for file in [*run.glob("model.ckpt-2.*"), run / "checkpoint"]:
        file.unlink()
    continue_training(run)
    assert same_bits(final_variables(run), last)
    assert CarDetector.load(run).detect(np.zeros((300, 100, 3), np.uint8)).boxes.shape[1] == 4

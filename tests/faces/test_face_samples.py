"""The geometry of the samples, and the formats that hold them."""

import itertools

import cv2
import numpy as np
import pytest
from face_samples import annotated, position_at, ruler
from face_samples import random_samples as some_samples
from hypothesis import given
from hypothesis import strategies as st

from prepare_data import samples as kinds
from prepare_data.landmark_crops import landmark_samples
from prepare_data.loader import TestLoader
from prepare_data.mining import hard_samples
from prepare_data.random_crops import random_samples
from prepare_data.read_tfrecord_v2 import read_multi_tfrecords, read_single_tfrecord
from prepare_data.records import RecordFile, write_records
from prepare_data.sample_order import SampleOrder
from prepare_data.utils import IoU, convert_to_square
from tensorvision.images import write_bgr
from tensorvision.tf1 import new_graph, tf
from train_models.training.task import queue_runners

seeds = st.integers(0, 2**32 - 1)


def squares_that_give(crop):
    """The squares of `ruler`, far edge not included, that OpenCV resizes to exactly this crop."""
    left, top, right, _ = (position_at(crop, [0, 0, 1, 1]).ravel() + 0.5).round().astype(int)
    picture = ruler()
    for x, y, side in itertools.product(
        *(range(max(near - 1, 0), near + 2) for near in (left, top, right - left))
    ):
        if np.array_equal(cv2.resize(picture[y : y + side, x : x + side], (12, 12)), crop):
            yield np.array([x, y, x + side, y + side])


@given(seeds, st.integers(0, 150), st.integers(0, 150), st.integers(20, 100), st.integers(20, 100))
def test_offsets_lead_from_each_crop_back_to_its_face(seed, x, y, width, height):
    face = (x, y, x + width, y + height)
    samples = random_samples(ruler(), annotated(face), np.random.default_rng(seed))
    assert (samples["label"] == 0).sum() >= 50
    for sample in samples[::5]:
        low, high = {0: (0, 0.3), -1: (0.4, 0.65), 1: (0.65, 1)}[sample["label"]]
        assert any(
            low <= IoU(square, [face])[0] <= high
            and (
                sample["label"] == 0
                or np.allclose(square + sample["roi"] * (square[2] - square[0]), face, atol=1e-3)
            )
            for square in squares_that_give(sample["pixels"])
        )


@given(seeds, st.integers(1, 30), st.integers(1, 30), st.floats(0.1, 40), st.floats(0.1, 40))
def test_tiny_images_and_boxes_give_what_they_can(seed, width, height, right, bottom):
    image = annotated((0, 0, right, bottom))
    samples = random_samples(np.zeros((height, width, 3), np.uint8), image, np.random.default_rng(seed))
    assert np.isfinite(samples["roi"]).all()
    assert min(width, height) >= 12 or not (samples["label"] == 0).any()


def test_an_ignored_face_is_neither_face_nor_background():
    samples = random_samples(ruler(), annotated((60, 60, 160, 160), ignored=True), np.random.default_rng(0))
    assert samples["label"].tolist() == [0] * 50
    windows = [position_at(crop, [0, 0, 1, 1]).ravel() for crop in samples["pixels"]]
    assert IoU((60, 60, 160, 160), windows).max() < 0.32


@given(seeds)
def test_landmarks_stay_on_their_points_through_turns_and_mirrors(seed):
    points = np.array([[105, 100], [150, 104], [125, 130], [108, 152], [146, 155]], float)
    image = annotated((80, 75, 175, 178), landmarks=tuple(points.ravel()))
    samples = landmark_samples(ruler(), image, np.random.default_rng(seed), 24)
    assert set(samples["label"]) == {-2}
    for sample in samples:
        is_mirrored = sample["pixels"][12, 0, 0] > sample["pixels"][12, -1, 0]
        expected = points[[1, 0, 2, 4, 3]] if is_mirrored else points
        assert position_at(sample["pixels"], sample["landmark"]) == pytest.approx(expected, abs=1)


def test_a_landmark_outside_the_crop_drops_the_sample():
    image = annotated((80, 75, 175, 178), landmarks=(5, 5, 150, 104, 125, 130, 108, 152, 146, 155))
    assert len(landmark_samples(ruler(), image, np.random.default_rng(0), 24)) == 0


@given(seeds)
def test_mirroring_moves_the_targets_with_the_pixels(seed):
    before = some_samples(12, [1, -2, 0], seed)
    after = before.copy()
    kinds.mirror(after, np.array([True, True, False]))
    dx1, dy1, dx2, dy2 = before["roi"][0]
    assert after["roi"][0].tolist() == [-dx2, dy1, -dx1, dy2]
    assert after["landmark"][1, :2].tolist() == [1 - before["landmark"][1, 2], before["landmark"][1, 3]]
    assert not after["landmark"][0].any()
    assert np.array_equal(after["pixels"][:2], before["pixels"][:2, :, ::-1])
    assert after[2] == before[2]


def test_mined_detections_are_labelled_by_their_overlap():
    on_face, on_part, between = [100, 100, 149, 149], [115, 100, 164, 149], [125, 100, 174, 149]
    narrow, over_the_edge, inside_out = [0, 0, 15, 15], [230, 0, 279, 49], [90, 90, 10, 10]
    backgrounds = [[row, 200, row + 29, 229] for row in range(70)]
    detections = np.array(
        [[*box, 0.9] for box in (on_face, on_part, between, narrow, over_the_edge, inside_out, *backgrounds)]
    )
    samples = hard_samples(ruler(), annotated((102, 100, 149, 149)), detections, 24)
    assert samples["label"].tolist() == [1, -1] + [0] * 60
    assert samples["roi"][:2].ravel() == pytest.approx([0.04, 0, 0, 0, -0.26, 0, -0.3, 0])
    assert hard_samples(ruler(), annotated(), detections[:1], 24)["label"].tolist() == [0]
    assert len(hard_samples(ruler(), annotated(), np.empty((0, 5)), 24)) == 0


def test_the_originals_box_helpers_and_loader(tmp_path):
    assert IoU([0, 0, 9, 9, 0.5], np.array([[5, 0, 14, 9], [20, 20, 30, 30]])).tolist() == [50 / 150, 0]
    assert convert_to_square(np.array([[0, 0, 9, 19, 0.5]])).tolist() == [[-5, 0, 14, 19, 0.5]]
    write_bgr(tmp_path / "a.png", ruler())
    loader = TestLoader([tmp_path / "a.png"])
    assert loader.size == 1
    assert np.array_equal(list(loader), [ruler()])


@given(
    seeds,
    st.lists(st.sampled_from([0, 1, -1, -2]), min_size=1, max_size=8),
    st.sampled_from([1, 6, 7, 12, 48, 80]),
    st.sampled_from([1, 5, 16, 68]),
)
def test_each_record_is_its_own_samples_example(tmp_path_factory, seed, labels, side, points):
    folder, dtype = tmp_path_factory.mktemp("records"), kinds.sample_dtype(side, points)
    rng = np.random.default_rng(seed)
    samples = np.zeros(len(labels), dtype)
    samples["label"], samples["pixels"] = labels, rng.integers(0, 256, samples["pixels"].shape)
    for field in ("roi", "landmark"):
        samples[field] = rng.normal(size=samples[field].shape)
    with tf.io.TFRecordWriter(str(folder / "theirs")) as writer:
        for sample in samples:
            writer.write(example_of(sample).SerializeToString(deterministic=True))
    assert write_records(folder / "ours", np.array_split(samples, 3)) == len(samples)
    assert (folder / "ours").read_bytes() == (folder / "theirs").read_bytes()


def example_of(sample):
    example = tf.train.Example()
    example.features.feature["image/landmark"].float_list.value.extend(sample["landmark"])
    example.features.feature["image/encoded"].bytes_list.value.append(sample["pixels"].tobytes())
    example.features.feature["image/roi"].float_list.value.extend(sample["roi"])
    example.features.feature["image/label"].int64_list.value.append(sample["label"])
    return example


def test_records_are_read_back_in_their_order(tmp_path):
    samples = some_samples(48, [1, -2, 0, -1, 0] * 200)
    write_records(tmp_path / "file", [samples])
    assert np.array_equal(RecordFile(tmp_path / "file", 48)[np.arange(len(samples))], samples)


def test_records_written_as_the_original_does_are_read(tmp_path):
    samples = some_samples(24, [1, -2, 0, -1, 0])
    samples["pixels"][2] = 0
    with tf.io.TFRecordWriter(str(tmp_path / "file")) as writer:
        for sample in samples:
            writer.write(example_of(sample).SerializeToString())
    rows = np.array([4, 2, 0, 1, 3])
    assert np.array_equal(RecordFile(tmp_path / "file", 24)[rows], samples[rows])


def drawn(order, size, batch_size, count):
    return [rows for rows, _ in itertools.islice(order.batches(0, size, batch_size), count)]


@given(seeds, st.integers(1, 40), st.integers(1, 25), st.integers(0, 9))
def test_every_pass_uses_every_sample_once_from_any_step_and_on_any_worker(seed, size, batch_size, first):
    batches = drawn(SampleOrder(seed), size, batch_size, 2 * size + 20)
    stream = np.concatenate(batches)
    assert sorted(stream[:size]) == sorted(stream[size : 2 * size]) == list(range(size))
    assert size < 12 or stream[:size].tolist() != stream[size : 2 * size].tolist()
    assert np.array_equal(drawn(SampleOrder(seed, first), size, batch_size, 2), batches[first : first + 2])
    second_of_two = SampleOrder(seed, first, worker=1, workers=2)
    assert np.array_equal(
        drawn(second_of_two, size, batch_size, 2), batches[2 * first + 1 : 2 * first + 4 : 2]
    )


def test_the_readers_give_normalised_batches_and_mirror_half_of_them(tmp_path):
    for name, label in (("pos", 1), ("part", -1)):
        write_records(tmp_path / name, [some_samples(24, [label])])
    face, part = ((some_samples(24, [label])["pixels"][0] - 127.5) / 128 for label in (1, -1))
    with new_graph(), tf.Session() as sess:
        plain = read_single_tfrecord(tmp_path / "pos", 3, "RNet")
        joined = read_multi_tfrecords(
            [tmp_path / "pos", tmp_path / "part"], [1, 2], "RNet", SampleOrder(mirrors=True)
        )
        with queue_runners(sess):
            steps = [sess.run((plain, joined)) for _ in range(100)]
    assert [tensor.shape.as_list() for tensor in joined] == [[3, 24, 24, 3], [3], [3, 4], [3, 10]]
    assert all(
        np.array_equal(first[0][0], face) and np.array_equal(second[0][2], part) for first, second in steps
    )
    assert steps[0][1][1].tolist() == [1, -1, -1]
    assert 35 < sum(np.array_equal(second[0][0], face[:, ::-1]) for _, second in steps) < 65

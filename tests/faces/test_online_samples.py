"""Online samples: their geometry, and that they follow from the seed and the step."""

import itertools
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from face_models import generation, random_weights
from face_samples import annotated, position_at, ruler
from hypothesis import given
from hypothesis import strategies as st

from Detection.cascade.candidates import Candidates
from Detection.cascade.stretch import stretch_for, stretched_labels
from prepare_data.online import appearance, image_cache, negatives, placing, stream, views
from prepare_data.online.image_cache import ImageCache
from prepare_data.online.stream import LandmarkSet, Mix, OnlineBatches, OnlineSampler
from prepare_data.random_crops import random_samples
from prepare_data.read_tfrecord_v2 import queue_samples
from prepare_data.samples import mirror_order
from tensorvision.errors import UserError
from tensorvision.images import write_bgr
from tensorvision.support.boxes import best_iou, iou
from tensorvision.tf1 import new_graph, tf
from train_models.training.online import Dataset, OnlineSamples
from train_models.training.schedule import Schedule, default_steps
from train_models.training.task import queue_runners

seeds = st.integers(0, 2**32 - 1)
BOX = np.array([[100.0, 90, 139, 149]])
POINTS = np.array([[110.0, 105], [130, 106], [120, 120], [112, 135], [128, 136]])


@given(st.integers(0, 150), st.integers(0, 150), st.integers(24, 100))
def test_an_upright_view_is_the_detectors_crop_and_its_targets_lead_back(x, y, side):
    window = np.array([[x, y, x + side - 1, y + side - 1]], float)
    view, picture = views.upright_views(0, window), ruler()
    expected = cv2.resize(picture[y : y + side, x : x + side], (24, 24))
    assert np.abs(views.cut(picture, view, 24)[0].astype(int) - expected).max() <= 1
    told = Candidates(
        window, np.ones(1), views.box_offsets(view, BOX), views.landmark_fractions(view, POINTS[None])
    )
    np.testing.assert_allclose(told.boxes()[:, :4], BOX, atol=1e-3)
    np.testing.assert_allclose(told.landmarks()[0], POINTS.ravel(), atol=1e-3)


@given(seeds)
def test_targets_stay_on_their_points_through_turns_squeezes_and_mirrors(seed):
    view = placing.jittered(
        views.upright_views(0, BOX), placing.Spread(0.1, 0.1), np.random.default_rng(seed)
    )
    crop = views.cut(ruler(), view, 180)[0]  # So fine that the ruler's rounding averages out.
    fractions = views.landmark_fractions(view, POINTS[None]) - 0.5 / view["side"]
    assert position_at(crop, fractions) == pytest.approx(POINTS, abs=0.2)
    corners = views.box_offsets(view, BOX).reshape(2, 2) + np.array([[0], [1]])
    assert position_at(crop, corners.mean(axis=0))[0] == pytest.approx([119.5, 119.5], abs=0.2)


@given(seeds, st.integers(0, 40), st.integers(0, 5))
def test_best_iou_is_the_tables_maximum(seed, count, others):
    corners = np.random.default_rng(seed).integers(0, 20, (count + others, 2))
    first, second = np.split(np.hstack([corners, corners + 9]), [count])
    best, which = best_iou(first, second)
    np.testing.assert_array_equal(best, iou(first, second).max(axis=1, initial=0))
    assert not others or (iou(first, second)[np.arange(count), which] == best).all()


def test_a_crowd_of_4000_is_prepared_without_a_table_of_all_pairs():
    corners = np.mgrid[:2000:25, :1250:25].reshape(2, -1).T
    crowd = annotated(*map(tuple, np.hstack([corners, corners + 22]).tolist()))
    tracemalloc.start()
    samples = random_samples(np.zeros((1250, 2000, 3), np.uint8), crowd, np.random.default_rng(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * samples.nbytes


@pytest.fixture
def samples(tmp_path, monkeypatch):
    """Of two pictures whose only red is their face."""
    monkeypatch.setattr(stream, "recoloured", lambda pixels, _: pixels)
    monkeypatch.setattr(stream, "occlude", lambda *_: None)
    monkeypatch.setattr(stream, "_CHUNK_BYTES", 300_000)
    picture = ruler()
    picture[90:150, 100:140, 2] = 255
    write_bgr(tmp_path / "a.png", picture)
    image = annotated(tuple(BOX[0]), landmarks=tuple(POINTS.ravel()))
    image.path, image.size = tmp_path / "a.png", (256, 256)
    both = ImageCache([image, image], 1, 1e9)
    mix = Mix({1: 8, -1: 4, 0: 16, -2: 8}, placing.Spread(0.07, 0.1), 0.5)
    pool, squares = np.zeros(0, negatives.POOL), views.upright_views(both.owners, both.boxes)
    landmarks = LandmarkSet(both, squares, mirror_order(5, None))
    return OnlineSampler(
        side=24,
        points=5,
        mix=mix,
        images=both,
        landmarks=landmarks,
        pool=pool,
        steps=range(2, 30),
        total_steps=30,
        seed=[3],
    )


def test_each_kind_of_sample_shows_what_its_label_says(samples):
    chunk = {label: each.ravel() for label, each in samples.chunk(0).items()}
    red = {label: (each["pixels"][..., 2] / 255).mean(axis=(1, 2)) for label, each in chunk.items()}
    assert red[1].min() > 0.35 and np.median(red[0]) < 0.05 and red[1].mean() > red[-1].mean() > 0.3
    points = chunk[-2]["landmark"].reshape(-1, 5, 2)
    assert (points[:, 0, 0] < points[:, 1, 0]).all()  # also in the mirrored ones
    assert len({crop.tobytes() for crop in chunk[1]["pixels"]}) == len(chunk[1])


@given(st.integers(0, 2**32 - 1), st.sampled_from([12, 24, 48]))
def test_an_occlusion_is_another_crop_and_leaves_the_centre_and_over_half(seed, side):
    own = np.arange(200, dtype=np.uint8)[:, None, None, None]
    crops = np.tile(own, (1, side, side, 3))
    appearance.occlude(crops, np.random.default_rng(seed))
    hidden = (crops != own).mean(axis=(1, 2, 3))
    assert 10 < np.count_nonzero(hidden) < 55 and hidden.max() <= 0.5
    assert (crops[:, side // 2 - 1 : side // 2 + 1, side // 2] == own[:, 0]).any(axis=(1, 2)).all()
    assert max(len(np.unique(crop)) for crop in crops) == 2


def test_nothing_in_an_ignored_crowd_is_a_negative(samples):
    image = samples.images.images[0]
    crowd = ImageCache(
        [replace(image, labels=[image.labels[0]._replace(box=(0, 0, 120, 255), ignored=True)])], 1, 1e9
    )
    windows = views.upright_views(0, np.array([[20, 20, 40, 40], [115, 20, 135, 40], [200, 20, 220, 40]]))
    assert placing.clear_of_faces(windows, crowd, 0).tolist() == [False, True, True]


def test_a_steps_batch_is_the_same_from_wherever_the_run_goes_on(samples):
    def drawn(first_step, count):
        with OnlineBatches(samples, first_step) as batches:
            return [batch.tobytes() for batch in itertools.islice(batches.of([1, 0]), count)]

    whole = drawn(2, 28)
    assert samples.steps_per_chunk < 10 and len(set(whole)) == 28
    assert drawn(17, 13) == whole[15:]


def test_each_chunk_is_made_once_although_a_kind_of_sample_is_rare(samples, monkeypatch):
    monkeypatch.setattr(stream, "_CHUNK_BYTES", 2_000_000)
    sampler = replace(
        samples, mix=replace(samples.mix, counts={1: 16, -1: 1, 0: 1}), steps=range(300), landmarks=None
    )
    made, make = [], OnlineSampler.chunk
    monkeypatch.setattr(
        OnlineSampler, "chunk", lambda self, number: made.append(number) or make(self, number)
    )
    with new_graph(), tf.Session() as sess, OnlineBatches(sampler, 0) as batches:
        batch = queue_samples([(batches.of([1]), 16), (batches.of([-1]), 1)], 24, 5)
        with queue_runners(sess):
            for _ in sampler.steps:
                sess.run(batch)
    assert made == [0, 1, 2, 3, 4]


def test_large_images_are_shrunk(samples, monkeypatch):
    monkeypatch.setattr(image_cache, "MOST_PIXELS", 128 * 128)
    small = ImageCache(samples.images.images, 1, 1e9)
    assert small.pixels(1).shape == (128, 128, 3)
    np.testing.assert_allclose(small.boxes, [BOX[0] / 2] * 2)


@pytest.mark.parametrize("steps", [44, 220], ids=["a short run", "a long one"])
def test_the_sampler_cuts_from_every_image_of_a_set_ten_times_its_cache(samples, monkeypatch, steps):
    """Each image is of one grey, its number."""
    images, decoded = ImageCache(samples.images.images * 40, 1, 16 * 3 * 256 * 256), []
    monkeypatch.setattr(images, "_read", lambda n: decoded.append(n) or np.full((256, 256, 3), n, np.uint8))
    schedule, seen, most_held = Schedule.online("RNet", 0.01, steps), set(), 0
    for mining_round in range(3):
        sampler = replace(samples, images=images, steps=schedule.steps_of(mining_round), total_steps=steps)
        with OnlineBatches(sampler, sampler.steps.start) as batches:
            for batch in itertools.islice(batches.of([1, -1, 0]), len(sampler.steps)):
                seen |= set(batch["pixels"].max(axis=(1, 2, 3)).tolist())
                most_held = max(most_held, len(images._held))
    assert (seen, most_held) == (set(range(80)), 8)
    assert len(decoded) < 3 * 80


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 3000), st.integers(1, 300))
def test_every_image_has_its_turn_in_a_run_of_any_length(count, capacity, total_steps, steps_per_chunk):
    image = replace(annotated(tuple(BOX[0])), size=(200, 200))
    images = ImageCache([image] * count, 1, capacity * 3 * 200 * 200)
    chunks = (
        range(total_steps)[start:][:steps_per_chunk] for start in range(0, total_steps, steps_per_chunk)
    )
    turns = np.array([images.in_turn(steps, total_steps, steps_per_chunk) for steps in chunks])
    assert turns.any(axis=0).all() and turns.any(axis=1).all()


def test_the_schedule_and_the_pool_grow_with_the_set(samples, monkeypatch):
    assert [default_steps("PNet", faces, False) for faces in (25, 2500, 40_000)] == [1800, 12_000, 48_000]
    monkeypatch.setattr(negatives, "_SMALL_POOL", 0)
    pnet, schedule = random_weights(generation("PNet", "2018")), Schedule.online("RNet", 0.01, 2200)
    for count in (2, 6):
        dataset = Dataset(ImageCache(samples.images.images[:1] * count, 1, 1e9), None, None, "")
        pool = OnlineSamples("RNet", 24, dataset, [pnet]).mine(samples.pool, None, schedule, 0, 1)
        assert np.bincount(pool["view"]["image"]).tolist() == [100] * count


def test_a_crop_that_was_rejected_never_stands_in_for_a_sample(samples):
    image, rng = samples.images.images[0], np.random.default_rng(0)
    crowd = image.labels[0]._replace(box=(-500, -500, 700, 700), ignored=True)
    covered = ImageCache([replace(image, labels=[image.labels[0], crowd])], 1, 1e9)
    with pytest.raises(UserError, match="no room for negative samples"):
        replace(samples, images=covered).chunk(0)
    with pytest.raises(UserError, match="No crop overlaps"):
        placing.on_faces(views.upright_views(0, BOX), np.ones(1), 4, placing.Spread(0, 0), (0.4, 0.6), rng)


@given(seeds)
def test_a_mistake_in_a_turned_image_is_cut_from_the_same_place_of_the_source(seed):
    turned, angle, back = negatives._variant(ruler(), np.random.default_rng(seed))
    assert np.arctan2(back[1, 0], back[0, 0]) == pytest.approx(np.arctan2(np.sin(angle), np.cos(angle)))
    assert back @ [*np.divide(turned.shape[1::-1], 2), 1] == pytest.approx([128, 128])


def test_which_points_swap_in_a_mirror():
    assert (mirror_order(4, [[1, 2], [4, 3]]), mirror_order(4, []), mirror_order(4, None)) == (
        (1, 0, 3, 2),
        (0, 1, 2, 3),
        None,
    )
    for swaps in ([[1, 5]], [[0, 1]], [[1, 2], [2, 3]]):
        with pytest.raises(UserError, match="from 1 to 4"):
            mirror_order(4, swaps)


@given(st.floats(1.5, 8), st.booleans())
def test_stretching_makes_oblong_boxes_square(shape, is_tall):
    image = annotated((10, 10, 40, 10 + 30 * shape) if is_tall else (10, 10, 10 + 30 * shape, 40))
    image.size = (640, 480)
    x1, y1, x2, y2 = stretched_labels(image, stretch_for(np.array([image.labels[0].box]))).labels[0].box
    assert (x2 - x1) / (y2 - y1) == pytest.approx(1, abs=0.05)
    assert stretch_for(np.array([[0, 0, 40, 50]])) == 1

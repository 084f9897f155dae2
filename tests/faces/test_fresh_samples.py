"""Fresh samples: their geometry, and that they follow from the seed and the step."""

import itertools
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from face_samples import annotated, position_at, ruler
from hypothesis import given
from hypothesis import strategies as st

from Detection.cascade.candidates import Candidates
from Detection.cascade.stretch import stretch_for, stretched_labels
from prepare_data.online import backgrounds, pictures, placing, stream, views
from prepare_data.online.pictures import Pictures
from prepare_data.online.stream import FreshBatches, FreshSamples, Mix
from prepare_data.random_crops import random_samples
from prepare_data.samples import mirror_order
from tensorvision.errors import UserError
from tensorvision.images import write_bgr
from tensorvision.support.boxes import best_iou, iou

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
    crop = views.cut(ruler(), view, 48)[0]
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
    monkeypatch.setattr(stream, "_CHUNK_BYTES", 300_000)
    picture = ruler()
    picture[90:150, 100:140, 2] = 255
    write_bgr(tmp_path / "a.png", picture)
    image = annotated(tuple(BOX[0]), landmarks=tuple(POINTS.ravel()))
    image.path, image.size = tmp_path / "a.png", (256, 256)
    both = Pictures([image, image])
    mix = Mix({1: 8, -1: 4, 0: 16, -2: 8}, placing.Spread(0.07, 0.1), 0.5)
    pool, squares = np.zeros(0, backgrounds.POOL), views.upright_views(both.owners, both.boxes)
    return FreshSamples(24, mix, both, pool, both, squares, mirror_order(5, None), [3])


def test_each_kind_of_sample_shows_what_its_label_says(samples):
    chunk = {label: each.ravel() for label, each in samples.chunk(0, 10).items()}
    red = {label: (each["pixels"][..., 2] / 255).mean(axis=(1, 2)) for label, each in chunk.items()}
    assert red[1].min() > 0.35 and np.median(red[0]) < 0.05 and red[1].mean() > red[-1].mean() > 0.3
    points = chunk[-2]["landmark"].reshape(-1, 5, 2)
    assert (points[:, 0, 0] < points[:, 1, 0]).all()  # also in the mirrored ones
    assert len({crop.tobytes() for crop in chunk[1]["pixels"]}) == len(chunk[1])


def test_nothing_in_an_ignored_crowd_is_background(samples):
    image = samples.pictures.images[0]
    crowd = Pictures([replace(image, labels=[image.labels[0]._replace(box=(0, 0, 120, 255), ignored=True)])])
    windows = views.upright_views(0, np.array([[20, 20, 40, 40], [115, 20, 135, 40], [200, 20, 220, 40]]))
    assert placing.clear_of_faces(windows, crowd, 0).tolist() == [False, True, True]


def test_a_steps_batch_is_the_same_from_wherever_the_run_goes_on(samples):
    def drawn(first_step, count):
        with FreshBatches(samples, 2, 30, first_step) as batches:
            return [batch.tobytes() for batch in itertools.islice(batches.of([1, 0]), count)]

    whole = drawn(2, 28)
    assert samples.steps_per_chunk < 10 and len(set(whole)) == 28
    assert drawn(17, 13) == whole[15:]


def test_a_set_beyond_the_memory_is_taken_in_turns_and_large_images_are_shrunk(samples, monkeypatch):
    monkeypatch.setattr(pictures, "CACHED_BYTES", 3 * 128 * 128)
    monkeypatch.setattr(pictures, "MOST_PIXELS", 128 * 128)
    small = Pictures(samples.pictures.images)
    assert (small.groups.tolist(), small.pixels(1).shape) == ([0, 1], (128, 128, 3))
    np.testing.assert_allclose(small.boxes, [BOX[0] / 2] * 2)


@given(seeds)
def test_a_mistake_in_a_turned_image_is_cut_from_the_same_place_of_the_source(seed):
    turned, angle, back = backgrounds._variant(ruler(), np.random.default_rng(seed))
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

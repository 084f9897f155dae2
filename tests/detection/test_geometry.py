from unittest import mock

import cv2
import numpy as np
import pytest
from face_models import generation, picture
from hypothesis import given
from hypothesis import strategies as st

from Detection import nms
from Detection.alignment import TEMPLATE, align_face, similarity_transform
from Detection.cascade.candidates import convert_to_square
from Detection.cascade.crops import cut_crops
from Detection.cascade.refinement import crop_windows
from Detection.cascade.tiles import plan_tiles
from Detection.nms import py_nms

# Small whole numbers make exact ties in score and in overlap common.
box_rows = st.tuples(*[st.integers(0, 30)] * 2, *[st.integers(0, 15)] * 2, st.integers(0, 5))


def one_by_one(dets, threshold, mode):
    def overlap(a, b):
        shared = np.prod(np.maximum(np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2]) + 1, 0))
        areas = [np.prod(box[2:4] - box[:2] + 1) for box in (a, b)]
        return shared / (sum(areas) - shared if mode == "Union" else min(areas))

    kept = []
    for row in sorted(range(len(dets)), key=lambda row: -dets[row, 4]):
        if all(overlap(dets[row], dets[other]) <= threshold for other in kept):
            kept.append(row)
    return kept


@given(
    st.lists(box_rows, max_size=60),
    st.sampled_from([0, 0.25, 0.5, 0.7, 1]),
    st.sampled_from(nms.MODES),
    st.sampled_from([1, 0.3]),
    st.sampled_from([5, nms.PAIRS_AT_ONCE]),
)
def test_suppression_equals_the_plain_greedy_loop(rows, threshold, mode, unit, pairs_at_once):
    dets = np.array([(x, y, x + w, y + h, score) for x, y, w, h, score in rows], float).reshape(-1, 5) * unit
    with mock.patch.object(nms, "PAIRS_AT_ONCE", pairs_at_once):
        assert py_nms(dets, threshold, mode) == one_by_one(dets, threshold, mode)


@pytest.mark.parametrize("mode", nms.MODES)
def test_suppression_in_many_bands_with_tall_and_hopeless_boxes(monkeypatch, mode):
    monkeypatch.setattr(nms, "PAIRS_AT_ONCE", 50)
    random = np.random.default_rng(0)
    corners = random.integers(0, (20, 400), (300, 2))
    sides = random.integers(8, 16, (300, 2)) * random.choice([1, 1, 1, 6], (300, 1))
    dets = np.column_stack([corners, corners + sides, random.random(300)])
    kept = one_by_one(dets, 0.3, mode)
    hopeless = [[5, 90, 15, 70, 0], [5, np.nan, 15, 70, 0], [np.nan, 5, 15, 70, 0]]
    assert py_nms([*dets, *hopeless], 0.3, mode) == [*kept, 300, 301, 302]


def test_suppression_in_portions_and_along_a_chain(monkeypatch):
    monkeypatch.setattr(nms, "PAIRS_AT_ONCE", 7)
    chain = np.array([[x, 0, x + 9, 9, 1] for x in range(0, 100, 2)])
    assert py_nms(chain, 0.5) == list(range(0, 50, 2))


def test_an_overlap_equal_to_the_threshold_is_kept():
    assert py_nms([[0, 0, 9, 9, 0.9], [0, 0, 9, 4, 0.8]], 0.5) == [0, 1]
    assert py_nms([[0, 0, 9, 9, 0.9], [0, 0, 9, 4, 0.8]], 0.5, "Minimum") == [0]


def test_an_unknown_mode_is_quoted():
    with pytest.raises(ValueError, match="'Min'"):
        py_nms([], 0.5, "Min")


@given(st.integers(13, 1500), st.integers(13, 1500), st.sampled_from(["2017", "2018"]))
def test_tiles_hold_every_window_once_and_are_small(height, width, name):
    pnet = generation("PNet", name)
    counts = np.zeros((pnet.cells_along(height), pnet.cells_along(width)), int)
    for tile in plan_tiles(height, width, pnet):
        cells = [np.arange(pnet.cells_along(side.stop - side.start)) + side.start // 2 for side in tile]
        counts[np.ix_(*cells)] += 1
        assert all(side.start % 2 == 0 for side in tile) and len(cells[0]) * len(cells[1]) < 12_000
    assert (counts == 1).all()


def test_squares_keep_the_centre_the_score_and_their_input():
    boxes = np.array([[10, 20, 19, 49, 0.5]])
    assert convert_to_square(boxes).tolist() == [[0, 20, 29, 49, 0.5]]
    assert boxes[0, 0] == 10


def test_hopeless_candidates_get_no_window():
    hopeless = [[30, 30, 10, 10], [100, 0, 120, 20], [-30, 0, -1, 29], [0, 0, np.nan, 9], [0, 0, 1e9, 1e9]]
    assert crop_windows(np.array([*hopeless, [-9, -9, 0, 0]]), 50, 100).tolist() == [[-9, -9, 0, 0]]


@given(st.integers(-60, 39), st.integers(-60, 29), st.integers(0, 90), st.integers(0, 1))
def test_crops_are_black_beyond_the_edge(x1, y1, side, extra):
    image = picture(30, 40)
    x2, y2 = max(x1 + side, 0), max(y1 + side + extra, 0)
    padded = np.pad(image, ((200, 200), (200, 200), (0, 0)))
    crops = np.zeros((1, 24, 24, 3), np.uint8)
    cut_crops(image, np.array([[x1, y1, x2, y2]]), crops)
    assert (crops[0] == cv2.resize(padded[y1 + 200 : y2 + 201, x1 + 200 : x2 + 201], (24, 24))).all()


@given(st.floats(-180, 180), st.floats(0.2, 5), st.floats(-50, 50))
def test_a_similarity_is_recovered(angle, scale, shift):
    matrix = cv2.getRotationMatrix2D((shift, 7), angle, scale)
    moved = TEMPLATE @ matrix[:, :2].T + matrix[:, 2]
    np.testing.assert_allclose(similarity_transform(TEMPLATE, moved), matrix, atol=1e-8)


@pytest.mark.parametrize(("size", "left"), [(112, 0), (224, 0), (112, 39_000)])
def test_aligned_landmarks_lie_on_the_template(size, left):
    matrix = cv2.getRotationMatrix2D((0, 0), 25, 1.5)
    points = TEMPLATE @ matrix[:, :2].T + (left + 20, 90)
    image = np.zeros((260, left + 300, 3), np.uint8)
    for number, point in enumerate(points, 1):
        cv2.circle(image, point.round().astype(int).tolist(), 4, (50 * number, 0, 0), -1)
    crop = align_face(image, np.zeros(4), points.ravel(), size)
    x, y = (TEMPLATE * size / 112).round().astype(int).T
    assert crop.shape == (size, size, 3)
    assert crop[y, x, 0].tolist() == [50, 100, 150, 200, 250]


def test_without_landmarks_the_crop_is_the_square_around_the_box():
    image = picture()
    crop = align_face(image, np.array([30, 10, 49, 49]), np.full(10, np.nan), 40)
    assert (crop == image[10:50, 20:60]).all()

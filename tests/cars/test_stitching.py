from dataclasses import astuple
from types import SimpleNamespace

import numpy as np
import pytest
from car_helpers import stock_hypes
from hypothesis import given
from hypothesis import strategies as st
from recorded_graphs import RECORDINGS

from KittiBox.utils.drawing import draw_targets
from KittiBox.utils.stitching import PASSES, stitch
from KittiBox.utils.train_utils import Rect, add_rectangles, compute_rectangels, rescale_boxes

HYPES = stock_hypes(image_height=96, image_width=160)
BLACK = [np.zeros((96, 160, 3), np.float32)]


def grid(cells, classes=2):
    """The net's outputs for {cell: (confidence, dx, dy, w, h)}."""
    probabilities, boxes = np.zeros((15, 1, classes), np.float32), np.zeros((15, 1, 4), np.float32)
    for cell, (confidence, *box) in cells.items():
        probabilities[cell, 0, -1], boxes[cell, 0] = confidence, box
    return probabilities, boxes


def literal_stitching(confidences, boxes, tau):
    """The original's rules, one pair of boxes at a time."""
    cells = [
        (int(dx) + 32 * (i % 5) + 16, int(dy) + 32 * (i // 5) + 16, int(w), int(h), confidence)
        for i, (confidence, (dx, dy, w, h)) in enumerate(zip(confidences, boxes, strict=True))
        if int(w) > 0 and int(h) > 0
    ]

    def iou(a, b):
        shared = 1
        for centre, side in ((0, 2), (1, 3)):
            low = int(max(a[centre] - a[side] / 2, b[centre] - b[side] / 2))
            shared *= max(int(min(a[centre] + a[side] / 2, b[centre] + b[side] / 2)) - low, 0)
        return np.float32(shared) / np.float32(a[2] * a[3] + b[2] * b[3] - shared)

    def meet(a, b):
        near = abs(a[0] - b[0]) <= (a[2] + b[2]) / 1.5 and abs(a[1] - b[1]) <= (a[3] + b[3]) / 2
        return near and iou(a, b) > np.float32(tau)

    accepted = []
    for low, high in PASSES:
        for cell in (cell for cell in cells if cell[4] > low):
            met = [
                (sum(abs(cell[k] - a[k]) for k in range(4)) // 10, i)
                for i, (a, _) in enumerate(accepted)
                if meet(cell, a)
            ]
            if not met:
                accepted.append((cell, cell[4]))
            elif (rival := accepted[min(met)[1]][0])[4] < cell[4] <= high and iou(cell, rival) > np.float32(
                0.7
            ):
                del accepted[min(met)[1]]
                accepted.append((cell, rival[4]))
    return [[x - w / 2, y - h / 2, x + w / 2, y + h / 2, score] for (x, y, w, h, _), score in accepted]


def test_the_recorded_cases():
    recorded, hypes = np.load(RECORDINGS / "kittibox/stitching.npz"), stock_hypes()
    assert len(recorded["names"]) == 28
    for name in recorded["names"]:
        confidences, boxes, tau, expected = (
            recorded[f"{name}/{key}"] for key in ("confidences", "boxes", "tau", "rects")
        )
        _, rects = add_rectangles(hypes, BLACK, confidences, boxes, use_stitching=True, tau=float(tau))
        np.testing.assert_array_equal(
            np.reshape([astuple(rect)[:5] for rect in rects], (-1, 5)), expected, name
        )


@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 0.25, 0.35, 0.8]), st.sampled_from([2, 30, 90]))
def test_other_cases_follow_the_rules(seed, tau, size):
    random = np.random.default_rng(seed)
    centres = np.array([(32 * (i % 5) + 16, 32 * (i // 5) + 16) for i in range(15)])
    objects = random.uniform(-5, 60, (3, 2))[random.integers(0, 3, 15)]
    boxes = np.hstack([objects - centres, np.full((15, 2), size)]) + random.normal(0, 1 + size / 15, (15, 4))
    confidences = np.round(random.random(15) ** 2, 2).astype(np.float32)
    found = stitch(HYPES, np.stack([1 - confidences, confidences], 1), boxes, tau)
    assert np.column_stack([found.boxes, found.scores]).tolist() == literal_stitching(confidences, boxes, tau)


def test_a_better_box_replaces_its_rival_and_takes_its_confidence():
    found = stitch(HYPES, *grid({0: (0.85, 32, 0, 40, 40), 1: (0.95, 1, 0, 40, 40)}), 0.35)
    assert found.boxes.tolist() == [[29, -4, 69, 36]]
    assert found.scores.tolist() == [np.float32(0.85)]


def test_boxes_without_area_or_with_nan_are_dropped():
    found = stitch(
        HYPES, *grid({0: (0.9, 0, 0, 0.9, 9), 1: (0.9, 0, 0, -9, -9), 2: (0.9, np.nan, 0, 9, 9)}), 0.35
    )
    assert found.boxes.shape == (0, 4)


def test_a_box_has_its_most_probable_class():
    assert stitch(HYPES, *grid({3: (0.7, 0, 0, 20, 20)}, classes=4), 0.35).classes.tolist() == [3]


def test_without_stitching_every_cell_comes_back_and_min_conf_only_decides_the_drawing():
    outputs = grid({0: (0.9, 0.9, 0, 20.5, 20), 2: (0.2, 0, 0, 20, 20)})
    image, rects = add_rectangles(HYPES, BLACK, *outputs, min_conf=0.5, color_acc=(0, 255, 0))
    assert len(rects) == 15
    assert (rects[0].x1, rects[0].x2) == (5.75, 26.25)
    assert image.dtype == np.float32
    assert image[16, 4:8, 1].tolist() == [0, 255, 255, 0]
    assert not image[:, 40:].any()
    assert not BLACK[0].any()
    assert compute_rectangels(HYPES, *outputs, use_stitching=True) is None


def test_show_removed_draws_what_stitching_dropped():
    outputs = grid({0: (0.9, 32, 32, 40, 40), 1: (0.8, 6, 32, 40, 40)})
    for shown in (True, False):
        image, rects = add_rectangles(
            HYPES, BLACK, *outputs, True, show_removed=shown, color_removed=(255, 0, 0)
        )
        assert len(rects) == 1
        assert image[..., 0].any() == shown


def test_rescale_boxes():
    anno = SimpleNamespace(rects=[Rect(10, 20, 30, 40, 1)])
    assert rescale_boxes((100, 200), anno, 50, 600) is anno
    assert astuple(anno.rects[0])[:4] == pytest.approx((30, 10, 90, 20))


def test_targets_are_tinted_and_masked_cells_crossed():
    image = draw_targets(np.full((32, 96, 3), 100.0), np.array([[1, 0, 0]]), np.array([[1, 1, 0]]), 32)
    assert image[16, [16, 48, 80]].tolist() == [[61, 161, 61], [100, 100, 100], [0, 0, 0]]

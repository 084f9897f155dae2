import numpy as np
import pytest
from car_helpers import stock_hypes
from hypothesis import given
from hypothesis import strategies as st

from KittiBox import dataset
from KittiBox.inputs.grid import cell_centres, encode, mirror
from KittiBox.inputs.samples import Samples

VARIANT = {"detect_truck": True, "focus_size": 1, "biggest_box_px": 200, "use_mask": False}
HYPES = stock_hypes(image_height=96, image_width=160)
NONE = np.zeros((0, 4))
corner_and_size = st.tuples(
    st.integers(-20, 150), st.integers(-20, 90), st.integers(1, 200), st.integers(1, 120)
)
box_lists = st.lists(corner_and_size, max_size=5).map(
    lambda rows: np.reshape([(x, y, x + w, y + h) for x, y, w, h in rows], (-1, 4)).astype(float)
)


@pytest.mark.parametrize("name", ["default", "mirrored", "variant"])
def test_the_recorded_labels(shared, recordings, name):
    recorded = np.load(recordings / "labels_train.npz")
    hypes = stock_hypes(dirs={"data_dir": str(shared / "data")}, **(VARIANT if name == "variant" else {}))
    samples = Samples(hypes, dataset.frames_of(hypes, "train"))
    images, confidences, boxes, mask = map(
        np.array, zip(*(samples.sample(i, name == "mirrored") for i in range(25)), strict=True)
    )
    np.testing.assert_array_equal(confidences, recorded[f"{name}/confidences"])
    np.testing.assert_allclose(boxes, recorded[f"{name}/boxes"], atol=1e-4)
    np.testing.assert_array_equal(mask, recorded[f"{name}/mask"])
    images = images[:, :, ::-1] if name == "mirrored" else images
    np.testing.assert_array_equal(images[:, 5::32, 7::32], recorded["image_samples"])


def test_a_cell_takes_the_first_car_that_passes_not_the_first_that_overlaps():
    wide, small, later = [0, 0, 400, 96], [4, 4, 28, 28], [2, 2, 30, 30]
    targets = encode(HYPES, np.array([wide, small, later], float), np.array([1, 2, 3]), NONE)
    assert targets.confidences[0, 0] == 2
    assert targets.boxes[0, 0].tolist() == [0, 0, 24, 24]


def test_a_region_beyond_the_edges_is_clipped():
    mask = encode(HYPES, NONE, np.zeros(0), np.array([[-70.0, -70, 33, 20], [130, 70, 900, 900]])).mask
    assert np.argwhere(mask == 0).tolist() == [[0, 0], [2, 4]]


@given(box_lists)
def test_a_marked_cell_decodes_to_its_own_box(boxes):
    targets = encode(HYPES, boxes, np.arange(1, len(boxes) + 1), NONE)
    marked = targets.confidences > 0
    centres, sides = (cell_centres(HYPES) + targets.boxes[..., :2])[marked], targets.boxes[marked][:, 2:]
    decoded = np.hstack([centres - sides / 2, centres + sides / 2])
    np.testing.assert_allclose(decoded, boxes[targets.confidences[marked].astype(int) - 1], atol=1e-4)
    assert not targets.boxes[~marked].any()


@given(box_lists)
def test_mirrored_boxes_give_the_mirrored_grid(boxes):
    plain, mirrored = (encode(HYPES, each, np.ones(len(boxes)), NONE) for each in (boxes, mirror(boxes, 160)))
    np.testing.assert_array_equal(mirrored.confidences, plain.confidences[:, ::-1])
    np.testing.assert_array_equal(mirrored.boxes, plain.boxes[:, ::-1] * [-1, 1, 1, 1])


def test_each_epoch_has_every_frame_once_in_a_new_order_and_only_mirroring(drawn):
    hypes = stock_hypes(dirs={"data_dir": str(drawn)}, image_height=32, image_width=96)
    frames = dataset.frames_of(hypes, "train")
    samples = Samples(hypes, frames)
    known = {samples.sample(i, flip)[0].tobytes(): (i, flip) for i in range(7) for flip in (False, True)}

    def seen(source):
        return [known[source.at(position)[0].tobytes()] for position in range(14)]

    first, second = [index for index, _ in seen(samples)[:7]], [index for index, _ in seen(samples)[7:]]
    assert sorted(first) == sorted(second) == list(range(7))
    assert first != second
    assert {flip for _, flip in seen(samples)} == {False, True}
    assert seen(Samples(hypes | {"solver": {"rnd_seed": 2, "use_jitter": True}}, frames)) != seen(samples)
    assert not any(flip for _, flip in seen(Samples(hypes | {"solver": {"use_jitter": False}}, frames)))

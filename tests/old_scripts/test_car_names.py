"""What an edited copy of KittiBox's decoder, input or evaluator imports from `utils`."""

from collections import namedtuple

import numpy as np
import pytest
from car_helpers import stock_hypes
from hypothesis import given
from hypothesis import strategies as st

import tensorvision.bare_names  # noqa: F401
from KittiBox.utils.rezoom import sample_features
from tensorvision.tf1 import new_graph, tf

# isort: split
import tensorflow_fcn.utils
from utils import data_utils, train_utils
from utils.annolist import AnnotationLib as AnnoLib
from utils.data_utils import annotation_jitter, annotation_to_h5
from utils.rect import Rect


@pytest.fixture
def hypes():
    return stock_hypes(image_height=64, image_width=96, batch_size=2)


def test_rezoom_as_the_originals_decoder_builds_it(hypes):
    generator = np.random.default_rng(0)
    with new_graph(), tf.Session() as sess:
        pred_boxes = tf.constant(generator.uniform(-10, 40, (12, 1, 4)), tf.float32)
        early_feat = tf.constant(generator.random((2, 8, 12, 5)), tf.float32)
        indices = [
            train_utils.bilinear_select(hypes, pred_boxes, early_feat, 5, w_offset, h_offset)
            for w_offset in hypes["rezoom_w_coords"]
            for h_offset in hypes["rezoom_h_coords"]
        ]
        shapeless = tf.placeholder_with_default(early_feat, None)
        samples = train_utils.interp(shapeless, tf.concat(axis=0, values=indices), 5)
        samples, ports, points = sess.run(
            [samples, sample_features(hypes, pred_boxes, early_feat), indices[4]]
        )
        dx, dy = pred_boxes.eval()[6, 0, :2]
    assert np.array_equal(samples.reshape(9, 12, 5).transpose(1, 0, 2).reshape(12, 1, 45), ports)
    assert points[6] == pytest.approx([1, (16 + dy) / 8, (16 + dx) / 8])


def test_corners_and_overlaps_of_tensors():
    with new_graph(), tf.Session():
        first = train_utils.to_x1y1x2y2(tf.constant([[5.0, 5, 10, 10], [0, 0, -3, 4]]))
        second = train_utils.to_x1y1x2y2(tf.constant([[10.0, 5, 10, 10], [9, 9, 2, 2]]))
        assert first.eval().tolist() == [[0, 0, 10, 10], [-0.5, -2, 0.5, 2]]
        assert train_utils.iou(first, second).eval() == pytest.approx([1 / 3, 0])
    assert Rect(5, 5, 10, 10, 0.9).iou(Rect(10, 5, 10, 10, 0.1)) == pytest.approx(1 / 3)


def test_labels_as_the_originals_input_encodes_and_draws_them(hypes):
    object_rect = AnnoLib.AnnoRect(x1=70.0, y1=2.0, x2=90.0, y2=26.0)
    object_rect.classID = 1
    pos_anno = namedtuple("fake_anno_object", ["rects"])([object_rect])
    boxes, confs = annotation_to_h5(hypes, pos_anno, hypes["grid_width"], hypes["grid_height"], 1)
    assert (boxes.shape, confs.shape) == ((1, 6, 4, 1, 1), (1, 6, 1, 1, 1))
    boxes, confs = boxes.reshape([2, 3, 4]), confs.reshape(2, 3)
    assert confs.tolist() == [[0, 0, 1], [0, 0, 0]] and boxes[0, 2].tolist() == [0, -2, 20, 24]
    assert not annotation_to_h5(hypes, AnnoLib.Annotation(), 3, 2, 1)[1].any()

    grey, mask = np.full((64, 96, 3), 100, np.float32), np.array([[1, 1, 1], [0, 1, 1]])
    picture = data_utils.draw_encoded(image=grey, confs=confs, mask=mask, cell_size=32)
    assert picture.dtype == np.uint8 and picture[16, 80, 1] > 100 > picture[16, 80, 0]
    assert (picture[48, 16].tolist(), picture[16, 16].tolist()) == ([0] * 3, [100] * 3)
    assert data_utils.draw_encoded(grey, confs, rects=pos_anno.rects)[2, 80].tolist() == [255] * 3


@given(st.integers(0, 2**32 - 1))
def test_jitter_moves_boxes_with_their_pixels(seed):
    np.random.seed(seed)
    image, anno = np.zeros((100, 200, 3), np.uint8), AnnoLib.Annotation()
    image[30:60, 70:120] = 255
    anno.rects = [AnnoLib.AnnoRect(x1=70, y1=30, x2=120, y2=60), AnnoLib.AnnoRect(x1=0, y1=0, x2=18, y2=50)]
    jit_image, jit_anno = annotation_jitter(image, anno, target_width=192, target_height=96, jitter_offset=8)
    [rect], (rows, columns) = jit_anno.rects, np.nonzero(jit_image[..., 2] > 127)
    found = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert [rect.x1, rect.y1, rect.x2, rect.y2] == pytest.approx(found, abs=1)
    assert 45 <= rect.x2 - rect.x1 <= 55 and abs((rect.x1 + rect.x2) / 2 - 91) <= 8.5
    assert jit_image.shape == (96, 192, 3) and (len(anno.rects), anno.rects[0].x1) == (2, 70)


def test_detections_as_the_originals_evaluator_collects_them(hypes):
    confidences, boxes = np.tile([1.0, 0], (6, 1, 1)), np.tile([0.0, 0, 20, 10], (6, 1, 1))
    confidences[0] = [0.25, 0.75]
    pred_annolist, pred_anno = AnnoLib.AnnoList(), AnnoLib.Annotation()
    pred_anno.imageName = "000000.png"
    _, pred_anno.rects = train_utils.add_rectangles(hypes, [np.zeros((64, 96, 3))], confidences, boxes, True)
    pred_annolist.append(train_utils.rescale_boxes((64, 96), pred_anno, 128, 96))
    [rect] = pred_annolist[0].rects
    assert (rect.x1, rect.y1, rect.x2, rect.y2, rect.score, rect.classID) == (6, 22, 26, 42, 0.75, 1)


def test_a_class_map_gets_a_colour_for_each_class():
    picture = tensorflow_fcn.utils.color_image(np.array([[0, 1, 1]]), num_classes=2)
    assert picture.shape == (1, 3, 4) and len(np.unique(picture[0], axis=0)) == 2

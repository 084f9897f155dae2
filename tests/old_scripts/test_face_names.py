"""What MTCNN-Tensorflow's scripts call, called as they call it."""

import random

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from Detection.MtcnnDetector import MtcnnDetector
from Detection.nms import py_nms
from prepare_data.BBox_utils import BBox, getDataFromTxt
from prepare_data.Landmark_utils import flip, rotate
from prepare_data.loader import TestLoader
from prepare_data.records import RecordFile
from prepare_data.tfrecord_utils import _convert_to_example_simple, _process_image_withoutcoder
from tensorvision.errors import UserError
from tensorvision.tf1 import tf
from train_models.train import random_flip_images

NOISE = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


class PixelNet:
    """A PNet whose scores and offsets are the pixels at its cells' corners."""

    def predict(self, image):
        corners = image[:-11:2, :-11:2].astype(np.float32)
        face = (corners[..., :1] + 1) / 2 + corners[..., 1:2] / 1000 + corners[..., 2:] / 10**5
        return np.dstack([1 - face, face]), corners[..., [0, 1, 2, 1]] / 10


@pytest.fixture(scope="module")
def detector():
    return MtcnnDetector(detectors=[PixelNet(), None, None], min_face_size=16, scale_factor=0.3)


def test_the_steps_by_hand_give_what_detect_gives(detector):
    scale = 12 / 16  # the pyramid's only level
    im_resized = detector.processed_image(NOISE, scale)
    assert np.array_equal(im_resized * 128 + 127.5, cv2.resize(NOISE, (45, 30)))
    cls_map, reg = detector.pnet_detector.predict(im_resized)
    boxes = detector.generate_bbox(cls_map[:, :, 1], reg, scale, 0.6)
    boxes = boxes[py_nms(boxes[:, :5], 0.5, "Union")]
    before = boxes.copy()
    calibrated = detector.calibrate_box(boxes[:, :5], boxes[:, 5:])
    all_boxes, landmarks = detector.detect_single_image(NOISE)
    assert (len(all_boxes), len(landmarks)) == (1, 1) and len(landmarks[0]) == len(boxes) > 5
    assert all_boxes[0] == pytest.approx(calibrated)
    assert np.array_equal(boxes, before)


def test_generate_bbox_goes_row_by_row(detector):
    cls_map, reg = np.array([[0.1, 0.7], [0.9, 0.6]]), np.arange(16).reshape(2, 2, 4)
    assert detector.generate_bbox(cls_map, reg, 0.6, 0.6).tolist() == [
        [3, 0, 23, 20, 0.7, 4, 5, 6, 7],
        [0, 3, 20, 23, 0.9, 8, 9, 10, 11],
    ]
    assert detector.generate_bbox(cls_map, reg, 0.6, 0.95).shape == (0, 9)


@given(st.integers(-15, 55), st.integers(-15, 35), st.integers(16, 90), st.integers(16, 90))
def test_pad_says_what_to_copy_where(detector, left, top, width, height):
    dets = np.array([[left, top, left + width - 1, top + height - 1, 0.9]])
    [dy, edy, dx, edx, y, ey, x, ex, tmpw, tmph] = detector.pad(dets, 60, 40)
    tmp = np.zeros((tmph[0], tmpw[0], 3), dtype=np.uint8)
    tmp[dy[0] : edy[0] + 1, dx[0] : edx[0] + 1, :] = NOISE[y[0] : ey[0] + 1, x[0] : ex[0] + 1, :]
    framed = np.pad(NOISE, ((100, 100), (100, 100), (0, 0)))
    assert np.array_equal(tmp, framed[100 + top :, 100 + left :][:height, :width])
    assert dets.tolist() == [[x[0], y[0], ex[0], ey[0], 0.9]] and dy.dtype == np.int32


def test_convert_to_square_gives_a_copy(detector):
    dets = np.array([[0, 0, 9, 19, 0.5]])
    assert detector.convert_to_square(dets).tolist() == [[-5, 0, 14, 19, 0.5]] and dets[0, 0] == 0


def test_the_loader_is_its_own_iterator(tmp_path):
    gt_imdb = [str(tmp_path / f"{number}.png") for number in range(8)]
    for number, path in enumerate(gt_imdb):
        cv2.imwrite(path, np.full((2, 2, 3), number, np.uint8))
    test_data = TestLoader(gt_imdb)
    assert iter(test_data) is test_data and test_data.size == 8
    assert [image[0, 0, 0] for image in (test_data.next(), next(test_data), *test_data)] == list(range(8))
    with pytest.raises(StopIteration):
        test_data.next()
    test_data.reset()
    assert len(list(test_data)) == 8
    np.random.seed(0)
    order = [image[0, 0, 0] for image in TestLoader(imdb=gt_imdb, batch_size=2, shuffle=True)]
    assert order != sorted(order) == list(range(8))
    assert gt_imdb == [str(tmp_path / f"{number}.png") for number in order]


def test_data_utils_and_its_star_import(tmp_path):
    exec("from prepare_data.data_utils import *", script := {})
    assert {"os", "np", "cv2"} <= script.keys()
    labels = tmp_path / "wider_face_train_bbx_gt.txt"
    labels.write_text("0--Parade/a.jpg\n2\n1 2 3 4 0 0 0 0 0 0 \n5 6 7 8 0 0 0 1 0 0\nb.jpg\n0\n0 0 0 0\n")
    data = script["read_annotation"]("DATA", str(labels))
    assert data == {
        "images": ["DATA/WIDER_train/images/0--Parade/a.jpg", "DATA/WIDER_train/images/b.jpg"],
        "bboxes": [[[1, 2, 4, 6], [5, 6, 12, 14]], []],
    }
    assert script["get_path"]("24", "0.jpg") == "24/0.jpg"
    assert script["IoU"](np.array([1, 2, 4, 6, 0.9]), np.array(data["bboxes"][0])).tolist() == [1, 0]


def test_a_landmark_list_and_its_boxes(tmp_path):
    txt = tmp_path / "trainImageList.txt"
    txt.write_bytes(b"lfw_5590\\a.jpg 10 30 20 60 15 30 25 30 20 40 15 50 25 50.5\r\n\r\n")
    [(img_path, bbox, landmarkGt)] = getDataFromTxt(str(txt), data_path="DATA")
    assert img_path == "DATA/lfw_5590/a.jpg" and type(bbox.left) is int
    assert (bbox.left, bbox.top, bbox.right, bbox.bottom) == (10, 20, 30, 60)
    assert (bbox.x, bbox.y, bbox.w, bbox.h) == (10, 20, 20, 40)
    assert bbox.project(landmarkGt[0]).tolist() == [0.25, 0.25]
    assert bbox.reproject((0.5, 1)).tolist() == [20, 60]
    assert bbox.reprojectLandmark(bbox.projectLandmark(landmarkGt)) == pytest.approx(landmarkGt)
    txt.write_text("a.jpg 10 30 20 60\n")
    [(img_path, bbox)] = getDataFromTxt(str(txt), "DATA", with_landmark=False)
    with pytest.raises(UserError, match=r"trainImageList\.txt:1: .*five"):
        getDataFromTxt(str(txt), "DATA")


@given(st.integers(-180, 180), st.integers(-8, 12))
def test_a_turned_landmark_stays_on_its_pixel(alpha, left):
    img, bbox = np.zeros((40, 60, 3), np.uint8), BBox([left, 5, left + 30, 33])
    img[17, left + 20] = 255
    face, landmark = rotate(img, bbox, [(left + 20, 17)], alpha)
    assert face.shape == (29, 31, 3)
    brightest = np.unravel_index(face[..., 0].argmax(), face.shape[:2])[::-1]
    assert landmark[0] - (left, 5) == pytest.approx(brightest, abs=1)
    assert rotate(img, bbox, [(left + 20, 19)], 90)[1][0] == pytest.approx([left + 15, 14])  # right goes up


def test_flip():
    face, landmark = flip(NOISE, np.array([[1, 1], [6, 2], [4, 3], [2, 4], [5, 5]]) / 8)
    assert np.array_equal(face, cv2.flip(NOISE, 1))
    assert (landmark * 8).tolist() == [[2, 2], [7, 1], [4, 3], [3, 5], [6, 4]]


def test_a_record_written_by_hand_is_one_that_training_reads(tmp_path):
    cv2.imwrite(filename := str(tmp_path / "0.png"), NOISE[:12, :12])
    keys = "xmin ymin xmax ymax xlefteye ylefteye xrighteye yrighteye xnose ynose"
    keys += " xleftmouth yleftmouth xrightmouth yrightmouth"
    image_example = {"label": -2, "bbox": {key: value for value, key in enumerate(keys.split())}}
    image_data, height, width = _process_image_withoutcoder(filename)
    with tf.python_io.TFRecordWriter(str(tmp_path / "records")) as tfrecord_writer:
        tfrecord_writer.write(_convert_to_example_simple(image_example, image_data).SerializeToString())
    [sample] = RecordFile(tmp_path / "records", 12)[np.array([0])]
    assert (height, width, sample["label"]) == (12, 12, -2)
    assert np.array_equal(sample["pixels"], NOISE[:12, :12])
    assert [*sample["roi"], *sample["landmark"]] == list(range(14))


def test_random_flip_images():
    random.seed(0)
    labels, flips = np.array([1.0, 0, -1, -2]), 0
    for _ in range(200):
        images, landmarks, offsets = np.stack([NOISE] * 4), np.full((4, 10), 0.25), np.ones((4, 4))
        image_batch, landmark_batch = random_flip_images(images, labels, landmarks, offsets)
        assert image_batch is images and landmark_batch is landmarks
        flips += (flipped := not np.array_equal(images[0], NOISE))
        mirrored = [np.array_equal(image, NOISE[:, ::-1]) for image in images]
        assert mirrored == [flipped, False, False, flipped]
        assert landmarks[:, 0].tolist() == [0.25, 0.25, 0.25, 0.75 if flipped else 0.25]
        assert offsets[:, 0].tolist() == [-1 if flipped else 1, 1, 1, 1]
    assert 70 < flips < 130

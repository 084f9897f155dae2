"""Objects that are not faces: oblong ones, other landmarks, and wider nets."""

import json

import cv2
import numpy as np
import pytest
from face_commands import run_training
from face_models import picture

from Detection import load_detector
from prepare_data.pipeline import Preparation
from prepare_data.records import RecordFile
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.errors import UserError
from tensorvision.images import write_bgr
from tensorvision.support.boxes import iou
from train_models.MTCNN_config import config
from train_models.training.online import Dataset
from train_models.weights import load_weights


def plate(seed):
    """A picture with a white 120×40 plate, and its box."""
    pixels, (x, y) = picture(150, 240, seed) // 2, np.random.default_rng(seed).integers(5, 100, 2).tolist()
    cv2.rectangle(pixels, (x, y), (x + 120, y + 40), (255, 255, 255), -1)
    return pixels, [x, y, x + 120, y + 40]


@pytest.fixture
def plates(tmp_path):
    images, annotations = [], []
    for number in range(12):
        pixels, (x1, y1, x2, y2) = plate(number)
        write_bgr(tmp_path / f"plates/{number}.png", pixels)
        images.append({"id": number, "file_name": f"{number}.png"})
        corners = [x1 + 4, y1 + 4, 2, x2 - 4, y1 + 4, 2, x2 - 4, y2 - 4, 2, x1 + 4, y2 - 4, 2]
        annotations.append(
            {"image_id": number, "category_id": 1, "bbox": [x1, y1, 120, 40], "keypoints": corners}
        )
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "plate"}]}
    (tmp_path / "plates/annotations.json").write_text(json.dumps(content))
    return FaceSet(tmp_path / "plates")


@pytest.mark.parametrize("swaps", [None, [[1, 2], [3, 4]]])
def test_plates_give_records_with_faces_and_four_points_that_are_mirrored_only_if_told_how(
    plates, tmp_path, swaps
):
    folder = Preparation(plates, tmp_path / "work", swaps=swaps).records("PNet")
    records = RecordFile(folder / "train_PNet_landmark.tfrecord_shuffle", 12)
    points = records[np.flatnonzero(records.labels == -2)]["landmark"].reshape(-1, 4, 2)
    assert (records.labels == 1).sum() > 24 and (points[:, 0, 0] < points[:, 1, 0]).all()
    mirrored = np.isclose(points[:, None, 0, 0], 1 - points[None, :, 1, 0], atol=1e-7)
    assert (mirrored.any(axis=1).mean() > 0.6) == bool(swaps)


def test_boxes_that_give_no_sample_are_counted_and_all_of_them_are_an_error(plates, tmp_path):
    with pytest.raises(
        UserError, match="None of the 12 boxes can give a sample: 0 are under 20 pixels, and 12 too far"
    ):
        Preparation(plates, tmp_path / "work", fixed_stretch=1).records("PNet")


def test_online_samples_count_the_boxes_that_are_too_small(plates, tmp_path, caplog):
    caplog.set_level("INFO")
    labels = json.loads((path := plates.folder / "annotations.json").read_text())

    def read_with_specks(count):
        for annotation in labels["annotations"][:count]:
            annotation.update(bbox=[5, 5, 9, 3], keypoints=[])
        path.write_text(json.dumps(labels))
        return Dataset.read(Preparation(FaceSet(plates.folder), tmp_path))

    read_with_specks(2)
    assert "2 of 12 boxes are under 12 pixels" in caplog.text
    with pytest.raises(UserError, match="None of the 12 boxes"):
        read_with_specks(12)


@pytest.mark.parametrize("length", [{"steps": 600}, {"epochs": 20, "lr": 0.005}], ids=["online", "offline"])
def test_a_wider_pnet_learns_plates_and_finds_them_in_the_sources_pixels(
    plates, tmp_path, monkeypatch, length
):
    monkeypatch.setattr(config, "BATCH_SIZE", 16)
    monkeypatch.setattr(config, "LR_EPOCH", [16])
    model = run_training(plates.folder, tmp_path / "model", "PNet", width=1.5, val="none", **length)
    variables = load_weights(model, "PNet").variables
    assert (variables["conv1/biases"].shape, variables["conv4_3/biases"].shape) == ((15,), (8,))
    pixels, box = plate(99)
    boxes, landmarks = load_detector(model, last_net="PNet").detect(pixels)
    assert iou(boxes[:5], np.array([box])).max() > 0.6 and landmarks.shape == (len(boxes), 8)

"""Cascades of edited nets, stretched images, and their ONNX exports."""

import json
import shutil
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from face_models import picture, random_weights, save_weights

from Detection import detect, load_detector
from Detection.detector import Detector
from Detection.export import export_nets
from Detection.fcn_detector import FcnDetector
from Detection.MtcnnDetector import MtcnnDetector
from tensorvision.errors import UserError
from tensorvision.images import write_bgr
from train_models.mtcnn_model import P_Net
from train_models.nets.architectures import ARCHITECTURES, Conv, Pool
from train_models.nets.detector_settings import DetectorSettings
from train_models.weights import digest_of, load_weights

PNET, RNET, ONET = ARCHITECTURES.values()
COARSE_PNET = replace(
    PNET, side=20, trunk=(Conv("a", 4, 8, 2), Pool("b", 3, "VALID"), Conv("c", 4, 20, activation="relu"))
)
PADDED_PNET = replace(PNET, trunk=(Conv("a", 3, 8, padding="SAME"), Pool("b", 3, "SAME"), Conv("c", 6, 8)))
LOW = (0.5, 0.1, 0.1)


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    for net in (COARSE_PNET.resized(landmarks=7), replace(RNET, side=30, landmarks=0), ONET.resized(0.5, 4)):
        save_weights(random_weights(net), folder / net.name / f"{net.name}-1")
    DetectorSettings(LOW, stretch=0.25).write(folder)
    return folder


@pytest.fixture(scope="module")
def exported(edited, tmp_path_factory):
    return export_nets(edited, "onnx", tmp_path_factory.mktemp("exported"))[0].parent


@pytest.mark.parametrize("architecture", [COARSE_PNET, PADDED_PNET])
def test_an_edited_pnet_proposes_its_own_windows_as_on_whole_levels(tmp_path, architecture):
    weights, image = random_weights(architecture), picture(451, 470)
    whole = FcnDetector(partial(P_Net, architecture=architecture), save_weights(weights, tmp_path / "PNet-1"))
    whole.architecture = architecture
    tiled, expected = (
        MtcnnDetector([pnet], architecture.side, scale_factor=0.3).detect_pnet(image)[0]
        for pnet in (FcnDetector(P_Net, weights), whole)
    )
    np.testing.assert_allclose(*(each[np.lexsort(each[:, :4].T)] for each in (tiled, expected)), atol=1e-5)
    finest = tiled[tiled[:, 2] - tiled[:, 0] == architecture.side, :2].astype(int)
    assert np.gcd.reduce(finest.ravel()) == architecture.stride


@pytest.mark.parametrize(("last_net", "points"), [("PNet", 7), ("RNet", 0), ("ONet", 4)])
def test_landmarks_are_those_of_the_last_net(edited, last_net, points):
    detector = load_detector(edited, last_net=last_net, any_rotation=True, padding=0.1)
    boxes, landmarks = detector.detect(picture())
    assert len(boxes) and landmarks.shape == (len(boxes), 2 * points) and np.isfinite(landmarks).all()
    assert detector.detect(picture(3, 3))[1].shape == (0, 2 * points)


def test_weights_in_memory_detect_as_those_on_disk(model, detector):
    pnet, rnet, onet = (load_weights(model, net) for net in ARCHITECTURES)
    cascade = MtcnnDetector(
        [FcnDetector(P_Net, pnet), Detector(None, 24, 9, rnet), Detector(None, 48, 9, onet)]
    )
    np.testing.assert_array_equal(np.hstack(cascade.detect(picture())), np.hstack(detector.detect(picture())))


def test_a_stretching_detector_answers_in_the_sources_pixels(edited):
    detector, image = load_detector(edited), picture(60, 240)
    seen = cv2.resize(image, (120, 120), interpolation=cv2.INTER_AREA)
    boxes, landmarks = load_detector(edited, stretch=1).detect(seen)
    assert len(boxes)
    # A pixel of the stretched image is two wide and half a one high.
    expected = [
        boxes * [2, 0.5, 2, 0.5, 1] + [0, 0, 1, -0.5, 0],
        landmarks * ([2, 0.5] * 4) + [0.5, -0.25] * 4,
    ]
    staged = detector.detect_onet(image, detector.detect_rnet(image, detector.detect_pnet(image)[1])[1])
    for faces in (detector.detect(image), staged[1:]):
        np.testing.assert_allclose(np.hstack(faces), np.hstack(expected), atol=1e-9)
    with pytest.raises(UserError, match="stretch must be"):
        load_detector(edited, stretch=0)


def test_an_export_keeps_the_settings_and_gives_the_very_same_faces(edited, exported):
    detector = load_detector(exported)
    assert (detector.thresh, detector.stretch) == (list(LOW), 0.25)
    expected = np.hstack(load_detector(edited).detect(picture()))
    assert len(expected)
    np.testing.assert_array_equal(np.hstack(detector.detect(picture())), expected)
    assert digest_of(exported, "PNet") != digest_of(exported, "RNet")


def test_the_command_draws_and_crops_any_number_of_points(exported, tmp_path, capsys):
    write_bgr(photo := tmp_path / "photo.png", picture())
    outputs = ["--draw", str(tmp_path / "drawn"), "--crops", str(tmp_path / "crops")]
    for last_net, points in {"RNet": 0, "ONet": 4}.items():
        assert detect.main([str(photo), "--weights", str(exported), "--last-net", last_net, *outputs]) == 0
        assert {len(face["landmarks"]) for face in json.loads(capsys.readouterr().out)["faces"]} == {points}
    with pytest.raises(UserError, match="is also an input"):
        detect.main([str(photo), "--weights", str(exported), "--json", str(exported / "RNet.onnx.json")])


def test_mistakes_with_an_export_are_named(edited, exported, tmp_path):
    with pytest.raises(UserError, match="is an export"):
        load_weights(exported, "PNet")
    with pytest.raises(UserError, match="Detection takes the folder of one in ONNX"):
        load_detector(export_nets(edited, "pb", tmp_path / "pb", "PNet")[0].parent)
    with pytest.raises(UserError, match="stretched images"):
        export_nets(edited, "npy", tmp_path / "npy")
    copy = shutil.copytree(exported, tmp_path / "copy")
    (copy / "ONet.onnx.json").unlink()
    with pytest.raises(UserError, match=r"ONet\.onnx\.json: is missing"):
        load_detector(copy)
    (copy / "PNet.onnx").write_text("<html>")
    with pytest.raises(UserError, match=r"PNet\.onnx: ONNX Runtime cannot load it"):
        load_detector(copy)


def test_checkpoints_come_before_an_export_beside_them(model, detector, exported, tmp_path):
    for folder in (model, exported):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    np.testing.assert_array_equal(load_detector(tmp_path).detect(picture())[0], detector.detect(picture())[0])

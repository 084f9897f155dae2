import gzip
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from face_models import generation, picture, save_model

from Detection import load_detector
from Detection.detector import Detector
from Detection.fcn_detector import FcnDetector
from Detection.MtcnnDetector import MtcnnDetector
from Detection.runtimes.networks import normalise
from tensorvision.errors import UserError
from tensorvision.images import read_bgr
from train_models.mtcnn_model import O_Net, P_Net, R_Net


def assert_same_faces(actual, expected, tolerance=0.01):
    for mine, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(mine, np.reshape(theirs, (-1, mine.shape[1])), rtol=0, atol=tolerance)


def assert_same_but_for_ties(boxes, recorded):
    """Boxes whose scores differ only in their last bits come in an order that depends on the CPU."""
    recorded = np.reshape(recorded, (-1, 5))
    partners = [np.abs(boxes - box).max(axis=1).argmin() for box in recorded]
    assert sorted(partners) == list(range(len(boxes)))
    assert_same_faces([boxes[partners]], [recorded])
    np.testing.assert_allclose(boxes[partners, 4], boxes[:, 4], rtol=0, atol=1e-6)


@pytest.mark.parametrize("year", ["2017", "2018"])
def test_every_recorded_detection_is_matched(shared, year):
    with gzip.open(shared / f"reference/mtcnn/detections_{year}.json.gz") as file:
        recorded = json.load(file)["images"]
    detector = load_detector(shared / "checkpoints" / year)
    folder = shared / "data/faces/WIDER_val/images"
    results = detector.detect_stream(read_bgr(folder / name) for name in recorded)
    assert len(recorded) == 162
    for (name, expected), faces in zip(recorded.items(), results, strict=True):
        assert_same_faces(faces, (expected["boxes"], expected["landmarks"]))
        if "pnet" in expected:
            image = read_bgr(folder / name)
            proposed = detector.detect_pnet(image)[1]
            refined = detector.detect_rnet(image, proposed)[1]
            assert_same_but_for_ties(proposed, expected["pnet"])
            assert_same_but_for_ties(refined, expected["rnet"])


def training_graph_nets(folder, name):
    """The nets as users' own factories, which run as they are built and a level at a time."""
    factories = [
        partial(factory, architecture=generation(net, name))
        for net, factory in (("PNet", P_Net), ("RNet", R_Net), ("ONet", O_Net))
    ]
    return [
        FcnDetector(factories[0], folder / "PNet_landmark"),
        Detector(factories[1], 24, 256, folder / "RNet_landmark"),
        Detector(factories[2], 48, 16, folder / "ONet_landmark"),
    ]


def in_order_of_place(boxes):
    return boxes[np.lexsort(boxes[:, :4].T)]


@pytest.mark.parametrize("name", ["2017", "2018", "between"])
def test_tiles_and_lean_nets_give_the_training_graphs_faces(tmp_path, name):
    plain_nets = training_graph_nets(save_model(tmp_path, name), name)
    fast = load_detector(tmp_path)
    for shape, min_face, factor in [
        ((91, 120), 20, 0.79),
        ((271, 303), 12, 0.5),
        ((13, 601), 12, 0.7),
        ((40, 33), 7, 0.9),
    ]:
        image = picture(*shape)
        plain = MtcnnDetector(plain_nets, min_face, scale_factor=factor)
        fast.min_face_size, fast.scale_factor = min_face, factor
        windows = [in_order_of_place(each.detect_pnet(image)[0]) for each in (fast, plain)]
        assert_same_faces(windows[:1], windows[1:], 1e-5)
        faces = fast.detect(image)
        assert len(faces[0])
        assert_same_faces(faces, plain.detect(image))


@pytest.mark.parametrize(
    ("min_face", "factor", "thresholds"), [(12, 0.709, [0.5, 0.5, 0.5]), (41, 0.9, [0.3, 0.1, 0.9])]
)
def test_other_settings_on_real_weights_give_the_training_graphs_faces(shared, min_face, factor, thresholds):
    folder = shared / "checkpoints/2018"
    plain = MtcnnDetector(training_graph_nets(folder, "2018"), min_face, 2, thresholds, factor)
    fast = load_detector(folder, min_face_size=min_face, scale_factor=factor, thresholds=thresholds)
    for path in sorted((shared / "data/faces/FDDB").rglob("*.jpg"))[::40]:
        assert_same_faces(fast.detect(read_bgr(path)), plain.detect(read_bgr(path)))


def test_the_originals_way_of_building_a_detector_works(model, detector):
    nets = [
        FcnDetector(P_Net, str(model / "PNet_landmark/PNet-2")),
        Detector(R_Net, 24, 7, str(model / "RNet_landmark/RNet-2")),
        Detector(O_Net, 48, 16, str(model / "ONet_landmark/ONet-2")),
    ]
    cascade = MtcnnDetector(
        detectors=nets, min_face_size=20, stride=2, threshold=[0.6, 0.7, 0.7], slide_window=False
    )
    image = picture()
    _, proposed, no_points = cascade.detect_pnet(image)
    given = proposed.copy()
    _, refined, none_yet = cascade.detect_rnet(image, proposed)
    windows, boxes, landmarks = cascade.detect_onet(image, refined)
    assert no_points is None and none_yet is None
    assert (proposed == given).all()
    assert windows.shape == boxes.shape and windows[:, :4].min() >= 0
    assert_same_faces((boxes, landmarks), detector.detect(image), 0)


def test_predict_gives_the_training_graphs_heads(model):
    plain = training_graph_nets(model, "2018")
    image = normalise(picture(31, 44))
    maps = FcnDetector(P_Net, model).predict(image)
    assert [head.shape for head in maps] == [(11, 17, 2), (11, 17, 4)]
    crops = normalise(np.stack([picture(24, 24, seed) for seed in range(10)]))
    rnet = Detector(R_Net, 24, 4, model)
    expected = [*plain[0].predict(image), *plain[1].predict(crops)]
    for mine, theirs in zip([*maps, *rnet.predict(crops)], expected, strict=True):
        np.testing.assert_allclose(mine, theirs, atol=1e-5)
    assert [head.shape for head in rnet.predict(crops[:0])] == [(0, 2), (0, 4), (0, 10)]
    with pytest.raises(UserError, match="N×24×24×3"):
        rnet.predict(crops[0])


@pytest.mark.parametrize(("last_net", "stages"), [("PNet", 1), ("RNet", 2)])
def test_a_shorter_cascade_gives_that_stages_boxes_and_real_landmarks(model, detector, last_net, stages):
    image = picture()
    expected = detector.detect_pnet(image)[1]
    if stages == 2:
        expected = detector.detect_rnet(image, expected)[1]
    boxes, landmarks = load_detector(model, last_net=last_net, thresholds=[0.6, 0.7][:stages]).detect(image)
    assert (boxes == expected).all()
    assert ((boxes[:, 0] < landmarks[:, 4]) & (landmarks[:, 4] < boxes[:, 2])).all()


def test_a_net_trained_without_landmarks_reports_none(model_without_landmarks, detector):
    boxes, landmarks = load_detector(model_without_landmarks).detect(picture())
    assert (boxes == detector.detect(picture())[0]).all()
    assert landmarks.shape == (len(boxes), 10) and np.isnan(landmarks).all()


def test_images_too_small_for_a_face_give_empty_results_within_a_batch(detector):
    images = [picture(1, 1), picture(), picture(11, 11), picture(10, 800), picture(800, 10)]
    boxes, landmarks = detector.detect_face(images)
    count = len(detector.detect(picture())[0])
    assert count
    assert [each.shape for each in boxes] == [(0, 5), (count, 5), (0, 5), (0, 5), (0, 5)]
    assert [each.shape for each in landmarks] == [(0, 10), (count, 10), (0, 10), (0, 10), (0, 10)]


@pytest.mark.parametrize("stage", range(3))
def test_no_face_at_any_stage_gives_the_usual_shapes(model, stage):
    thresholds = [1 if index == stage else 0.5 for index in range(3)]
    boxes, landmarks = load_detector(model, thresholds=thresholds).detect(picture())
    assert (boxes.shape, landmarks.shape) == ((0, 5), (0, 10))


def test_hopeless_candidates_are_skipped_and_counted(model):
    detector = load_detector(model, thresholds=[0, 0, 0])
    candidates = np.array([[500, 500, 540, 540, 1], [40, 40, 10, 10, 1], [10, 10, 11, 11, 1]])
    assert detector.detect_rnet(picture(), candidates)[0][:, :4].tolist() == [[10, 10, 11, 11]]
    assert detector.skipped_candidates == 2


def test_grey_bgra_and_strided_arrays_give_the_clean_result(detector):
    image = picture()
    grey = image[..., 1]
    assert_same_faces(detector.detect(np.dstack([image, grey])), detector.detect(image), 0)
    assert_same_faces(detector.detect(image[..., ::-1].copy()[..., ::-1]), detector.detect(image), 0)
    for form in (grey, grey[..., None]):
        assert_same_faces(detector.detect(form), detector.detect(np.dstack([grey] * 3)), 0)


@pytest.mark.parametrize(
    "wrong",
    [
        None,
        picture().tolist(),
        picture() / 255,
        picture()[:0],
        picture()[None],
        picture()[..., :2],
        picture()[0, 0],
        picture().astype(np.uint16),
    ],
    ids=["none", "list", "float", "empty", "4-d", "2 channels", "1-d", "uint16"],
)
def test_a_wrong_input_is_told_what_is_expected(detector, wrong):
    with pytest.raises(UserError, match="expected one image as a uint8 array of H×W×3"):
        detector.detect(wrong)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"min_face_size": 1}, "minimum face size"),
        ({"min_face_size": float("nan")}, "minimum face size"),
        ({"scale_factor": 1}, "scale factor"),
        ({"scale_factor": 0}, "scale factor"),
        ({"thresholds": [60, 70, 70]}, "from 0 to 1"),
        ({"thresholds": [0.6, 0.7]}, "3 thresholds"),
        ({"last_net": "XNet"}, "XNet"),
    ],
)
def test_bad_settings_are_refused_before_any_weights_are_read(settings, cause):
    with pytest.raises(UserError, match=cause):
        load_detector("no such folder", **settings)


def test_one_detector_serves_several_threads(detector):
    images = [picture(150 + seed, 300 - seed, seed) for seed in range(8)]
    expected = list(map(detector.detect, images))
    with ThreadPoolExecutor(6) as pool:
        for faces, alone in zip(pool.map(detector.detect, images * 3), expected * 3, strict=True):
            assert_same_faces(faces, alone, 0)


def test_a_stream_is_lazy_keeps_its_order_and_allows_a_reused_buffer(detector):
    def camera():
        frame = picture()
        for seed in itertools.count():
            frame[:] = picture(seed=seed)
            yield frame

    for seed, faces in enumerate(itertools.islice(detector.detect_stream(camera()), 8)):
        assert_same_faces(faces, detector.detect(picture(seed=seed)), 0)

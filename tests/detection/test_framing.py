"""Rotation, padding, clipping, threads and streams, from Python and from the command."""

import json
import threading

import numpy as np
import pytest
from face_models import picture
from hypothesis import given
from hypothesis import strategies as st

from Detection import load_detector
from Detection.cascade import workers
from Detection.cascade.framing import turn_back
from Detection.detect import main
from tensorvision.errors import UserError
from tensorvision.images import read_bgr, write_bgr


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 3), st.randoms())
def test_points_turned_back_lie_on_the_same_pixels(height, width, turns, random):
    image = np.arange(height * width).reshape(height, width)
    turned = np.rot90(image, turns)
    x, y = (np.array([random.randrange(side) for _ in range(5)]) for side in turned.shape[::-1])
    box = [x.min(), y.min(), x.max(), y.max(), 0.9]
    [box], [points] = turn_back(
        (np.array([box]), np.column_stack([x, y]).reshape(1, 10)), turns, turned.shape
    )
    new_x, new_y = points.reshape(5, 2).astype(int).T
    assert image[new_y, new_x].tolist() == turned[y, x].tolist()
    assert box.tolist() == [new_x.min(), new_y.min(), new_x.max(), new_y.max(), 0.9]


@pytest.fixture(scope="module")
def portrait(shared):
    return read_bgr(min((shared / "data/faces/lfw_5590").glob("*.jpg")))[20:]


@pytest.mark.parametrize("turns", range(4))
def test_a_turned_portrait_has_its_landmarks_the_right_way_round(shared, portrait, turns):
    detector = load_detector(shared / "checkpoints/paper", largest_only=True)
    upright = detector.detect(portrait)[1]
    detector.any_rotation = True
    turned = np.rot90(portrait, turns)
    np.testing.assert_allclose(turn_back(detector.detect(turned), turns, turned.shape)[1], upright)


def test_padding_is_a_border_whose_faces_are_in_the_images_own_pixels(model, detector):
    boxes, landmarks = load_detector(model, padding=0.2).detect(picture(60, 80))
    expected = np.hstack(detector.detect(np.pad(picture(60, 80), [(12, 12), (12, 12), (0, 0)])))
    assert len(boxes)
    for face in np.hstack([boxes + np.array([12, 12, 12, 12, 0]), landmarks + 12]):
        assert np.isclose(expected, face).all(axis=1).any()


def test_clipping_and_the_largest_face(model, detector, tmp_path, capsys):
    boxes, landmarks = detector.detect(picture())
    inside = np.clip(boxes[:, :4], 0, [120, 89, 120, 89])
    assert (inside != boxes[:, :4]).any()
    assert np.array_equal(load_detector(model, clip=True).detect(picture())[0][:, :4], inside)
    row = np.prod(boxes[:, 2:4] - boxes[:, :2] + 1, axis=1).argmax()
    write_bgr(tmp_path / "a.png", picture())
    write_bgr(tmp_path / "b.png", picture(5, 5))
    main([str(tmp_path), "--weights", str(model), "--clip", "--largest"])
    [face], none = (json.loads(line)["faces"] for line in capsys.readouterr().out.splitlines())
    assert (face["box"], none) == (inside[row].round(3).tolist(), [])
    assert np.ravel(face["landmarks"]) == pytest.approx(landmarks[row], abs=1e-3)


@pytest.mark.parametrize("setting", [{"padding": -1}, {"padding": 20}, {"threads": 0}, {"threads": 1.5}])
def test_senseless_settings_are_refused(setting):
    with pytest.raises(UserError, match=next(iter(setting))):
        load_detector("never read", **setting)


@pytest.mark.parametrize(("threads", "is_helped"), [(1, False), (2, True), (None, True)])
def test_one_thread_asks_for_no_help(model, monkeypatch, threads, is_helped):
    asked, submit = [], workers._helpers.submit
    monkeypatch.setattr(workers, "core_count", lambda: 4)
    monkeypatch.setattr(workers._helpers, "submit", lambda work: asked.append(work) or submit(work))
    load_detector(model, threads=threads).detect(picture())
    assert bool(asked) == is_helped


def test_one_image_is_a_list_of_one(detector, tmp_path):
    write_bgr(tmp_path / "a.png", picture())
    for images in (picture(), str(tmp_path / "a.png"), picture()[None], [tmp_path / "a.png"]):
        [boxes], _ = detector.detect_face(images)
        assert np.array_equal(boxes, detector.detect(picture())[0])
    assert len(detector.detect_face(picture()[..., 0])[0]) == 1


def test_a_streams_result_waits_for_no_later_frame(detector):
    answered = threading.Semaphore(0)

    def camera():
        for seed in range(3):
            yield picture(seed=seed)[..., ::-1]
            assert answered.acquire(timeout=20)

    for seed, (boxes, _) in enumerate(detector.detect_stream(camera(), order="RGB")):
        assert np.array_equal(boxes, detector.detect(picture(seed=seed))[0])
        answered.release()
    assert seed == 2

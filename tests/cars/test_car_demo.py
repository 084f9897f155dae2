"""demo.py, and what CarDetector takes."""

import json
import logging
import shutil

import numpy as np
import pytest
from car_helpers import call_main
from media_files import read_video
from PIL import Image

from KittiBox import demo
from KittiBox.detector import CarDetector
from tensorvision.errors import UserError
from tensorvision.images import read_rgb
from tensorvision.support.video import video_writer


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_boxes_are_in_the_source_images_pixels(detector):
    small, large = (detector.detect(np.full((*size, 3), 200, np.uint8)) for size in ((64, 192), (128, 576)))
    assert len(small.boxes)
    np.testing.assert_allclose(large.boxes, small.boxes * [3, 2, 3, 2])


@pytest.mark.parametrize("size", [(1, 1), (11, 11), (10, 800)])
def test_a_tiny_image_gives_a_result_of_the_usual_shape(detector, size):
    assert detector.detect(np.zeros((*size, 3), np.uint8), min_score=2).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    "image", [None, np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8), np.zeros((1, 9, 9, 3), np.uint8)]
)
def test_a_wrong_array_is_told_what_is_expected(detector, image):
    with pytest.raises(UserError, match=r"expected one image as a uint8 array.*RGB"):
        detector.detect(image)


def test_demo_on_one_image(run, frame, detector, tmp_path, monkeypatch, caplog):
    (tmp_path / "v1.0").mkdir()
    Image.open(frame).convert("RGBA").save(source := tmp_path / "v1.0" / "my.car.PNG")
    with caplog.at_level(logging.INFO):
        assert (
            call_main(demo, monkeypatch, "--input_image", source, "--logdir", run, "--min_score", 0.01) == 0
        )
    count = len(detector.detect(read_rgb(frame), 0.01).boxes)
    assert count
    assert f"{count} Cars detected" in caplog.text
    drawn, original = read_rgb(tmp_path / "v1.0" / "my.car_rects.png"), read_rgb(frame)
    assert np.unique(drawn[(drawn != original).any(axis=2)], axis=0).tolist() == [[0, 255, 0]]


def test_demo_on_a_folder_and_a_video_overwrites_nothing_and_survives_a_bad_file(
    run, frame, tmp_path, monkeypatch
):
    (folder := tmp_path / "in").mkdir()
    Image.open(frame).convert("L").save(folder / "a.jpg")
    shutil.copy(frame, folder / "a.png")
    shutil.copy(frame, folder / "a_rects.png")
    (folder / "bad.png").write_bytes(frame.read_bytes()[:300])
    with video_writer(folder / "clip.mp4", 10) as append:
        for _ in range(3):
            append(read_rgb(frame))
    arguments = [
        "--input_image",
        folder,
        "--output_image",
        folder,
        "--json",
        tmp_path / "out.json",
        "--logdir",
        run,
    ]
    assert call_main(demo, monkeypatch, *arguments) == 1
    assert (folder / "a_rects.png").read_bytes() == frame.read_bytes()
    assert {file.name for file in folder.glob("a_*")} == {
        "a_rects.png",
        "a_rects-2.png",
        "a_rects-3.png",
        "a_rects_rects.png",
    }
    assert len(list(read_video(folder / "clip_rects.mp4"))) == 3
    lines = json_lines(tmp_path / "out.json")
    assert [("error" in line, line.get("frame")) for line in lines[3:]] == [
        (True, None),
        (False, 0),
        (False, 1),
        (False, 2),
    ]


def test_a_drawing_beside_its_input_replaces_only_its_own_and_a_named_one_is_no_input(
    trained, detector, frame, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(CarDetector, "load", lambda *_: detector)
    shutil.copy(frame, "a.png")
    for name in ("a_rects.png", "named.png"):
        (tmp_path / name).write_text("mine")
    arguments = ["--logdir", trained, "--input", "a.png"]
    for output in ([], [], ["--output", "named.png"]):
        assert call_main(demo, monkeypatch, *arguments, *output) == 0
    assert {path.name for path in tmp_path.glob("*.png")} == {
        "a.png",
        "a_rects.png",
        "a_rects-2.png",
        "named.png",
    }
    assert (tmp_path / "a_rects.png").read_text() == "mine"
    assert np.array_equal(read_rgb("named.png"), read_rgb("a_rects-2.png"))
    with pytest.raises(UserError, match="is also an input"):
        call_main(demo, monkeypatch, *arguments, "--output", "./a.png")


def test_standard_output_holds_only_the_lines_when_it_is_asked_for_them(run_script, trained, frame, tmp_path):
    done = run_script(
        "KittiBox/demo.py", "--logdir", trained, "--input", frame, "--output", tmp_path, "--json", "-"
    )
    assert (done.returncode, json.loads(done.stdout)["image"]) == (0, str(frame))
    assert "Cars detected" in done.stderr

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
from KittiBox.utils.drawing import draw_named
from KittiBox.utils.stitching import Detections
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
    assert np.array_equal(drawn, draw_named(original, detector.detect(frame, 0.01)))


def test_a_drawing_names_the_class_and_the_score():
    def drawn(number, score):
        found = Detections(np.array([[60.0, 30, 90, 50]]), np.array([score]), np.array([number]), np.ones(1))
        return draw_named(
            np.full((60, 100, 3), 90, np.uint8), found._replace(class_names=["Car", *"abcde", "Van"])
        )

    car = drawn(1, 0.9)
    assert car[40, 60].tolist() == [0, 255, 0]
    for other in (drawn(7, 0.9), drawn(1, 0.6)):  # The seventh class has the first one's colour.
        assert (other[:30] != car[:30]).any()
        assert np.array_equal(other[31:], car[31:])


def test_each_box_has_its_classs_name(detector, frame):
    found = detector.detect(frame)
    assert found.names == ["Car"] * len(found.boxes) != []
    two = found.select([0, 0])._replace(classes=np.array([2, 1]), class_names=["Car", "Van"])
    assert (two.names, two.select([0]).names) == (["Van", "Car"], ["Van"])


def test_a_stream_gives_each_frames_objects_though_its_source_reuses_one_array(detector, frame):
    frames = [read_rgb(frame), read_rgb(frame)[:, ::-1], read_rgb(frame)[::-1]]

    def camera(buffer):
        for pixels in frames:
            buffer[:] = pixels[..., ::-1]
            yield buffer

    results = detector.detect_stream(camera(frames[0].copy()), min_score=0.01, order="BGR")
    for found, pixels in zip(results, frames, strict=True):
        assert np.array_equal(found.boxes, detector.detect(pixels, 0.01).boxes)


@pytest.mark.parametrize(
    ("arguments", "made"),
    [
        (["a.png"], {"a_rects.png"}),
        (["a.png", "--json", "cars.jsonl"], {"cars.jsonl"}),
        (["--input_image", "a.png", "--json", "cars.jsonl"], {"cars.jsonl"}),
        (["a.png", "--draw", "drawn", "./a.png"], {"drawn/a.png", "drawn/a-2.png"}),
        (["a.png", "--output_image", "drawn", "--json", "cars.jsonl"], {"drawn/a_rects.png", "cars.jsonl"}),
    ],
)
def test_only_what_is_asked_for_is_written(trained, detector, frame, tmp_path, monkeypatch, arguments, made):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(CarDetector, "load", lambda *_: detector)
    shutil.copy(frame, "a.png")
    assert call_main(demo, monkeypatch, "--logdir", trained, *arguments) == 0
    assert {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("[!.]*.*")} == {"a.png", *made}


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


def test_a_drawing_beside_its_input_follows_that_file(trained, detector, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(CarDetector, "load", lambda *_: detector)
    for size in (40, 50):
        Image.open(frame).resize((size, size)).save(tmp_path / "a.png")
        call_main(demo, monkeypatch, tmp_path / "a.png", "--logdir", trained)
    assert [read_rgb(path).shape for path in tmp_path.glob("a_*")] == [(50, 50, 3)]

"""What detect.py and demo.py both do with users' folders, videos and streams."""

import io
import itertools
import json
import logging
import os
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from car_helpers import call_main
from face_models import picture, save_model
from media_files import make_video, noise, read_video, room_for, serving, serving_camera
from PIL import ExifTags, Image
from pillow_heif import register_heif_opener

from Detection import detect, load_detector
from KittiBox import demo
from KittiBox.detector import CarDetector
from tensorvision import check_data
from tensorvision.errors import UserError
from tensorvision.images import image_size, read_bgr, write_bgr
from tensorvision.support.files import read_json
from tensorvision.support.video import open_file

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's names and limits")


@pytest.fixture(scope="module", params=["faces", "cars"])
def system(request, tmp_path_factory):
    """A system's model and its detector, which is loaded once for all commands."""
    if request.param == "faces":
        model = save_model(tmp_path_factory.mktemp("model"))
        return SimpleNamespace(name="faces", model=model, detector=load_detector(model, min_face_size=30))
    model = request.getfixturevalue("trained")
    return SimpleNamespace(name="cars", model=model, detector=CarDetector.load(model))


@pytest.fixture
def command(system, tmp_path, monkeypatch, capsys):
    """Run the system's command; gives its status and its lines."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(detect, "load_detector", lambda *_, **__: system.detector)
    monkeypatch.setattr(CarDetector, "load", lambda *_: system.detector)

    def run(*inputs, out="out", lines="-", model=system.model, crops=False, labels=None):
        if system.name == "faces":
            script, arguments = (
                detect,
                [*inputs, "--weights", model, "--draw", out, *["--crops", out] * crops],
            )
        else:
            script, arguments = demo, ["--input", *inputs, "--logdir", model, "--output", out]
        arguments += ["--labels", labels] if labels else []
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(
                logging.root, "handlers", []
            )  # As in a process of its own, the log is on the console.
            status = call_main(script, patch, *arguments, "--json", lines)
        output, run.log = capsys.readouterr()
        return status, [
            json.loads(line) for line in (output if lines == "-" else Path(lines).read_text()).splitlines()
        ]

    return run


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def drawn_video():
    [path] = Path("out").glob("*.mp4")
    return path


@pytest.mark.parametrize("out", ["p/best", "p", "."])
def test_users_photos_stay_and_a_second_run_replaces_only_its_own(command, out):
    for seed, name in enumerate(["p/a.jpg", f"{out}/a.jpg", f"{out}/a_rects.png"]):
        write_bgr(name, picture(seed=seed))
    before = files_in(".")
    first, after = command("p", out=out), files_in(".")
    assert before.items() < after.items()
    assert (command("p", out=out), files_in(".")) == (first, after)


def test_the_lines_replace_neither_an_input_nor_the_model(command, system):
    write_bgr("a.png", picture())
    os.rename("a.png", "photo")
    model = shutil.copytree(system.model, Path("model"))
    for target in (
        "photo",
        next(model.glob("*/*.index" if system.name == "faces" else "model_files/*.json")),
    ):
        with pytest.raises(UserError, match="is also an input"):
            command("photo", lines=target, model=model)


def test_a_phones_folder_is_read_whole_and_the_rest_is_counted(command):
    register_heif_opener()
    photo = Image.fromarray(picture())
    for folder in ("phone", "elsewhere"):
        os.mkdir(folder)
    for name in ("phone/a.HEIC", "phone/b.avif", "phone/c.jfif", "elsewhere/d.jpg"):
        photo.save(name)
    photo.save("phone/e.mpo", save_all=True, append_images=[photo])
    for name in ("f.3gp", "g.mts"):
        make_video(f"phone/{name}", noise(1))
    for name in ("a.AAE", "b.aae", ".DS_Store"):
        Path("phone", name).touch()
    os.symlink("../elsewhere", "phone/linked")
    os.symlink("../phone", "elsewhere/back")
    status, lines = command("phone")
    assert status == 0
    assert [Path(line["image"]).stem for line in lines] == list("abcefgd")
    assert len(files_in("out")) == 7
    assert "passed over 4 of its entries (.aae: 2, " in command.log


@linux_only
def test_each_bad_file_costs_only_itself(command):
    write_bgr("in/z.png", picture())
    shutil.copy("in/z.png", f"in/{'n' * 250}.heic")  # No drawing's name can be longer.
    os.symlink("loop.jpg", "in/loop.jpg")
    os.symlink("loop.mp4", "in/loop.mp4")
    os.symlink("gone", "in/dangling.png")
    os.mkfifo("in/pipe.jpg")
    os.mkdir("empty")
    status, lines = command("empty", "absent.jpg", "x" * 300, "in", lines="lines.json")
    assert (status, ["error" in line for line in lines]) == (1, [True] * 7 + [False])
    assert command.log.count("error: ") == 7
    assert len(files_in("out")) == 1


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".png", ".webp"])
def test_each_page_has_its_line_and_its_drawing(command, suffix):
    pages = [Image.fromarray(picture(seed=seed)).quantize(64).convert("RGB") for seed in range(2)]
    pages[0].save(f"pages{suffix}", save_all=True, append_images=pages[1:], lossless=True)
    pages[1].save("second.png")
    status, [first, second, alone] = command(f"pages{suffix}", "second.png")
    assert (status, first["frame"]) == (0, 0)
    assert second == {**alone, "image": f"pages{suffix}", "frame": 1}
    assert len(files_in("out")) == 3


def test_a_drawn_video_has_the_sources_times_and_all_its_pixels(command):
    times = [0, 33, 67, 3000, 3033, 10_667]
    status, lines = command(make_video("a.webm", noise(6, 49, 65), "libvpx", times))
    drawn = list(open_file(drawn_video()).frames)
    assert status == 0
    assert [line["time"] * 1000 for line in lines] == pytest.approx(times)
    assert [frame.time * 1000 for frame in drawn] == pytest.approx(times)
    assert drawn[0].pixels.shape == (50, 66, 3)
    with av.open(str(drawn_video())) as container:
        assert container.duration / 1e6 == pytest.approx(10.7, abs=0.02)


def test_a_cut_video_keeps_its_lines_and_its_drawing(command):
    os.truncate(make_video("a.mkv", noise(12)), os.path.getsize("a.mkv") * 3 // 4)
    status, [*lines, last] = command("a.mkv")
    assert (status, "cut short" in last["error"]) == (1, True)
    assert len(lines) == len(list(read_video(drawn_video()))) > 4


@linux_only
def test_a_drawn_video_that_does_not_fit_is_an_error_and_no_file(command):
    make_video("a.mp4", noise(8))
    command("a.mp4")
    for room in (2000, drawn_video().stat().st_size - 1):
        shutil.rmtree("out")
        with room_for(room):
            status, lines = command("a.mp4")
        assert (status, os.listdir("out")) == (1, [])
        assert lines[-1]["error"].endswith(".mp4: File too large")


def test_a_run_that_is_stopped_keeps_the_lines_that_were_ready(command, system, monkeypatch):
    def stop_at_the_small_one(image, *arguments, real=system.detector.detect, **options):
        if len(image) == 20:
            raise KeyboardInterrupt
        return real(image, *arguments, **options)

    write_bgr("a.png", picture())
    write_bgr("b.png", picture(20, 20))
    monkeypatch.setattr(system.detector, "detect", stop_at_the_small_one)
    with pytest.raises(KeyboardInterrupt):
        command("a.png", "b.png", lines="lines.json")
    assert json.loads(Path("lines.json").read_text())["image"] == "a.png"


def written_lines():
    return Path("lines.json").read_text().splitlines() if os.path.exists("lines.json") else []


def test_a_streams_lines_are_flushed_its_stale_frames_dropped_and_its_secrets_kept(
    command, system, monkeypatch
):
    sent = []

    def frames():
        deadline = time.monotonic() + 30
        while len(written_lines()) < 2 and time.monotonic() < deadline:
            sent.append(picture())
            yield sent[-1]
            time.sleep(0.005)
        sent.append(len(written_lines()))

    def slowly(*arguments, real=system.detector.detect, **options):
        time.sleep(0.1)
        return real(*arguments, **options)

    monkeypatch.setattr(system.detector, "detect", slowly)
    with serving_camera(frames) as address:
        status, _ = command(address, lines="lines.json")
    numbers = [json.loads(line)["frame"] for line in written_lines()]
    assert (status, sent.pop() >= 2) == (0, True)
    assert len(numbers) < len(sent) == numbers[-1] + 1
    assert len(list(read_video(drawn_video()))) == len(numbers)
    status, [refused] = command(address)
    assert (status, refused["error"]) == (1, "Connection refused")
    assert "SECRET" not in str([written_lines(), refused, command.log, files_in("out")])


def test_a_video_file_at_an_address_loses_no_frame(command):
    data = make_video(Path("a.mkv"), noise(9)).read_bytes()
    with serving("video/x-matroska", lambda: [data]) as address:
        assert [line["frame"] for line in command(address)[1]] == list(range(9))


def test_a_number_is_a_camera_unless_a_file_has_that_name(command, monkeypatch):
    opened, shots = [], itertools.chain([(True, picture())] * 3, [(False, None)])
    camera = SimpleNamespace(
        isOpened=lambda: True,
        get=lambda _: 30,
        read=lambda: next(shots),
        release=lambda: opened.append("released"),
    )
    monkeypatch.setattr("cv2.VideoCapture", lambda number: opened.append(number) or camera)
    write_bgr("1/a.png", picture())
    _, [*frames, end, still] = command("0", "1")
    assert (opened, frames[-1]["image"], frames[-1]["frame"]) == ([0, "released"], "0", 2)
    assert (end["error"], still["image"]) == ("the camera stopped after 3 frames", os.path.join("1", "a.png"))


def test_a_path_a_pil_image_and_an_array_in_either_order_give_the_same(system, tmp_path):
    write_bgr(path := tmp_path / "a.png", picture())
    bgr, find = read_bgr(path), system.detector.detect
    expected = find(bgr if system.name == "faces" else bgr[..., ::-1])[0]
    assert len(expected)
    rgba = Image.open(path).convert("RGBA")
    for found in (
        find(path),
        find(str(path)),
        find(rgba),
        find(bgr, order="BGR"),
        find(np.array(rgba), order="RGB"),
    ):
        assert np.array_equal(found[0], expected)
    assert not np.array_equal(find(bgr, order="RGB")[0], expected)
    with pytest.raises(UserError, match="order must be"):
        find(bgr, order="GBR")


def test_an_output_replaces_only_that_of_the_same_source(command):
    for seed, day in enumerate(["monday", "tuesday"]):
        write_bgr(f"{day}/IMG_0001.jpg", picture(seed=seed))
    command("monday", crops=True)
    monday = files_in("out")
    command("tuesday", crops=True)
    both = files_in("out")
    assert monday.items() < both.items()
    assert all("-2" in path.name for path in both.keys() - monday.keys())
    os.rename("monday", "card")
    command("tuesday", "card", crops=True)
    assert files_in("out") == both
    write_bgr("card/IMG_0001.jpg", picture(20, 20))  # The same card, filled anew.
    command("card", crops=True)
    assert both.items() < files_in("out").items()


def test_no_recording_replaces_another(command):
    shots = [picture(), picture(seed=1)]
    with serving_camera(lambda: [shots.pop(0)] * 2) as address:
        assert command(address, crops=True)[0] == 0
        first = files_in("out")
        assert command(address, crops=True)[0] == 0
    assert first.items() < files_in("out").items()
    assert len(list(Path("out").glob("*.mp4"))) == 2


@pytest.mark.parametrize("name", ["a.png", "a.mp4"])
@pytest.mark.parametrize("is_second_run", [False, True])
def test_a_file_that_is_saved_during_the_run_stays(command, system, monkeypatch, name, is_second_run):
    def save_files(*arguments, real=system.detector.detect, **options):
        for path in made:
            path.write_bytes(b"mine")
        return real(*arguments, **options)

    write_bgr("a.png", picture())
    make_video("a.mp4", noise(1, 96, 128))
    command(name, crops=True)
    made = files_in("out")
    for path in () if is_second_run else made:
        path.unlink()
    monkeypatch.setattr(system.detector, "detect", save_files)
    assert command(name, crops=True)[0] == 0
    assert sorted(files_in("out").values()) == sorted([*made.values(), *[b"mine"] * len(made)])
    assert {path.read_bytes() for path in made} == {b"mine"}


@pytest.mark.parametrize("name", ["a.png", "a.mp4"])
def test_a_lack_of_memory_in_opencv_costs_one_file(command, system, monkeypatch, name):
    def enlarge(image, *arguments, real=system.detector.detect, **options):
        if len(image) == 48:
            cv2.resize(image, (1 << 30, 1 << 30))
        return real(image, *arguments, **options)

    write_bgr("a.png", noise(1)[0])
    make_video("a.mp4", noise(2))
    write_bgr("b.png", picture())
    monkeypatch.setattr(system.detector, "detect", enlarge)
    status, lines = command(name, "b.png")
    assert (status, [line.get("error") for line in lines]) == (1, ["out of memory", None])


def test_encoded_bytes_and_binary_files_give_what_their_path_gives(system, tmp_path):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    Image.fromarray(picture()).save(path := tmp_path / "a.jpg", exif=turned)
    data, expected = path.read_bytes(), system.detector.detect(path)[0]
    assert len(expected)

    def uploads():
        yield from (data, bytearray(data), memoryview(data), io.BytesIO(data))
        with path.open("rb") as file:
            yield file

    results = [*map(system.detector.detect, uploads()), *system.detector.detect_stream(uploads())]
    results += [*system.detector.detect_stream(data), *system.detector.detect_stream(io.BytesIO(data))]
    assert [np.array_equal(found[0], expected) for found in results] == [True] * 12
    for wrong, cause in [
        (b"", "empty"),
        (b"text", "not an image"),
        (data[:2000], "cut short"),
        (io.StringIO(), "binary"),
    ]:
        with pytest.raises(UserError, match=cause):
            system.detector.detect(wrong)


@pytest.mark.parametrize("labels", ["set", "deep/set.json"])
def test_labels_are_read_back_as_the_lines_gave_them(command, system, labels):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    write_bgr("monday/images/a.jpg", picture())
    write_bgr("monday/images/a.png", picture(seed=1))
    os.makedirs("tuesday/images")
    pages = [Image.fromarray(picture(seed=seed)) for seed in (2, 3, 4)]
    pages[0].save("tuesday/images/a.jpg", exif=turned)
    pages[1].save("tuesday/pages.tif", save_all=True, append_images=pages[2:])
    Path("tuesday/bad.jpg").touch()
    status, lines = command("monday", "tuesday", labels=labels)
    check_data.main(["--data", labels, "--json", "report.json"])
    read = {Path(each["image"]).read_bytes(): each for each in read_json("report.json")["images"]}
    assert (status, len(read)) == (1, 4)
    for line in (line for line in lines if "error" not in line and not line.get("frame")):
        found, label = line.get("faces") or line["objects"], read[Path(line["image"]).read_bytes()]
        boxes = np.reshape([each["box"] for each in found], (-1, 4)).clip(0, image_size(line["image"]) * 2)
        np.testing.assert_allclose(
            np.reshape(label["boxes"], (-1, 4)), boxes[(boxes[:, 2:] - boxes[:, :2]).min(1) >= 1], atol=0.02
        )
        assert ("landmarks" in label) == (system.name == "faces")
    names = {name for label in read.values() for name in label["classes"]}
    assert names == {"face" if system.name == "faces" else "Car"}


def test_labels_alone_draw_nothing_and_their_copies_are_no_inputs(command, system, monkeypatch):
    script, model = (detect, "--weights") if system.name == "faces" else (demo, "--logdir")
    write_bgr("a.png", picture())
    for _ in range(2):
        assert call_main(script, monkeypatch, ".", model, system.model, "--labels", "set") == 0
        made = ["a.png", "set/data.yaml", "set/images/train/a.png", "set/labels/train/a.txt"]
        assert sorted(path.as_posix() for path in files_in(".")) == made


@pytest.mark.parametrize("moving", ["a.mp4", "clips"])
def test_labels_of_a_video_are_refused_before_anything_is_written(command, moving):
    write_bgr("a.png", picture())
    os.mkdir("clips")
    make_video("clips/b.mp4", noise(1))
    with pytest.raises(UserError, match="takes still images"):
        command("a.png", moving, labels="set", lines="lines.json")
    assert sorted(os.listdir()) == ["a.png", "clips"]

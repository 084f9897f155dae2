import json
from pathlib import Path

import numpy as np
import pytest
from face_models import picture
from media_files import read_video
from PIL import ExifTags, Image

from Detection.alignment import align_face
from Detection.detect import main
from Detection.face_outputs import describe_faces
from tensorvision.errors import UserError
from tensorvision.images import read_bgr, write_bgr
from tensorvision.support.video import video_writer


@pytest.fixture
def detect(model, capsys, tmp_path, monkeypatch):
    """Run the command in this process, from the test's folder; gives its status and its records."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(["--weights", str(model), *map(str, arguments)])
        return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


def test_the_script_reports_bad_files_and_goes_on(run_script, model, detector, tmp_path):
    write_bgr(tmp_path / "good.png", picture())
    write_bgr(tmp_path / "cut.jpg", picture())
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:2000])
    (tmp_path / "text.mp4").write_text("no video")
    (tmp_path / "huge.ppm").write_bytes(b"P6 13000 13000 255 ")
    names = ["cut.jpg", "absent.png", "text.mp4", "huge.ppm", "good.png"]
    result = run_script("Detection/detect.py", *names, "--weights", model, cwd=tmp_path)

    *failures, good = map(json.loads, result.stdout.splitlines())
    assert result.returncode == 1
    assert [(record["image"], sorted(record)) for record in failures] == [
        (name, ["error", "image"]) for name in names[:4]
    ]
    assert "160 megapixels" in failures[3]["error"]
    assert [line.split(": ")[1] for line in result.stderr.splitlines() if line.startswith("error")] == names[
        :4
    ]
    boxes, landmarks = detector.detect(picture())
    assert good["image"] == "good.png"
    np.testing.assert_allclose([[*face["box"], face["score"]] for face in good["faces"]], boxes, atol=1e-3)
    np.testing.assert_allclose(
        [face["landmarks"] for face in good["faces"]], landmarks.reshape(-1, 5, 2), atol=1e-3
    )


@pytest.mark.parametrize("option", [["--min-face", "1"], ["--scale-factor", "1.2"], ["--crop-size", "99999"]])
def test_bad_settings_get_one_line_without_tensorflow(run_script, tmp_path, option):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('imported')")
    result = run_script("Detection/detect.py", "a.jpg", *option, env={"PYTHONPATH": str(tmp_path)})
    assert result.returncode
    assert result.stderr.startswith("error: ") and result.stderr.count("\n") == 1


def test_every_kind_of_image_gives_the_clean_files_faces(detect, detector, tmp_path):
    palette = Image.fromarray(picture()[..., ::-1]).quantize(200)
    colour = palette.convert("RGB")
    grey = colour.convert("L")
    rotation = Image.Exif()
    rotation[ExifTags.Base.Orientation] = 6
    folder = tmp_path / "Fotos für Zoë 写真"
    folder.mkdir()
    palette.save(folder / "palette.png")
    colour.convert("RGBA").save(folder / "with alpha.PNG")
    colour.convert("CMYK").save(folder / "cmyk.tif")
    colour.save(folder / "lossless.webp", lossless=True)
    colour.transpose(Image.Transpose.ROTATE_90).save(folder / "phone.png", exif=rotation)
    grey.save(folder / "grey.bmp")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(folder / "grey16.png")

    status, records = detect(folder)
    assert (status, len(records)) == (0, 7)
    for record in records:
        clean = (
            np.asarray(grey)
            if record["image"].endswith(("grey.bmp", "grey16.png"))
            else np.asarray(colour)[..., ::-1]
        )
        assert record["faces"] == describe_faces(*detector.detect(clean)) != []


def test_pictures_crops_and_lines_go_where_they_are_asked(detect, detector, tmp_path):
    write_bgr("in/ann/one.png", picture())
    assert detect(
        "in", "--draw", "drawn", "--crops", "crops", "--crop-size", 64, "--json", "out/faces.jsonl"
    ) == (0, [])
    boxes, landmarks = detector.detect(picture())
    assert len(json.loads((tmp_path / "out/faces.jsonl").read_text())["faces"]) == len(boxes)
    assert len(list(tmp_path.glob("crops/ann/*"))) == len(boxes)
    assert (read_bgr("crops/ann/one_face1.png") == align_face(picture(), boxes[1], landmarks[1], 64)).all()
    assert 0 < (read_bgr("drawn/ann/one.png") != picture()).mean() < 0.9
    assert [path.name for path in tmp_path.glob("in/**/*.*")] == ["one.png"]


def test_nothing_is_overwritten(detect, tmp_path):
    names = ["a/x.png", "a/x.bmp", "a/x_face0.png", "b/x.png"]
    for seed, name in enumerate(names):
        write_bgr(name, picture(seed=seed))
    _, records = detect(*names, "--draw", "a", "--crops", "a")
    for seed, name in enumerate(names):
        assert (read_bgr(name) == picture(seed=seed)).all()
    crop_count = sum(len(record["faces"]) for record in records)
    assert len(list(tmp_path.glob("[ab]/[!.]*"))) == 2 * len(names) + crop_count
    with pytest.raises(UserError, match="--json takes the file to write"):
        detect("--json", *names)


def test_a_video_gives_numbered_frames_a_drawn_video_and_crops(detect, detector, tmp_path):
    with video_writer("clip.avi", fps=10) as append:
        for seed in range(7):
            append(picture(96, 128, seed))
    status, records = detect("clip.avi", "--draw", "out", "--crops", "out")
    assert status == 0
    assert records == [
        {
            "image": "clip.avi",
            "frame": number,
            "time": number / 10,
            "faces": describe_faces(*detector.detect(frame)),
        }
        for number, frame in enumerate(read_video("clip.avi"))
    ]
    assert len(list(read_video("out/clip.mp4"))) == 7
    assert len(list(tmp_path.glob("out/clip_face000006_*.png"))) == len(records[6]["faces"]) > 0


def test_without_landmarks_the_list_is_empty_and_crops_are_still_made(detect, model_without_landmarks):
    write_bgr("a.png", picture())
    _, [record] = detect("a.png", "--weights", model_without_landmarks, "--draw", "out", "--crops", "out")
    assert {len(face["landmarks"]) for face in record["faces"]} == {0}
    assert read_bgr("out/a_face0.png").shape == (112, 112, 3)


def test_a_second_run_leaves_only_its_own_crops_and_the_users_files(detect, tmp_path):
    write_bgr("a.png", picture())
    write_bgr("out/a_face0.png", picture())
    _, [record] = detect("a.png", "--crops", "out")
    assert len(record["faces"]) > 2
    detect("a.png", "--crops", "out", "--largest")
    assert sorted(path.name for path in tmp_path.glob("out/*.png")) == ["a_face0-2.png", "a_face0.png"]
    assert (read_bgr("out/a_face0.png") == picture()).all()


@pytest.mark.parametrize("last_net", ["PNet", "ONet"])
def test_labels_have_keypoints_only_if_the_net_has_learnt_them(detect, model_without_landmarks, last_net):
    write_bgr("a.png", picture())
    detect("a.png", "--last-net", last_net, "--labels", "with")
    detect("a.png", "--last-net", last_net, "--labels", "without", "--weights", model_without_landmarks)
    for name, fields, flips in [("with", 20, True), ("without", 5, False)]:
        rows = Path(name, "labels/train/a.txt").read_text().splitlines()
        assert {len(row.split()) for row in rows} == {fields}
        assert (
            "kpt_shape: [5, 3]\nflip_idx: [1, 0, 2, 4, 3]" in Path(name, "data.yaml").read_text()
        ) == flips

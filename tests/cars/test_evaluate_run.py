"""evaluate.py on a run: what it may replace, which shards it joins, and what shows whether the run learns."""

import json
import shutil

import numpy as np
import pytest
from car_helpers import call_main, stock_hypes

from KittiBox import dataset, evaluate
from KittiBox.evals import kitti_eval
from KittiBox.evals.review import worst_pictures
from KittiBox.utils.drawing import GREEN, WHITE
from KittiBox.utils.stitching import Detections
from tensorvision.errors import UserError


@pytest.fixture
def call(run, monkeypatch):
    return lambda *arguments, logdir=run: call_main(evaluate, monkeypatch, "--logdir", logdir, *arguments)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_analysis_leaves_the_runs_own_results_alone_and_can_be_piped(run, call, capsys):
    (run / "val_out/000007.txt").write_text("being written by the training")
    before = contents(run)
    call("--json", "-", "--iou", 0.1)
    assert json.loads(capsys.readouterr().out)["car"]["iou"] == 0.1
    assert {file: text for file, text in contents(run).items() if "analyse" not in file.parts} == before
    assert len(list((run / "analyse/val_out/worst").iterdir())) == 3


def test_the_scores_never_replace_a_file_of_the_run_or_of_its_data(run, data, call, monkeypatch):
    monkeypatch.setenv("TV_DIR_DATA", str(data))
    (empty := data / "KittiBox/training/label_2/000008.txt").write_text("")
    before = contents(data) | contents(run)
    for flag, target in [
        ("--json", empty),
        ("--json", data / "KittiBox/val.txt"),
        ("--json", run / "model_files/hypes.json"),
        ("--json", run / "analyse/val_out/000007.txt"),
        ("--plot", data / "KittiBox/training/image_2/000001.png"),
    ]:
        with pytest.raises(UserError, match=r"also an input|two outputs"):
            call(flag, target)
    assert contents(data) | contents(run) == before


def test_a_result_folder_keeps_what_this_command_did_not_make(run, call, tmp_path):
    theirs = shutil.copytree(run / "val_out", tmp_path / "another detector")
    with pytest.raises(UserError, match="was not made by this command"):
        call("--split", "val", "--results", theirs)
    for _ in range(2):
        call("--split", "val", "--results", tmp_path / "ours")


def test_shards_of_other_weights_or_settings_are_not_merged(run, call, tmp_path):
    results = ["--results", tmp_path / "out"]
    call("--split", "val", *results)
    call("--shard", "0/2", *results)
    with pytest.raises(UserError, match="each of the 2 shards"):
        call("--merge", *results)
    for logdir, change in ((run / "model.ckpt-3", "{}"), (run, '{"tau": 0.6}')):
        call("--shard", "1/2", "--mod", change, *results, logdir=logdir)
        with pytest.raises(UserError, match=r"shard-1-of-2\.json: was made with other weights or settings"):
            call("--merge", *results)
    call("--shard", "1/2", *results)
    call("--merge", *results)
    (tmp_path / "out/000008.txt").write_text("")
    with pytest.raises(UserError, match="replaced since"):
        call("--merge", *results)


def test_what_an_earlier_run_left_in_the_same_folder_is_not_merged(run, call):
    call("--split", "val")
    call("--merge")
    for file in run.glob("model.ckpt-3.*"):
        shutil.copy(file, run / file.name.replace("-3.", "-7."))
    with pytest.raises(UserError, match="other weights or settings"):
        call("--merge")


def test_the_worst_frames_come_first_with_labels_and_scores(drawn):
    frames = dataset.frames_of(stock_hypes(dirs={"data_dir": str(drawn)}), "val")
    boxes = [np.array([label.box for label in frame.labels]) for frame in frames]
    stray = np.array([[0, 20, 30, 50]])
    found = [boxes[0], np.vstack([boxes[1], stray]), np.vstack([boxes[2][1:], stray])]
    detections = [Detections(b, np.full(len(b), 0.9), np.ones(len(b), int), np.ones(len(b))) for b in found]
    pictures = dict(worst_pictures(frames, detections, ["Car"]))
    assert list(pictures) == ["01_000009.jpg", "02_000008.jpg", "03_000007.jpg"]
    worst, (left, top) = pictures["01_000009.jpg"], boxes[2][0, :2].astype(int)
    assert (tuple(worst[top + 9, left]), tuple(worst[30, 0])) == (WHITE, GREEN)
    assert worst[:20, :30].min() < 20  # the score's black outline, against the sky


def test_the_validation_identity_follows_the_labels_and_not_the_folder(drawn, data):
    def identity(folder, **changes):
        return kitti_eval.validation_identity(stock_hypes(dirs={"data_dir": str(folder)}, **changes))

    assert identity(data) == identity(drawn) != identity(drawn, classes=["Car", "Van"])
    (data / "KittiBox/training/label_2/000008.txt").write_text("")
    assert identity(data) != identity(drawn)


def test_an_unreadable_image_costs_the_others_no_result(data, call, tmp_path):
    images = data / "KittiBox/training/image_2"
    call("--images", images, "--results", tmp_path / "out")
    (images / "000001.png").write_text("not a picture")
    (tmp_path / "out/000009.txt").unlink()
    with pytest.raises(UserError, match=r"000001\.png: not an image.*1 of 10 images"):
        call("--images", images, "--results", tmp_path / "out")
    assert sorted(int(file.stem) for file in tmp_path.glob("out/*.txt")) == [0, *range(2, 10)]

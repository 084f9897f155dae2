"""The preparation steps, and the cascade that strings them together."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from face_commands import run_training
from face_samples import random_samples, write_random_records

from Detection import load_detector
from prepare_data import layout, packs, pipeline
from prepare_data.demo_faces import draw_face_set, draw_picture
from prepare_data.pipeline import Preparation
from prepare_data.records import RecordFile
from prepare_data.sample_lists import SampleList, read_lines
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labels import Problems
from tensorvision.errors import UserError
from tensorvision.images import write_bgr
from tensorvision.support.boxes import iou
from tensorvision.support.files import file_digest
from tensorvision.support.shards import Shard
from train_models.MTCNN_config import config

RECORDS = "imglists/PNet/train_PNet_landmark.tfrecord_shuffle"


@pytest.fixture
def faces(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "_IMAGES_PER_PACK", 2)
    draw_face_set(tmp_path / "dätä set", 8)
    return FaceSet(tmp_path / "dätä set")


def times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_pnets_samples_are_balanced_unrepeated_and_exact(faces, tmp_path):
    before, work = times(faces.folder), tmp_path / "work"
    folder = Preparation(faces, work).records("PNet")
    assert times(faces.folder) == before
    lines = read_lines(folder / layout.list_name("PNet"))
    assert len(set(lines)) == len(lines)
    records = RecordFile(work / RECORDS, 12)
    counts = {label: int((records.labels == label).sum()) for label in (1, -1, 0, -2)}
    assert counts[1] == counts[-1] == len(read_lines(work / "12/pos_12.txt"))
    assert counts[0] == min(3 * counts[1], len(read_lines(work / "12/neg_12.txt")))
    assert counts[-2] == len(read_lines(work / "12/landmark_12_aug.txt")) > 0
    packed = {sample.tobytes() for pack in work.glob("12/*/*.npy") for sample in np.load(pack)}
    assert {sample.tobytes() for sample in records[np.arange(len(records))]} <= packed


def test_a_step_is_redone_only_when_its_inputs_or_settings_change(faces, tmp_path):
    work = tmp_path / "work"
    Preparation(faces, work, seed=5).records("PNet")
    first, written = file_digest(work / RECORDS), times(work)
    Preparation(faces, work).records("PNet")
    assert times(work) == written

    Preparation(faces, work, seed=6).records("PNet")
    second = file_digest(work / RECORDS)
    write_bgr(faces.folder / "images/0003.jpg", draw_picture(np.random.default_rng(9))[0])
    Preparation(faces, work).records("PNet")
    assert len({first, second, file_digest(work / RECORDS)}) == 3
    assert len(list(work.glob("12/packs-*"))) == 2

    shutil.rmtree(faces.folder)
    assert Preparation(replace(faces, folder_is_named=False), work).records("PNet") == work / "imglists/PNet"


def test_shards_and_a_resumed_step_give_the_unsplit_records(faces, tmp_path, monkeypatch):
    Preparation(faces, tmp_path / "whole", seed=2).records("PNet")
    split = Preparation(faces, tmp_path / "split", seed=2)
    for index in (2, 0):
        split.crops_step("PNet").run_part(split.work, Shard(index, 3))
    decoded = []
    read_bgr = packs.read_bgr
    monkeypatch.setattr(
        packs, "read_bgr", lambda path, data: decoded.append(path.name) or read_bgr(path, data)
    )
    unseeded = replace(split, seed=None)
    unseeded.run(unseeded.crops_step("PNet"))
    assert sorted(decoded) == ["0002.jpg", "0003.jpg"]
    split.records("PNet")
    assert file_digest(split.work / RECORDS) == file_digest(tmp_path / "whole" / RECORDS)


@pytest.mark.parametrize("pixels", [1, 200_000])
def test_how_many_images_a_thread_takes_changes_no_sample(faces, tmp_path, monkeypatch, pixels):
    os.truncate(faces.folder / "images/0002.jpg", 2000)
    Preparation(faces, tmp_path / "usual").records("PNet")
    monkeypatch.setattr(packs, "_PIXELS_PER_TASK", pixels)
    Preparation(faces, tmp_path / "other").records("PNet")
    assert file_digest(tmp_path / "other" / RECORDS) == file_digest(tmp_path / "usual" / RECORDS)


def test_a_truncated_image_is_skipped_and_most_of_them_are_an_error(faces, tmp_path, caplog):
    (faces.folder / "trainImageList.txt").unlink()
    os.truncate(faces.folder / "images/0001.jpg", 2000)
    Preparation(faces, tmp_path / "work").records("PNet")
    assert "wider_face_train_bbx_gt.txt:6: " in caplog.text
    assert -2 not in RecordFile(tmp_path / "work" / RECORDS, 12).labels
    for number in range(2, 6):
        os.truncate(faces.folder / f"images/000{number}.jpg", 2000)
    with pytest.raises(UserError, match=r"only 3 of 8 images can be used.*truncated"):
        Preparation(faces, tmp_path / "work").records("PNet")


def test_the_originals_list_of_images_converts_and_is_left_alone(tmp_path):
    data, samples = tmp_path / "DATA", random_samples(12, [1, 0, -1, -2])
    lines = []
    for row, sample in enumerate(samples):
        write_bgr(data / f"12/my crops/{row}.png", sample["pixels"])
        values = {1: sample["roi"], -1: sample["roi"], 0: [], -2: sample["landmark"]}[sample["label"]]
        lines.append(f"../../DATA/12/my crops\\{row}.png {sample['label']} {' '.join(map(str, values))}\r\n")
    (data / "imglists/PNet").mkdir(parents=True)
    (data / "imglists/PNet/train_PNet_landmark.txt").write_text(
        "\ufeff" + "".join(lines), "utf-8", newline=""
    )
    before = times(data)
    Preparation(FaceSet(data), tmp_path / "work").records("PNet")
    records = RecordFile(tmp_path / "work" / RECORDS, 12)[np.arange(4)]
    assert sorted(sample.tobytes() for sample in records) == sorted(sample.tobytes() for sample in samples)
    assert times(data) == before


def test_the_originals_records_are_used_as_they_are(faces):
    folder = write_random_records(faces.folder / "imglists/RNet", "RNet")
    before = times(faces.folder)
    assert Preparation(faces, faces.folder).records("RNet") == folder
    assert times(faces.folder) == before


def test_bad_lines_of_a_sample_list_are_named(tmp_path):
    (tmp_path / "list.txt").write_text(
        "a.jpg 0\n\na.jpg 1 0 0 0\na.jpg 7\na.jpg 1 0 0 0 nan\na.jpg -1 0 0 0 x\n"
    )
    problems = Problems()
    assert len(SampleList.read(tmp_path / "list.txt", [tmp_path], problems).targets) == 1
    assert sorted(line.split("list.txt:")[1][0] for line in problems.lines) == ["3", "4", "5", "6"]


def test_mining_without_the_earlier_nets_says_what_to_do(faces, tmp_path):
    with pytest.raises(UserError, match="mined by PNet and RNet: train the earlier nets first"):
        run_training(faces.folder, tmp_path / "model", "ONet")


def test_mining_in_shards_equals_mining_at_once(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "_IMAGES_PER_PACK", 1)
    lines = (shared / "data/faces/wider_face_split/wider_face_val_bbx_gt.txt").read_text().splitlines()
    third = [number for number, line in enumerate(lines) if line.endswith(".jpg")][3]
    (tmp_path / "three.txt").write_text("\n".join(lines[:third]))
    faces = FaceSet(tmp_path, tmp_path / "three.txt", shared / "data/faces/WIDER_val/images")
    whole, split = (
        Preparation(faces, tmp_path / name, weights=str(shared / "checkpoints/2018")) for name in "ab"
    )
    for index in range(2):
        split.crops_step("ONet").run_part(split.work, Shard(index, 2))
    first, second = (each.records("ONet") for each in (whole, split))
    for name in ("pos", "part", "neg"):
        assert file_digest(first / f"{name}_landmark.tfrecord_shuffle") == file_digest(
            second / f"{name}_landmark.tfrecord_shuffle"
        )


def test_the_cascade_goes_from_drawings_to_a_detector_and_redoes_only_what_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "BATCH_SIZE", 48)
    data, model, work = (tmp_path / name for name in ("data", "model", "work"))
    draw_face_set(data, 60)
    run_training(data, model, epochs=(10, 4, 4), lr=0.01)

    detector, rng, found = load_detector(model), np.random.default_rng(77), []
    for picture, boxes, _ in (draw_picture(rng) for _ in range(10)):
        found += list(iou(boxes, detector.detect(picture)[0]).max(axis=1, initial=0) > 0.5)
    assert np.mean(found) > 0.8

    def changed_by(**changes):
        before = times(model) | times(work)
        run_training(data, model, **changes)
        after = times(model) | times(work)
        changed = {path for path in after if after[path] != before.get(path) and path.name != ".lock"}
        return {path.parent.name for path in changed} - {"best"}

    assert changed_by() == set()
    assert changed_by(epochs=(10, 4, 5)) == {"model", "ONet_landmark"}
    assert changed_by(epochs=(10, 4, 1)) == {"model", "ONet_landmark", "ONet_landmark-1"}
    assert (model / "superseded/ONet_landmark-1/ONet-5.index").is_file()
    redone = changed_by(epochs=(10, 5, 1))
    assert {"RNet_landmark", "48", "ONet", "ONet_landmark", "ONet_landmark-2"} <= redone
    assert not {"PNet_landmark", "12", "24", "RNet"} & redone


def test_the_cascade_leaves_weights_from_elsewhere_alone(faces, tmp_path):
    (tmp_path / "model/RNet_landmark").mkdir(parents=True)
    (tmp_path / "model/RNet_landmark/RNet-14.index").touch()
    with pytest.raises(UserError, match="RNet_landmark: holds weights that were trained elsewhere"):
        run_training(faces.folder, tmp_path / "model")

"""Validation in training, and the detector that a model folder becomes."""

import json
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
from car_helpers import final_variables, same_bits, summary_values
from face_models import save_model

from Detection import load_detector
from Detection.scoring.boxes import GroundTruth, Matches
from prepare_data.demo_faces import draw_face_set
from prepare_data.pipeline import Preparation
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labels import Label, Problems
from tensorvision.errors import UserError
from train_models.MTCNN_config import config
from train_models.training import outcome
from train_models.training.net_validation import NetValidation, ValidationSet
from train_models.training.options import Options
from train_models.training.stages import train_cascade, train_stage
from train_models.training.task import FaceTask
from train_models.weights import load_weights, settings_of

NETS = ("PNet", "RNet", "ONet")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(config, "BATCH_SIZE", 32)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    draw_face_set(folder := tmp_path_factory.mktemp("faces"), 30)
    return folder


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    """A cascade from nothing, on fresh samples."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config, "BATCH_SIZE", 32)
        options = Options(folder / "model", folder / "logs", steps={"PNet": 900, "RNet": 220, "ONet": 154})
        train_cascade(Preparation(FaceSet(data), folder / "work"), options)
    return options


def stage(net, data, tmp_path, steps, resume=False, **settings):
    options = Options(tmp_path / "model", tmp_path / "logs", steps={net: steps}, **settings)
    train_stage(net, Preparation(FaceSet(data), tmp_path / "work"), options, resume)
    return options.model_dir


def test_a_cascade_on_fresh_samples_is_validated_and_keeps_its_best_and_its_thresholds(trained):
    chosen = json.loads((trained.model_dir / "detector.json").read_text())
    assert chosen["weights"] == {net: f"{net}_landmark/best" for net in NETS}
    assert load_detector(trained.model_dir).thresh == chosen["thresholds"] != [0.6, 0.7, 0.7]
    assert load_detector(trained.model_dir, thresholds=(0.9, 0.9, 0.9)).thresh == [0.9] * 3
    scores = {
        step: v.simple_value
        for tag, step, v in summary_values(trained.log_dir / "ONet")
        if tag == "validation/ap50"
    }
    best = json.loads((trained.model_dir / "ONet_landmark/best/best.json").read_text())
    assert (
        len(scores) == 3
        and best["score"] == pytest.approx(max(scores.values()), abs=0.01)
        and best["score"] > 0.8
    )
    assert (trained.model_dir / "ONet_landmark/ONet-22.index").is_file()


def test_a_crowd_of_faces_too_small_to_look_for_does_not_sway_the_choice_of_checkpoints(data, trained):
    images = FaceSet(data).read_boxes(Problems())[:5]
    specks = [Label((x, -30, x + 8, -22), "speck") for x in range(0, 400, 10)]
    crowded = [replace(image, labels=[*image.labels, *specks]) for image in images]
    nets = [load_weights(trained.model_dir, net) for net in NETS]
    for depth, name in enumerate(["recall_of_best_200", "recall_of_best_50", "ap50"]):
        plain, with_crowd = (NetValidation(ValidationSet(each), nets[:depth]) for each in (images, crowded))
        figures = dict(plain.figures(nets[depth]))
        assert plain.best_by == name and figures[name] > 0.5
        assert dict(with_crowd.figures(nets[depth])) == figures


def test_held_out_images_give_no_sample_of_any_kind(data, tmp_path):
    preparation = Preparation(FaceSet(data), tmp_path, val="auto")
    held_out = {image.path for image in preparation.validation_images}
    assert len(held_out) == 3
    for source in (preparation.boxes, preparation.landmarks):
        assert len(source.images) == 27 and not held_out & {image.path for image in source.images}
    assert len(replace(preparation, val="none").boxes.images) == 30
    with pytest.raises(UserError, match="none is left to train on"):
        _ = replace(preparation, val=str(data)).boxes


def test_a_run_on_fresh_samples_that_is_stopped_in_each_leg_ends_in_the_same_bits(
    data, tmp_path, monkeypatch
):
    straight, step = stage("PNet", data, tmp_path / "straight", 30), FaceTask.step
    for stop in (5, 20):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(
                FaceTask,
                "step",
                lambda task, n, stop=stop: (
                    (n == stop and signal.raise_signal(signal.SIGINT)) or step(task, n)
                ),
            )
            stage("PNet", data, tmp_path, 30, resume=True)
    stopped = stage("PNet", data, tmp_path, 30, resume=True)
    assert same_bits(*(final_variables(folder / "PNet_landmark") for folder in (straight, stopped)))


def test_fine_tuning_that_does_harm_leaves_a_whole_detector_of_the_start(data, trained, tmp_path, caplog):
    caplog.set_level("INFO")
    start = shutil.copytree(trained.model_dir, tmp_path / "start")
    mislabelled = shutil.copytree(data, tmp_path / "mislabelled")
    rows = (f"{image.name} 0 0 40 40\n" for image in sorted(mislabelled.glob("images/*")))
    (mislabelled / "wider_face_train.txt").write_text("".join(rows))
    for name in ("wider_face_train_bbx_gt.txt", "trainImageList.txt"):
        (mislabelled / name).unlink()
    model = stage("ONet", mislabelled, tmp_path, 44, init=str(start), val=str(data), lr=0.005)
    expected, thresholds = [load_weights(start, net).digest() for net in NETS], settings_of(start).thresholds
    shutil.rmtree(start)
    assert ([load_weights(model, net).digest() for net in NETS], settings_of(model).thresholds) == (
        expected,
        thresholds,
    )
    assert (
        "Before " in caplog.text and "After " in caplog.text and "keeps its starting weights" in caplog.text
    )
    assert load_weights(model / "ONet_landmark", "ONet").digest() != expected[2]


def test_fine_tuning_on_boxes_alone_keeps_the_landmarks(data, trained, tmp_path):
    boxes_only = shutil.copytree(
        data, tmp_path / "boxes", ignore=shutil.ignore_patterns("trainImageList.txt")
    )
    model = stage("ONet", boxes_only, tmp_path, 22, init=str(trained.model_dir), val="none")
    (boxes, before), (_, after) = (
        load_detector(each, largest_only=True).detect(data / "images/0000.jpg")
        for each in (trained.model_dir, model)
    )
    assert 0 < np.abs(after - before).mean() < 0.05 * (boxes[0, 2] - boxes[0, 0])


def test_a_net_that_is_trained_further_from_python_is_taken_as_it_is(trained, tmp_path):
    model = shutil.copytree(trained.model_dir, tmp_path / "model")
    other = save_model(tmp_path / "other")
    for file in (other / "RNet_landmark").iterdir():
        shutil.copy(file, model / "RNet_landmark" / file.name.replace("-2", "-99"))
    (model / "RNet_landmark/checkpoint").write_text('model_checkpoint_path: "RNet-99"')
    assert load_weights(model, "RNet").digest() == load_weights(other, "RNet").digest()
    assert settings_of(model).thresholds == (0.6, 0.7, 0.7)


def test_a_gain_on_one_image_of_ten_is_not_sure_and_one_on_most_is():
    face = np.array([[0.0, 0, 9, 9]])
    found, missed = (
        Matches.of(GroundTruth(face, face[:0]), np.hstack([face, [[0.9]]])[:count]) for count in (1, 0)
    )
    start = [found] * 3 + [missed] * 7
    assert not outcome.is_surely_better([found] * 4 + [missed] * 6, start)
    assert outcome.is_surely_better([found] * 9 + [missed], start)

"""Validation in training, and the detector that a model folder becomes."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from car_helpers import final_variables, same_bits, summary_values
from face_commands import run_training, stop_training
from face_models import random_weights, save_model

from Detection import load_detector
from Detection.scoring.boxes import GroundTruth, Matches
from prepare_data.demo_faces import draw_face_set
from prepare_data.pipeline import Preparation
from tensorvision.annotations import holdout
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labels import Label, Problems
from tensorvision.errors import UserError
from train_models.MTCNN_config import config
from train_models.nets.detector_settings import DetectorSettings
from train_models.training import selection
from train_models.training.selection import NetValidation, ValidationSet, chance_of_gain, select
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
    """A cascade from nothing, on online samples."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config, "BATCH_SIZE", 32)
        return run_training(data, folder / "model", steps=(900, 220, 154))


def test_a_cascade_on_online_samples_is_validated_and_keeps_its_best_and_its_thresholds(trained, tmp_path):
    chosen = json.loads((trained / "detector.json").read_text())
    assert chosen["weights"] == {net: f"{net}_landmark/best" for net in NETS}
    assert load_detector(trained).thresh == chosen["thresholds"]
    other = shutil.copytree(trained, tmp_path / "other")
    (other / "detector.json").write_text(json.dumps(chosen | {"thresholds": [0.3, 0.4, 0.5]}))
    assert load_detector(other).thresh == [0.3, 0.4, 0.5]
    assert load_detector(trained, thresholds=(0.9, 0.9, 0.9)).thresh == [0.9] * 3
    scores = {
        step: v.simple_value
        for tag, step, v in summary_values(trained.parent / "logs/ONet")
        if tag == "validation/ap50"
    }
    best = json.loads((trained / "ONet_landmark/best/best.json").read_text())
    assert (
        len(scores) == 3
        and best["score"] == pytest.approx(max(scores.values()), abs=0.01)
        and best["score"] > 0.8
    )
    assert (trained / "ONet_landmark/ONet-22.index").is_file()


def test_a_crowd_of_faces_too_small_to_look_for_does_not_sway_the_choice_of_checkpoints(data, trained):
    images = FaceSet(data).read_boxes(Problems())[:5]
    specks = [Label((x, -30, x + 8, -22), "speck") for x in range(0, 400, 10)]
    crowded = [replace(image, labels=[*image.labels, *specks]) for image in images]
    nets = [load_weights(trained, net) for net in NETS]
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


def test_a_run_on_online_samples_that_is_stopped_in_each_round_ends_in_the_same_bits(
    data, tmp_path, monkeypatch
):
    monkeypatch.setattr("train_models.training.online.CACHED_BYTES", 2e6)  # The images take turns.
    straight = run_training(data, tmp_path / "straight", "PNet", steps=30)
    for step in (5, 20):
        stop_training(("PNet", step), data, tmp_path / "stopped", "PNet", steps=30, resume=True)
    stopped = run_training(data, tmp_path / "stopped", "PNet", steps=30, resume=True)
    assert same_bits(*(final_variables(folder / "PNet_landmark") for folder in (straight, stopped)))


def test_fine_tuning_that_does_harm_leaves_a_whole_detector_of_the_start(data, trained, tmp_path, caplog):
    caplog.set_level("INFO")
    start = shutil.copytree(trained, tmp_path / "start")
    mislabelled = shutil.copytree(data, tmp_path / "mislabelled")
    rows = (f"{image.name} 0 0 40 40\n" for image in sorted(mislabelled.glob("images/*")))
    (mislabelled / "wider_face_train.txt").write_text("".join(rows))
    for name in ("wider_face_train_bbx_gt.txt", "trainImageList.txt"):
        (mislabelled / name).unlink()
    draw_face_set(val := tmp_path / "val", 10, seed=1)
    model = run_training(mislabelled, tmp_path / "model", "ONet", steps=44, init=start, val=val, lr=0.005)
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
    model = run_training(boxes_only, tmp_path / "model", "ONet", steps=22, init=trained, val="none")
    (boxes, before), (_, after) = (
        load_detector(each, largest_only=True).detect(data / "images/0000.jpg") for each in (trained, model)
    )
    assert 0 < np.abs(after - before).mean() < 0.05 * (boxes[0, 2] - boxes[0, 0])


def test_a_net_that_is_trained_further_from_python_is_taken_as_it_is(trained, tmp_path):
    model = shutil.copytree(trained, tmp_path / "model")
    other = save_model(tmp_path / "other")
    for file in (other / "RNet_landmark").iterdir():
        shutil.copy(file, model / "RNet_landmark" / file.name.replace("-2", "-99"))
    (model / "RNet_landmark/checkpoint").write_text('model_checkpoint_path: "RNet-99"')
    assert load_weights(model, "RNet").digest() == load_weights(other, "RNet").digest()
    assert settings_of(model).thresholds == (0.6, 0.7, 0.7)


@pytest.mark.parametrize(
    ("gained", "lost", "same", "chance"),
    [
        (1, 0, 0, 1 / 2),
        (3, 0, 0, 1 / 8),
        (1, 0, 9, 1 / 2),
        (6, 0, 4, 1 / 64),
        (0, 0, 5, 1),
        (12, 3, 15, 0.018),
    ],
)
def test_the_chance_of_a_gain_is_that_of_a_sign_test_if_each_image_has_one_face(gained, lost, same, chance):
    face = np.array([[0.0, 0, 9, 9]])
    found, missed = (Matches.of(GroundTruth(face, face[:0]), np.hstack([face, [[0.9]]])[:n]) for n in (1, 0))
    tuned = [found] * gained + [missed] * lost + [found] * same
    start = [missed] * gained + [found] * lost + [found] * same
    assert chance_of_gain(tuned, start) == pytest.approx(chance, abs=0.01)


@pytest.mark.parametrize(
    ("images", "usual", "for_tuning"), [(9, 0, 0), (10, 1, 5), (100, 10, 30), (300, 30, 40), (3000, 200, 200)]
)
def test_fine_tuning_holds_out_more_of_a_small_set(images, usual, for_tuning):
    listed = [SimpleNamespace(path=Path(f"{number}.jpg")) for number in range(images)]
    faces = SimpleNamespace(box_file=Path, validation_part=lambda: None, read_boxes=lambda _: listed)
    tenth, more = (holdout.validation_images(faces, val) for val in (holdout.AUTOMATIC, holdout.FOR_TUNING))
    assert (len(tenth), len(more), more[:usual]) == (usual, for_tuning, tenth)


@pytest.mark.parametrize(("count", "is_taken"), [(1, False), (9, True)])
def test_a_large_gain_is_taken_on_nine_images_and_not_on_one(data, trained, caplog, count, is_taken):
    caplog.set_level("INFO")
    images = ValidationSet(FaceSet(data).read_boxes(Problems())[:count])
    nets = [load_weights(trained, net) for net in NETS]
    start = [nets[0], *(random_weights(net.architecture) for net in nets[1:])]
    assert bool(select(nets, images, start, DetectorSettings())) == is_taken
    assert ("p = 0.500" in caplog.text) != is_taken


@pytest.mark.parametrize(("images", "expected"), [(100, (0.7, 0.4, 0.8)), (1, (0.6, 0.4, 0.8))])
def test_thresholds_are_as_high_as_costs_no_face_and_the_last_drops_false_positives(
    monkeypatch, images, expected
):
    """Each image has four faces. PNet gives one of them 0.75 and RNet another 0.45; ONet gives a mistake 0.75."""
    faces = np.array([[100.0 * place, 0, 100 * place + 50, 50] for place in range(5)])
    scores = np.array([[0.75, 1, 0.95], [1, 0.45, 0.95], [1, 1, 0.85], [1, 1, 0.95], [1, 1, 0.75]])

    def evaluate(nets, validation, tried):
        for pair in tried:
            found = np.column_stack([faces, scores[:, 2]])[(scores[:, :2] > pair).all(axis=1)]
            yield [Matches.of(GroundTruth(faces[:4], faces[:0]), found)] * images, 1 / np.prod(pair)

    monkeypatch.setattr(selection, "_evaluate", evaluate)
    assert selection.choose_thresholds(NETS, None) == expected

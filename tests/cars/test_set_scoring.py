"""`kittibox-evaluate --data`: which images are scored, COCO's figures, and the pictures that explain them."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from car_helpers import ROOT, call_main, summary_values
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from KittiBox import evaluate
from KittiBox.evals.scored_sets import named_set
from KittiBox.evals.set_scoring import score_set
from KittiBox.own_objects import train_on
from KittiBox.pretrained import SHIPPED_MODEL
from KittiBox.utils.stitching import Detections
from tensorvision.annotations.labels import AnnotatedImage, Label
from tensorvision.errors import UserError
from tensorvision.scoring.coco_metrics import Predictions, score_detections
from tensorvision.scoring.mistakes import confusion_matrix
from tensorvision.scoring.pictures import draw_confusion_matrix, draw_worst_images
from tensorvision.train import continue_training
from tensorvision.training.curves import read_curves

draw_set = runpy.run_path(str(ROOT / "docs/example/draw_signs.py"))["draw_set"]
HYPES = {"image_width": 64, "image_height": 64, "tau": 0.5, "stitching": "voting"}


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    """Four steps on 14 drawn pictures, which lie beside it in `signs`."""
    folder = tmp_path_factory.mktemp("own")
    draw_set(folder / "signs", 14)
    changes = {
        "dirs": {"output_dir": str(folder / "run")},
        "model": {"architecture_file": "../encoder/tiny.py"},
        "pyramid_channels": [8, 8, 8],
        "image_width": 128,
        "image_height": 96,
        "solver": {"max_steps": 4},
        "logging": {"write_iter": 1, "display_iter": 1, "save_iter": 1},
    }
    return train_on(folder / "signs", changes)


@pytest.fixture
def scores_of(monkeypatch, capsys):
    def call(*flags):
        capsys.readouterr()
        call_main(evaluate, monkeypatch, *flags, "--json", "-")
        return json.loads(capsys.readouterr().out)

    return call


def test_a_training_leaves_its_pictures_and_no_smoothed_figures(own_run):
    assert (
        min(Image.open(own_run / name).width for name in ("curves.png", "confusion.png", "worst.jpg")) > 500
    )
    tags = {tag for tag, _, _ in summary_values(own_run)}
    assert "Evaluation/raw/map50" in tags and not [tag for tag in tags if "smooth" in tag]


def test_the_curves_of_a_killed_run_have_each_step_once_from_the_rerun(own_run, tmp_path):
    run = shutil.copytree(own_run, tmp_path / "run")
    for file in [*run.glob("model.ckpt-3.*"), run / "checkpoint"]:
        file.unlink()
    continue_training(run, {"solver": {"max_steps": 6, "warmup_steps": 10}})
    before, after = (read_curves(each)["training/learning_rate"] for each in (own_run, run))
    assert list(after) == list(range(6)) and after[2] == before[2] and after[3] > before[3]


def test_a_run_is_scored_on_what_it_held_out_wherever_the_set_lies(own_run, scores_of, tmp_path):
    moved = shutil.copytree(own_run.parent / "signs", tmp_path / "moved")
    draw_set(tmp_path / "other", 3, seed=1)
    for flags, expected in (
        ([], ("held out", 2)),
        (["--data", moved], ("held out", 2)),
        (["--data", tmp_path / "other"], ("all", 3)),
    ):
        scores = scores_of("--logdir", own_run, *flags)
        assert (scores["settings"]["split"], scores["settings"]["images"]) == expected
        assert scores["classes"]["red light"].keys() == {"objects", "ap", "ap50", "precision", "recall"}


def write_coco(path, images, names):
    """`images` has the boxes `x y w h`, each with its class's number, of each picture's name."""
    for number, name in enumerate(images):
        Image.new("RGB", (100 + number, 100), (len(path.name), ord(name[0]), 0)).save(path.parent / name)
    content = {
        "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
        "images": [{"id": name, "file_name": name} for name in images],
        "annotations": [
            {"image_id": name, "bbox": box, "category_id": number}
            for name, objects in images.items()
            for *box, number in objects
        ],
    }
    path.write_text(json.dumps(content))
    return path


def test_the_part_is_the_one_that_is_named_or_else_val(tmp_path):
    for split, names in {"train": "abc", "val": "de", "test": "f"}.items():
        write_coco(
            tmp_path / f"{split}.json", {f"{name}.png": [(5, 5, 20, 20, 0)] for name in names}, ["car"]
        )
    for path, split, names in (
        (tmp_path, None, "de"),
        (tmp_path, "test", "f"),
        (tmp_path, "train", "abc"),
        (tmp_path / "train.json", None, "abc"),
    ):
        assert "".join(frame.path.stem for frame in named_set(path, split, None, {}).frames) == names
    (tmp_path / "test.json").unlink()
    with pytest.raises(UserError, match="has no test part"):
        named_set(tmp_path, "test", None, {})


class FixedDetector:
    hypes, class_names = HYPES, ("Car", "Pedestrian")

    def detect_stream(self, images):
        boxes = np.array([[0, 0, 20, 20], [60, 60, 90, 90], [30, 0, 50, 20], [0, 50, 9, 70]], float)
        found = Detections(boxes, np.array([0.9, 0.8, 0.3, 0.9]), np.array([1, 1, 1, 2]), np.zeros(4))
        return (found._replace(class_names=self.class_names) for _ in images)


def test_shared_classes_are_scored_in_any_case_and_ap_takes_low_scores_too(tmp_path):
    objects = [(0, 0, 20, 20, 0), (30, 0, 20, 20, 0), (0, 30, 9, 9, 1)]
    labels = write_coco(tmp_path / "a.json", {"a.png": objects}, ["car", "dog"])
    scores = score_set(FixedDetector(), SHIPPED_MODEL, named_set(labels, None, None, {}))
    ap = (51 + 50 * 2 / 3) / 101  # the precision at each of COCO's 101 recalls
    expected = {"objects": 2, "ap": ap, "ap50": ap, "precision": 0.5, "recall": 0.5}
    assert scores.to_json()["classes"] == {"Car": pytest.approx(expected)}
    assert "detector lacks them: dog" in str(scores) and "tau = 0.5" in str(scores)

    write_coco(labels, {"a.png": objects}, ["cat", "dog"])
    with pytest.raises(UserError, match=r"shares no class.*cat, dog"):
        score_set(FixedDetector(), SHIPPED_MODEL, named_set(labels, None, None, {}))


def scored(labelled, detected, names, path=Path("a.png")):
    """Each is a list of (place, class). Boxes at two places do not overlap."""

    def box(place):
        return 10 * place, 0, 10 * place + 9, 9

    image = AnnotatedImage(path, "a", [Label(box(place), "a:1", names[each]) for place, each in labelled])
    boxes = np.reshape([box(place) for place, _ in detected], (-1, 4))
    found = Predictions(boxes, np.ones(len(boxes)), np.array([each for _, each in detected], int))
    return score_detections([image], [found], names, 0.5)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=12))
def test_each_object_and_detection_counts_once_in_the_confusion_matrix(pairs):
    labelled, detected = (
        [(place, pair[side]) for place, pair in enumerate(pairs) if pair[side] < 3] for side in (0, 1)
    )
    expected = np.zeros((4, 4), int)
    for pair in pairs:
        expected[pair] += pair != (3, 3)
    np.testing.assert_array_equal(confusion_matrix(scored(labelled, detected, "abc").matches, 3), expected)


def test_names_stay_text_in_the_pictures(tmp_path):
    Image.new("RGB", (60, 20)).save(photo := tmp_path / "$^$.png")
    scores = scored([(0, 0), (1, 1), (2, 2)], [(0, 0), (1, 2), (3, 1)], ["$\\x$", "_a\nb", "車" * 60], photo)
    for draw in (draw_confusion_matrix, draw_worst_images):
        draw(tmp_path / "out.png", scores)
        assert np.ptp(np.asarray(Image.open(tmp_path / "out.png"))) > 200

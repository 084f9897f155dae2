import json
import shutil

import cv2
import numpy as np
import pytest

from KittiBox.demonstration import draw_data_set
from KittiBox.detector import CarDetector
from KittiBox.export import export_run
from KittiBox.inputs.resizing import resize_for_net
from KittiBox.training import train
from KittiBox.utils.stitching import stitch
from tensorvision.errors import UserError
from tensorvision.graphs.export_runtimes import open_exported
from tensorvision.images import read_rgb


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A briefly trained run with rezoom, whose folder also holds its frames."""
    folder = tmp_path_factory.mktemp("cars")
    draw_data_set(folder / "KittiBox", train=8, val=1)
    changes = {
        "dirs": {"data_dir": str(folder), "output_dir": str(folder / "run")},
        "solver": {"max_steps": 40},
    }
    return train("hypes/kittiBox_demo.json", changes)


@pytest.mark.parametrize("runtime", ["pb", "savedmodel", "tflite", "onnx", "onnx in OpenCV"], indirect=True)
def test_an_exported_run_finds_the_same_cars(run, runtime, tmp_path):
    if runtime.open is not open_exported and cv2.__version__.startswith("4."):
        pytest.skip("rezoom needs OpenCV 5")
    detector = CarDetector.load(run)
    frame = resize_for_net(detector.hypes, read_rgb(run.parent / "KittiBox/training/image_2/000005.png"))
    outputs = runtime.open(export_run(run, runtime.file_format, tmp_path))(np.float32([frame]))
    found = stitch(detector.hypes, outputs["probabilities"], outputs["boxes"], detector.hypes["tau"])
    expected = detector.detect(frame)
    assert len(expected.boxes)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.01)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    return export_run(run, "onnx", tmp_path_factory.mktemp("exported"))


@pytest.mark.parametrize("changes", [{}, {"image_width": 160, "tau": 0.6}])
def test_the_detector_takes_an_onnx_export_for_its_run(run, exported, changes):
    frame = run.parent / "KittiBox/training/image_2/000005.png"
    found, expected = (CarDetector.load(source, changes).detect(frame) for source in (exported.parent, run))
    assert len(expected.boxes)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.01)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)


def test_what_an_export_cannot_do_is_refused(exported, tmp_path):
    for changes, cause in [
        ({"use_rezoom": False}, "not use_rezoom"),
        ({"image_width": 100}, "multiple of 32"),
    ]:
        with pytest.raises(UserError, match=cause):
            CarDetector.load(exported, changes)
    for name in ("a.onnx", "b.onnx"):
        shutil.copy(exported, tmp_path / name)
    for name, cause in {"": "name one of them", "a.onnx": "json: is missing", "c.pb": "only ONNX"}.items():
        with pytest.raises(UserError, match=cause):
            CarDetector.load(tmp_path / name)


def test_the_demo_runs_on_an_export_without_tensorflow(run, exported, tmp_path, run_slim):
    frame = run.parent / "KittiBox/training/image_2/000005.png"
    options = ["--input", frame, "--output", tmp_path / "drawn.png", "--json", "-", "--min_score", 0.1]
    result = run_slim("KittiBox/demo.py", "--logdir", exported, *options)
    boxes = [each["box"] for each in json.loads(result.stdout)["objects"]]
    assert boxes and (tmp_path / "drawn.png").is_file()
    np.testing.assert_allclose(boxes, CarDetector.load(run).detect(frame, 0.1).boxes, atol=0.02)
    assert "needs TensorFlow, which is not" in run_slim("KittiBox/demo.py", "--logdir", run, *options).stderr


def test_the_script_exports_at_another_size_with_its_conventions(run, run_script, tmp_path):
    model = tmp_path / "cars.pb"
    result = run_script(
        "KittiBox/export.py", "--logdir", run, "--format", "pb", "--out", model, "--size", 160, 96
    )
    assert (result.returncode, result.stderr) == (0, "")
    description = json.loads((tmp_path / "cars.pb.json").read_text("utf-8"))
    assert description["input"]["shape"] == [1, 96, 160, 3]
    assert (description["classes"], description["cell_size"]) == (["background", "Car"], 32)
    outputs = open_exported(model)(np.zeros((1, 96, 160, 3), np.float32))
    assert {name: value.shape for name, value in outputs.items()} == {
        "probabilities": (1, 3, 5, 2),
        "boxes": (1, 3, 5, 4),
    }


def test_by_default_the_batch_and_size_are_free(run, tmp_path):
    outputs = open_exported(export_run(run, "pb", tmp_path))(np.zeros((3, 64, 32, 3), np.float32))
    assert outputs["boxes"].shape == (3, 2, 1, 4)


def test_a_changed_decoder_is_noticed_and_exports_at_a_fixed_size(run, tmp_path):
    changed = shutil.copytree(run, tmp_path / "run")
    decoder = changed / "model_files/objective.py"
    decoder.write_text(decoder.read_text("utf-8").replace("box_weights) * 50", "box_weights) * 40"), "utf-8")
    with pytest.raises(UserError, match="give --size"):
        export_run(changed, "pb", tmp_path, trust_code=True)
    assert export_run(changed, "pb", tmp_path, (64, 64), trust_code=True).is_file()


@pytest.fixture(scope="module")
def resnet18_run(run):
    """The fast recipe's encoder and decoder, from random weights."""
    changes = {
        "dirs": {"data_dir": str(run.parent), "output_dir": str(run.parent / "resnet18")},
        "arch": {"blocks": [1, 1, 1, 1], "frozen_stages": 4, "precision": "float32"},
        "solver": {"max_steps": 2},
        "augment": {"crop": [64, 64]},
        "image_width": 104,
        "image_height": 64,
        "load_pretrained": False,
    }
    return train("hypes/kittiBox_ResNet18.json", changes)


@pytest.mark.parametrize("runtime", ["pb", "savedmodel", "tflite", "onnx"], indirect=True)
def test_the_fast_recipe_exports_at_any_size_and_describes_its_voting(resnet18_run, runtime, tmp_path):
    model = export_run(resnet18_run, runtime.file_format, tmp_path)  # which compares it with the checkpoint
    outputs = runtime.open(model)(np.zeros((3, 24, 72, 3), np.float32))
    assert (outputs["probabilities"].shape, outputs["boxes"].shape) == ((3, 3, 9, 2), (3, 3, 9, 4))
    description = json.loads(model.with_name(f"{model.name}.json").read_text("utf-8"))
    assert (description["cell_size"], description["stitching"]["method"]) == (8, "voting")


def test_a_users_file_is_replaced_only_if_it_is_named_as_the_output(run, tmp_path):
    (theirs := tmp_path / "KittiBox.pb").write_text("mine")
    with pytest.raises(UserError, match="would be replaced"):
        export_run(run, "pb", tmp_path)
    assert theirs.read_text() == "mine"
    assert export_run(run, "pb", theirs).stat().st_size > 1000

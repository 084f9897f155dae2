"""The weights that come with the project: what they find, where they are the default, and starting from them."""

import json
import subprocess
import sys

import numpy as np
import pytest
from car_helpers import NEVER, ROOT, call_main

from KittiBox import evaluate, paths
from KittiBox.detector import CarDetector
from KittiBox.pretrained import SHIPPED_MODEL
from KittiBox.pretrained.build import kitti_type
from KittiBox.training import train

STREET = ROOT / "docs/images/street.jpg"


@pytest.fixture(autouse=True)
def no_runs(clean_environment, tmp_path, monkeypatch):
    monkeypatch.setenv("TV_DIR_RUNS", str(tmp_path))


def test_they_are_small_and_the_originals_published_run_comes_before_them(tmp_path):
    assert SHIPPED_MODEL.stat().st_size <= 8 * 10**6 and paths.default_detector() == SHIPPED_MODEL
    (run := tmp_path / "KittiBox" / paths.PRETRAINED_RUN).mkdir(parents=True)
    assert paths.default_detector() == run


def test_a_picture_is_all_that_the_command_needs(tmp_path):
    without_tensorflow = (
        "import sys; sys.modules['tensorflow'] = None; from KittiBox import demo; demo.command()"
    )
    command = [sys.executable, "-c", without_tensorflow, STREET, "--json", "-", "--draw", tmp_path]
    objects = json.loads(subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout)["objects"]
    assert len(objects) >= 3 and {each["class"] for each in objects} == {"Car"}
    assert (tmp_path / STREET.name).is_file()
    assert not len(CarDetector.load().detect(ROOT / "docs/images/astronaut.jpg", 0.5).boxes)


def test_a_run_that_starts_from_them_finds_what_they_find(drawn, tmp_path):
    changes = {
        "dirs": {"data_dir": str(drawn), "output_dir": str(tmp_path / "run")},
        "classes": ["Car"],
        "batch_size": 1,
        "arch": {"precision": "float32"},
        "augment": {"crop": [64, 64]},
        "logging": {"eval_iter": NEVER},
        "solver": {"max_steps": 1, "learning_rate": 1e-9, "init_from": str(SHIPPED_MODEL)},
    }
    run = train("hypes/kittiBox_MobileNet.json", changes)
    image = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    own, shipped = (list(CarDetector.load(each)._net(image))[1] for each in (run, SHIPPED_MODEL))
    np.testing.assert_allclose(own.ravel(), shipped.ravel(), rtol=1e-3, atol=0.01)


@pytest.mark.parametrize(
    ("name", "score", "box", "expected"),
    [
        ("car", 0.95, (0, 0, 40, 20), "Car"),
        ("car", 0.5, (0, 0, 40, 20), "DontCare"),
        ("bus", 0.95, (0, 0, 40, 20), "DontCare"),
        ("person", 0.95, (0, 0, 20, 50), "Pedestrian"),
        ("person", 0.95, (0, 0, 20, 20), "DontCare"),
        ("person", 0.95, (0, 0, 60, 100), None),
        ("dog", 0.95, (0, 0, 40, 20), None),
    ],
)
def test_no_vehicle_in_the_photos_is_learnt_as_background(name, score, box, expected):
    assert (kitti_type(name, score, box, 100) or [None])[0] == expected


def test_their_documented_accuracy(shared, monkeypatch, capsys):
    def scores_on(data):
        call_main(evaluate, monkeypatch, "--data", shared / "data" / data, "--json", "-")
        return json.loads(capsys.readouterr().out)

    assert scores_on("kitti-drives/KittiBox")["kitti"]["car"]["ap40"][1] == pytest.approx(0.781, abs=0.005)
    assert scores_on("other-roads")["classes"]["Car"]["ap50"] == pytest.approx(0.767, abs=0.005)

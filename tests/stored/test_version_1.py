"""What release 0.1.0 (commit 603b593) stored still opens, detects and goes on training.

`version_1.tar.xz` was made by that commit, on drawn pictures: `faces/` has two pictures, their prepared samples and a
cascade; `cars/` has six frames and a run with its copies of the plug-ins; `detections.json` has what both found.
"""

import importlib
import json
import platform
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from car_helpers import clean_environment, final_variables  # noqa: F401
from face_commands import run_training

from Detection import load_detector
from KittiBox.detector import CarDetector
from KittiBox.evals.run_scoring import Request, evaluate_run
from KittiBox.training import train as train_cars
from prepare_data.pipeline import Preparation
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.images import read_bgr, read_rgb
from tensorvision.support.parallel import core_count
from tensorvision.tf1 import tf
from tensorvision.train import continue_training
from train_models.MTCNN_config import config
from train_models.mtcnn_model import NET_FACTORIES
from train_models.train import train

HERE = Path(__file__).parent
EPOCHS = {"PNet": 2, "RNet": 1, "ONet": 1}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(HERE / "version_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TV_DIR_DATA", "cars/data")
    monkeypatch.setattr(config, "BATCH_SIZE", 24)
    return json.loads(Path("detections.json").read_text())


def assert_same_weights(folder, recorded_folder):
    """Kernels sum in an order that depends on the machine, so only one like the recording's gives its very bits."""
    processor = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    alike = (tf.__version__, core_count()) == ("2.22.1", 2) and "avx512_vp2intersect" in processor
    found, recorded = final_variables(folder), final_variables(recorded_folder)
    assert found.keys() == recorded.keys()
    for name, value in recorded.items():
        tolerance = 0 if alike and "AuthenticAMD" in processor else 1e-2 * np.abs(value).max()
        np.testing.assert_allclose(found[name], value, rtol=0, atol=tolerance, err_msg=name)


def test_the_face_model_finds_what_it_found(stored):
    detector = load_detector("faces/model", thresholds=(0.3, 0.1, 0.1))
    found = np.hstack(detector.detect(read_bgr("faces/data/images/0000.jpg")))
    np.testing.assert_allclose(found[:10], stored["faces"], atol=0.01)


def test_the_cascade_keeps_its_samples_and_weights_and_goes_on():
    before = {path: path.stat().st_mtime_ns for path in Path("faces/work").rglob("*.*")}
    run_training("faces/data", "faces/model", epochs=(2, 1, 2))
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert not Path("faces/model/superseded").exists()
    assert [final_variables(f"faces/model/{net}_landmark")["Variable"] for net in EPOCHS] == [18, 9, 18]


def test_the_same_seed_draws_the_same_samples():
    Preparation(FaceSet(Path("faces/data")), Path("again")).records("PNet")
    for pack in Path("faces/work").glob("12/*/*.npy"):
        again = np.load(Path("again", *pack.parts[2:]))
        for field in ("label", "roi", "landmark"):
            np.testing.assert_allclose(again[field], np.load(pack)[field], atol=1e-6)


@pytest.mark.parametrize("net", EPOCHS)
def test_a_short_face_run_ends_in_the_recorded_weights(net):
    train(NET_FACTORIES[net], f"again/{net}", EPOCHS[net], f"faces/work/imglists/{net}", base_lr=0.01)
    assert_same_weights("again", f"faces/model/{net}_landmark")


def test_the_car_run_finds_what_it_found(stored):
    found = CarDetector.load("cars/run").detect(read_rgb("cars/data/KittiBox/training/image_2/000000.png"))
    np.testing.assert_allclose(np.column_stack([found.boxes, found.scores]), stored["cars"], atol=1e-3)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_car_runs_shards_merge(release, caplog):
    """Both releases wrote the result files, and 0.2.0 the records, with the digests of its plug-ins."""
    ignored = shutil.ignore_patterns("shard-*") if release == "0.1.0" else None
    results = shutil.copytree(HERE / "car_shards", "results", ignore=ignored)
    assert evaluate_run("cars/run", Request(results=results, merge=True)).stems == ["000004", "000005"]
    assert ("nothing says which weights" in caplog.text) == (release == "0.1.0")


def repeat_car_run(steps):
    hypes = json.loads(Path("cars/run/model_files/hypes.json").read_text())
    hypes["solver"]["max_steps"] = steps
    Path("hypes.json").write_text(json.dumps(hypes | {"dirs": {"output_dir": "again"}}))
    return train_cars("hypes.json")


def test_a_short_car_run_ends_in_the_recorded_weights():
    assert_same_weights(repeat_car_run(6), "cars/run")


def test_the_car_run_goes_on_with_its_own_plug_ins_as_an_unbroken_run_does():
    continue_training("cars/run", {"solver": {"max_steps": 9}})
    assert_same_weights("cars/run", repeat_car_run(9))
    assert Path("cars/run/best/best.json").is_file()


def test_all_that_the_other_stock_plug_ins_imported_is_still_there():
    wanted = [line.split()[1::2] for line in (HERE / "plugin-imports-v1.txt").read_text().splitlines()]
    assert wanted
    assert [
        name for module, name in wanted if not hasattr(importlib.__import__(module, fromlist=[name]), name)
    ] == []

"""Model folders of releases 0.1.0 (commit 603b593) and 0.2.0 (6cee0e5) detect as they did, and go on.

`face_folders.tar.xz` was made by those commits, with a batch of 24, on the ten drawn pictures in its `data/`.
Each net's older checkpoints were then deleted, and the fine-tune's start was given a path that does not exist.

| Folder       | Arguments                             | Stopped in      |
| finished-0.2 | --steps 600 220 220 --width 0.25      |                 |
| stopped-0.2  | The same                              | RNet's step 91  |
| tuning-0.2   | --init finished-0.2 --steps 4 4 4     | ONet's step 3   |
| stopped-0.1  | --epochs 2 1 1 --lr 0.01              | PNet's step 41  |
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from car_helpers import final_variables
from face_commands import detector_in, file_times, run_training, stop_training

from Detection import load_detector
from train_models.MTCNN_config import config
from train_models.training.stored import Settings, read_settings


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("face_folders.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(config, "BATCH_SIZE", 24)


@pytest.mark.parametrize("folder", ["finished-0.2", "stopped-0.2", "tuning-0.2", "stopped-0.1"])
def test_a_folder_finds_what_it_found(folder):
    recorded = json.loads(Path("detections.json").read_text())[folder]
    assert load_detector(folder, last_net=recorded["last_net"]).thresh == recorded["thresholds"]
    detector = load_detector(folder, last_net=recorded["last_net"], thresholds=(0.3, 0.1, 0.1))
    np.testing.assert_allclose(detector.detect("data/images/0000.jpg")[0][:3], recorded["boxes"], atol=0.01)


def test_a_finished_folder_is_left_as_it_is():
    before = file_times("finished-0.2")
    run_training("data", "finished-0.2")
    assert file_times("finished-0.2") == before


def test_a_stopped_cascade_goes_on_from_its_weights_for_the_steps_that_it_had(caplog):
    caplog.set_level("INFO")
    pnet, stopped = file_times("stopped-0.2/PNet_landmark"), final_variables("stopped-0.2/RNet_landmark")
    stop_training(("ONet", 0), "data", "stopped-0.2")
    assert not Path("stopped-0.2/superseded").exists() and file_times("stopped-0.2/PNet_landmark") == pnet
    assert f"RNet: resume, with {stopped['Variable']} of 220" in caplog.text
    found = final_variables("stopped-0.2/RNet_landmark")
    assert found["Variable"] == 220
    for name in ("conv1/weights", "fc1/weights", "cls_fc/weights"):  # A new start would be unrelated to them.
        assert 0.5 < np.corrcoef(found[name].ravel(), stopped[name].ravel())[0, 1] < 1


def test_a_stopped_fine_tune_keeps_its_validation_images_and_needs_its_source_no_more(caplog):
    caplog.set_level("INFO")
    run_training("data", "tuning-0.2")
    assert "1 of the 10 images are kept out" in caplog.text and "ONet: resume, with 3 of 4" in caplog.text
    assert not Path("tuning-0.2/superseded").exists()
    assert detector_in("tuning-0.2")[0] == detector_in("finished-0.2")[0]


def test_a_stopped_run_of_the_first_release_goes_on_with_its_rate(caplog):
    caplog.set_level("INFO")
    run_training("data", "stopped-0.1", "PNet", epochs=1, resume=True)
    assert "resuming stopped-0.1/PNet_landmark/PNet-0+41" in caplog.text and "with other" not in caplog.text
    assert "lr: 0.01" in caplog.text and final_variables("stopped-0.1/PNet_landmark")["Variable"] == 49


def test_epochs_that_were_stored_beside_steps_no_longer_cut_the_schedule():
    nets = {"PNet": {"epochs": 1, "steps": 90, "fresh": True}, "RNet": {"epochs": 2, "fresh": False}}
    Path("settings.json").write_text(json.dumps({"format_version": 1, "nets": nets}))
    assert read_settings(Path()) == {
        "PNet": Settings(steps=90, online=True),
        "RNet": Settings(epochs=2, online=False),
    }

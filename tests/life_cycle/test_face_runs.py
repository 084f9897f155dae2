"""What a model folder remembers and protects."""

import json

import pytest
from car_helpers import final_variables
from face_commands import run_training, stop_training
from face_models import generation, random_weights, save_model
from face_samples import write_random_records

from prepare_data import packs
from prepare_data.demo_faces import draw_face_set
from prepare_data.pipeline import Preparation
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.errors import UserError
from tensorvision.support.files import file_digest, folder_lock
from train_models.MTCNN_config import config
from train_models.mtcnn_model import P_Net
from train_models.nets.architectures import Architecture, Conv
from train_models.train import train
from train_models.training.task import FaceTask
from train_models.weights import load_weights


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, tmp_path):
    monkeypatch.setattr(config, "BATCH_SIZE", 12)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ready(tmp_path):
    for net in ("PNet", "RNet", "ONet"):
        write_random_records(tmp_path / "data/imglists" / net, net, 24)
    return tmp_path / "data"


def test_longer_epochs_replace_no_checkpoint_and_the_highest_step_is_the_latest(tmp_path):
    train(P_Net, "model/PNet", 6, write_random_records(tmp_path / "small", "PNet", 12))
    before = {file: file_digest(file) for file in tmp_path.glob("model/PNet-*")}
    larger = write_random_records(tmp_path / "large", "PNet", 60)
    train(P_Net, "model/PNet", 4, larger, resume=True)
    assert {file: file_digest(file) for file in before} == before
    assert final_variables("model")["Variable"] == 24
    (tmp_path / "model/checkpoint").unlink()
    assert load_weights("model", "PNet").digest() == load_weights("model/PNet-4-step24", "PNet").digest()
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        step = FaceTask.step
        patch.setattr(FaceTask, "step", lambda task, number: seen.append(number) or step(task, number))
        train(P_Net, "model/PNet", 5, larger, resume=True)
    assert seen == list(range(24, 30))


def test_a_cascade_that_was_stopped_in_pnet_remembers_its_start_rate_and_epochs(ready, tmp_path):
    start, model = save_model(tmp_path / "start", "between"), tmp_path / "model"
    stop_training(("PNet", 0), ready, model, work=ready, init=start, lr=1e-5, epochs=(2, 1, 1))
    run_training(ready, model, work=ready)
    for net, steps in {"PNet": 6, "RNet": 3, "ONet": 3}.items():
        recipe = json.loads((model / f"{net}_landmark/training.json").read_text())
        assert (recipe["base_lr"], recipe["init"]) == (1e-5, load_weights(start, net).digest())
        assert final_variables(model / f"{net}_landmark")["Variable"] == steps


@pytest.mark.parametrize("net", [None, "PNet"])
def test_a_second_command_on_a_busy_folder_prepares_nothing(tmp_path, net):
    draw_face_set(tmp_path / "data", 2)
    with folder_lock("model"), pytest.raises(UserError, match="another run is using"):
        run_training("data", "model", net, epochs=1)
    assert not (tmp_path / "work").exists()


def test_stored_digests_and_samples_do_not_follow_wording(tmp_path, monkeypatch):
    for each in (Architecture, Conv):
        monkeypatch.setattr(each, "__repr__", lambda _: "reworded")
    assert random_weights(generation("RNet", "2017")).digest()[:16] == "e2a86a82938c4756"

    draw_face_set(tmp_path / "data", 2)
    plain = Preparation(FaceSet(tmp_path / "data"), tmp_path / "plain").records("PNet")
    fill = packs.PackFolder.fill
    monkeypatch.setattr(
        packs.PackFolder, "fill", lambda *given, **named: fill(*given[:-1], "reworded", **named)
    )
    reworded = Preparation(FaceSet(tmp_path / "data"), tmp_path / "reworded").records("PNet")
    name = "train_PNet_landmark.tfrecord_shuffle"
    assert file_digest(plain / name) == file_digest(reworded / name)

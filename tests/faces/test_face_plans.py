"""What a training command decides, what it refuses, and that the model folder detects all the while."""

import contextlib
import itertools
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from car_helpers import final_variables
from face_commands import detector_in, file_times, request, run_training, stop_training
from media_files import room_for

from Detection.settings import NETS
from prepare_data.demo_faces import draw_face_set
from prepare_data.online.negatives import POOL
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import checkpoint_files
from tensorvision.support.files import file_digest
from train_models.MTCNN_config import config
from train_models.training import configuration, trainer
from train_models.training.configuration import resolve
from train_models.training.plan import Plan
from train_models.training.stored import Recipe
from train_models.weights import find_weights, load_weights, settings_of


@pytest.fixture(scope="module", autouse=True)
def small_batches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config, "BATCH_SIZE", 12)
        yield


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    draw_face_set(folder := tmp_path_factory.mktemp("faces"), 2)
    return folder


@pytest.fixture(scope="module")
def finished(data, small_batches, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    draw_face_set(folder / "val", 1, seed=1)
    return run_training(data, folder / "model", steps=3, width=0.25, val=folder / "val")


@pytest.fixture
def model(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "model")


def plan_of(*given, **flags):
    return Plan(resolve(request(*given, **flags)))


@pytest.mark.parametrize(
    ("flags", "actions"),
    [
        ({}, "skip skip skip"),
        ({"seed": 1, "steps": 3}, "skip skip skip"),
        ({"steps": (3, 3, 5)}, "skip skip retrain"),
        ({"steps": (3, 5, 3)}, "skip retrain retrain"),
        ({"lr": 0.5}, "retrain retrain retrain"),
        ({"epochs": 40}, "retrain retrain retrain"),
        ({"net": "RNet", "steps": 5, "resume": True}, "resume"),
    ],
)
def test_a_plan_says_what_will_be_done_and_writes_nothing(data, model, tmp_path, flags, actions):
    before = file_times(tmp_path)
    assert re.findall(r"Net: (\w+)", str(plan_of(data, model, **flags))) == actions.split()
    assert file_times(tmp_path) == before


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [
        ({"init": "MODEL", "width": 2}, "--width would have no effect"),
        ({"val": "mistyped", "lr": 0.5}, "mistyped: no such file"),
        ({"init": "mistyped"}, "mistyped: no such folder"),
        ({"mirror": [[1, 9]]}, "--mirror must name"),
        ({"mirror": [[1, 9]], "epochs": 1}, "--mirror must name"),
        ({"stretch": 9, "epochs": 1}, "None of the 6 boxes"),
        ({"net": "ONet", "lr": 0.5}, "already holds ONet-3"),
        ({"net": "ONet", "epochs": 40, "resume": True}, "cannot go on for --epochs"),
        ({"net": "ONet", "init": "MODEL", "resume": True}, "--init would have no effect"),
    ],
)
def test_a_refused_command_changes_nothing(data, model, tmp_path, flags, refusal):
    before = file_times(tmp_path)
    with pytest.raises(UserError, match=refusal):
        run_training(
            data, model, **{name: model if each == "MODEL" else each for name, each in flags.items()}
        )
    assert file_times(tmp_path) == before


def test_damaged_weights_are_refused_and_absent_ones_are_left_out(data, model, tmp_path):
    os.truncate(model / "ONet_landmark/best/ONet-3.data-00000-of-00001", 100)
    for folder, flags in ((tmp_path / "tuned", {"init": model}), (model, {"resume": True})):
        with pytest.raises(UserError, match=r"ONet-3\.data.*cut short"):
            plan_of(data, folder, "PNet", **flags)
    assert plan_of(data, tmp_path / "tuned", "PNet", init=model / "PNet_landmark").others == {}
    shutil.rmtree(model / "ONet_landmark")
    (model / "detector.json").unlink()
    assert list(plan_of(data, tmp_path / "tuned", "PNet", init=model).others) == ["RNet"]


def test_the_last_of_epochs_and_steps_counts(data, model, tmp_path):
    run_training(data, offline := tmp_path / "offline", "PNet", epochs=1, width=0.25)
    assert plan_of(data, offline, steps=90).nets["PNet"].schedule.steps == 90
    assert plan_of(data, offline, "PNet", steps=90, resume=True).nets["PNet"].schedule.steps == 90
    anew = plan_of(data, model, epochs=40).nets["PNet"]
    assert (anew.config.online, anew.config.lr, anew.continued) == (False, 0.001, None)


def test_the_cascade_samples_a_large_set_online_and_the_originals_scripts_do_not(data, tmp_path, monkeypatch):
    monkeypatch.setattr(configuration, "MOST_IMAGES_FOR_ONLINE_SCRIPTS", 1)
    kinds = [resolve(request(data, tmp_path / "model", net)).nets["PNet"].online for net in (None, "PNet")]
    assert kinds == [True, False]


def test_a_run_keeps_its_length_when_the_default_is_another(data, tmp_path, monkeypatch):
    stop_training(("PNet", 0), data, tmp_path / "model", width=0.25)
    monkeypatch.setattr("train_models.training.plan.default_steps", lambda *_: 9000)
    assert str(plan_of(data, tmp_path / "model").nets["PNet"]) == "PNet: resume, with 1 of 1,800 steps done"


def test_fine_tuning_in_place_goes_on_after_a_stop_without_its_flags(data, model):
    before = detector_in(model)
    stop_training(("PNet", 1), data, model, init=model, val="none")
    assert detector_in(model) == before
    run_training(data, model)
    assert [Recipe.read(model / f"{net}_landmark").init for net in NETS] == before[0]
    assert not set(detector_in(model)[0]) & set(before[0]) and detector_in(model)[1:] == before[1:]
    assert [each.action.value for each in plan_of(data, model).nets.values()] == ["skip"] * 3
    assert plan_of(data, model, "ONet", init=model).nets["ONet"].changes[0] == "init"


def test_a_first_training_that_is_stopped_twice_detects_as_far_as_it_has_come(data, tmp_path):
    for step in (0, 2):
        stop_training(("PNet", step), data, model := tmp_path / "model", steps=5, width=0.25, stretch=1.1)
    assert (find_weights(model, "PNet").name, settings_of(model).stretch) == ("PNet-3", 1.1)


def test_negatives_that_were_mined_in_other_images_are_dropped(data, model, tmp_path):
    draw_face_set(tmp_path / "fewer", 1)
    run_training(tmp_path / "fewer", model, "RNet", steps=4, resume=True)
    assert final_variables(model / "RNet_landmark")["Variable"] == 4


@contextlib.contextmanager
def after_each_write(look):
    """Files get their names, and lose them, only through these calls."""

    def watched(call):
        def write(*given, **named):
            call(*given, **named)
            look(Path(given[-1]))

        return write

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "unlink", "rmdir"):
            patch.setattr(os, name, watched(getattr(os, name)))
        yield


@pytest.mark.parametrize(
    "flags", [{"stretch": 1.2}, {"stretch": 1.2, "init": "MODEL"}], ids=["anew", "in place"]
)
def test_a_command_that_is_killed_after_any_write_leaves_the_old_detector_or_the_new(
    data, model, tmp_path, flags
):
    """The folder as it is between two writes is what `kill -9` would leave."""
    flags = {name: model if each == "MODEL" else each for name, each in flags.items()}
    before, seen, known, copies = detector_in(model), [], {}, []

    def look(written):
        files = [file for net in NETS for file in checkpoint_files(find_weights(model, net))]
        state = (*map(file_digest, files), file_digest(model / "detector.json"))
        if state not in known:
            known[state] = detector_in(model)
        seen.append(known[state])
        if (
            written.name in ("detector.json", "settings.json", "training.json")
            or "superseded" in written.parts
        ):
            copies.append(shutil.copytree(model, tmp_path / f"killed-{len(copies)}"))

    with after_each_write(look):
        run_training(data, model, **flags)
    after = detector_in(model)
    assert len(seen) > 60 and [detector for detector, _ in itertools.groupby(seen)] in (
        [before],
        [before, after],
    )
    assert (
        after == before if "init" in flags else after[2] == 1.2
    )  # One image cannot show that tuning helped.
    assert sorted(path.name for path in model.iterdir() if path.is_dir()) == [
        *sorted(f"{net}_landmark" for net in NETS),
        "superseded",
    ]

    if "init" not in flags:
        return

    # The same command then ends alike. Here PNet had been set aside, and the later nets not yet.
    trained = load_weights(model / "ONet_landmark", "ONet").digest()
    shutil.rmtree(model)
    copies[1].rename(model)
    assert [(model / f"{net}_landmark").exists() for net in NETS] == [False, True, True]
    run_training(data, model, **flags)
    assert (detector_in(model), load_weights(model / "ONet_landmark", "ONet").digest()) == (after, trained)


def test_a_pool_of_negatives_that_does_not_fit_leaves_the_last_one(tmp_path):
    np.save(last := tmp_path / "backgrounds-v1-0.npy", np.zeros(10, POOL))
    plan = SimpleNamespace(config=SimpleNamespace(folder=tmp_path, seed=1), start=None, schedule=None)
    samples = SimpleNamespace(mine=lambda *_: np.zeros(100, POOL))
    with room_for(1000), pytest.raises(OSError, match="File too large"):
        trainer._negatives(plan, samples, 1, None)
    assert list(tmp_path.iterdir()) == [last]

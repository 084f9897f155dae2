"""What a run's folder keeps through copies, kills, changes and mistakes."""

import functools
import json
import shutil
import sys

import pytest
from car_helpers import edit, kept, run_example

from tensorvision import commands, train
from tensorvision.errors import UserError
from tensorvision.runs import hooks, new_runs
from tensorvision.runs.environment import cfg
from tensorvision.training.validation import Validation

BY_FILE = """
from pathlib import Path

def evaluate(hypes, sess, image_pl, inf_out):
    wanted = Path(hypes["dirs"]["data_dir"], hypes["data"]["val_file"]).read_text().split()
    if "kill" in hypes:
        raise SystemExit
    return [("IoU", int(wanted[1]) - abs(sess.run(hypes["tensors"]["global_step"]) - int(wanted[0])))], None
"""


def best_of(run):
    best = json.loads((run / "best/best.json").read_text())
    return kept(run / "best"), best["score"]


@pytest.fixture
def scored(example):
    """Changes for a run whose score is highest at the step that a list names."""
    (example / "disc_eval.py").write_text(BY_FILE)
    (example / "val.txt").write_text("3 100")
    return {"data": {"val_file": "val.txt"}, "dirs": {"data_dir": ".", "output_dir": "run"}}


@pytest.mark.parametrize("ages_are_stored", [True, False])
def test_a_copied_run_keeps_what_its_hours_had_spared(example, tmp_path, monkeypatch, ages_are_stored):
    monkeypatch.setattr(cfg, "max_to_keep", 2)
    clock = iter(range(10**9, 2 * 10**9, 1800))
    monkeypatch.setattr("tensorvision.training.store.time", type("Clock", (), {"time": lambda: next(clock)}))
    solver = {"max_steps": 8, "keep_checkpoint_every_n_hours": 1}
    run = run_example(example, logging={"save_iter": 1}, solver=solver)
    assert kept(run) == [1, 3, 5, 6, 7]
    copy = shutil.copytree(run, tmp_path / "copy", copy_function=shutil.copyfile)
    if not ages_are_stored:  # as in a run of the original, or of the first release
        (copy / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-7"\n')
    train.continue_training(copy, {"solver": {"max_steps": 9}})
    assert kept(copy)[:3] == [1, 3, 5]


def test_an_evaluation_that_was_cut_short_is_made_up_for(example, scored, caplog):
    with pytest.raises(SystemExit):
        run_example(example, solver={"max_steps": 3}, kill=True, **scored)
    edit(example / "run/model_files/hypes.json", '"kill": true,', "")
    train.continue_training(example / "run")
    assert best_of(example / "run") == ([2], 100)
    assert "done all its steps" not in caplog.text
    train.continue_training(example / "run")
    assert "done all its steps" in caplog.text


def test_after_the_validation_list_changes_the_old_best_is_scored_again(example, scored):
    run = run_example(example, solver={"max_steps": 4}, logging={"eval_iter": 1}, **scored)
    assert best_of(run) == ([2], 100)
    (example / "val.txt").write_text("3 10")
    train.continue_training(run, {"solver": {"max_steps": 5}})
    assert best_of(run) == ([2], 10)
    (example / "val.txt").write_text("6 5")
    train.continue_training(run, {"solver": {"max_steps": 7}})
    assert best_of(run) == ([5], 5)


def test_live_objects_are_not_stored_and_the_users_keys_are(example):
    edit(
        example / "adam.py",
        "learning_rate):\n",
        "learning_rate):\n    hypes['opt'] = hypes['restore'] = object()\n",
    )
    own = {"datasets": ["a", "b"], "restore": {"from": 3}, "tensors": {}}
    run = run_example(example, solver={"max_steps": 2}, **own)
    train.continue_training(run, {"solver": {"max_steps": 3}})
    stored = json.loads((run / "model_files/hypes.json").read_text())
    assert {key: stored[key] for key in own} == own
    assert ("opt" in stored, stored["solver"]["max_steps"]) == (False, 3)


def test_debug_is_cleared_only_for_a_run_that_starts_and_only_of_the_old_runs_files(example):
    debug = run_example(example, dirs={"output_dir": "debug"}, solver={"max_steps": 2})
    (debug / "best/notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in debug.rglob("*") if path.is_file()}
    edit(example / "hypes.json", '"batch_size": 8, ', "")
    with pytest.raises(UserError, match="lack the key batch_size"):
        run_example(example, dirs={"output_dir": "debug"})
    assert {path: path.read_bytes() for path in debug.rglob("*") if path.is_file()} == before
    run_example(example, dirs={"output_dir": "debug"}, solver={"max_steps": 1, "batch_size": 8})
    assert (kept(debug), (debug / "best/notes.txt").read_text()) == ([0], "mine")


def test_a_folder_of_other_checkpoints_is_not_trained_into(example):
    (example / "debug").mkdir()
    (example / "debug/model.ckpt-5.index").touch()
    with pytest.raises(UserError, match="holds checkpoints that are not of a run"):
        run_example(example, dirs={"output_dir": "debug"})


def test_changes_that_a_run_would_not_hear_are_refused(example):
    run = run_example(example, solver={"max_steps": 1})
    for changes in ({"model": {"optimizer_file": "other.py"}}, {"solver": {"init_from": "elsewhere"}}):
        with pytest.raises(UserError, match="would have no effect"):
            train.continue_training(run, changes)
    with pytest.raises(UserError, match="--name and --project would have no effect"):
        new_runs.new_hypes(example / "hypes.json", {"dirs": {"output_dir": "run"}}, "name")


def test_a_second_tv_train_leaves_the_first_alone_unless_debug_is_asked_for(example, monkeypatch):
    def tv_train(steps, *flags, hypes=example / "hypes.json"):
        changes = json.dumps({"solver": {"max_steps": steps}})
        monkeypatch.setattr(sys, "argv", ["tv-train", "--hypes", str(hypes), "--mod", changes, *flags])
        commands._train()
        return sorted(kept(run) + kept(run / "best") for run in (example.parent / "RUNS").iterdir())

    tv_train(1)
    assert tv_train(2) == [[0, 0], [1, 1]]
    tv_train(3, "--nosave")
    assert tv_train(4, "--nosave") == [[0, 0], [1, 1], [3, 3]]
    assert [3, 3] in tv_train(5, hypes=example.parent / "RUNS/debug/model_files/hypes.json")


def test_a_run_that_cannot_start_leaves_no_folder(example):
    with pytest.raises(UserError, match="lack the key batch_size"):
        edit(example / "hypes.json", '"batch_size": 8, ', "")
        run_example(example, dirs={"output_dir": "run"})
    assert not (example / "run").exists()


@pytest.mark.parametrize(
    ("scores", "slack", "best"),
    [
        ([0, 0, 0], 0, 2),
        ([0.900, 0.891, 0.882, 0.873, 0.864], 0.01, 1),
        ([0.5, 0.495, 0.6, 0.595, 0.589, float("nan")], 0.01, 3),
    ],
)
def test_the_best_is_the_latest_within_the_slack_of_the_peak(example, monkeypatch, scores, slack, best):
    monkeypatch.setattr(hooks, "Validation", functools.partial(Validation, slack=slack))
    (example / "disc_eval.py").write_text(
        "def evaluate(hypes, sess, image_pl, inf_out):\n"
        "    return [('IoU', hypes['scores'][sess.run(hypes['tensors']['global_step']) - 1])], None\n"
    )
    # Step 0 is evaluated only if it is the last, and the peak must outlast a stop.
    run = run_example(example, scores=scores, logging={"eval_iter": 1}, solver={"max_steps": 1})
    for steps in (2, len(scores)):
        train.continue_training(run, {"solver": {"max_steps": steps}})
    assert best_of(run) == ([best], scores[best])

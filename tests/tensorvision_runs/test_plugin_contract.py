"""The frame on a task of another kind, which uses nothing but the documented five modules."""

import json
import logging
import shutil
import subprocess
import threading

import numpy as np
import pytest
from car_helpers import console_script, edit, final_variables, kept, run_example, summary_values

from tensorvision import analyze, core, train, utils
from tensorvision.errors import UserError
from tensorvision.images import read_rgb
from tensorvision.runs import new_runs
from tensorvision.runs.environment import cfg
from tensorvision.support.files import folder_lock
from tensorvision.tf1 import new_graph, tf


def test_the_three_commands_train_continue_and_analyze(example, tmp_path):
    def call(*arguments):
        done = subprocess.run(console_script(*arguments), cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    assert "No environment variable 'TV_STEP_SHOW' found. Set to '50'." in call(
        "train", "--hypes", "example/hypes.json"
    )
    run = shutil.move(next(tmp_path.glob("RUNS/hypes_*")), tmp_path / "elsewhere")
    (example / "adam.py").unlink()  # the run has its own copy
    assert "Training from step 80 of 120" in call(
        "resume", "--logdir", run, "--mod", '{"solver": {"max_steps": 120}}'
    )
    assert final_variables(run)["Optimizer/Variable"] == 120
    assert "Training from step 0 of 80" in (run / "output.log").read_text()
    assert "No environment variable" not in call("analyze", "--logdir", run)
    assert float((run / "analyse/output.log").read_text().split()[-1]) > 0.85
    assert read_rgb(run / "analyse/images/4.png").shape == (24, 24, 3)


def test_the_originals_sequence_of_calls(example):
    hypes = json.loads((example / "hypes.json").read_text()) | {"dirs": {"output_dir": "run [2]"}}
    utils.set_dirs(hypes, example / "hypes.json")
    utils._add_paths_to_sys(hypes)
    with (example / "disc_input.py").open("a") as plugin:
        plugin.write("def maybe_download_and_extract(hypes):\n    hypes['fetched'] = True\n")
    train.initialize_training_folder(hypes, logging=False)
    train.maybe_download_and_extract(hypes)
    train.do_training(hypes)
    run = hypes["dirs"]["output_dir"]
    assert hypes["fetched"]
    assert dict(analyze.do_analyze(run))["IoU"] > 0.8

    # As the original's demo does it, in a graph of today's kind.
    with tf.Graph().as_default(), tf.Session() as sess:
        modules, image = utils.load_modules_from_logdir(run), tf.placeholder(tf.float32)
        outputs = core.build_inference_graph(
            utils.load_hypes_from_logdir(run), modules, tf.expand_dims(image, 0)
        )
        assert core.load_weights(run, sess, tf.train.Saver()) == 79
        assert sess.run(outputs["classes"], {image: np.full((5, 5, 3), (220, 80, 80))})[0, 2, 2] == 1


def test_an_encoders_init_function_replaces_the_initialisation(example):
    start = """
    def start(hypes):
        tf.global_variables_initializer().run()
        biases.load([7] * 8)

    hypes["init_function"] = start
    return"""
    edit(example / "convolutions.py", "\n    return", start)
    assert final_variables(run_example(example, solver={"max_steps": 1}))["biases"] == pytest.approx(
        7, abs=0.02
    )


def test_load_weights_names_a_folder_without_a_checkpoint(tmp_path):
    with (
        new_graph(),
        tf.Session() as sess,
        pytest.raises(UserError, match=f"{tmp_path.name}: holds no checkpoint"),
    ):
        core.load_weights(tmp_path, sess, tf.train.Saver([tf.Variable(0)]))


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("hypes.json", "adam.py", "sgd.py", r"sgd\.py: there is no such plug-in.*model\.optimizer_file"),
        (
            "hypes.json",
            '"evaluator_file"',
            '"evaluater_file"',
            r"lack the key model\.evaluator_file\. Is model\.evaluater_file",
        ),
        (
            "hypes.json",
            '"max_steps": 80',
            '"max_steps": "80"',
            r'solver\.max_steps must be a whole number.*not "80"',
        ),
        (
            "hypes.json",
            '"save_iter": 40',
            '"save_iter": 0',
            r"logging\.save_iter must be a whole number of 1",
        ),
        ("hypes.json", "0.01}", '0.01, "max_steps": 5}', "has the key max_steps twice"),
        ("hypes.json", "0.01}", "0.01,}", r"hypes\.json:\d+: not valid JSON"),
        (
            "adam.py",
            "def get_learning_rate",
            "def rate",
            r"adam\.py: the solver plug-in must define the function get_learning_rate",
        ),
        ("adam.py", "import tensorflow", "print 'x'\nimport tensorflow", r"adam\.py:3: not valid Python 3"),
        ("disc_eval.py", "import discs", "import disks", r"disc_eval\.py: imports disks"),
    ],
)
def test_a_mistake_is_named_before_a_run_is_made(example, file, old, new, message):
    edit(example / file, old, new)
    with pytest.raises(UserError, match=message):
        run_example(example)
    assert not (example.parent / "RUNS").exists()


def test_a_key_that_a_plugin_reads_and_the_hypes_lack_is_named(example):
    edit(example / "hypes.json", '"batch_size": 8, ', "")
    with pytest.raises(UserError, match=r"lack the key batch_size, which .*disc_input\.py:\d+ reads"):
        run_example(example)


def test_an_error_in_a_plugins_own_thread_stops_the_run_with_its_cause(example):
    edit(example / "disc_input.py", "while True:", "for count in range(100, -1, -1):\n            1 / count")
    threads = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        run_example(example)
    assert not [thread for thread in set(threading.enumerate()) - threads if "feed" in thread.name]
    assert kept(next((example.parent / "RUNS").iterdir())) == [
        9
    ]  # 100 samples: ten steps, and two logged batches


def test_two_runs_in_one_minute_get_their_own_folders(example):
    first, second = (new_runs.new_hypes(example / "hypes.json", {}, "name", "project") for _ in range(2))
    second["dirs"]["output_dir"] = first["dirs"]["output_dir"]
    for hypes in (first, second):
        train.initialize_training_folder(hypes, logging=False)
    folders = sorted((example.parent / "RUNS" / "project").iterdir())
    assert [folder.name[:11] for folder in folders] == ["name_hypes_"] * 2
    assert folders[1].name == folders[0].name + "_2"


def test_a_named_folder_is_not_reused_and_debug_starts_clean(example, tmp_path):
    run = run_example(example, dirs={"output_dir": "../mine"}, solver={"max_steps": 2})
    with pytest.raises(UserError, match="already holds a run"):
        run_example(example, dirs={"output_dir": "../mine"})
    with folder_lock(run), pytest.raises(UserError, match="another run is using"):
        train.continue_training(run)
    for steps in (3, 2):
        run_example(example, dirs={"output_dir": "../debug"}, solver={"max_steps": steps})
    with pytest.raises(UserError, match="holds the weights to start from"):
        run_example(example, dirs={"output_dir": "../debug"}, solver={"init_from": str(tmp_path / "debug")})
    assert kept(tmp_path / "debug") == [1]


@pytest.mark.parametrize(("hours", "expected"), [(None, [5, 6]), (1e-9, [1, 2, 3, 4, 5, 6]), (1, [1, 5, 6])])
def test_old_checkpoints_go_also_after_continuing(example, monkeypatch, hours, expected):
    monkeypatch.setattr(cfg, "max_to_keep", 2)
    run = run_example(
        example, logging={"save_iter": 1}, solver={"max_steps": 4, "keep_checkpoint_every_n_hours": hours}
    )
    train.continue_training(run, {"solver": {"max_steps": 7}})
    assert kept(run) == expected
    assert len(tf.train.get_checkpoint_state(str(run)).all_model_checkpoint_paths) == len(expected)


def test_the_best_checkpoint_outlives_worse_ones_and_medians_span_twenty(example):
    (example / "disc_eval.py").write_text(
        "def evaluate(hypes, sess, image_pl, inf_out):\n"
        "    return [('IoU', -abs(sess.run(hypes['tensors']['global_step']) - 3))], None\n"
    )
    run = run_example(example, logging={"eval_iter": 1}, solver={"max_steps": 30})
    smoothed = {
        step: value.simple_value
        for tag, step, value in summary_values(run)
        if tag == "Evaluation/smoothed/IoU"
    }
    assert smoothed[29] == -17.5  # of the counters 11 to 30
    train.continue_training(run, {"solver": {"max_steps": 32}})
    assert kept(run / "best") == [2]
    assert json.loads((run / "best/best.json").read_text()) == {
        "format_version": 1,
        "name": "IoU",
        "score": 0,
        "step": 2,
    }


def test_a_checkpoint_is_saved_before_the_evaluation_can_fail(example):
    edit(example / "disc_eval.py", "range(5)", "range(1 // 0)")
    with pytest.raises(ZeroDivisionError):
        run_example(example, dirs={"output_dir": "run"})
    assert kept(example / "run") == [40]


def test_the_status_line_has_the_time_of_the_steps_done(example, monkeypatch, caplog):
    ticks = iter(range(10**6))
    monkeypatch.setattr("tensorvision.runs.task.perf_counter", lambda: next(ticks) / 4)
    with caplog.at_level(logging.INFO):
        run_example(example, solver={"max_steps": 21})
    line = next(message for message in caplog.messages if message.startswith("Step 20/21: loss = "))
    assert line.endswith("; lr = 1.00e-02; 0.250 sec (per Batch); 32.0 imgs/sec")


def test_a_full_disk_is_one_line_and_leaves_the_last_checkpoint(example, monkeypatch):
    run = run_example(example, solver={"max_steps": 2})

    def full(*_, **__):
        raise tf.errors.ResourceExhaustedError(None, None, "model.ckpt; No space left on device")

    monkeypatch.setattr(tf.train.Saver, "save", full)
    with pytest.raises(UserError, match="could not be written: No space left on device"):
        train.continue_training(run, {"solver": {"max_steps": 4}})
    assert final_variables(run)["Optimizer/Variable"] == 2

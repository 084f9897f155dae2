"""Whole runs, on drawn frames and the tiny encoder."""

import errno
import json
import logging
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest
from car_helpers import (
    NEVER,
    ROOT,
    console_script,
    final_variables,
    launch,
    quick_hypes,
    quick_run,
    same_bits,
    summary_values,
    train_command,
    training_graph,
    wait_for_line,
)

from KittiBox import dataset, training
from KittiBox.inputs.samples import Samples
from KittiBox.optimizer.generic_optimizer import get_learning_rate
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import list_checkpoints, read_meta_graph, read_variables
from tensorvision.runs.environment import cfg
from tensorvision.runs.feature_cache import FeatureCache
from tensorvision.tf1 import tf
from tensorvision.train import continue_training, start_run

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def test_the_run_folder(trained):
    def names(pattern):
        return {path.relative_to(trained).as_posix() for path in trained.glob(pattern)}

    copies = ("data_input.py", "architecture.py", "objective.py", "solver.py", "eval.py", "hypes.json")
    assert names("model_files/*") == {f"model_files/{name}" for name in copies}
    assert (trained / "model_files/objective.py").read_bytes() == (
        ROOT / "KittiBox/decoder/fastBox.py"
    ).read_bytes()
    assert names("*.index") == {f"model.ckpt-{step}.index" for step in (3, 6, 7)}
    assert read_variables(trained / "model.ckpt-3")["Optimizer/Variable"] == 4
    assert names("*.jpg") == {f"{slot}_{kind}.jpg" for slot in (0, 1, 2) for kind in ("pred", "true")}
    assert names("images/*.png") == {"images/0_000007.png", "images/1_000007.png"}
    assert names("images/*/000009.png") == {f"images/{step}_images/000009.png" for step in (4, 6, 7)}
    assert names("val_images/*") == {"val_images/000007.png"}
    assert len(names("val_out/0*.txt")) == 3
    assert len(names("train_out/0*.txt")) == 1
    assert names("val_out/plot/car*") == {"val_out/plot/car_detection.txt", "val_out/plot/car_detection.png"}
    assert re.match(
        r"Car -1 -1 -10 (-?\d+\.\d{6} ){4}-1 -1 -1 -1000 -1000 -1000 -10 \d\.\d{6}\n",
        (trained / "val_out/000007.txt").read_text(),
    )
    log = (trained / "output.log").read_text()
    assert re.search(
        r"\(smooth\) Acc\.: \d\.\d\d, Conf: [\d.]+, Box: [\d.]+, Weight: [\d.]+, Delta: [\d.]+\n", log
    )
    assert "The set is small" in log


def test_each_summary_is_written_once_at_its_steps(trained):
    written = Counter((tag, step) for tag, step, _ in summary_values(trained))
    assert set(written.values()) == {1}
    steps = {tag: [step for other, step in written if other == tag] for tag, _ in written}
    for tag in (
        "training/total_loss",
        "training/learning_rate",
        "Eval/raw/Acc.",
        "Eval/smooth/Delta",
        "Loss/delta_hist0_x",
    ):
        assert steps[tag] == [0, 3, 6]
    assert steps["Evaluation/pred_boxes/image/0"] == steps["Evaluation/true_boxes/image/0"] == [0, 3, 6]
    assert steps["000007.png/image/0"] == [4, 7]
    names = [f"{split}   {level}" for split in ("val", "train") for level in ("easy", "medium", "hard")]
    for name in (*names, "Speed (msec)", "Speed (fps)", "Post (msec)"):
        assert steps[f"Evaluation/raw/{name}"] == steps[f"Evaluation/smoothed/{name}"] == [4, 7]


def test_stopped_and_continued_equals_straight_through_whatever_is_logged(drawn, tmp_path, monkeypatch):
    solver = {"learning_rates": None, "learning_rate": 1e-3, "learning_rate_step": 2}
    straight = quick_run(drawn, tmp_path / "a", solver=solver | {"max_steps": 10}, augment_level=2)
    monkeypatch.setattr(cfg, "summary", False)
    stopped = quick_run(
        drawn, tmp_path / "b", solver=solver | {"max_steps": 5}, augment_level=2, logging={"display_iter": 5}
    )
    moved = shutil.move(stopped, tmp_path / "c")
    continue_training(moved, {"solver": {"max_steps": 10}})
    assert same_bits(final_variables(straight), final_variables(moved))
    rates = [
        [(s, v.simple_value) for tag, s, v in summary_values(run) if tag.endswith("rate")]
        for run in (straight, moved)
    ]
    assert (
        rates[0]
        == sorted(rates[1])
        == [(s, np.float32(1e-3 * 0.5 ** max(0, s / 2 - 2))) for s in (0, 3, 6, 9)]
    )
    assert not [tag for tag, _, _ in summary_values(moved) if tag.startswith("Loss/")]


def test_another_seed_gives_other_weights(drawn, trained, tmp_path):
    other = quick_run(drawn, tmp_path / "run", solver={"rnd_seed": 2})
    assert not same_bits(read_variables(trained / "model.ckpt-3"), final_variables(other))


def test_the_last_rate_of_a_list_holds():
    hypes = {"solver": {"learning_rates": [3, 2], "steps": [10, 20]}}
    assert [get_learning_rate(hypes, step) for step in (0, 9, 10, 19, 20, 999)] == [3, 3, 2, 2, 2, 2]


@posix_only
def test_kills_and_ctrl_c_lose_nothing_but_unsaved_steps(drawn, tmp_path):
    """KILLS=20 in the environment makes this the long version."""
    run, chance = tmp_path / "run", random.Random(0)
    cadences = {"save_iter": 1, "eval_iter": 4}
    command = train_command(drawn, run, solver={"max_steps": NEVER}, logging=cadences)
    for _ in range(int(os.environ.get("KILLS", 2))):
        with launch(command, TV_MAX_KEEP="2") as process:
            wait_for_line(process, "Saved")
            time.sleep(chance.uniform(0, 1))
            process.kill()
        for prefix in list_checkpoints(run) + list_checkpoints(run / "best"):
            assert read_variables(prefix)["Optimizer/Variable"] == int(prefix.name.split("-")[1]) + 1
            assert read_meta_graph(prefix).graph_def.node
        command = console_script("resume", "--logdir", run)

    saved = final_variables(run)["Optimizer/Variable"]
    with launch(
        [*command, "--mod", json.dumps({"logging": {"save_iter": NEVER, "eval_iter": NEVER}})]
    ) as process:
        wait_for_line(process, "INFO Step ")
        process.send_signal(signal.SIGINT)
        log, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (130, "Interrupted.\n")
    steps = int(final_variables(run)["Optimizer/Variable"])
    assert steps > saved
    assert f"Stopped after step {steps - 1}" in log
    assert same_bits(
        final_variables(run),
        final_variables(quick_run(drawn, tmp_path / "whole", solver={"max_steps": steps})),
    )


@pytest.mark.parametrize("rezoom", [True, False])
def test_divergence_stops_the_run_and_leaves_a_good_checkpoint(drawn, tmp_path, monkeypatch, rezoom):
    monkeypatch.setattr(cfg, "max_to_keep", 1)
    solver = {"max_steps": 20, "learning_rates": [1e-3, 1e30], "steps": [3, 20]}
    with pytest.raises(UserError, match=r"diverged at step [34].*last good checkpoint is .*model\.ckpt-2\."):
        quick_run(
            drawn,
            tmp_path / "run",
            solver=solver,
            logging={"save_iter": 1, "write_iter": NEVER},
            use_rezoom=rezoom,
        )
    assert max(np.abs(value).max() for value in final_variables(tmp_path / "run").values()) < 100


def test_a_file_that_goes_missing_stops_the_run_and_its_thread(data, tmp_path):
    hypes = quick_hypes(data, tmp_path / "run")
    frames, _ = (dataset.frames_of(hypes, split) for split in ("train", "val"))
    last = Samples(hypes, frames)._draw_epoch(0, 0)[0][-1]
    frames[last].path.unlink()
    with pytest.raises(UserError, match=frames[last].path.name):
        start_run(hypes)
    assert "enqueue" not in [thread.name for thread in threading.enumerate()]


def test_the_val_phase_gives_one_untouched_sample(drawn, tmp_path):
    hypes = quick_hypes(drawn, tmp_path)
    with training_graph(hypes) as built, tf.Session() as sess:
        plugin = built["modules"]["input"]
        sample = plugin.inputs(hypes, built["queue"], "val")
        sess.run(built["global_step"].initializer)
        thread = plugin.start_enqueuing_threads(hypes, built["queue"], "val", sess)
        image, labels = sess.run(sample)
    thread.join(10)
    assert not thread.is_alive()
    for actual, expected in zip(
        (image, *labels), Samples(hypes, dataset.frames_of(hypes, "val")).at(0), strict=True
    ):
        np.testing.assert_array_equal(actual, expected[None])


def test_fine_tuning_says_what_it_leaves_out_and_a_frozen_encoder_stays(
    data, trained, tmp_path, caplog, monkeypatch
):
    for label in (data / "KittiBox/training/label_2").iterdir():
        label.write_text(label.read_text().replace("Car", "bus", 1))
    encoded, encode = Counter(), FeatureCache._encode

    def counting(cache, sess, picture):
        encoded[len(cache._known)] += 1
        return encode(cache, sess, picture)

    monkeypatch.setattr(FeatureCache, "_encode", counting)
    changes = {"classes": ["Car", "Bus"], "image_width": 128}
    solver = {"init_from": str(trained), "freeze_encoder": True, "max_steps": 30}
    with caplog.at_level(logging.INFO):
        tuned = quick_run(data, tmp_path / "cached", solver=solver, **changes)
    left_out = [message.split()[5] for message in caplog.messages if message.startswith("Left out")]
    assert left_out == ["decoder/confs_out", "decoder/delta2"]
    before, after = final_variables(trained), final_variables(tuned)
    assert np.array_equal(before["tiny3/filter"], after["tiny3/filter"])
    assert 0 < np.abs(before["decoder/box_out"] - after["decoder/box_out"]).max() < 0.05
    assert "tiny3/filter/Adam" not in after
    assert after["Optimizer/Variable"] == 30
    assert max(encoded) == 14  # seven frames and their mirror images
    assert (tuned / "val_out/stats_bus_detection.txt").is_file()
    assert "val   bus medium" in caplog.text
    uncached = quick_run(data, tmp_path / "uncached", solver=solver | {"feature_cache_mb": 0}, **changes)
    assert same_bits(after, final_variables(uncached))


def test_fine_tuning_refuses_another_encoder(drawn, trained, tmp_path):
    (tmp_path / "other.py").write_text(
        (ROOT / "KittiBox/encoder/tiny.py").read_text().replace("(16, 3)", "(8, 3)")
    )
    with pytest.raises(UserError, match="another encoder: tiny1/filter"):
        quick_run(
            drawn,
            tmp_path / "run",
            model={"architecture_file": str(tmp_path / "other.py")},
            solver={"init_from": str(trained)},
        )


def test_without_data_the_demonstration_learns(tmp_path):
    hypes = shutil.copytree(ROOT / "KittiBox/hypes", tmp_path / "hypes") / "kittiBox.json"
    command = [sys.executable, ROOT / "KittiBox/train.py", "--hypes", hypes]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "cvlibs.net" in done.stdout
    assert sorted(os.listdir(tmp_path)) == ["RUNS", "hypes"]
    (record,) = tmp_path.glob("RUNS/demo/*/best/best.json")
    assert json.loads(record.read_text())["score"] > 0.2


def test_a_named_data_folder_that_is_missing_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("TV_DIR_DATA", str(tmp_path / "absent"))
    with pytest.raises(UserError, match="absent: there is no such data folder"):
        training.train()


def test_a_full_disk_under_the_summaries_pictures_is_one_line(drawn, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("PIL.Image.Image.save", full)
    with pytest.raises(UserError, match=r"^Step 0 failed: .*No space left on device.*\.jpg'$"):
        quick_run(drawn, tmp_path / "run")

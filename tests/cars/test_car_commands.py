"""evaluate.py and compare_checkpoint.py, on a run that has been moved."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from car_helpers import ROOT, call_main, console_script, stock_hypes, summary_values
from recorded_graphs import RECORDINGS, read_recording

from KittiBox import compare_checkpoint, evaluate
from KittiBox.detector import CarDetector
from KittiBox.evals.results import read_result
from KittiBox.run_comparison import compare_checkpoint as compare
from tensorvision import utils
from tensorvision.errors import UserError
from tensorvision.images import read_rgb
from tensorvision.runs.plugins import ROLES
from tensorvision.support.files import read_versioned_json
from tensorvision.tf1 import new_graph, tf
from tensorvision.train import continue_training
from tensorvision.training.validation import FORMAT_VERSION as BEST_FORMAT_VERSION

FIXTURES = Path(__file__).with_name("fixtures")


def result_texts(folder):
    return {file.name: file.read_text() for file in folder.glob("0*.txt")}


@pytest.mark.parametrize(
    "script", ["train", "demo", "evaluate", "download_data", "compare_checkpoint", "resume"]
)
def test_help_needs_no_tensorflow(script):
    command = (
        console_script(script) if script == "resume" else [sys.executable, ROOT / f"KittiBox/{script}.py"]
    )
    done = subprocess.run(
        [command[0], "-X", "importtime", *command[1:], "--help"], capture_output=True, text=True
    )
    assert done.stdout.startswith("usage:")
    assert "numpy" not in done.stderr
    assert ("--trust-code" in " ".join(done.stdout.split())) == (script != "download_data")


@pytest.mark.parametrize(
    "name", ["model.ckpt-3", "model.ckpt-3.meta", "model.ckpt-3.data-00000-of-00001", "best"]
)
def test_a_checkpoint_is_found_by_any_of_its_names(run, frame, detector, name):
    shutil.rmtree(run / "best")  # All its scores tie, so the last checkpoint is its best.
    (run / "best").mkdir()
    for file in run.glob("model.ckpt-3.*"):
        shutil.copy(file, run / "best")
    earlier = CarDetector.load(run / name).detect(read_rgb(frame))
    assert earlier.scores.tolist() != detector.detect(read_rgb(frame)).scores.tolist()


def test_evaluating_a_run_by_name_writes_its_analysis_and_only_fresh_results(
    run, trained, tmp_path, monkeypatch
):
    (tmp_path / "KittiBox").mkdir()
    run = run.rename(tmp_path / "KittiBox" / "mine")
    monkeypatch.setenv("TV_DIR_RUNS", str(tmp_path))
    (run / "analyse/train_out").mkdir(parents=True)
    for folder in ("analyse/train_out", "val_out"):
        (run / folder / "099999.txt").touch()
    call_main(evaluate, monkeypatch, "--RUN", "mine", "--json", tmp_path / "ap.json")
    assert (
        run / "val_out/099999.txt"
    ).is_file()  # the run may be training, and in the midst of an evaluation
    assert result_texts(run / "analyse/train_out") == result_texts(trained / "train_out")
    assert "val   medium" in (run / "analyse/output.log").read_text()
    assert len(list((run / "analyse/images").iterdir())) == 3
    assert (
        json.loads((tmp_path / "ap.json").read_text())["car"].keys()
        >= json.loads((FIXTURES / "scores-v1.json").read_text())["car"].keys()
    )


def test_merged_shards_equal_the_unsplit_evaluation(run, tmp_path, monkeypatch):
    def call(*arguments):
        call_main(evaluate, monkeypatch, "--logdir", run, "--split", "train", *arguments)

    call("--results", tmp_path / "whole", "--json", tmp_path / "whole.json")
    call("--shard", "0/2")
    with pytest.raises(UserError, match="3 of 7 frames"):
        call("--merge")
    call("--shard", "1/2")
    call("--merge", "--json", tmp_path / "merged.json")
    assert result_texts(run / "analyse/train_out-model.ckpt-7") == result_texts(tmp_path / "whole")
    assert (tmp_path / "merged.json").read_text() == (tmp_path / "whole.json").read_text()


def test_a_submission_has_a_file_for_each_image_and_never_replaces_labels(run, data, tmp_path, monkeypatch):
    arguments = ["--logdir", run, "--images", data / "KittiBox/training/image_2", "--results"]
    call_main(evaluate, monkeypatch, *arguments, tmp_path / "out")
    assert len(list((tmp_path / "out").glob("[!.]*"))) == 10
    assert set(read_result(tmp_path / "out/000003.txt").types) == {"car"}
    with pytest.raises(UserError, match="would be replaced"):
        call_main(evaluate, monkeypatch, *arguments, data / "KittiBox/training/label_2")


def test_compare_checkpoint_agrees_with_its_own_run_and_names_differences(run, monkeypatch, capsys):
    assert call_main(compare_checkpoint, monkeypatch, run) == 0
    assert "Losses: same (7 compared)" in capsys.readouterr().out
    hypes = json.loads((run / "model_files/hypes.json").read_text())
    (run / "other.json").write_text(json.dumps(hypes | {"rezoom_w_coords": [-0.3, 0.25]}))
    report = str(compare(run, run / "other.json"))
    assert "rezoom/mul/x: value is -0.3" in report
    assert "delta_confs_loss: " in report
    (run / "other.json").write_text(json.dumps(hypes | {"num_inner_channel": 8}))
    assert "decoder/box_out: shape (16, 4) in the checkpoint, (8, 4) in the port" in str(
        compare(run, run / "other.json")
    )
    data = run / "model.ckpt-7.data-00000-of-00001"
    data.write_bytes(data.read_bytes()[:1000])
    for load in (compare, CarDetector.load):
        with pytest.raises(UserError, match="cut short"):
            load(run)


def test_version_1_of_the_formats_is_read_and_a_later_one_refused(run):
    assert (
        read_versioned_json(FIXTURES / "best-v1.json", BEST_FORMAT_VERSION).keys()
        == json.loads((run / "best/best.json").read_text()).keys()
    )
    stored = shutil.copy(FIXTURES / "hypes-v1.json", run / "model_files/hypes.json")
    assert CarDetector.load(run).hypes["grid_width"] == 6
    stored.write_text(stored.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(UserError, match="format version 2"):
        utils.load_hypes_from_logdir(run)


@pytest.fixture
def original_run(tmp_path):
    """A run as the original leaves it: the recorded variables, Python 2 copies, and another machine's paths."""
    run = tmp_path / "KittiBox_pretrained"
    (run / "model_files").mkdir(parents=True)
    for role in ROLES.values():
        (run / "model_files" / role.copy).write_text("import tensorflow as tf\nprint 'Python 2'\n")
    hypes = stock_hypes(image_height=32, image_width=64, batch_size=1)
    hypes["dirs"] = dict.fromkeys(("base_path", "data_dir", "output_dir", "image_dir"), "/elsewhere/KittiBox")
    hypes["data"]["eval_cmd"] = "../submodules/KittiObjective2/./evaluate_object2"
    hypes["solver"] |= {"hungarian_iou": 0.35, "weights": ""}
    (run / "model_files/hypes.json").write_text(json.dumps(hypes))
    with new_graph(), tf.Session() as sess:
        for entry in read_recording(RECORDINGS / "kittibox/graph.json.gz")["variables"]:
            value = tf.fill(entry["shape"], 800 if entry["dtype"] == "int32" else 1e-3)
            tf.Variable(value, name=entry["name"])
        sess.run(tf.global_variables_initializer())
        tf.train.Saver().save(sess, str(run / "model.ckpt"), 799, write_meta_graph=False)
    (run / "checkpoint").write_text('model_checkpoint_path: "/elsewhere/RUNS/x/model.ckpt-799"\n')
    yield run
    shutil.rmtree(run)  # over a gigabyte


def test_a_run_of_the_original_needs_no_vgg16_npy_and_goes_on(original_run, drawn, frame, monkeypatch):
    monkeypatch.setenv("TV_DIR_DATA", str(drawn))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    assert len(CarDetector.load(original_run).detect(read_rgb(frame)).boxes)
    call_main(evaluate, monkeypatch, "--logdir", original_run)
    assert (original_run / "analyse/val_out/stats_car_detection.txt").is_file()
    report = compare(original_run)
    assert (report.agrees, report.sections[0].compared) == (True, 118)
    continue_training(original_run, {"solver": {"max_steps": 801}, "logging": {"keep_best": ""}})
    assert tf.train.load_variable(str(original_run), "Optimizer/Variable") == 801
    assert sum(tag.endswith("/sparsity") for tag, _, _ in summary_values(original_run)) == 21
    assert (
        max(file.stat().st_size for kind in ("events.*", "*.meta") for file in original_run.glob(kind))
        < 10**7
    )
    assert utils.load_modules_from_logdir(original_run)["arch"].__file__ == str(
        ROOT / "KittiBox/encoder/vgg.py"
    )

"""Segmentation and detection on one encoder, trained as MultiNet does it, and that run in KittiBox's commands."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from car_helpers import ROOT, call_main, final_variables, quick_changes, quick_run, summary_values

import tensorvision.core as core
import tensorvision.train as train
import tensorvision.utils as utils
from KittiBox import compare_checkpoint, demo, evaluate, export
from KittiBox.run_comparison import compare_checkpoint as compare
from tensorvision.analyze import load_run
from tensorvision.errors import UserError
from tensorvision.hypes import merge
from tensorvision.images import read_rgb
from tensorvision.support.log_files import close_log_files
from tensorvision.tf1 import tf

TASKS = ("segmentation", "detection")
STEPS = 40
SEGMENTATION_DECODER = """
def decoder(hypes, logits, train):
    scores = tf.nn.conv2d(logits["early_feat"], tf.get_variable("scores", [1, 1, 32, 2]), 1, "SAME")
    scores = tf.image.resize_bilinear(scores, [24, 24])
    return {"scores": scores, "classes": tf.argmax(scores, 3, output_type=tf.int32)}
"""


def write_project(folder, data):
    shutil.copytree(ROOT / "docs/example", folder / "seg")
    with (folder / "seg/pixel_classes.py").open("a") as objective:
        objective.write(SEGMENTATION_DECODER)
    segmentation = json.loads((folder / "seg/hypes.json").read_text())
    segmentation["model"]["architecture_file"] = "../encoder/tiny.py"
    segmentation["solver"]["learning_rate"] = 1e-3
    (folder / "seg/hypes.json").write_text(json.dumps(segmentation))
    detection = json.loads((ROOT / "KittiBox/hypes/kittiBox_demo.json").read_text())
    merge(detection, quick_changes(data, folder, solver={"learning_rates": [1e-3]}))
    del detection["dirs"]
    detection |= {"grid_height": 2, "grid_width": 6, "num_classes": 2}  # the original's hypes state these
    (folder / "hypes").mkdir()
    (folder / "hypes/box.json").write_text(json.dumps(detection))
    models = {"segmentation": "../seg/hypes.json", "detection": "box.json"}
    top = {"model_list": TASKS, "models": models, "path": ["../incl"], "dirs": {"data_dir": str(data)}}
    (folder / "hypes/multinet.json").write_text(json.dumps(top))
    return folder / "hypes/multinet.json"


def build_task(hypes, queue, modules, first_iter):
    with tf.variable_scope(tf.get_variable_scope(), reuse=not first_iter):
        learning_rate = tf.placeholder(tf.float32)
        with tf.name_scope("Inputs"):
            image, labels = modules["input"].inputs(hypes, queue, phase="train")
        logits = modules["arch"].inference(hypes, image, train=True)
    decoded = modules["objective"].decoder(hypes, logits, train=True)
    with tf.name_scope("Loss"):
        losses = modules["objective"].loss(hypes, decoded, labels)
    with tf.name_scope("Optimizer"):
        global_step = tf.Variable(0, trainable=False)
        train_op = modules["solver"].training(hypes, losses, global_step, learning_rate)
    with tf.name_scope("Evaluation"):
        eval_list = modules["objective"].evaluation(hypes, image, labels, decoded, losses, global_step)
    return {"losses": losses, "eval_list": eval_list, "train_op": train_op, "learning_rate": learning_rate}


def train_united(hypes_file, sess):
    """Uses nothing of the port but the original's names. Gives the run's folder and each task's losses."""
    meta_hypes = json.loads(hypes_file.read_text())
    utils.set_dirs(meta_hypes, str(hypes_file))
    utils._add_paths_to_sys(meta_hypes)
    logdir, tasks = meta_hypes["dirs"]["output_dir"], {}
    for model in meta_hypes["model_list"]:
        path = os.path.join(meta_hypes["dirs"]["base_path"], meta_hypes["models"][model])
        hypes = json.loads(Path(path).read_text())
        utils.set_dirs(hypes, path)
        hypes["dirs"].update(output_dir=logdir, data_dir=meta_hypes["dirs"]["data_dir"])
        train.initialize_training_folder(hypes, files_dir=model, logging=not tasks)
        meta_hypes["dirs"]["image_dir"] = hypes["dirs"]["image_dir"]
        modules = utils.load_modules_from_hypes(hypes, postfix=f"_{model}")
        with tf.name_scope(f"Queues_{model}"):
            queue = modules["input"].create_queues(hypes, "train")
        tasks[model] = hypes, modules, queue, build_task(hypes, queue, modules, first_iter=not tasks)
    tv_sess = core.start_tv_session(tasks["segmentation"][0])
    for model, (hypes, modules, queue, graph) in tasks.items():
        with tf.name_scope(f"Validation_{model}"):
            tf.get_variable_scope().reuse_variables()
            graph["image_pl"] = tf.placeholder(tf.float32)
            graph["inf_out"] = core.build_inference_graph(
                hypes, modules, tf.expand_dims(graph["image_pl"], 0)
            )
        modules["input"].start_enqueuing_threads(hypes, queue, "train", sess)
    Path(logdir, "hypes.json").write_text(json.dumps(meta_hypes, indent=2, sort_keys=True))

    history, writer = {model: [] for model in tasks}, tv_sess["writer"]
    for step in range(STEPS):
        for model, (hypes, modules, _, graph) in tasks.items():
            feed = {graph["learning_rate"]: modules["solver"].get_learning_rate(hypes, step)}
            history[model].append(sess.run([graph["train_op"], graph["losses"]["total_loss"]], feed)[1])
    for model, (hypes, modules, queue, graph) in tasks.items():
        eval_names, eval_ops = zip(*graph["eval_list"], strict=True)
        smoothed = train.ExpoSmoother(0.95).update_weights(sess.run(eval_ops))
        train._print_eval_dict(eval_names, smoothed, prefix="(smooth)")
        train._write_eval_dict_to_summary(
            zip(eval_names, smoothed, strict=True), f"Eval/{model}", writer, step
        )
        eval_dict, images = modules["eval"].evaluate(hypes, sess, graph["image_pl"], graph["inf_out"])
        names, results = zip(*eval_dict, strict=True)
        medians = train.MedianSmoother(20).update_weights(results)
        utils.print_eval_dict(zip(names, medians, strict=True), prefix="(smooth)")
        train._write_images_to_summary(images, writer, step)
        train._write_images_to_disk(hypes, images, step)
        sess.run(queue.close(cancel_pending_enqueues=True))
    tv_sess["saver"].save(sess, os.path.join(logdir, "model.ckpt"), global_step=step)
    writer.close()
    return Path(logdir), history


@pytest.fixture(scope="module")
def united(streets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("MultiNet")
    hypes_file = write_project(folder, streets)
    with pytest.MonkeyPatch.context() as patch, tf.Graph().as_default(), tf.Session() as sess:
        patch.setattr(sys, "path", sys.path[:])
        patch.setenv("TV_DIR_RUNS", str(folder / "RUNS"))
        patch.setattr("threading.excepthook", lambda _: None)  # the example's feeder ends on its closed queue
        tf.set_random_seed(0)
        run_and_losses = train_united(hypes_file, sess)
    close_log_files(folder)
    return run_and_losses


@pytest.fixture
def published(united, tmp_path):
    """That run as the original would have left it."""
    run = shutil.copytree(united[0], tmp_path / "MultiNet_ICCV")
    for copy in run.glob("*/*.py"):
        copy.write_text("import tensorflow as tf\nprint 'Python 2'\n")
    for path in run.glob("*/hypes.json"):
        path.write_text(
            json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "format_version"})
        )
    return run


def test_both_tasks_learn_on_one_encoder_and_are_logged(united):
    run, history = united
    for losses in history.values():
        assert np.mean(losses[-5:]) < 0.8 * np.mean(losses[:5])
    names = final_variables(run).keys()
    assert [name for name in names if name.endswith("tiny1/filter")] == ["tiny1/filter"]
    assert {"scores", "decoder/box_out"} <= names
    written = {tag: (step, value) for tag, step, value in summary_values(run)}
    step, accuracy = written["Eval/segmentation/Accuracy"]
    assert step == STEPS - 1 and 0.5 < accuracy.simple_value <= 1
    assert written["0.png/image/0"][1].image.height == 24 and "1.png/image/0" not in written
    assert len(list(run.glob(f"images/{STEPS - 1}_images/*.png"))) == 5 + 1
    log = (run / "output.log").read_text()
    assert f"(smooth) Accuracy: {accuracy.simple_value:.2f}\n" in log and ", Conf: " in log


def test_multinets_demo_and_the_ports_detector_agree(united):
    logdir, frame = str(united[0]), np.random.default_rng(0).integers(0, 256, (64, 192, 3), np.uint8)
    meta_hypes = utils.load_hypes_from_logdir(logdir, subdir="", base_path="hypes")
    subhypes = {
        model: utils.load_hypes_from_logdir(logdir, subdir=model) for model in meta_hypes["model_list"]
    }
    modules = {
        model: utils.load_modules_from_logdir(logdir, dirname=model, postfix=model) for model in subhypes
    }
    with tf.Graph().as_default(), tf.Session() as sess:
        image_pl = tf.placeholder(tf.float32)
        image = tf.expand_dims(image_pl, 0)
        image.set_shape([1, 64, 192, 3])
        logits = modules["segmentation"]["arch"].inference(subhypes["segmentation"], image, train=False)
        decoded = {m: modules[m]["objective"].decoder(subhypes[m], logits, train=False) for m in subhypes}
        assert core.load_weights(logdir, sess, tf.train.Saver()) == STEPS - 1
        boxes = sess.run(decoded["detection"]["pred_boxes_new"], {image_pl: frame})
    with load_run(logdir) as run:
        assert run.sess.run(run.inf_out["pred_boxes_new"], {run.image_pl: frame}) == pytest.approx(
            boxes, abs=1e-3
        )


def test_kittiboxs_commands_take_the_detector_unasked(published, streets, tmp_path, monkeypatch):
    frame = next(streets.rglob("*.png"))
    drawn, scores = tmp_path / "drawn.png", tmp_path / "scores.json"
    assert not call_main(demo, monkeypatch, "--logdir", published, "--input", frame, "--output", drawn)
    assert read_rgb(drawn).shape == read_rgb(frame).shape
    call_main(evaluate, monkeypatch, "--logdir", published, "--json", scores)
    assert len(json.loads(scores.read_text())["car"]["ap41"]) == 3
    assert export.export_run(published, "pb", tmp_path, size=(192, 64)).is_file()
    with pytest.raises(UserError, match=r"MultiNet run.*--init"):
        train.continue_training(published)


def test_a_new_run_starts_from_the_detector(published, streets, tmp_path):
    solver = {"init_from": str(published), "max_steps": 1, "learning_rates": [1e-9]}
    tuned, source = (
        final_variables(quick_run(streets, tmp_path / "tuned", solver=solver)),
        final_variables(published),
    )
    for name in ("tiny1/filter", "decoder/delta1"):
        assert tuned[name] == pytest.approx(source[name], abs=1e-6)


def test_the_comparison_takes_the_detectors_variables_and_loss(published, monkeypatch, capsys):
    assert call_main(compare_checkpoint, monkeypatch, published) == 0
    assert capsys.readouterr().out.endswith("agree in all that was compared: variables, losses.\n")
    path = published / "detection/hypes.json"
    with pytest.raises(UserError, match="is also an input"):
        call_main(compare_checkpoint, monkeypatch, published, "--json", path)
    hypes = json.loads(path.read_text())
    for change, section in (({"scale_down": 0.4}, "Losses"), ({"num_inner_channel": 8}, "Variables")):
        path.write_text(json.dumps(hypes | change))
        assert [each.title for each in compare(published).sections if each.differences] == [section]

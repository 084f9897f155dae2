"""How the scripts of KittiBox and KittiSeg use the frame."""

import json
import os
import subprocess
import sys

import pytest
from car_helpers import ROOT, edit, run_example, stock_hypes

from tensorvision import core, train, utils
from tensorvision.tf1 import new_graph, tf

OLD_TRAIN_PY = """
import json, os, sys
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
flags = tf.app.flags
sys.path.insert(1, "incl")
import tensorvision.bare_names
from utils import train_utils
import tensorflow_fcn.utils
import tensorvision.train as train
import tensorvision.utils as utils

flags.DEFINE_string("name", None, "")
flags.DEFINE_string("project", None, "")
flags.DEFINE_string("hypes", "hypes.json", "")
flags.DEFINE_boolean("save", True, "")

def main(_):
    utils.set_gpus_to_use()
    with open(flags.FLAGS.hypes) as f:
        hypes = json.load(f)
    utils.load_plugins()
    utils.set_dirs(hypes, flags.FLAGS.hypes)
    utils._add_paths_to_sys(hypes)
    train.initialize_training_folder(hypes)
    train.maybe_download_and_extract(hypes)
    train.do_training(hypes)
    print(os.environ["CUDA_VISIBLE_DEVICES"], utils.cfg.summary)

tf.app.run()
"""


def test_a_training_script_with_flags_and_bare_imports(example):
    edit(example / "hypes.json", '"max_steps": 80', '"max_steps": 1')
    (example / "train.py").write_text(OLD_TRAIN_PY)
    command = [sys.executable, "train.py", "--name", "mine", "--project=discs", "--gpus", "7", "--nosummary"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=example, env=environment, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1:] == ["7 False"], done.stderr
    assert list(example.parent.glob("RUNS/discs/mine_hypes_*/model.ckpt-0.index"))


def test_flags_are_read_without_tf_app_run_and_yield_to_arguments_and_hypes(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py", "--nosave", "--project", "p", "--other"])
    flags = tf.app.flags
    flags.DEFINE_boolean("save", True, "")
    flags.DEFINE_string("project", None, "")
    try:
        by_flags, by_arguments, by_hypes = {}, {}, {"dirs": {"output_dir": "own"}}
        for hypes, arguments in ((by_flags, {}), (by_arguments, {"project": "q"}), (by_hypes, {})):
            utils.set_dirs(hypes, tmp_path / "hypes/net.json", **arguments)
    finally:
        del flags.FLAGS.save, flags.FLAGS.project
        flags.FLAGS.unparse_flags()
    assert [hypes["dirs"]["output_dir"] for hypes in (by_flags, by_arguments, by_hypes)] == [
        str(tmp_path / folder) for folder in ("RUNS/p/debug", "RUNS/q/debug", "hypes/own")
    ]


@pytest.mark.parametrize("name", ["kittiBox", "kittiBox_ResNet50"])
def test_a_demo_builds_on_an_image_of_unknown_shape(name):
    hypes = stock_hypes(name)
    with new_graph():
        image_pl = tf.placeholder(tf.float32)
        image = tf.expand_dims(image_pl, 0)
        prediction = core.build_inference_graph(hypes, utils.load_modules_from_hypes(hypes), image=image)
    assert prediction["pred_boxes_new"].shape == (12 * 39, 1, 4)


def test_an_encoder_of_ones_own_builds_fcn8_on_such_an_image():
    import tensorflow_fcn.fcn8_vgg as fcn8_vgg

    with new_graph():
        vgg_fcn = fcn8_vgg.FCN8VGG(vgg16_npy_path="vgg16.npy")
        vgg_fcn.build(tf.expand_dims(tf.placeholder(tf.float32), 0), num_classes=2, random_init_fc8=True)
    assert vgg_fcn.upscore32.shape.as_list() == [None, None, None, 2]


def test_a_solvers_live_object_stays_out_of_the_stored_hypes(example):
    edit(
        example / "adam.py",
        "return tf.train.AdamOptimizer(learning_rate)",
        "return new_opt(hypes, learning_rate)",
    )
    with (example / "adam.py").open("a") as solver:
        solver.write(
            "def new_opt(hypes, rate):\n hypes['opt'] = tf.train.AdamOptimizer(rate)\n return hypes['opt']"
        )
    own = {"datasets": ["roads"], "restore": "yes", "tensors": {"mine": 1}, "opt": "a note"}
    run = run_example(example, solver={"max_steps": 1}, **own)
    train.continue_training(run, {"solver": {"max_steps": 2}})
    stored = json.loads((run / "model_files/hypes.json").read_text())
    assert stored["solver"]["max_steps"] == 2 and {key: stored[key] for key in own} == own


def test_incl_still_gives_a_projects_own_packages(example, monkeypatch):
    (example / "submodules/seg_utils").mkdir(parents=True)
    (example / "submodules/seg_utils/roads.py").write_text("COLOUR = 255\n")
    (example / "incl").mkdir()
    (example / "incl/seg_utils").symlink_to("../submodules/seg_utils")
    (example / "adam.py").write_text(
        f"{(example / 'adam.py').read_text()}\nfrom seg_utils import roads\nfrom utils import train_utils\n"
    )
    hypes = json.loads((example / "hypes.json").read_text()) | {"path": [".", "incl"]}
    utils.set_dirs(hypes, example / "hypes.json")
    solver = utils.load_modules_from_hypes(hypes)["solver"]
    assert solver.roads.COLOUR == 255 and solver.train_utils.__file__.startswith(str(ROOT))

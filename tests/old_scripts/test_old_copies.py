"""Which copies of the plug-ins are run, in a run that the original KittiBox made."""

import json

import pytest
from car_helpers import ROOT, stock_hypes

from tensorvision import utils
from tensorvision.errors import UserError

# Like the original's, only some of these fail to parse.
UNEDITED = {
    "data_input.py": "import tensorflow as tf\ndef create_queues(hypes, phase): return tf.FIFOQueue(30, [])\n",
    "architecture.py": (
        "import os\nimport tensorflow as tf\nimport tensorflow_fcn.fcn8_vgg as fcn8_vgg\n"
        "def inference(hypes, images, train=True):\n"
        "    net = fcn8_vgg.FCN8VGG(os.path.join(hypes['dirs']['data_dir'], 'vgg16.npy'))\n"
        "    net.build(images, train)\n    return {'deep_feat': net.pool5}\n"
    ),
    "objective.py": "import tensorflow as tf\nprint 'Python 2'\n",
    "solver.py": "import tensorflow as tf\ndef training(*_): return tf.train.AdamOptimizer()\n",
    "eval.py": "import scipy as scp\nimport scipy.misc\ndef evaluate(*_): return scp.misc.imread('a.png')\n",
}


@pytest.fixture
def run(tmp_path):
    (tmp_path / "model_files").mkdir()
    for name, text in UNEDITED.items():
        (tmp_path / "model_files" / name).write_text(text)
    (tmp_path / "incl").mkdir()
    (tmp_path / "incl/my_shim.py").write_text("from tensorflow.compat import v1 as tf\n")
    hypes = stock_hypes() | {"dirs": {"base_path": str(tmp_path / "hypes")}, "path": ["../incl"]}
    (tmp_path / "model_files/hypes.json").write_text(json.dumps(hypes))
    return tmp_path


def test_unedited_copies_open_unasked_and_each_is_named(run, caplog):
    modules = utils.load_modules_from_logdir(run)
    assert all(module.__file__.startswith(str(ROOT / "KittiBox")) for module in modules.values())
    [warning] = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert all(name in warning for name in UNEDITED)


@pytest.mark.parametrize(
    ("imports", "uses"),
    [
        ("import tensorflow.compat.v1 as tf", "tf.placeholder"),
        ("import tensorflow as tf\ntf = tf.compat.v1", "tf.placeholder"),
        ("import tensorflow as tf\ntf = getattr(tf.compat, 'v1')", "tf.placeholder"),
        ("import tensorflow\nfrom my_shim import tf", "tf.placeholder"),
        ("from tensorvision.tf1 import tf", "tf.placeholder"),
        ("import tensorflow as tf", "tf.nn.relu"),
        ("from tensorflow import nn", "nn.relu"),
        ("import tensorflow as tf\nimport numpy", "numpy.zeros"),
    ],
)
def test_a_converted_copy_is_used_however_it_imports_tensorflow_but_never_unasked(run, imports, uses):
    copy = run / "model_files/eval.py"
    copy.write_text(f"{imports}\nevaluate = {uses}\n")
    with pytest.raises(UserError, match=r"eval\.py\. .*--trust-code"):
        utils.load_modules_from_logdir(run)
    assert utils.load_modules_from_logdir(run, trust_code=True)["eval"].__file__ == str(copy)


def test_an_encoder_that_needs_no_converting_is_run_when_trusted_and_its_arithmetic_is_never_dropped(run):
    copy = run / "model_files/architecture.py"
    assert utils.load_modules_from_logdir(run, trust_code=True)["arch"].__file__ == str(copy)
    copy.write_text(UNEDITED[copy.name].replace("build(images", "build(images / 2"))
    with pytest.raises(UserError, match=r"architecture\.py\. .*--trust-code"):
        utils.load_modules_from_logdir(run)


def test_a_half_converted_copy_is_not_replaced(run):
    (run / "model_files/solver.py").write_text("import tensorflow.compat.v1 as tf\nprint 'left over'\n")
    with pytest.raises(UserError, match=r"solver\.py:2: not valid Python 3"):
        utils.load_modules_from_logdir(run, trust_code=True)

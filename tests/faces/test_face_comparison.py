import functools
import json
import os
import shutil

import numpy as np
import pytest
from car_helpers import call_main
from face_models import save_model

from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.tf1 import new_graph, tf
from train_models import compare_checkpoint as command
from train_models.mtcnn_model import P_Net
from train_models.nets.architectures import ARCHITECTURES
from train_models.nets.checkpoint_weights import weights_of
from train_models.training.graph import build_training_graph
from train_models.training.net_comparison import compare_checkpoint


@pytest.fixture
def copied(shared, tmp_path):
    for file in (shared / "checkpoints/2018/PNet_landmark").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    return tmp_path / "PNet-18"


def differences(report):
    return {section.title: section.differences for section in report.sections if section.differences}


@pytest.mark.parametrize(("net", "pools"), [("PNet", [1]), ("RNet", [1]), ("ONet", [1, 2, 3])])
def test_the_2017_pooling_is_named(shared, net, pools):
    found = differences(compare_checkpoint(shared / f"checkpoints/2017/{net}_landmark"))
    assert [line.split(": 2x2 VALID in the checkpoint")[0] for line in found["Layers"]] == [
        f"pool{number}: other pooling" for number in pools
    ]


def test_a_missing_and_a_misshapen_variable_are_named(copied):
    values = checkpoints.read_variables(copied)
    del values["conv2/alphas"]
    values["conv3/biases"] = np.zeros(7, np.float32)
    with new_graph(), tf.Session() as sess:
        saver = tf.train.Saver({name: tf.Variable(value) for name, value in values.items()})
        sess.run(tf.global_variables_initializer())
        saver.save(sess, str(copied), write_meta_graph=False)
    assert differences(compare_checkpoint(copied))["Variables"] == [
        "conv2/alphas: missing from the checkpoint",
        "conv3/biases: shape (7,) in the checkpoint, (32,) in the port",
    ]


@pytest.mark.parametrize(
    ("folder", "edits"),
    [
        ("relu/RNet_landmark", ["ReLU instead of PReLU, in conv1, conv2, conv3"]),
        ("scoped/RNet", ["its variables are under the scope RNet"]),
        ("wider/RNet_landmark", ["76 landmarks instead of 5"]),
    ],
)
def test_the_report_opens_with_the_edits_and_nothing_else_differs(shared, folder, edits):
    report = compare_checkpoint(shared / "checkpoints/others" / folder)
    assert differences(report) == {"Layers": edits} and not report.agrees
    assert str(report).splitlines()[2:4] == [
        f"  - {edits[0]}",
        "Heads of the port, built as this net was trained: same (3 compared)",
    ]


def test_heads_that_the_port_cannot_match_are_reported(shared, monkeypatch):
    monkeypatch.setattr("train_models.training.net_comparison.weights_of", nudged_weights)
    found = differences(compare_checkpoint(shared / "checkpoints/others/scoped/PNet"))
    [line] = found["Heads of the port, built as this net was trained"]
    assert line.startswith("the box offsets differ by")


def nudged_weights(net, stored):
    weights = weights_of(net, stored)
    weights.variables["PNet/conv4_2/biases"] = weights.variables["PNet/conv4_2/biases"] + np.float32(1e-3)
    return weights


@pytest.mark.parametrize("suffix", [".index", ".meta", ".data-00000-of-00001"])
def test_a_truncated_file_is_rejected(copied, suffix):
    os.truncate(f"{copied}{suffix}", os.path.getsize(f"{copied}{suffix}") // 2)
    with pytest.raises(UserError, match=f"PNet-18{suffix}: is cut short"):
        compare_checkpoint(copied)


def test_the_command_reports_and_exits_by_the_verdict(shared, run_script, tmp_path):
    checkpoint = shared / "checkpoints/2017/PNet_landmark/PNet-18.meta"
    result = run_script("train_models/compare_checkpoint.py", checkpoint, "--json", tmp_path / "report.json")
    assert (result.returncode, result.stderr) == (1, "")
    assert "pool1: other pooling: 2x2 VALID in the checkpoint, 2x2 SAME in the port" in result.stdout
    assert json.loads((tmp_path / "report.json").read_text())["agrees"] is False


def save_trained(prefix, monkeypatch, names, landmarks=5):
    """A checkpoint of PNet's whole training graph, with these names for its inputs."""
    architecture = ARCHITECTURES["PNet"].resized(landmarks=landmarks)
    with monkeypatch.context() as patch, new_graph(), tf.Session() as sess:
        patch.setattr("train_models.training.graph.INPUT_NAMES", names)
        factory = functools.partial(P_Net, architecture=architecture)
        graph = build_training_graph(factory, "PNet", 12, 12, 0.001, architecture=architecture)
        sess.run(graph.init_op)
        return checkpoints.save_checkpoint(graph.saver, sess, prefix)


# Two landmarks have the shape of the box offsets, and the usual names may mean something else.
@pytest.mark.parametrize(
    ("names", "landmarks"),
    [(("x", "y", "z", "w"), 5), (("label", "input_image", "landmark_target", "bbox_target"), 2)],
)
def test_inputs_are_found_by_their_role(tmp_path, monkeypatch, names, landmarks):
    report = compare_checkpoint(save_trained(tmp_path / "PNet-1", monkeypatch, names, landmarks))
    assert differences(report) == ({} if landmarks == 5 else {"Layers": ["2 landmarks instead of 5"]})
    assert "Losses and accuracy: same (5 compared)" in str(report)


def test_a_model_folder_gives_a_report_for_each_net_that_it_has(tmp_path, monkeypatch, capsys):
    def compare():
        status = call_main(command, monkeypatch, tmp_path, "--json", "-")
        return status, json.loads(capsys.readouterr().out)

    with pytest.raises(UserError, match="has no weights for PNet"):
        compare()
    shutil.rmtree(save_model(tmp_path) / "PNet_landmark")
    shutil.rmtree(tmp_path / "RNet_landmark")
    save_trained(tmp_path / "PNet/PNet-1", monkeypatch, ("x", "y", "z", "w"))
    status, both = compare()
    assert (status, both["agrees"], [each["agrees"] for each in both["reports"]]) == (1, False, [True, False])
    # ONet was saved without its losses, and its heads are compared instead.
    heads = next(each for each in both["reports"][1]["sections"] if each["title"].startswith("Heads"))
    assert (heads["compared"], heads["differences"]) == (3, [])
    shutil.rmtree(tmp_path / "ONet_landmark")
    assert compare() == (0, both["reports"][0])


def test_without_a_meta_file_the_variables_are_compared_with_the_named_graphs(tmp_path, monkeypatch, capsys):
    prefix = save_trained(tmp_path / "net-1", monkeypatch, ("x", "y", "z", "w"))
    os.remove(f"{prefix}.meta")
    with pytest.raises(UserError, match="@2018"):
        compare_checkpoint(prefix)
    assert call_main(command, monkeypatch, f"{tmp_path}@2017") == 0
    assert "Only the variables were compared, by name and shape" in capsys.readouterr().out

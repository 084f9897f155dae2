"""Starting weights. The hub is stood in for by small files of the same layout."""

import io
import os
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

from KittiBox.encoder import resnet18, resnet_weights, torchvision_weights
from KittiBox.tensorflow_fcn import vgg_weights
from KittiBox.tensorflow_fcn.fcn8_vgg import FCN8VGG
from tensorvision.errors import UserError
from tensorvision.initial_values import initialize
from tensorvision.tf1 import new_graph, tf

RANDOM = np.random.default_rng(0)
RGB = RANDOM.uniform(0, 255, (7, 7, 3))
NORMALISED = (RGB / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    def download(repository, name, revision):
        assert len(revision) == 40
        return str(tmp_path / name)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return tmp_path / "model.safetensors"


def test_fcn8_starts_from_vgg16_npy_through_the_ordinary_initializers(tmp_path, capfd):
    layers = {"conv1_1": [normal(3, 3, 3, 64), normal(64)], "fc8": [normal(4096, 1000), normal(1000)]}
    with (tmp_path / "vgg16.npy").open("wb") as file:  # as NumPy 1 wrote it
        np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": ()})
        file.write(pickle.dumps(np.array(layers), protocol=2).replace(b"numpy._core", b"numpy.core"))
    with new_graph(), tf.Session() as sess:
        net = FCN8VGG(tmp_path / "vgg16.npy")
        net.build(tf.zeros([1, 40, 72, 3]), num_classes=3, debug=True)
        wanted = [
            v for v in tf.global_variables() if v.op.name.startswith(("conv1_1", "score_fr", "upscore2"))
        ]
        sess.run(tf.variables_initializer(wanted))
        values = sess.run({v.op.name: v for v in wanted} | {"layer": net.conv1_1})
        assert "score_fr/weight_loss:0" in [loss.name for loss in tf.get_collection("fc_wlosses")]
    np.testing.assert_array_equal(values["conv1_1/filter"], layers["conv1_1"][0])
    np.testing.assert_allclose(
        values["score_fr/weights"][0, 0, :, 2], layers["fc8"][0][:, 666:999].mean(1), atol=1e-6
    )
    np.testing.assert_allclose(values["score_fr/biases"][1], layers["fc8"][1][333:666].mean(), atol=1e-6)
    assert values["upscore2/up_filter"][1, :, 2, 2].tolist() == [0.1875, 0.5625, 0.5625, 0.1875]
    assert net.fuse_pool3.shape[3] == net.upscore32.shape[3] == 3
    assert net.pred.shape == [1, 2, 3]
    assert "[1 40 72 3]" in capfd.readouterr().err


def npy_bytes(value):
    np.save(buffer := io.BytesIO(), np.array(value))
    return buffer.getvalue()


def test_a_pickle_that_would_call_something_is_refused(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "vgg16.npy").write_bytes(npy_bytes({"conv1_1": [MakesAFolder(), normal(2)]}))
    with pytest.raises(UserError, match="only arrays are loaded"):
        vgg_weights.read_npy(tmp_path / "vgg16.npy")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<!DOCTYPE html>",
        npy_bytes({"a": [normal(900), normal(2)]})[:999],
        npy_bytes({"a": ["x", "y"]}),
        npy_bytes([1.0]),
    ],
    ids=["empty", "web page", "cut", "text", "no dict"],
)
def test_a_bad_vgg16_npy_says_how_to_get_a_good_one(tmp_path, content):
    (tmp_path / "vgg16.npy").write_bytes(content)
    with pytest.raises(UserError, match=r"not a whole vgg16\.npy.*delete it"):
        vgg_weights.read_npy(tmp_path / "vgg16.npy")


def test_torchvisions_normalisation_is_folded_into_conv1_1(hub, tmp_path):
    kernel, bias, dense = normal(64, 3, 3, 3), normal(64), normal(70, 5, 7, 7)
    save_file({"features.0.weight": kernel, "features.0.bias": bias, "pre_logits.fc1.weight": dense}, hub)
    weights = vgg_weights.VggWeights(tmp_path / "absent.npy")
    ours = np.einsum(
        "hwi,hwio->o", RGB[:3, :3, ::-1] - vgg_weights.MEAN_BGR, weights.read("conv1_1", 0, [3, 3, 3, 64])
    )
    theirs = np.einsum("hwi,oihw->o", NORMALISED[:3, :3], kernel) + bias
    np.testing.assert_allclose(ours + weights.read("conv1_1", 1, [64]), theirs, atol=1e-5)
    np.testing.assert_array_equal(weights.read("fc6", 0, [7, 7, 5, 70]), dense.transpose(2, 3, 1, 0))


def test_resnets_input_scale_and_epsilon_convert_exactly(hub, tmp_path):
    stored = {f"bn1.{name}": normal(8) for name in ("weight", "bias", "running_mean")}
    stored |= {"conv1.weight": normal(8, 3, 7, 7), "bn1.running_var": np.abs(normal(8)) / 1000}
    save_file(stored, hub)
    values = resnet_weights.pretrained_values(tmp_path, 50, {"scale1/weights": [7, 7, 3, 8]})
    ours = np.einsum("hwi,hwio->o", 255 * RGB[..., ::-1] - resnet_weights.MEAN_BGR, values["scale1/weights"])
    ours = (ours - values["scale1/moving_mean"]) / np.sqrt(values["scale1/moving_variance"] + 1e-3)
    theirs = np.einsum("hwi,oihw->o", NORMALISED, stored["conv1.weight"])
    theirs = (theirs - stored["bn1.running_mean"]) / np.sqrt(stored["bn1.running_var"] + 1e-5)
    np.testing.assert_allclose(
        ours * values["scale1/gamma"] + values["scale1/beta"],
        theirs * stored["bn1.weight"] + stored["bn1.bias"],
        rtol=1e-4,
    )


@pytest.mark.parametrize("version", [1, 2])
def test_the_users_resnet_checkpoint_comes_first(tmp_path, version):
    with pytest.raises(UserError, match=r"ResNet-L101\.ckpt is missing"):
        resnet_weights.pretrained_values(tmp_path, 101, {})
    (tmp_path / "weights/tensorflow_resnet").mkdir(parents=True)
    with new_graph(), tf.Session() as sess:
        sess.run(tf.Variable([1.0, 2.0], name="scale1/beta").initializer)
        tf.train.Saver(write_version=version).save(
            sess, str(tmp_path / "weights/tensorflow_resnet/ResNet-L50.ckpt")
        )
    assert resnet_weights.pretrained_values(tmp_path, 50, {"scale1/beta": [2]})["scale1/beta"].tolist() == [
        1,
        2,
    ]
    with pytest.raises(UserError, match="has no scale1/gamma"):
        resnet_weights.pretrained_values(tmp_path, 50, {"scale1/gamma": [2]})
    for file in tmp_path.rglob("ResNet-L50.ckpt*"):
        file.write_text("<html>" * 20)
    with pytest.raises(UserError, match="not a whole checkpoint"):
        resnet_weights.pretrained_values(tmp_path, 50, {"scale1/beta": [2]})


def test_a_bad_or_failed_download_is_one_line(hub, tmp_path, monkeypatch):
    hub.write_text("<html>Not found</html>")
    with pytest.raises(UserError, match=r"cut short.*downloaded again"):
        torchvision_weights.HubWeights("a/b", "0" * 40, tmp_path)["x"]
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    with pytest.raises(UserError, match=r"Could not download a/b.*or provide"):
        torchvision_weights.HubWeights("a/b", "0" * 40, tmp_path)["x"]


def test_resnet18_folds_torchvisions_batch_norm_and_input_scale_from_the_users_own_file(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    kernel, variance = normal(64, 3, 7, 7), RANDOM.uniform(1e-5, 1, 64).astype(np.float32)
    norm = {"weight": normal(64), "bias": normal(64), "running_mean": normal(64), "running_var": variance}
    (tmp_path / "weights").mkdir()
    tensors = {"conv1.weight": kernel} | {f"bn1.{name}": value for name, value in norm.items()}
    save_file(tensors, tmp_path / "weights/resnet18.safetensors")
    with new_graph() as graph, tf.Session() as sess:
        hypes = {"dirs": {"data_dir": tmp_path}, "load_pretrained": True}
        maps = resnet18.inference(hypes, tf.constant(RGB[None], tf.float32))
        later = {v.op.name: np.zeros(v.shape) for v in tf.global_variables() if "layer" in v.op.name}
        initialize(sess, later)
        centre = sess.run(graph.get_tensor_by_name("resnet18/Relu:0"))[0, 1, 1]
        assert {v.op.name[9:15] for v in tf.trainable_variables()} == {"layer2", "layer3", "layer4"}
    # Seven pixels get three of padding on either side, so the second output is centred on the third pixel.
    window = np.pad(NORMALISED, [(1, 0), (1, 0), (0, 0)])[:7, :7]
    normalised = (np.einsum("hwi,oihw->o", window, kernel) - norm["running_mean"]) / np.sqrt(variance + 1e-5)
    np.testing.assert_allclose(centre, np.maximum(normalised * norm["weight"] + norm["bias"], 0), atol=1e-3)
    assert {name: net.shape[3] for name, net in maps.items()} == {
        "early_feat": 128,
        "middle_feat": 256,
        "deep_feat": 512,
    }

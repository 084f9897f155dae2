"""PNet's scanner must miss no window, and give the very bits of the whole net."""

import functools
from dataclasses import replace

import numpy as np
import onnx
import pytest
from face_models import generation, picture, random_weights
from hypothesis import given
from hypothesis import strategies as st

from Detection import load_detector
from Detection.export import export_nets
from Detection.runtimes.loading import load_net
from Detection.runtimes.networks import LeanNet, normalise
from Detection.runtimes.onnx_scanner import scanner_model
from tensorvision.images import read_bgr
from train_models.nets.architectures import ARCHITECTURES, Conv, Pool
from train_models.nets.net_weights import NetWeights

PNET = ARCHITECTURES["PNet"]


def ending_in(**changes):
    return replace(PNET, trunk=(*PNET.trunk[:-1], replace(PNET.trunk[-1], **changes)))


WITH_SCANNER = {
    "2018": PNET,
    "2017": generation("PNet", "2017"),
    "narrow": PNET.resized(0.4),
    "wide, without landmarks": PNET.resized(2, landmarks=0),
    "relu": ending_in(activation="relu"),
    "leaky": ending_in(activation="leaky_relu", slope=0.2),
    "two layers": replace(PNET, trunk=(*PNET.trunk[:2], Conv("conv2", 5, 16))),
    "pointwise": replace(PNET, trunk=(*PNET.trunk, Conv("conv4", 1, 32))),
}
WITHOUT_SCANNER = {
    "tanh": ending_in(activation="tanh"),
    "padded": replace(PNET, trunk=(*PNET.trunk, Conv("conv4", 3, 16, padding="SAME"))),
    "pooled": replace(PNET, trunk=(*PNET.trunk[:-1], Pool("pool2", 3, "VALID", stride=1))),
}


@functools.cache
def net_of(name, gain=1):
    weights = random_weights((WITH_SCANNER | WITHOUT_SCANNER)[name])
    assert (scanner_model(weights) is not None) == (name in WITH_SCANNER)
    # A large gain saturates the scores, and takes the bound's linear part below its lift.
    key = f"{weights.architecture.heads[0]}/weights"
    return LeanNet(
        NetWeights(weights.architecture, {**weights.variables, key: weights.variables[key] * gain})
    )


def assert_scans_as_the_whole_net(net, image, threshold):
    maps = [each[0] for each in net.predict(normalise(image[None]))]
    cells, *heads = net.scan(image, threshold)
    for found, whole in zip(heads, maps, strict=False):
        assert np.array_equal(found, whole[tuple(cells.T)])
    faces = cells[heads[0][:, 1] > np.float32(threshold)]
    assert faces.tolist() == np.argwhere(maps[0][..., 1] > np.float32(threshold)).tolist()
    return len(faces), len(cells)


@pytest.mark.parametrize("name", WITH_SCANNER | WITHOUT_SCANNER)
@given(
    st.sampled_from([1, 10, 300]),
    st.integers(12, 60),
    st.integers(12, 60),
    st.integers(0, 99),
    st.floats(0, 1),
)
def test_a_window_just_above_the_threshold_is_found(name, gain, height, width, seed, quantile):
    net, image = net_of(name, gain), picture(height, width, seed)
    score = np.quantile(net.predict(normalise(image[None]))[0][..., 1], quantile, method="nearest")
    for threshold in (float(np.nextafter(score, np.float32(0))), 0, 1):
        assert_scans_as_the_whole_net(net, image, threshold)


@pytest.mark.parametrize("weights", ["paper", "2017", "2018"])
def test_real_weights_bound_is_tight(shared, weights):
    net = load_net(shared / "checkpoints" / weights, "PNet")
    photos = sorted((shared / "data/faces/FDDB").rglob("*.jpg"))[::30]
    counts = [assert_scans_as_the_whole_net(net, read_bgr(path)[::3, ::3], 0.6) for path in photos]
    faces, cells = np.sum(counts, axis=0)
    assert faces < cells < 1.5 * faces


def test_an_export_that_was_edited_runs_as_it_now_is(model, tmp_path):
    (path,) = export_nets(model, "onnx", tmp_path, "PNet")
    exported, image = load_net(tmp_path, "PNet"), picture()
    faces, cells = assert_scans_as_the_whole_net(exported, image, 0.6)
    assert faces < cells  # Only a scanner gives more than the faces.
    before = load_detector(tmp_path, last_net="PNet").detect(image)

    edited = onnx.load(path)
    edited.doc_string = "The same net."
    onnx.save(edited, path)
    assert np.array_equal(
        np.hstack(load_detector(tmp_path, last_net="PNet").detect(image)), np.hstack(before)
    )

    kernel = next(each for each in edited.graph.initializer if len(each.dims) == 4)
    kernel.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(kernel), kernel.name))
    onnx.save(edited, path)
    assert assert_scans_as_the_whole_net(load_net(tmp_path, "PNet"), image, 0.6)[0] != faces

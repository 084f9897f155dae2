"""The three levels of "bit for bit", for the face nets."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from face_samples import write_random_records
from recorded_face_steps import step_errors
from recorded_graphs import RECORDINGS, differences_from, read_recording

from prepare_data.sample_order import SampleOrder
from tensorvision.graph_exceptions import FACE_FIXES
from tensorvision.graphs import checkpoints
from tensorvision.graphs.structure import summary_tags
from tensorvision.tf1 import new_graph, tf
from train_models.MTCNN_config import config
from train_models.mtcnn_model import NET_FACTORIES
from train_models.nets.architectures import ARCHITECTURES, Pool
from train_models.training.graph import build_training_graph, read_batches
from train_models.training.net_comparison import compare_checkpoint
from train_models.training.offline import OfflineSamples

NETS = list(ARCHITECTURES)
RECORDED_SAMPLES = {"PNet": 38_400, "RNet": 7_680, "ONet": 7_680}


def whole_graph(net, folder, monkeypatch, factory=None):
    write_random_records(folder / net, net)
    monkeypatch.chdir(folder)
    with new_graph() as graph:
        read_batches(net, OfflineSamples.open((folder / net).relative_to(folder), net).files, SampleOrder())
        build_training_graph(factory or NET_FACTORIES[net], net, 384, RECORDED_SAMPLES[net], 0.001)
    return graph.as_graph_def()


def with_valid_pool1(net):
    first, pool, *rest = ARCHITECTURES[net].trunk
    trunk = (first, Pool(pool.name, 2, "VALID"), *rest)
    return functools.partial(NET_FACTORIES[net], architecture=replace(ARCHITECTURES[net], trunk=trunk))


@pytest.mark.parametrize("net", NETS)
def test_structure_is_the_recorded_one(tmp_path, monkeypatch, net):
    recording = read_recording(RECORDINGS / f"mtcnn/{net}_graph.json.gz")
    graph_def = whole_graph(net, tmp_path, monkeypatch)
    assert differences_from(recording, graph_def, FACE_FIXES) == []
    assert summary_tags(graph_def) == [tuple(pair) for pair in recording["summaries"]]


def test_structure_shows_a_changed_padding(tmp_path, monkeypatch):
    recording = read_recording(RECORDINGS / "mtcnn/PNet_graph.json.gz")
    graph_def = whole_graph("PNet", tmp_path, monkeypatch, with_valid_pool1("PNet"))
    assert differences_from(recording, graph_def, FACE_FIXES) == [
        "pool1/MaxPool: padding is VALID, expected SAME"
    ]


def test_structure_shows_a_changed_ohem_ratio(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CLS_OHEM_RATIO", 0.75)
    recording = read_recording(RECORDINGS / "mtcnn/PNet_graph.json.gz")
    (difference,) = differences_from(recording, whole_graph("PNet", tmp_path, monkeypatch), FACE_FIXES)
    assert difference.startswith("mul_1/y: value is 0.75")


@pytest.mark.parametrize("net", NETS)
def test_losses_have_the_bits_of_the_checkpoints_own_graph(shared, net):
    report = compare_checkpoint(shared / f"checkpoints/2018/{net}_landmark")
    assert report.agrees, str(report)
    assert [section.compared >= 4 for section in report.sections] == [True] * 4


def test_comparison_shows_a_changed_ohem_ratio(shared, monkeypatch):
    monkeypatch.setattr(config, "CLS_OHEM_RATIO", 0.75)
    report = compare_checkpoint(shared / "checkpoints/2018/PNet_landmark")
    assert [line.split(":")[0] for section in report.sections for line in section.differences] == ["cls_loss"]


@pytest.mark.parametrize("net", NETS)
def test_losses_gradients_and_steps_are_the_recorded_ones(shared, net):
    errors = step_errors(shared, net)
    assert errors["losses"] < 1e-6
    assert errors["gradients"] < 1e-5
    assert errors["steps"] < 1e-5


def test_heads_are_the_recorded_ones_on_the_kernels_that_recorded_them(shared, monkeypatch):
    # oneDNN sums in an order that depends on the CPU, which alone can use up the whole tolerance.
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        errors = list(process.map(step_errors, [shared] * len(NETS), NETS))
    assert max(error["heads"] for error in errors) < 1e-6


def test_values_show_a_changed_pool(shared):
    assert min(step_errors(shared, "RNet", with_valid_pool1("RNet")).values()) > 1e-3


def test_values_show_a_changed_ohem_ratio(shared, monkeypatch):
    monkeypatch.setattr(config, "CLS_OHEM_RATIO", 0.75)
    errors = step_errors(shared, "PNet")
    assert min(errors["losses"], errors["gradients"], errors["steps"]) > 1e-4


def test_pnet_histograms_are_the_recorded_ones(shared):
    recorded = np.load(shared / "reference/mtcnn/PNet_step.npz")
    with new_graph(), tf.Session() as sess:
        graph = build_training_graph(NET_FACTORIES["PNet"], "PNet", len(recorded["label"]), 1e8, 0.001)
        checkpoints.restore(sess, checkpoints.find_checkpoint(shared / "checkpoints/2018/PNet_landmark"))
        summaries = [op.outputs[0] for op in sess.graph.get_operations() if op.type == "HistogramSummary"]
        written = sess.run(tf.summary.merge(summaries), {graph.inputs[0]: (recorded["pixels"] - 127.5) / 128})
    wanted, found = (
        tf.Summary.FromString(data).value for data in (recorded["histograms"].tobytes(), written)
    )
    assert [value.tag for value in found] == [value.tag for value in wanted]
    for own, original in zip(found, wanted, strict=True):
        assert own.histo.num == original.histo.num
        for statistic in ("min", "max", "sum_squares"):
            assert getattr(own.histo, statistic) == pytest.approx(
                getattr(original.histo, statistic), 1e-5, 1e-6
            )

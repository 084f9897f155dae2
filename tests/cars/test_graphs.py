"""The graphs' structure: beside the recordings, and pinned without them."""

import functools

import numpy as np
import pytest
from car_helpers import SMALL, stock_hypes, training_graph
from recorded_graphs import RECORDINGS, read_recording

from KittiBox.run_comparison import structural_differences
from tensorvision import core
from tensorvision.errors import UserError
from tensorvision.graphs.structure import summary_tags
from tensorvision.tf1 import tf

RECORDED = {"kittiBox": "graph", "kittiBox_ResNet50": "graph_resnet50", "kittiBox_ResNet": "graph_resnet101"}
WIDTHS = {1: (64, 2), 2: (128, 2), 3: (256, 3), 4: (512, 3), 5: (512, 3)}
CONVOLUTIONS = {f"conv{b}_{i}": width for b, (width, count) in WIDTHS.items() for i in range(1, count + 1)}


def build(hypes):
    with training_graph(hypes) as built:
        built["session_summary_op"] = tf.summary.merge_all()
        tf.train.Saver()
        tf.global_variables_initializer()
        return tf.get_default_graph(), built


@functools.cache
def stock_graph(name):
    return build(stock_hypes(name))


def shapes(graph):
    return {v.op.name: v.shape.as_list() for v in graph.get_collection("variables")}


@pytest.mark.parametrize("name", RECORDED)
def test_the_graph_is_the_recorded_one(name):
    recording = read_recording(RECORDINGS / f"kittibox/{RECORDED[name]}.json.gz")
    graph, built = stock_graph(name)
    graph_def = graph.as_graph_def()
    assert structural_differences(recording["nodes"], graph_def) == []
    assert [list(pair) for pair in summary_tags(graph_def)] == recording["summaries"]
    assert [
        {
            "name": v.op.name,
            "shape": v.shape.as_list(),
            "dtype": v.dtype.base_dtype.name,
            "trainable": v.trainable,
        }
        for v in graph.get_collection("variables")
    ] == recording["variables"]
    for collection, names in recording["collections"].items():
        assert [item.name for item in graph.get_collection(collection)] == names, collection
    ends = recording["endpoints"]
    assert {key: tensor.name for key, tensor in built["losses"].items()} == ends["losses"]
    assert [[key, tensor.name] for key, tensor in built["eval_list"]] == ends["eval_list"]
    for key in ("train_op", "global_step", "learning_rate", "summary_op", "session_summary_op"):
        assert built[key].name.removesuffix(":0") == ends[key].removesuffix(":0")


def test_another_rezoom_offset_or_pool_padding_is_noticed(monkeypatch):
    max_pool = tf.nn.max_pool
    monkeypatch.setattr(
        tf.nn, "max_pool", lambda net, size, step, _, name: max_pool(net, size, step, "VALID", name=name)
    )
    graph, _ = build(stock_hypes(rezoom_w_coords=[-0.3, 0, 0.25]))
    found = structural_differences(
        read_recording(RECORDINGS / "kittibox/graph.json.gz")["nodes"], graph.as_graph_def()
    )
    assert "pool1: padding is VALID, expected SAME" in found
    assert any(line.startswith("decoder/rezoom_layer/rezoom/mul/x: value is -0.3") for line in found)


def test_vgg_variable_names_and_shapes():
    trained, idle, inputs = {}, {}, 3
    for layer, width in CONVOLUTIONS.items():
        trained |= {f"{layer}/filter": [3, 3, inputs, width], f"{layer}/biases": [width]}
        inputs = width
    for layer, inputs in {"score_fr": 4096, "score_pool4": 512, "score_pool3": 256}.items():
        trained[f"{layer}/weights"], idle[f"{layer}/biases"] = [1, 1, inputs, 2], [2]
    decoder = {"Overfeat/ip": [512, 500], "box_out": [500, 4], "confs_out": [500, 2]}
    decoder |= {"delta1": [2804, 128], "delta2": [128, 2], "delta_boxes": [128, 4]}
    trained |= {f"decoder/{name}": shape for name, shape in decoder.items()}
    idle |= {"fc6/weights": [7, 7, 512, 4096], "fc7/weights": [1, 1, 4096, 4096]}
    idle |= {"fc6/biases": [4096], "fc7/biases": [4096], "upscore32/up_filter": [16, 16, 2, 2]}
    idle |= {"upscore2/up_filter": [4, 4, 2, 2], "upscore4/up_filter": [4, 4, 2, 2], "Optimizer/Variable": []}
    idle |= {"Optimizer/training/beta1_power": [], "Optimizer/training/beta2_power": []}
    slots = {f"{name}/{slot}": shape for name, shape in trained.items() for slot in ("Adam", "Adam_1")}
    assert shapes(stock_graph("kittiBox")[0]) == trained | idle | slots


def test_resnet50_variable_names_and_shapes():
    found = shapes(stock_graph("kittiBox_ResNet50")[0])
    assert len(found) == 816
    assert found["scale1/weights"] == [7, 7, 3, 64]
    assert found["scale5/block1/shortcut/weights"] == [1, 1, 1024, 2048]
    assert found["scale4/block6/b/scale4/block6/b/moving_variance/biased"] == [256]
    assert found["decoder/Overfeat/ip"] == [2048, 500]


def test_summary_tags():
    expected = {f"Loss/delta_hist0_{side}" for side in "xywh"} | {
        "Evaluation/pred_boxes",
        "Evaluation/true_boxes",
    }
    layers = {name: (f"{name}/Relu", "filter", "biases") for name in CONVOLUTIONS}
    layers |= {name: (f"{name}/Relu", "weights", "biases") for name in ("fc6", "fc7")}
    layers |= {
        name: (f"{name}/BiasAdd", "weights", "biases") for name in ("score_fr", "score_pool4", "score_pool3")
    }
    layers |= {f"upscore{stride}": ("conv2d_transpose", "up_filter") for stride in (2, 4, 32)}
    for layer, (output, *variables) in layers.items():
        expected |= {f"{layer}/{output}/activations", f"{layer}/{output}/sparsity"}
        for scope, variable in zip(("summaries", "summaries_1"), variables, strict=False):
            expected |= {
                f"{layer}/{scope}/{layer}/{variable}{end}" for end in ("", "/mean", "/max", "/min", "/sttdev")
            }
    tags = [tag for tag, _ in summary_tags(stock_graph("kittiBox")[0].as_graph_def())]
    assert len(tags) == 243
    assert set(tags) == expected


def test_all_five_dropouts_keep_half():
    graph, _ = stock_graph("kittiBox")
    rates = [
        op.inputs[1] for op in graph.get_operations() if op.type == "GreaterEqual" and "dropout" in op.name
    ]
    assert [tf.get_static_value(rate) for rate in rates] == [0.5] * 5


def test_no_weights_are_in_the_graph_and_the_dict_has_the_decoders_outputs():
    graph, built = stock_graph("kittiBox")
    assert graph.as_graph_def().ByteSize() < 2_000_000
    assert built["decoded_logits"]["pred_boxes_new"].shape == [2340, 1, 4]


def test_the_validation_copy_shares_variables_and_adds_no_decay_or_summary():
    hypes = stock_hypes(**SMALL, arch={"deep_feat": "fc7"}, use_rezoom=False)
    with training_graph(hypes) as built:
        kept = ("variables", "regularization_losses", "summaries")
        before = [tf.get_collection(name) for name in kept]
        with tf.variable_scope("", reuse=True, auxiliary_name_scope=False):
            _, outputs = core.build_single_image_graph(hypes, built["modules"])
        assert [tf.get_collection(name) for name in kept] == before
    assert outputs["pred_boxes"].name.startswith("Validation/Validation/decoder/")
    assert outputs["pred_boxes"].shape == [15, 1, 4]
    assert (hypes["cnn_channels"], hypes["rnn_len"], hypes["solver"]["batch_size"]) == (4096, 1, 2)


def test_a_region_size_that_is_not_the_encoders_stride_is_named():
    with pytest.raises(UserError, match="region_size must be the encoder's stride"):
        build(stock_hypes("kittiBox_demo", region_size=16))


@pytest.mark.parametrize(("optimiser", "slots"), [("RMS", {"RMSProp", "RMSProp_1"}), ("SGD", set())])
def test_other_optimisers_without_clipping(optimiser, slots):
    graph, _ = build(stock_hypes("kittiBox_demo", solver={"opt": optimiser}, clip_norm=0, use_rezoom=False))
    assert {name.split("/")[-1] for name in shapes(graph) if name.startswith("decoder/box_out/")} == slots
    assert not any("clip_by_global_norm" in op.name for op in graph.get_operations())


def test_rezoom_learns_a_cells_own_class_and_only_for_a_hit():
    hypes = stock_hypes("kittiBox_demo", image_height=32, image_width=96, batch_size=1, classes=["A", "B"])
    with training_graph(hypes) as built, tf.Session() as sess:
        outputs, (classes, boxes, mask) = built["decoded_logits"], built["labels"]
        logits = np.log([[0.5, 0.3, 0.2]] * 3)
        feed = {classes: [[[2, 1, 0]]], boxes: [[[[0, 0, 10, 10]] * 3]], mask: [[[1, 1, 1]]]}
        feed[outputs["pred_boxes"]] = [
            [[1, 0, 10, 10]],
            [[5, 0, 10, 10]],
            [[0, 0, 10, 10]],
        ]  # the second misses
        feed |= {outputs["pred_logits"]: logits[:, None], outputs["pred_confs_deltas"]: logits}
        first, second = sess.run(
            [built["losses"][key] for key in ("confidences_loss", "delta_confs_loss")], feed
        )
    assert first == pytest.approx(-np.log([0.2, 0.3, 0.5]).mean())
    assert second == pytest.approx(-0.1 * np.log([0.2, 0.5, 0.5]).mean())

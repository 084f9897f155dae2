"""Nets that people have edited: reading them from their graphs, and computing what those graphs compute."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from face_models import random_weights, save_weights
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from Detection.runtimes.networks import LeanNet, normalise
from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.graphs.foreign import run_pure, variable_feed
from tensorvision.tf1 import new_graph, slim, tf
from train_models.mtcnn_model import build_heads, prelu
from train_models.nets.architectures import ACTIVATIONS, ARCHITECTURES, Conv, Dense, Pool
from train_models.nets.edits import describe_edits
from train_models.training.net_comparison import compare_checkpoint
from train_models.weights import find_weights, load_weights


def crops(side, count=3):
    return normalise(np.random.default_rng(0).integers(0, 256, (count, side, side, 3)))


def assert_same_heads(weights, inputs, expected):
    """Both the fast net and the training graph's layers."""
    with new_graph(), tf.Session() as sess:
        heads = build_heads(tf.constant(inputs), weights.architecture)
        checkpoints.assign_variables(sess, weights.variables)
        built = sess.run(heads)
    for actual in (built, LeanNet(weights).predict(inputs)):
        for mine, theirs in zip(actual, expected, strict=False):
            np.testing.assert_allclose(mine, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max(initial=1))


@pytest.mark.parametrize(
    ("folder", "net", "landmarks"),
    [
        *((folder, net, 5) for folder in ("relu", "scoped") for net in ARCHITECTURES),
        ("wider", "PNet", 194),
        ("wider", "RNet", 76),
        ("plates", "ONet", 4),
    ],
)
def test_peoples_nets_give_the_heads_of_their_own_graphs(shared, folder, net, landmarks):
    weights = load_weights(source := shared / "checkpoints/others" / folder, net)
    assert weights.architecture.landmarks == landmarks
    assert weights.architecture.weight_decay == (0.05 if folder == "plates" else 0.0005)
    prefix, scope = find_weights(source, net), f"{net}/" * (folder == "scoped")
    graph_def = checkpoints.read_meta_graph(prefix).graph_def
    nodes, inputs = {node.name: node for node in graph_def.node}, crops(ARCHITECTURES[net].side)
    feed = variable_feed(graph_def, checkpoints.read_variables(prefix))
    feed[nodes[f"{scope}conv1/Conv2D"].input[0] + ":0"] = inputs
    feed[f"{scope}Flatten/flatten/Reshape/shape:0"] = np.int32([len(inputs), -1])  # It holds the batch size.
    fetches = {head: f"{scope}{head}/BiasAdd" for head in ARCHITECTURES[net].heads}
    logits, *others = run_pure(graph_def, fetches, feed).values()
    assert_same_heads(weights, inputs, [softmax(logits, axis=-1), *others])


def activated(layer):
    return st.sampled_from(["prelu"] * 4 + list(ACTIVATIONS)).map(
        lambda name: replace(layer, activation=name, slope=0.125 * (name == "leaky_relu"))
    )


sizes, paddings = st.integers(1, 3), st.sampled_from(["VALID", "SAME"])
convs = st.builds(Conv, st.just(""), sizes, st.integers(3, 35), st.integers(1, 2), paddings).flatmap(
    activated
)
pools = st.builds(Pool, st.just(""), sizes, paddings, st.integers(1, 2), st.sampled_from(["max", "average"]))
denses = st.builds(Dense, st.just(""), st.integers(3, 20)).flatmap(activated)


@st.composite
def architectures(draw):
    scope = draw(st.sampled_from(["", "mine/"]))
    trunk = [draw(convs), *draw(st.lists(convs | pools, max_size=3))]
    dense = draw(st.none() | st.lists(denses, max_size=2))
    layers = [
        replace(layer, name=f"{scope}step{number}") for number, layer in enumerate(trunk + (dense or []))
    ]
    architecture = replace(
        ARCHITECTURES["PNet" if dense is None else "RNet"],
        side=draw(st.integers(19, 30)),
        trunk=tuple(layers[: len(trunk)]),
        dense=None if dense is None else tuple(layers[len(trunk) :]),
        landmarks=draw(st.sampled_from([0, 1, 2, 68])),
        weight_decay=draw(st.sampled_from([0.0, 0.001])),
        dense_weight_decay=0.0 if dense is None else draw(st.sampled_from([0.0, 0.02])),
    )
    if dense is None:
        architecture = replace(architecture, side=draw(st.integers(1, 16)))
    assume(architecture.cells_along(architecture.side) in ([1] if dense is None else range(1, 31)))
    return replace(architecture, heads=tuple(scope + head for head in architecture.heads))


@settings(max_examples=15)
@given(architectures())
def test_any_chain_is_read_back_and_runs_alike(tmp_path_factory, architecture):
    weights = random_weights(architecture)
    prefix = save_weights(weights, tmp_path_factory.mktemp("net") / f"{architecture.name}-1")
    read = load_weights(prefix, architecture.name)
    assert read.architecture == architecture and read.digest() == weights.digest()
    assert describe_edits(architecture)
    inputs = crops(architecture.side + 9 * (architecture.dense is None))
    assert_same_heads(read, inputs, LeanNet(weights).predict(inputs))


def saved(build, prefix, side=24):
    """Save what `build` makes of an image, with random values. Gives its outputs for `crops`."""
    with new_graph(), tf.Session() as sess:
        images = tf.placeholder(tf.float32, [None, *np.broadcast_to(side, 2), 3])
        outputs, random = build(images), np.random.default_rng(0)
        values = {each.op.name: random.normal(0, 0.2, each.shape) for each in tf.global_variables()}
        checkpoints.assign_variables(sess, values)
        checkpoints.save_checkpoint(tf.train.Saver(), sess, prefix)
        return sess.run(outputs, {images: crops(side)}) if np.ndim(side) == 0 else None


def with_heads(net, last_activation=None):
    net = slim.flatten(net)
    return [
        slim.fully_connected(net, 2, tf.nn.softmax, scope="cls_fc"),
        slim.fully_connected(net, 4, last_activation, scope="bbox_fc"),
    ]


def test_a_net_in_plain_tensorflow_with_its_own_spellings_is_read(tmp_path):
    def variable(*shape):
        return tf.Variable(tf.zeros(shape))

    def build(images):
        net = tf.nn.conv2d(images, variable(5, 5, 3, 6), 2, "SAME") + variable(6)
        net = tf.nn.max_pool2d(tf.maximum(0.1 * net, net), 2, 2, "VALID")
        net = tf.nn.conv2d(net, variable(3, 3, 6, 7), 1, "VALID")
        net = tf.where(net > 0, net, variable(1, 1, 7) * net)
        net = variable(9) + tf.reshape(net, [-1, 112]) @ variable(112, 9)
        net = tf.nn.relu(net) - variable() * tf.nn.relu(-net)
        net = tf.nn.dropout(net, rate=tf.placeholder_with_default(0.0, []))
        landmarks, _pose, box, logits = (net @ variable(9, width) + variable(width) for width in (6, 3, 4, 2))
        return tf.nn.softmax(logits), box, landmarks

    expected = saved(build, tmp_path / "model.ckpt")
    weights = load_weights(tmp_path, "RNet")
    assert [replace(layer, name="") for layer in weights.architecture.layers] == [
        Conv("", 5, 6, 2, "SAME", "leaky_relu", 0.1),
        Pool("", 2, "VALID"),
        Conv("", 3, 7),
        Dense("", 9, "prelu"),
    ]
    assert_same_heads(weights, crops(24), expected)
    layers, heads, *_ = compare_checkpoint(tmp_path).sections
    assert {"3 landmarks instead of 5", "dropout, which the port leaves out"} <= set(layers.differences)
    assert (heads.compared, heads.differences) == (3, [])


def batch_norm(net):
    return tf.nn.fused_batch_norm(net, tf.Variable(tf.ones(4)), tf.Variable(tf.zeros(4)))[0]


def conv(net, name, **options):
    return slim.conv2d(net, 4, options.pop("kernel", 3), scope=name, **{"activation_fn": prelu, **options})


@pytest.mark.parametrize(
    ("trunk", "cause"),
    [
        (lambda x: conv((a := conv(x, "a")) + conv(a, "b"), "c"), "at c, the input comes from a and b"),
        (
            lambda x: conv(tf.concat([conv(x, "a"), conv(x, "b")], 3), "c"),
            "at b, the input comes from no layer",
        ),
        (lambda x: conv(conv(x, "a", normalizer_fn=batch_norm), "b"), "at a, a/FusedBatchNorm"),
        (lambda x: conv(slim.separable_conv2d(conv(x, "a"), 4, 3, scope="b"), "c"), "at a, b/.*Depthwise"),
        (lambda x: conv(conv(x, "a"), "b", rate=2), "at [ab], .*(dilated|SpaceToBatch)"),
        (lambda x: conv(x, "a", kernel=(1, 3)), "at a, the kernel is 3×1"),
        (lambda x: conv(x, "a", activation_fn=lambda y: y * tf.sigmoid(y)), "at a, .* no activation that"),
        (
            lambda x: conv(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), "a"),
            "at a, the image has already passed Pad",
        ),
    ],
)
def test_a_net_that_is_no_chain_is_refused_at_its_first_misfit(tmp_path, trunk, cause):
    saved(lambda images: with_heads(trunk(images)), tmp_path / "RNet-1")
    with pytest.raises(UserError, match=f"RNet-1: its net is no chain of convolutions and pools: {cause}"):
        load_weights(tmp_path, "RNet")


def test_an_activated_head_and_an_oblong_input_are_refused(tmp_path):
    saved(lambda images: with_heads(conv(images, "a"), tf.tanh), tmp_path / "RNet-1")
    saved(lambda images: with_heads(conv(images, "a")), tmp_path / "ONet-1", side=(24, 94))
    for net, cause in {"RNet": "at bbox_fc, a head ends in a Tanh", "ONet": "the input is 94×24"}.items():
        with pytest.raises(UserError, match=cause):
            load_weights(tmp_path, net)


def test_a_nets_folder_is_found_by_its_name_unless_there_are_two(tmp_path):
    weights = random_weights(ARCHITECTURES["PNet"].resized(2, landmarks=4))
    save_weights(weights, tmp_path / "pnet_model/model.ckpt-5")
    assert load_weights(tmp_path, "PNet").digest() == weights.digest()
    assert weights.variables["conv4_3/weights"].shape == (1, 1, 64, 8)
    shutil.copytree(tmp_path / "pnet_model", tmp_path / "PNet")
    with pytest.raises(UserError, match="PNet/ and pnet_model/ hold weights for PNet"):
        load_weights(tmp_path, "PNet")

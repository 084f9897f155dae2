"""Compares a face checkpoint with the port: its variables, its graph, its losses and its summaries."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from prepare_data.samples import BACKGROUND, FACE, LANDMARK, PART
from tensorvision.errors import UserError
from tensorvision.graph_exceptions import EXPANDED_BY_TENSORFLOW, FACE_FIXES, OUTSIDE_FACE_LAYERS
from tensorvision.graphs import checkpoints
from tensorvision.graphs.comparison_report import (
    Report,
    Section,
    compare_runs,
    compare_summaries,
    compare_variables,
)
from tensorvision.graphs.export_description import largest_error
from tensorvision.graphs.foreign import Unrunnable, require_pure, run_pure, tensor_name, variable_feed
from tensorvision.graphs.structure import describe_nodes, graph_differences, summary_tags
from tensorvision.support.files import PathLike
from tensorvision.tf1 import new_graph, tf
from train_models.mtcnn_model import NET_FACTORIES
from train_models.nets.architectures import (
    ARCHITECTURES,
    PIXEL_MEAN,
    PIXEL_SCALE,
    Architecture,
    published_architecture,
)
from train_models.nets.checkpoint_weights import NoCheckpoint, has_own_graph, weights_of
from train_models.nets.edits import describe_edits
from train_models.nets.graph_reading import NetInGraph, read_net
from train_models.nets.layer_graph import LayerGraph, shape_of
from train_models.training.graph import SCALAR_TAGS, build_training_graph
from train_models.weights import find_weights, split_graph

HEADS_TOLERANCE = 1e-5  # Of a head's largest value, or of 1 if that is more.
LOSSES = "Losses and accuracy"
HEAD_NAMES = ("class logits", "box offsets", "landmarks")
_USUAL_BATCH = 384

Values = dict[str, np.ndarray]


def trial_batch(architecture: Architecture, size: int) -> list[np.ndarray]:
    """A fixed batch with every kind of sample: images, labels, box offsets and landmarks."""
    rng, side = np.random.default_rng(0), architecture.side
    return [
        (rng.integers(0, 256, (size, side, side, 3)) - PIXEL_MEAN) / PIXEL_SCALE,
        np.resize([FACE, BACKGROUND, PART, LANDMARK, BACKGROUND, BACKGROUND], size),
        rng.uniform(-0.3, 0.3, (size, 4)),
        rng.uniform(0, 1, (size, 2 * architecture.landmarks)),
    ]


def _scalars(graph_def: tf.GraphDef) -> dict[str, str]:
    """The losses and accuracy, by the tags of their summaries: the nodes' own names vary between versions."""
    return {
        node.name: node.input[1]
        for node in graph_def.node
        if node.op == "ScalarSummary" and node.name in SCALAR_TAGS and len(node.input) > 1
    }


@dataclass(frozen=True)
class _Side:
    """The checkpoint's graph or the port's, with the weights under that graph's names."""

    graph_def: tf.GraphDef
    net: NetInGraph
    stored: Values

    def heads(self, batch: list[np.ndarray]) -> Values:
        return self._run(dict(zip(HEAD_NAMES, self.net.heads, strict=False)), batch)

    def losses(self, batch: list[np.ndarray]) -> Values:
        return self._run(_scalars(self.graph_def), batch)

    def _run(self, fetches: dict[str, str], batch: list[np.ndarray]) -> Values:
        # The batch goes straight into the first layer, as the original feeds it in after the colour distortion.
        feed = variable_feed(self.graph_def, self.stored)
        feed[tensor_name(self.net.images)] = batch[0].astype(np.float32)
        for target, values in zip(
            LayerGraph(self.graph_def).targets(self.net.heads), batch[1:], strict=False
        ):
            if target is not None:
                dtype = tf.as_dtype(target.attr["dtype"].type).as_numpy_dtype
                feed[tensor_name(target.name)] = values.astype(dtype)
        # Initializers are not run here, but whoever uses the checkpoint's own graph would run them.
        initializers = [
            node
            for node in self.graph_def.node
            if node.op == "Assign" and node.name.removesuffix("/Assign") in self.stored
        ]
        require_pure(self.graph_def, [name for node in initializers for name in node.input[1:]], feed)
        return run_pure(self._without_dropout(), fetches, feed)

    def _without_dropout(self) -> tf.GraphDef:
        graph_def = tf.GraphDef(versions=self.graph_def.versions)
        for node in self.graph_def.node:
            if source := self.net.dropouts.get(node.name):
                graph_def.node.add(name=node.name, op="Identity", input=[source], attr={"T": node.attr["T"]})
            else:
                graph_def.node.append(node)
        return graph_def


def _compare_heads(own: _Side, port: _Side, batch: list[np.ndarray]) -> Section:
    title = "Heads of the port, built as this net was trained"
    try:
        expected, actual = own.heads(batch), port.heads(batch)
    except Unrunnable as refusal:
        return Section(title, 0, refusal.causes)
    errors = {name: largest_error(actual, {name: values}) for name, values in expected.items()}
    differences = [
        f"the {name} differ by {error:.2g}" for name, error in errors.items() if error > HEADS_TOLERANCE
    ]
    notes = ["detection, export and --init rebuild the net in this way"] * (not differences)
    return Section(title, len(errors), differences, notes)


def _compare_losses(own: _Side, port: _Side, batch: list[np.ndarray]) -> Section:
    losses = compare_runs(LOSSES, partial(own.losses, batch), partial(port.losses, batch))
    if losses.compared or losses.differences:
        return losses
    return replace(losses, differences=["the checkpoint's graph has none of the loss summaries"])


def _node_differences(own: tf.GraphDef, port: tf.GraphDef) -> list[str]:
    # TensorFlow 1.2 gave a convolution's node another name.
    own_nodes = json.loads(re.sub(r'/convolution(?=[/"])', "/Conv2D", json.dumps(describe_nodes(own.node))))
    exceptions = (*EXPANDED_BY_TENSORFLOW, *FACE_FIXES, OUTSIDE_FACE_LAYERS)
    return graph_differences(own_nodes, describe_nodes(port.node), exceptions)


def _without_queues(tags: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """A queue's tag holds its size, which is a setting of the run."""
    return [(tag, kind) for tag, kind in tags if "/fraction_of_" not in tag]


def _batch_size(graph_def: tf.GraphDef) -> int:
    shapes = (shape_of(node) for node in graph_def.node if node.op == "Placeholder")
    return next((shape[0] for shape in shapes if shape and shape[0] > 0), _USUAL_BATCH)


def _port_graph(architecture: Architecture, batch_size: int) -> tuple[tf.GraphDef, dict[str, list[int]]]:
    """The port's training graph for this net, and the shapes of its variables."""
    net = architecture.name
    with new_graph() as graph:
        factory = partial(NET_FACTORIES[net], architecture=architecture)
        build_training_graph(factory, net, batch_size, batch_size, 0.001, architecture=architecture)
        shapes = {variable.op.name: variable.shape.as_list() for variable in tf.global_variables()}
    return graph.as_graph_def(), shapes


def _compare_without_meta(prefix: Path, graph: str) -> Report:
    """Only the variables can be compared, with those of the published net that shares most of them."""
    stored = checkpoints.variable_shapes(prefix)
    architecture = max(
        (published_architecture(graph, net) for net in ARCHITECTURES),
        key=lambda net: len(net.variable_shapes().items() & stored.items()),
    )
    variables = compare_variables(stored, _port_graph(architecture, _USUAL_BATCH)[1])
    others = [Section(title, 0, []) for title in ("Layers", LOSSES, "Summaries")]
    return Report(f"{prefix} ({architecture.name}, graph {graph}, no .meta file)", [variables, *others])


def checkpoints_in(source: PathLike) -> list[Path]:
    """The checkpoint that detection would take for each net that `source` has, as `find_weights` gives them."""
    found, causes = [], []
    for net in ARCHITECTURES:
        try:
            found.append(find_weights(source, net))
        except NoCheckpoint as error:
            causes.append(error)
    if not found:
        raise causes[0]
    if caffe := [path for path in found if path.suffix == ".caffemodel"]:
        raise UserError(f"{caffe[0]}: is a Caffe model, and only TensorFlow's checkpoints can be compared")
    return list(dict.fromkeys(found))


def compare_checkpoint(source: PathLike) -> Report:
    """Compare a checkpoint, given as its folder, its prefix or any of its files, with the port's training graph.

    The report opens with how the net was edited, if it was. All else is compared with the port's net, edited alike.
    """
    path, graph = split_graph(source)
    prefix = checkpoints.find_checkpoint(path)
    if not has_own_graph(prefix, graph) and graph:
        return _compare_without_meta(prefix, graph)
    stored, own_def = checkpoints.read_variables(prefix), checkpoints.read_meta_graph(prefix).graph_def
    found = read_net(own_def, prefix)
    architecture, net, batch_size = found.architecture, found.architecture.name, _batch_size(own_def)
    edits = describe_edits(architecture) + ["dropout, which the port leaves out"] * bool(found.dropouts)
    port_def, built = _port_graph(architecture, batch_size)

    count = len(architecture.layers) + len(architecture.head_widths)
    sections = [Section("Layers", count, edits or _node_differences(own_def, port_def))]
    losses = Section(LOSSES, 0, [], ["they cannot be computed from these variables"])
    weights = weights_of(found, stored).variables
    if {name: value.shape for name, value in weights.items()} == architecture.variable_shapes():
        own = _Side(own_def, found, {name: stored[name] for name in found.stored_names.values()})
        port, batch = (
            _Side(port_def, read_net(port_def, prefix), weights),
            trial_batch(architecture, batch_size),
        )
        losses = _compare_losses(own, port, batch)
        if edits or not losses.compared:
            sections.append(_compare_heads(own, port, batch))
    variables = compare_variables({name: np.shape(value) for name, value in stored.items()}, built)
    summaries = compare_summaries(*(_without_queues(summary_tags(each)) for each in (own_def, port_def)))
    sections.insert(len(sections) if edits else 0, variables)
    return Report(f"{prefix} ({net}, batch {batch_size})", [*sections, losses, summaries])

"""A face checkpoint beside the port: its variables, its graph, the losses that the two give, and its summaries."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from prepare_data.samples import BACKGROUND, FACE, LANDMARK, PART
from tensorvision.errors import UserError
from tensorvision.graph_exceptions import EXPANDED_BY_TENSORFLOW, FACE_FIXES, OUTSIDE_FACE_LAYERS
from tensorvision.graphs import checkpoints
from tensorvision.graphs.comparison import (
    Report,
    Section,
    compare_summaries,
    compare_values,
    compare_variables,
)
from tensorvision.graphs.structure import describe_nodes, graph_differences, summary_tags
from tensorvision.support.files import PathLike
from tensorvision.tf1 import new_graph, session_config, tf
from train_models.mtcnn_model import NET_FACTORIES
from train_models.nets.architectures import (
    ARCHITECTURES,
    PIXEL_MEAN,
    PIXEL_SCALE,
    Architecture,
    Pool,
    architecture_of,
)
from train_models.training.graph import INPUT_NAMES, SCALAR_TAGS, build_training_graph

Values = dict[str, np.ndarray]


def trial_batch(side: int, size: int) -> list[np.ndarray]:
    """A fixed batch with every kind of sample, in the order of `INPUT_NAMES`."""
    rng = np.random.default_rng(0)
    return [
        (rng.integers(0, 256, (size, side, side, 3)) - PIXEL_MEAN) / PIXEL_SCALE,
        np.resize([FACE, BACKGROUND, PART, LANDMARK, BACKGROUND, BACKGROUND], size),
        rng.uniform(-0.3, 0.3, (size, 4)),
        rng.uniform(0, 1, (size, 10)),
    ]


def _scalars(graph: tf.Graph) -> dict[str, tf.Tensor]:
    """The losses and accuracy, by the tags of their summaries: the nodes' own names vary between versions."""
    return {
        op.name: op.inputs[1]
        for op in graph.get_operations()
        if op.type == "ScalarSummary" and op.name in SCALAR_TAGS
    }


def _evaluate(graph: tf.Graph, stored: Values, batch: list[np.ndarray]) -> Values:
    # The batch goes straight into the first layer, as the original feeds it in after the colour distortion.
    images = next(op for op in graph.get_operations() if op.type == "Conv2D").inputs[0]
    inputs = [images, *(graph.get_tensor_by_name(f"{name}:0") for name in INPUT_NAMES[1:])]
    with tf.Session(graph=graph, config=session_config()) as sess:
        checkpoints.assign_variables(sess, stored)
        return dict(sess.run(_scalars(graph), dict(zip(inputs, batch, strict=True))))


def _generation_differences(found: Architecture) -> list[str]:
    table = ARCHITECTURES[found.name]
    differences = [
        f"{own.name}: other pooling: {own} in the checkpoint, {port} in the port"
        for own, port in zip(found.trunk, table.trunk, strict=True)
        if isinstance(own, Pool) and own != port
    ]
    return differences + ["fc1: a PReLU in the checkpoint, a ReLU in the port"] * found.dense_prelu


def _compare_graphs(own: tf.GraphDef, port: tf.GraphDef, architecture: Architecture) -> Section:
    # TensorFlow 1.2 gave a convolution's node another name.
    own_nodes = json.loads(re.sub(r'/convolution(?=[/"])', "/Conv2D", json.dumps(describe_nodes(own.node))))
    port_nodes = describe_nodes(port.node)
    exceptions = (*EXPANDED_BY_TENSORFLOW, *FACE_FIXES, OUTSIDE_FACE_LAYERS)
    generation = _generation_differences(architecture)
    # What the generation already explains is not said again node by node.
    explained = tuple(line.partition(":")[0] + "/" for line in generation)
    nodes = [
        line
        for line in graph_differences(own_nodes, port_nodes, exceptions)
        if not line.startswith(explained)
    ]
    notes = [
        "this is another generation of the net; detection and --init rebuild it as it was trained"
    ] * bool(generation)
    layers = len(architecture.trunk) + bool(architecture.dense_units) + len(architecture.heads)
    return Section("Layers", layers, generation + nodes, notes)


def _without_queues(tags: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """A queue's tag holds its size, which is a setting of the run."""
    return [(tag, kind) for tag, kind in tags if "/fraction_of_" not in tag]


def _import(meta_graph: tf.MetaGraphDef, prefix: Path) -> tf.Graph:
    with new_graph() as graph:
        try:
            tf.train.import_meta_graph(meta_graph, clear_devices=True)
            for name in INPUT_NAMES:
                graph.get_operation_by_name(name)
        except (ValueError, KeyError, tf.errors.OpError) as error:
            raise UserError(f"{prefix}.meta: is not a whole MTCNN training graph: {error}") from error
    return graph


def compare_checkpoint(path: PathLike) -> Report:
    """Compare a checkpoint, given as its folder, its prefix or any of its files, with the port's training graph."""
    prefix = checkpoints.find_checkpoint(path)
    stored, meta_graph = checkpoints.read_variables(prefix), checkpoints.read_meta_graph(prefix)
    try:
        architecture = architecture_of(meta_graph.graph_def)
    except UserError as error:
        raise UserError(f"{prefix}: {error}") from error
    net, own = architecture.name, _import(meta_graph, prefix)
    batch_size = own.get_tensor_by_name("label:0").shape.as_list()[0] or 384
    with new_graph() as port:
        build_training_graph(NET_FACTORIES[net], net, batch_size, samples=batch_size, base_lr=0.001)
        built = {variable.op.name: variable.shape.as_list() for variable in tf.global_variables()}

    variables = compare_variables({name: np.shape(value) for name, value in stored.items()}, built)
    needed = ARCHITECTURES[net].variable_shapes() | architecture.variable_shapes()
    losses = Section("Losses and accuracy", 0, [], ["they cannot be computed from these variables"])
    if all(name in stored and stored[name].shape == shape for name, shape in needed.items()):
        weights, batch = {name: stored[name] for name in needed}, trial_batch(architecture.side, batch_size)
        losses = compare_values(losses.title, _evaluate(own, weights, batch), _evaluate(port, weights, batch))
        if not losses.compared:
            losses = replace(losses, differences=["the checkpoint's graph has none of the loss summaries"])
    port_def = port.as_graph_def()
    summaries = compare_summaries(
        *(_without_queues(summary_tags(graph)) for graph in (meta_graph.graph_def, port_def))
    )
    layers = _compare_graphs(meta_graph.graph_def, port_def, architecture)
    return Report(f"{prefix} ({net}, batch {batch_size})", [variables, layers, losses, summaries])

"""A face checkpoint beside the port: its variables, its graph, the losses that the two give, and its summaries."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from prepare_data.samples import BACKGROUND, FACE, LANDMARK, PART
from tensorvision.errors import UserError
from tensorvision.graph_exceptions import EXPANDED_BY_TENSORFLOW, FACE_FIXES, OUTSIDE_FACE_LAYERS
from tensorvision.graphs import checkpoints
from tensorvision.graphs.comparison import (
    Report,
    Section,
    compare_runs,
    compare_summaries,
    compare_variables,
)
from tensorvision.graphs.foreign import require_pure, run_pure, tensor_name, variable_feed
from tensorvision.graphs.structure import describe_nodes, graph_differences, summary_tags
from tensorvision.support.files import PathLike
from tensorvision.tf1 import new_graph, tf
from train_models.mtcnn_model import NET_FACTORIES
from train_models.nets.architectures import (
    ARCHITECTURES,
    PIXEL_MEAN,
    PIXEL_SCALE,
    Architecture,
    Pool,
)
from train_models.nets.graph_reading import read_net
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


def _scalars(graph_def: tf.GraphDef) -> dict[str, str]:
    """The losses and accuracy, by the tags of their summaries: the nodes' own names vary between versions."""
    return {
        node.name: node.input[1]
        for node in graph_def.node
        if node.op == "ScalarSummary" and node.name in SCALAR_TAGS and len(node.input) > 1
    }


def _evaluate(graph_def: tf.GraphDef, stored: Values, batch: list[np.ndarray]) -> Values:
    # The batch goes straight into the first layer, as the original feeds it in after the colour distortion.
    images = next(node for node in graph_def.node if node.op == "Conv2D").input[0]
    inputs = zip([images, *INPUT_NAMES[1:]], batch, strict=True)
    feed = variable_feed(graph_def, stored) | {
        tensor_name(name): part.astype(np.float32) for name, part in inputs
    }
    # Initializers are not run here, but whoever uses the checkpoint's own graph would run them.
    initializers = [
        node for node in graph_def.node if node.op == "Assign" and node.name.removesuffix("/Assign") in stored
    ]
    require_pure(graph_def, [name for node in initializers for name in node.input[1:]], feed)
    return run_pure(graph_def, _scalars(graph_def), feed)


def _generation_differences(found: Architecture) -> list[str]:
    table = ARCHITECTURES[found.name]
    differences = [
        f"{own.name}: other pooling: {own.kernel}x{own.kernel} {own.padding} in the checkpoint, "
        f"{port.kernel}x{port.kernel} {port.padding} in the port"
        for own, port in zip(found.trunk, table.trunk, strict=True)
        if isinstance(own, Pool) and own != port
    ]
    return differences + ["fc1: a PReLU in the checkpoint, a ReLU in the port"] * (
        "fc1/alphas" in found.variable_shapes()
    )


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
    layers = len(architecture.layers) + len(architecture.heads)
    return Section("Layers", layers, generation + nodes, notes)


def _without_queues(tags: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """A queue's tag holds its size, which is a setting of the run."""
    return [(tag, kind) for tag, kind in tags if "/fraction_of_" not in tag]


def _batch_size(graph_def: tf.GraphDef, prefix: Path) -> int:
    nodes = {node.name: node for node in graph_def.node}
    if missing := [name for name in INPUT_NAMES if name not in nodes]:
        raise UserError(f"{prefix}.meta: is not a whole MTCNN training graph: it has no {missing[0]}")
    sizes = [dimension.size for dimension in nodes["label"].attr["shape"].shape.dim]
    return sizes[0] if sizes and sizes[0] > 0 else 384


def compare_checkpoint(path: PathLike) -> Report:
    """Compare a checkpoint, given as its folder, its prefix or any of its files, with the port's training graph."""
    prefix = checkpoints.find_checkpoint(path)
    stored, meta_graph = checkpoints.read_variables(prefix), checkpoints.read_meta_graph(prefix)
    architecture = read_net(meta_graph.graph_def, prefix).architecture
    net, own = architecture.name, meta_graph.graph_def
    batch_size = _batch_size(own, prefix)
    with new_graph() as port:
        build_training_graph(NET_FACTORIES[net], net, batch_size, samples=batch_size, base_lr=0.001)
        built = {variable.op.name: variable.shape.as_list() for variable in tf.global_variables()}
    port_def = port.as_graph_def()

    variables = compare_variables({name: np.shape(value) for name, value in stored.items()}, built)
    needed = ARCHITECTURES[net].variable_shapes() | architecture.variable_shapes()
    losses = Section("Losses and accuracy", 0, [], ["they cannot be computed from these variables"])
    if all(name in stored and stored[name].shape == shape for name, shape in needed.items()):
        weights, batch = {name: stored[name] for name in needed}, trial_batch(architecture.side, batch_size)
        losses = compare_runs(
            losses.title, *(partial(_evaluate, each, weights, batch) for each in (own, port_def))
        )
        if not (losses.compared or losses.differences):
            losses = replace(losses, differences=["the checkpoint's graph has none of the loss summaries"])
    summaries = compare_summaries(
        *(_without_queues(summary_tags(graph)) for graph in (meta_graph.graph_def, port_def))
    )
    layers = _compare_graphs(meta_graph.graph_def, port_def, architecture)
    return Report(f"{prefix} ({net}, batch {batch_size})", [variables, layers, losses, summaries])

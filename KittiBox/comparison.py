"""A KittiBox checkpoint beside the graph that the port builds from the same hypes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from KittiBox.demonstration import drawn_batch
from tensorvision import core
from tensorvision.errors import UserError
from tensorvision.frame import plugins, runs, stored_runs
from tensorvision.graph_exceptions import CAR_FIXES, CAR_FREE_ATTRIBUTES, EXPANDED_BY_TENSORFLOW
from tensorvision.graphs.checkpoints import find_checkpoint, read_meta_graph, read_variables, variable_shapes
from tensorvision.graphs.comparison import (
    Report,
    Section,
    compare_runs,
    compare_summaries,
    compare_variables,
)
from tensorvision.graphs.foreign import run_pure, variable_feed
from tensorvision.graphs.randomness import SeededRandomOps
from tensorvision.graphs.structure import Node, describe_nodes, graph_differences, summary_tags
from tensorvision.graphs.walk import ancestors, variables_behind
from tensorvision.hypes import Hypes
from tensorvision.support.files import PathLike
from tensorvision.tf1 import new_graph, tf


def structural_differences(expected: Iterable[Node], graph_def: tf.GraphDef) -> list[str]:
    """How ``graph_def`` differs from the original's nodes, beyond the listed exceptions."""
    actual = describe_nodes(graph_def.node)
    for node in actual:
        node["attrs"] = {key: value for key, value in node["attrs"].items() if key not in CAR_FREE_ATTRIBUTES}
    return graph_differences(expected, actual, (*EXPANDED_BY_TENSORFLOW, *CAR_FIXES))


def compare_checkpoint(path: PathLike, hypes_file: PathLike | None = None) -> Report:
    """Compare variables, summary tags, the graph up to the losses, and the losses' bits on a drawn batch.

    The port's side is built from the run's hypes, or from ``hypes_file``, with the plug-ins that they name.
    The run's own copies are not executed.
    """
    prefix = find_checkpoint(path)
    hypes = _hypes_of(prefix, hypes_file)
    modules = plugins.load_modules_from_hypes(hypes) if hypes_file else _modules_of(hypes)
    stored = variable_shapes(prefix)
    report = Report(str(prefix))
    with new_graph() as graph:
        with tf.name_scope("Queues"):
            queue = modules["input"].create_queues(hypes, "train")
        tv_graph = core.build_training_graph(hypes, queue, modules)
        report.sections.append(
            compare_variables(stored, {v.op.name: v.shape.as_list() for v in tf.global_variables()})
        )
        read = {variable.op.name for variable in variables_behind(tv_graph["losses"])}
        values = read_variables(prefix, read.__contains__)
        if not Path(f"{prefix}.meta").is_file():
            report.sections.append(Section("Graph", 0, [], ["there is no .meta file to take the graph from"]))
            report.sections += [Section(title, 0, []) for title in ("Summaries", "Losses")]
            return report
        own = read_meta_graph(prefix).graph_def
        report.sections.append(compare_summaries(summary_tags(own), summary_tags(graph.as_graph_def())))
        losses = tv_graph["losses"]
        ends = [tensor.op.name for tensor in losses.values()]
        if missing := set(ends) - {node.name for node in own.node}:
            report.sections.append(
                Section("Graph", len(ends), [f"{name}: is not expected" for name in sorted(missing)])
            )
            return report
        own, port = (tf.graph_util.extract_sub_graph(each, ends) for each in (own, graph.as_graph_def()))
        comparable = report.agrees
        report.sections.append(
            Section("Graph", len(own.node), structural_differences(describe_nodes(own.node), port))
        )
        if comparable:
            feed, fetches = _drawn_feed(hypes, losses), {name: tensor.name for name, tensor in losses.items()}
            both = (
                partial(run_pure, each, fetches, variable_feed(each, values) | feed) for each in (own, port)
            )
            report.sections.append(compare_runs("Losses", *both))
    return report


def _hypes_of(prefix: Path, hypes_file: PathLike | None) -> Hypes:
    if hypes_file is not None:
        return runs.new_hypes(hypes_file)
    try:
        return stored_runs.stored_hypes(stored_runs.find_run(prefix))
    except UserError as error:
        raise UserError(f"{error}; name the checkpoint's hypes with --hypes") from error


def _modules_of(hypes: Hypes) -> plugins.Modules:
    """Today's stock plug-ins for a run's hypes. Those hypes are a stranger's, and may name any file."""
    files = {}
    for name, role in plugins.ROLES.items():
        if (file := stored_runs.stock_plugin(hypes, name)) is None:
            raise UserError(
                f"The run's model.{role.key} is not a stock plug-in; "
                "for a run with plug-ins of its own, give its hypes file with --hypes"
            )
        files[name] = file
    return plugins.load_modules(files)


def _drawn_feed(hypes: Hypes, losses: dict[str, tf.Tensor]) -> dict[str, np.ndarray]:
    """A batch, and the same colour and dropout draws for both graphs."""
    dequeue = next(op for op in ancestors(losses) if op.type == "QueueDequeueManyV2")
    feed = dict(zip(dequeue.outputs, drawn_batch(hypes), strict=True)) | SeededRandomOps(losses, 0).feed(0)
    return {tensor.name: value for tensor, value in feed.items()}

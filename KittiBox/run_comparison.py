"""A KittiBox checkpoint beside the graph that the port builds from the same hypes."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from KittiBox.demonstration import drawn_batch
from KittiBox.inputs.grid import at_size
from tensorvision import core
from tensorvision.errors import UserError
from tensorvision.graph_exceptions import CAR_FIXES, CAR_FREE_ATTRIBUTES, EXPANDED_BY_TENSORFLOW
from tensorvision.graphs.checkpoints import find_checkpoint, read_meta_graph, read_variables, variable_shapes
from tensorvision.graphs.comparison_report import (
    Report,
    Section,
    compare_runs,
    compare_summaries,
    compare_variables,
)
from tensorvision.graphs.foreign import run_pure, variable_feed
from tensorvision.graphs.randomness import SeededRandomOps
from tensorvision.graphs.structure import Node, describe_nodes, graph_differences, producer, summary_tags
from tensorvision.graphs.walk import ancestors, variables_behind
from tensorvision.hypes import Hypes
from tensorvision.runs import new_runs, plugins, stored_runs
from tensorvision.support.files import PathLike
from tensorvision.tf1 import new_graph, tf

_LOSS_COLLECTION = "total_losses"  # FastBox puts its loss there


def structural_differences(expected: Iterable[Node], graph_def: tf.GraphDef) -> list[str]:
    """How ``graph_def`` differs from the original's nodes, beyond the listed exceptions."""
    actual = describe_nodes(graph_def.node)
    for node in actual:
        node["attrs"] = {key: value for key, value in node["attrs"].items() if key not in CAR_FREE_ATTRIBUTES}
    return graph_differences(expected, actual, (*EXPANDED_BY_TENSORFLOW, *CAR_FIXES))


def compare_checkpoint(
    path: PathLike, hypes_file: PathLike | None = None, trust_code: bool = False
) -> Report:
    """Compare variables, summary tags, the graph up to the losses, and the losses' bits on a drawn batch.

    The port's side is built from the run's hypes, or from ``hypes_file``, with the plug-ins that they name.
    A run's own copy is executed only where the port has no plug-in of its name, and under the run's rule of trust.
    Of a MultiNet run, the detector's variables and loss are compared.
    """
    prefix = find_checkpoint(path)
    hypes = _hypes_of(prefix, hypes_file, trust_code)
    modules = plugins.load_modules_from_hypes(hypes) if hypes_file else _modules_of(hypes, trust_code)
    stored = variable_shapes(prefix)
    report = Report(str(prefix))
    with new_graph() as graph:
        with tf.name_scope("Queues"):
            queue = modules["input"].create_queues(hypes, "train")
        tv_graph = core.build_training_graph(hypes, queue, modules)
        if stored_runs.is_multinet(prefix.parent):
            report.sections += _compare_one_task(prefix, hypes, tv_graph)
            return report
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


def _compare_one_task(prefix: Path, hypes: Hypes, tv_graph: dict[str, Any]) -> list[Section]:
    """In a graph of several tasks, only the model's variables have the names that they have in KittiBox."""
    built = {variable.op.name: variable.shape.as_list() for variable in tv_graph["model_variables"]}
    stored = variable_shapes(prefix)
    variables = compare_variables({name: stored[name] for name in stored.keys() & built}, built)
    variables.notes.append(
        f"this is a MultiNet run: {len(stored.keys() - built)} variables of other tasks and of the optimisers "
        "are left out, and so are the nodes and summaries, which have other names there"
    )
    if variables.differences:
        return [variables]
    if not Path(f"{prefix}.meta").is_file():
        return [variables, Section("Losses", 0, [], ["there is no .meta file to take the graph from"])]

    loss = tv_graph["losses"]["loss"]  # the weight decay is that of all the tasks
    read = {variable.op.name for variable in variables_behind(loss)}
    port = tf.graph_util.extract_sub_graph(loss.graph.as_graph_def(), [loss.op.name])
    meta = read_meta_graph(prefix)
    ends = set(meta.collection_def[_LOSS_COLLECTION].node_list.value)
    for end in sorted(ends & {f"{node.name}:0" for node in meta.graph_def.node}):
        own = tf.graph_util.extract_sub_graph(meta.graph_def, [producer(end)])
        if read <= {node.name for node in own.node} and len(_sources(own)) == len(_sources(port)):
            break
    else:
        return [variables, Section("Losses", 0, ["the checkpoint's graph has no loss like the detector's"])]
    values, feed = read_variables(prefix, read.__contains__), _drawn_feed(hypes, {"loss": loss})
    own_names = dict(zip(_sources(port), _sources(own), strict=True))
    own_feed = {name.replace(producer(name), own_names[producer(name)]): feed[name] for name in feed}
    both = (
        partial(run_pure, own, {"loss": end}, variable_feed(own, values) | own_feed),
        partial(run_pure, port, {"loss": loss.name}, variable_feed(port, values) | feed),
    )
    return [variables, compare_runs("Losses", *both)]


def _sources(graph_def: tf.GraphDef) -> list[str]:
    """The nodes that give the batch and the random draws, in the order in which they were built."""
    random = [node for node in graph_def.node if node.op == "RandomUniform"]
    batches = [node for node in graph_def.node if node.op.startswith("QueueDequeueMany")]
    return [node.name for node in batches + random]


def _hypes_of(prefix: Path, hypes_file: PathLike | None, trust_code: bool) -> Hypes:
    if hypes_file is not None:
        return new_runs.new_hypes(hypes_file, trust_code=trust_code)
    try:
        run = stored_runs.find_run(prefix)
        return stored_runs.stored_hypes(run, stored_runs.files_dir_of(run))
    except UserError as error:
        raise UserError(f"{error}; name the checkpoint's hypes with --hypes") from error


def _modules_of(hypes: Hypes, trust_code: bool) -> plugins.Modules:
    """Today's stock plug-ins for a run's hypes. Those hypes are a stranger's, and may name any file."""
    files = {role: file for role in plugins.ROLES if (file := stored_runs.stock_plugin(hypes, role))}
    if len(files) == len(plugins.ROLES):
        return plugins.load_modules(files)
    run = Path(hypes["dirs"]["output_dir"])
    own = stored_runs.load_modules_from_logdir(run, stored_runs.files_dir_of(run), trust_code=trust_code)
    return own | plugins.load_modules(files)


def _drawn_feed(hypes: Hypes, losses: dict[str, tf.Tensor]) -> dict[str, np.ndarray]:
    """A batch, and the same colour and dropout draws for both graphs."""
    dequeue = next(op for op in ancestors(losses) if op.type == "QueueDequeueManyV2")
    batch = drawn_batch(at_size(hypes, *dequeue.outputs[0].shape.as_list()[1:3]))
    feed = dict(zip(dequeue.outputs, batch, strict=True)) | SeededRandomOps(losses, 0).feed(0)
    return {tensor.name: value for tensor, value in feed.items()}

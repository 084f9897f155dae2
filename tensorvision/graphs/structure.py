"""Compares two graphs node by node: names, ops, inputs and attributes."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorvision.tf1 import tf

Node = dict[str, Any]
_LONGEST_LISTED_CONSTANT = 16


# Ops that TensorFlow has since replaced by another with the same result.
RENAMED_OPS = {"Add": "AddV2", "Gather": "GatherV2", "BatchMatMul": "BatchMatMulV2"}


@dataclass(frozen=True)
class GraphException:
    """The nodes whose whole names match `nodes` may be absent, added or different.

    Unless they are `opaque`, their consumers must still depend on the same other nodes through them.
    """

    reason: str
    nodes: str
    opaque: bool = False


def _shape(shape: Any) -> list[int] | None:
    return None if shape.unknown_rank else [dimension.size for dimension in shape.dim]


def _constant(tensor: Any) -> Any:
    value = tf.make_ndarray(tensor)
    if value.dtype == object:
        return np.char.decode(value.astype(bytes), "utf-8", "replace").tolist()
    if value.size <= _LONGEST_LISTED_CONSTANT:
        return value.tolist()
    return {"shape": list(value.shape), "sha256": hashlib.sha256(value.tobytes()).hexdigest()}


_PLAIN_VALUE = {
    "s": lambda text: text.decode(errors="replace"),
    "i": int,
    "f": float,
    "b": bool,
    "type": lambda number: tf.as_dtype(number).name,
    "shape": _shape,
    "tensor": _constant,
    "func": lambda function: function.name,
}


def _attribute(value: tf.AttrValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "list":
        return [plain(item) for field, plain in _PLAIN_VALUE.items() for item in getattr(value.list, field)]
    return _PLAIN_VALUE[kind](getattr(value, kind))


def describe_nodes(nodes: Iterable[tf.NodeDef]) -> list[Node]:
    """Nodes as plain data: `name`, `op`, `inputs`, and `attrs` but for TensorFlow's private ones."""
    return [
        {
            "name": node.name,
            "op": node.op,
            "inputs": list(node.input),
            "attrs": {key: _attribute(value) for key, value in sorted(node.attr.items()) if key[0] != "_"},
        }
        for node in nodes
    ]


def producer(tensor_name: str) -> str:
    """The name of the node behind an input such as `^init` or `split:1`."""
    return tensor_name.lstrip("^").partition(":")[0]


class _Graph:
    def __init__(self, nodes: Iterable[Node], exceptions: Sequence[GraphException]) -> None:
        self.nodes = {node["name"]: node for node in nodes}
        self.excepted = {
            name: exception
            for exception in exceptions
            for name in self.nodes
            if re.fullmatch(exception.nodes, name)
        }

    def is_opaque(self, tensor_name: str) -> bool:
        exception = self.excepted.get(producer(tensor_name))
        return exception is not None and exception.opaque

    def sources(self, tensor_name: str) -> set[str]:
        """The nearest tensors, from this one backwards, whose nodes are not excepted."""
        found, seen, waiting = set(), set(), [tensor_name]
        while waiting:
            name = waiting.pop()
            if producer(name) not in self.excepted:
                found.add(name)
            elif name not in seen:
                seen.add(name)
                waiting += self.nodes[producer(name)]["inputs"]
        return found


def _same_inputs(expected: _Graph, actual: _Graph, name: str) -> bool:
    wanted, found = (
        [tensor for tensor in graph.nodes[name]["inputs"] if not graph.is_opaque(tensor)]
        for graph in (expected, actual)
    )
    return len(wanted) == len(found) and all(
        one == other or expected.sources(one) <= actual.sources(other)
        if expected.sources(one)
        else not actual.sources(other)
        for one, other in zip(wanted, found, strict=True)
    )


def _attribute_differences(wanted: Mapping[str, Any], found: Mapping[str, Any]) -> Iterable[str]:
    # An attribute on one side only was added to the op since, or stripped as a default. JSON equates NaNs.
    for key in sorted(wanted.keys() & found.keys()):
        if wanted[key] != found[key] and json.dumps(wanted[key]) != json.dumps(found[key]):
            yield f"{key} is {found[key]}, expected {wanted[key]}"


def graph_differences(
    expected_nodes: Iterable[Node], actual_nodes: Iterable[Node], exceptions: Sequence[GraphException]
) -> list[str]:
    """One line for each difference that `exceptions` does not allow."""
    expected, actual = _Graph(expected_nodes, exceptions), _Graph(actual_nodes, exceptions)
    differences = []
    for name, wanted in expected.nodes.items():
        found = actual.nodes.get(name)
        if name in expected.excepted:
            continue
        if found is None:
            differences.append(f"{name}: is missing")
        elif RENAMED_OPS.get(wanted["op"], wanted["op"]) != RENAMED_OPS.get(found["op"], found["op"]):
            differences.append(f"{name}: is a {found['op']}, expected a {wanted['op']}")
        else:
            if not _same_inputs(expected, actual, name):
                differences.append(f"{name}: takes {found['inputs']}, expected {wanted['inputs']}")
            differences += (
                f"{name}: {line}" for line in _attribute_differences(wanted["attrs"], found["attrs"])
            )
    added = (name for name in actual.nodes if name not in expected.nodes and name not in actual.excepted)
    return differences + [f"{name}: is not expected" for name in added]


def summary_tags(graph_def: tf.GraphDef) -> list[tuple[str, str]]:
    """The tag and kind (`scalar`, `histogram` or `image`) of each summary op, in order."""
    nodes = {node.name: node for node in graph_def.node}
    kinds = {"ScalarSummary": "scalar", "HistogramSummary": "histogram", "ImageSummary": "image"}
    tags = (
        (nodes.get(node.input[0]), kinds[node.op])
        for node in graph_def.node
        if node.op in kinds and node.input
    )
    return [(_constant(tag.attr["value"].tensor), kind) for tag, kind in tags if tag and tag.op == "Const"]

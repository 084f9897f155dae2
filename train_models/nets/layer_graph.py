"""Finds the layers in a checkpoint's graph, and the nodes between them. Nothing in it is run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from tensorvision.graphs.structure import producer
from tensorvision.tf1 import tf

POOL_KINDS = {"MaxPool": "max", "AvgPool": "average"}
SUMS = ("BiasAdd", "Add", "AddV2")
_PRODUCTS = ("Conv2D", "MatMul")
_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_GRADIENTS = re.compile(r"(^|/)gradients(_\d+)?/")


class LayerGraph:
    """`layers` are the convolutions, dense layers and pools of a GraphDef, in the order in which they were built."""

    def __init__(self, graph_def: tf.GraphDef) -> None:
        self._nodes = {node.name: node for node in graph_def.node if not _GRADIENTS.search(node.name)}
        self.dropouts: dict[str, str] = {}  # The output and the input of each that a reader has passed over.
        self._consumers = defaultdict(list)
        for node in self._nodes.values():
            for source in self.inputs(node):
                self._consumers[source.name].append(node)
        # A net may be built several times on the same variables. The first copy counts.
        first_uses: dict[str, tf.NodeDef] = {}
        for node in self._nodes.values():
            if node.op in _PRODUCTS and (kernel := self.kernel(node)):
                first_uses.setdefault(kernel.name, node)
        used = {node.name for node in self.ancestors(first_uses.values())}
        products = {node.name for node in first_uses.values()}
        self.layers = [
            node
            for node in self._nodes.values()
            if node.name in products or (node.op in POOL_KINDS and node.name in used)
        ]

    def inputs(self, node: tf.NodeDef) -> list[tf.NodeDef]:
        names = (producer(name) for name in node.input if not name.startswith("^"))
        return [self._nodes[name] for name in names if name in self._nodes]

    def consumers(self, node: tf.NodeDef) -> list[tf.NodeDef]:
        return self._consumers[node.name]

    def ancestors(self, nodes: Iterable[tf.NodeDef], stop_at: Iterable[tf.NodeDef] = ()) -> list[tf.NodeDef]:
        """These nodes and those that they are computed from, as far back as `stop_at`, in the graph's order."""
        ends, found, waiting = {node.name for node in stop_at}, set(), list(nodes)
        while waiting:
            node = waiting.pop()
            if node.name not in found:
                found.add(node.name)
                waiting += [] if node.name in ends else self.inputs(node)
        return [node for name, node in self._nodes.items() if name in found]

    def descendants(self, node: tf.NodeDef) -> set[str]:
        """The names of the nodes that are computed from this one."""
        found: set[str] = set()
        waiting = [node]
        while waiting:
            new = [each for each in self.consumers(waiting.pop()) if each.name not in found]
            found.update(each.name for each in new)
            waiting += new
        return found

    def targets(self, heads: Sequence[str]) -> list[tf.NodeDef | None]:
        """For each head, the placeholder that its loss compares it with, if there is one.

        The class head comes first, since the other losses take the labels too.
        """
        nodes = [self._nodes[head] for head in heads]
        after = [self.descendants(node) for node in nodes]
        taken, targets = {node.name for node in self.ancestors(nodes)}, []
        for own in after:
            loss = own.difference(*(other for other in after if other is not own))
            inputs = self.ancestors(self._nodes[name] for name in loss)
            new = [node for node in inputs if node.op == "Placeholder" and node.name not in taken]
            taken.update(node.name for node in new)
            targets.append(new[0] if new else None)
        return targets

    def variable(self, node: tf.NodeDef) -> tf.NodeDef | None:
        """The variable that a node is, or reads."""
        if node.op in ("Identity", "ReadVariableOp"):
            node = next(iter(self.inputs(node)), node)
        return node if node.op in _VARIABLES else None

    def variables(self, nodes: Iterable[tf.NodeDef]) -> list[tf.NodeDef]:
        return [node for node in nodes if node.op in _VARIABLES]

    def kernel(self, product: tf.NodeDef) -> tf.NodeDef | None:
        inputs = self.inputs(product)
        return self.variable(inputs[1]) if len(inputs) == 2 else None

    def biased(self, product: tf.NodeDef) -> tuple[tf.NodeDef, tf.NodeDef | None]:
        """The node that adds a layer's biases, and their variable; or else the layer itself and None."""
        for node in self.consumers(product):
            if node.op in SUMS and (
                biases := next(filter(None, map(self.variable, self.inputs(node))), None)
            ):
                return node, biases
        return product, None

    def weight_decay(self, product: tf.NodeDef) -> float:
        """The factor of the L2 loss on a layer's weights."""
        kernel = self.kernel(product)
        factors = (
            constant(factor)
            for loss in self._nodes.values()
            if loss.op == "L2Loss" and any(self.variable(source) is kernel for source in self.inputs(loss))
            for scaled in self.consumers(loss)
            for factor in self.inputs(scaled)
            if scaled.op == "Mul" and factor.op == "Const"
        )
        return as_typed(next(factors, 0.0))


def constant(node: tf.NodeDef) -> np.ndarray:
    return np.asarray(tf.make_ndarray(node.attr["value"].tensor))


def as_typed(value: float | np.ndarray) -> float:
    """A float32 as its author wrote it: 0.0005, not 0.00050000002."""
    return float(f"{np.ravel(value)[0]:.6g}")


def shape_of(node: tf.NodeDef) -> tuple[int, ...]:
    """The shape of a variable or of a node's output, with -1 for a free axis; empty if the graph does not say."""
    if "shape" in node.attr:
        return tuple(axis.size for axis in node.attr["shape"].shape.dim)
    shapes = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else ()
    return tuple(axis.size for axis in shapes[0].dim) if shapes else ()

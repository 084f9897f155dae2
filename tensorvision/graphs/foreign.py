"""Runs a part of an untrusted graph. A graph can write files, so only plain arithmetic is ever run."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tensorvision.graphs.structure import producer
from tensorvision.graphs.tf_errors import op_cause
from tensorvision.tf1 import new_graph, on_cpu, session_config, tf

# Ops whose results follow from their inputs, and that touch nothing else. There are no loops and no function calls.
_PURE_OP_NAMES = """
Abs Add AddN AddV2 AdjustContrastv2 AdjustHue AdjustSaturation All Any ArgMax ArgMin Assert AvgPool BatchMatMul
BatchMatMulV2 BatchToSpaceND BiasAdd BroadcastTo Cast Ceil ClipByValue Concat ConcatV2 Const Conv2D Conv2DBackpropInput
Cumsum DepthToSpace DepthwiseConv2dNative Div DivNoNan Elu Equal Exp ExpandDims Fill Floor FloorDiv FloorMod
FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 Gather GatherNd GatherV2 Greater GreaterEqual HSVToRGB Identity
IsFinite IsNan L2Loss LeakyRelu Less LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr MatMul Max MaxPool
Maximum Mean Merge Min Minimum Mul Neg NoOp NotEqual OneHot OnesLike Pack Pad PadV2 Placeholder PlaceholderWithDefault
Pow Prod RGBToHSV RandomStandardNormal RandomUniform Range Rank RealDiv Reciprocal RefSwitch Relu Relu6 Reshape
ResizeBilinear ResizeNearestNeighbor ReverseV2 Round Rsqrt Select SelectV2 Selu Shape Sigmoid Sign Size Slice Softmax
SoftmaxCrossEntropyWithLogits Softplus SpaceToBatchND SpaceToDepth SparseSoftmaxCrossEntropyWithLogits Split SplitV
Sqrt Square SquaredDifference Squeeze StopGradient StridedSlice Sub Sum Switch Tanh Tile TopKV2 Transpose
TruncatedNormal Unpack Where ZerosLike
"""
PURE_OPS = frozenset(_PURE_OP_NAMES.split())


class Unrunnable(Exception):
    """The graph was not run. `causes` say why, a line each."""

    def __init__(self, causes: list[str]) -> None:
        super().__init__("; ".join(causes))
        self.causes = causes


def variable_feed(graph_def: tf.GraphDef, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A feed that stands in for a graph's variables, so that none of its initializers has to run."""
    feed = {}
    for node in graph_def.node:
        reads = node.op == "ReadVariableOp" and node.input
        name = (
            producer(node.input[0]) if reads else node.name if node.op in ("Variable", "VariableV2") else ""
        )
        if name in values:
            feed[f"{node.name}:0"] = values[name]
    return feed


def tensor_name(name: str) -> str:
    """An input's name with the `:0` that a GraphDef leaves out."""
    return name if ":" in name or name.startswith("^") else f"{name}:0"


def _needed_nodes(graph_def: tf.GraphDef, fetches: Iterable[str], fed: Iterable[str]) -> list[tf.NodeDef]:
    nodes, fed = {node.name: node for node in graph_def.node}, set(fed)
    needed: dict[str, tf.NodeDef] = {}
    waiting = list(fetches)
    while waiting:
        name = tensor_name(waiting.pop())
        if name not in fed and producer(name) not in needed:
            if producer(name) not in nodes:
                raise Unrunnable([f"{producer(name)}: is missing from the checkpoint's graph"])
            needed[producer(name)] = nodes[producer(name)]
            waiting += nodes[producer(name)].input
    return list(needed.values())


def require_pure(graph_def: tf.GraphDef, fetches: Iterable[str], fed: Iterable[str]) -> list[tf.NodeDef]:
    """The nodes that `fetches` need, given the tensors `fed`; `Unrunnable` unless all are plain arithmetic."""
    needed = _needed_nodes(graph_def, fetches, fed)
    if impure := [node for node in needed if node.op not in PURE_OPS]:
        raise Unrunnable(
            [
                f"{node.name}: is a {node.op}, which is not plain arithmetic, so nothing was run"
                for node in impure
            ]
        )
    return needed


@on_cpu()
def run_pure(
    graph_def: tf.GraphDef, fetches: Mapping[str, str], feed: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """Compute the tensors that `fetches` name, in a new graph that holds only the nodes that they need."""
    part, stand_ins = tf.GraphDef(), {name: f"fed_value_{number}:0" for number, name in enumerate(feed)}
    part.versions.CopyFrom(graph_def.versions)

    def in_part(name: str) -> str:
        return stand_ins.get(tensor_name(name), tensor_name(name))

    for name, stand_in in stand_ins.items():
        placeholder = part.node.add(name=producer(stand_in), op="Placeholder")
        placeholder.attr["dtype"].type = tf.as_dtype(np.asarray(feed[name]).dtype).as_datatype_enum
    for node in require_pure(graph_def, fetches.values(), feed):
        attributes = {key: value for key, value in node.attr.items() if not key.startswith("_")}
        part.node.add(
            name=node.name, op=node.op.removeprefix("Ref"), input=map(in_part, node.input), attr=attributes
        )
    with new_graph(), tf.Session(config=session_config(threads=1)) as sess:
        try:
            tf.import_graph_def(part, name="")
            wanted = {key: in_part(name) for key, name in fetches.items()}
            return dict(sess.run(wanted, {in_part(name): value for name, value in feed.items()}))
        except (ValueError, tf.errors.OpError) as error:
            raise Unrunnable([f"the graph does not run on the trial batch: {op_cause(error)}"]) from error

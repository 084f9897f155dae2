"""Reads a net's whole `Architecture` from its checkpoint's graph, whatever its layers are called."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.tf1 import tf
from train_models.nets.activation_reading import ACTIVATION_OPS, read_activation
from train_models.nets.architectures import ARCHITECTURES, Architecture, Conv, Dense, Pool
from train_models.nets.layer_graph import POOL_KINDS, LayerGraph, shape_of

_LARGEST_SIDE = 512
_RESHAPING = ("Pad", "PadV2", "MirrorPad", "SpaceToBatchND", "SpaceToDepth", "Transpose", "ResizeBilinear")


@dataclass(frozen=True)
class NetInGraph:
    """A net, and where its parts are in the graph that it was read from.

    Attributes:
        stored_names: The checkpoint's name for each of `variable_shapes()`. Biases that it lacks are left out.
        images: The tensor that enters the first layer.
        heads: The tensors of the class logits, the box offsets, and the landmarks if there are any.
        dropouts: The last node of each dropout, with the node that enters it.
    """

    architecture: Architecture
    stored_names: dict[str, str]
    images: str
    heads: tuple[str, ...]
    dropouts: dict[str, str]


def read_net(graph_def: tf.GraphDef, prefix: Path) -> NetInGraph:
    """The net in the graph of the checkpoint `prefix`, or a `UserError` that names the first unsupported layer."""
    try:
        return _Reader(LayerGraph(graph_def)).read(prefix)
    except UserError as error:
        raise UserError(f"{prefix}: {error}") from error


def net_named_in(text: str) -> str | None:
    """The net in a name such as "PNet-30" or "my_o_net", if there is one."""
    match = re.search("(?<![a-z])([pro])[_-]?net", text, re.IGNORECASE)
    return f"{match[1].upper()}Net" if match else None


class _Reader:
    def __init__(self, graph: LayerGraph) -> None:
        self.graph = graph
        self.stored_names: dict[str, str] = {}
        self.names: dict[str, str] = {}
        for number, node in enumerate(graph.layers, 1):
            name = (graph.kernel(node) or node).name.rpartition("/")[0]
            self.names[node.name] = name if name and name not in self.names.values() else f"layer{number}"

    def misfit(self, node: tf.NodeDef, cause: object) -> UserError:
        return UserError(
            f"its net is no chain of convolutions and pools: at {self.names[node.name]}, {cause}"
        )

    def read(self, prefix: Path) -> NetInGraph:
        graph = self.graph
        below = {each.name for each in graph.ancestors(graph.inputs(node)[0] for node in graph.layers)}
        chain = [node for node in graph.layers if node.name in below]
        ends = [node for node in graph.layers if node.name not in below]
        if not chain or chain[0].op == "MatMul":
            raise UserError("its graph is not a PNet, an RNet or an ONet: it has no convolutions")
        self.check_input(chain[0])
        layers = [self.layer(node, after) for node, after in zip(chain, [*chain[1:], ends[0]], strict=True)]
        heads = self.heads(ends, chain[-1], layers[-1])
        trunk = tuple(layer for layer in layers if not isinstance(layer, Dense))
        dense = tuple(layer for layer in layers if isinstance(layer, Dense))
        is_convolutional = heads[0].op == "Conv2D"
        names = [self.names[head.name] for head in heads]
        if len(names) == 2:
            scope, slash, _ = names[0].rpartition("/")
            names.append(scope + slash + ARCHITECTURES["PNet" if is_convolutional else "RNet"].heads[2])
        decay = {node.op: graph.weight_decay(node) for node in reversed([*chain, *heads])}
        architecture = Architecture(
            "",
            0,
            trunk,
            (names[0], names[1], names[2]),
            None if is_convolutional else dense,
            landmarks=self.width(heads[2]) // 2 if heads[2:] else 0,
            weight_decay=decay.get("Conv2D", 0.0),
            dense_weight_decay=decay.get("MatMul", 0.0),
        )
        architecture = _named(replace(architecture, side=self.side(chain[0], architecture)), prefix)
        self.check_shapes(architecture, [*chain, *heads])
        outputs = tuple(graph.biased(head)[0].name for head in heads)
        return NetInGraph(architecture, self.stored_names, chain[0].input[0], outputs, graph.dropouts)

    def kernel_shape(self, node: tf.NodeDef) -> tuple[int, ...]:
        return shape_of(self.graph.kernel(node))

    def width(self, node: tf.NodeDef) -> int:
        return self.kernel_shape(node)[-1]

    def check_input(self, first: tf.NodeDef) -> None:
        before = self.graph.ancestors(self.graph.inputs(first)[:1])
        for node in [*self.graph.variables(before), *(each for each in before if each.op in _RESHAPING)]:
            raise self.misfit(first, f"the image has already passed {node.name}")

    def layer(self, node: tf.NodeDef, after: tf.NodeDef) -> Conv | Pool | Dense:
        name = self.names[node.name]
        activation, slope = self.activation(node, after)
        if node.op in POOL_KINDS:
            if activation != "linear":
                raise self.misfit(node, "an activation follows a pool")
            kernel = self.square(node, "window", node.attr["ksize"].list.i[1:3])
            stride, padding = self.steps(node)
            return Pool(name, kernel, padding, stride, POOL_KINDS[node.op])
        self.note_variables(node)
        if node.op == "MatMul":
            return Dense(name, self.width(node), activation, slope)
        kernel = self.square(node, "kernel", self.kernel_shape(node)[:2])
        return Conv(name, kernel, self.width(node), *self.steps(node), activation, slope)

    def activation(self, node: tf.NodeDef, after: tf.NodeDef) -> tuple[str, float]:
        graph, source = self.graph, self.graph.inputs(after)[0]
        feeding = [each.name for each in graph.ancestors([source], graph.layers) if each.name in self.names]
        if feeding != [node.name]:
            taken = " and ".join(self.names[name] for name in feeding) or "no layer"
            raise self.misfit(after, f"the input comes from {taken}, not from {self.names[node.name]} alone")
        try:
            activation, slope, alphas = read_activation(graph, graph.biased(node)[0], source)
        except UserError as error:
            raise self.misfit(node, error) from error
        if alphas:
            self.stored_names[f"{self.names[node.name]}/alphas"] = alphas
        return activation, slope

    def note_variables(self, node: tf.NodeDef) -> None:
        variables = {"weights": self.graph.kernel(node), "biases": self.graph.biased(node)[1]}
        for kind, variable in variables.items():
            if variable is not None:
                self.stored_names[f"{self.names[node.name]}/{kind}"] = variable.name
        if any(node.attr[key].b for key in ("transpose_a", "transpose_b") if key in node.attr):
            raise self.misfit(node, "the product is transposed")

    def square(self, node: tf.NodeDef, what: str, sides: tuple[int, ...]) -> int:
        if sides[0] != sides[1]:
            raise self.misfit(node, f"the {what} is {sides[1]}×{sides[0]}, not square")
        return sides[0]

    def steps(self, node: tf.NodeDef) -> tuple[int, str]:
        attributes = dict(node.attr)
        padding = attributes["padding"].s.decode()
        if "data_format" in attributes and attributes["data_format"].s != b"NHWC":
            raise self.misfit(node, "the channels come first")
        if "dilations" in attributes and set(attributes["dilations"].list.i) != {1}:
            raise self.misfit(node, "the convolution is dilated")
        if padding not in ("SAME", "VALID"):
            raise self.misfit(node, f"the padding is {padding}")
        return self.square(node, "stride", attributes["strides"].list.i[1:3]), padding

    def heads(self, ends: list[tf.NodeDef], last: tf.NodeDef, layer: Conv | Pool | Dense) -> list[tf.NodeDef]:
        """The class, box and landmark heads. Heads for other things, such as the pose, are left out."""
        waiting = sorted(ends, key=lambda node: "landmark" in self.names[node.name].lower())
        heads = []
        for width, what in ((2, "face and background"), (4, "the box")):
            head = next((node for node in waiting if self.width(node) == width), None)
            if head is None:
                found = ", ".join(f"{self.names[node.name]} has {self.width(node)}" for node in ends)
                raise UserError(f"its net has no head with {width} outputs for {what}: {found}")
            waiting.remove(head)
            heads.append(head)
        named = [node for node in waiting if "landmark" in self.names[node.name].lower()]
        points = named or [node for node in waiting if self.width(node) % 2 == 0]
        if points[1:]:
            raise self.misfit(
                points[1], f"a second head may hold the landmarks, beside {self.names[points[0].name]}"
            )
        heads += points
        for head in heads:
            if self.layer(last, head) != layer:
                raise self.misfit(head, "the input has another activation than that of the other heads")
            if head.op == "Conv2D" and self.steps(head)[0] != 1:
                raise self.misfit(head, "a head has a stride")
            for node in self.graph.consumers(self.graph.biased(head)[0]):
                if node.op in ACTIVATION_OPS:
                    raise self.misfit(head, f"a head ends in a {node.op}")
            self.note_variables(head)
        return heads

    def side(self, first: tf.NodeDef, architecture: Architecture) -> int:
        before = self.graph.ancestors(self.graph.inputs(first)[:1])
        shapes = [shape[1:3] for node in reversed(before) if len(shape := shape_of(node)) == 4]
        sides = next((shape for shape in shapes if min(shape) > 0), None)
        if sides and (architecture.dense is not None or set(map(architecture.cells_along, sides)) == {1}):
            return self.square(first, "input", sides)
        # The graph takes whole images, so the side is that of the window which gives one cell.
        fitting = [side for side in range(1, _LARGEST_SIDE) if architecture.cells_along(side) == 1]
        if architecture.dense is not None or not fitting:
            raise self.misfit(first, "the graph does not say how large the input is")
        return fitting[-1]

    def check_shapes(self, architecture: Architecture, nodes: list[tf.NodeDef]) -> None:
        shapes = architecture.variable_shapes()
        for node in nodes:
            needed = shapes.get(f"{self.names[node.name]}/weights")
            if node.op not in POOL_KINDS and self.kernel_shape(node) != needed:
                raise self.misfit(node, f"the weights have the shape {self.kernel_shape(node)}, not {needed}")


def _named(architecture: Architecture, prefix: Path) -> Architecture:
    """Which stage the net is: by its variables if they are the usual ones, else by its file's name or its size."""
    possible = list(ARCHITECTURES)[architecture.dense is not None :]
    shapes = architecture.variable_shapes().items()
    usual = [name for name in possible if ARCHITECTURES[name].variable_shapes().items() <= shapes]
    called = map(net_named_in, (prefix.name, architecture.scope, prefix.parent.name))
    nearest = min(possible, key=lambda name: abs(ARCHITECTURES[name].side - architecture.side))
    name = next(name for name in (*usual, *called, nearest) if name is not None and name in possible)
    return replace(architecture, name=name, landmark_weight=ARCHITECTURES[name].landmark_weight)

"""A face net as an ONNX model, in standard ops, arranged so that ONNX Runtime runs it fast.

Its convolutions work on blocks of channels, and other ops take a slow way round unless they know that layout. PRelu
does not, so it is spelt in ops that do. No weight is changed, and PNet rounds as the training graph does, since
among its thousands of candidates some have nearly equal scores, and must keep their order.
"""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from train_models.nets.architectures import Conv, Dense, Pool
from train_models.nets.exported_nets import INPUT, OUTPUTS
from train_models.nets.net_weights import NetWeights

_OPSET, _IR_VERSION = 17, 8
_BLOCK = 16
_PLAIN_ACTIVATIONS = {"relu": "Relu", "elu": "Elu", "selu": "Selu", "tanh": "Tanh", "sigmoid": "Sigmoid"}

Parameters = tuple[np.ndarray, ...]  # A layer's weights and biases.


def net_model(weights: NetWeights) -> onnx.ModelProto:
    """From normalised N×H×W×3 BGR to the heads, as the training graph gives them. Untrained landmarks are left out."""
    architecture, graph = weights.architecture, _Graph(weights)
    side = None if architecture.name == "PNet" else architecture.side
    net, waiting = INPUT, list(architecture.trunk)
    while waiting:
        layer = waiting.pop(0)
        if isinstance(layer, Pool):
            net = graph.pool(net, layer)
        elif layer.activation == "prelu":
            after = waiting[0] if waiting else None
            pool = after if isinstance(after, Pool) and after.kind == "max" else None
            net, waiting = graph.prelu_convolution(net, layer, pool), waiting[bool(pool) :]
        else:
            net = graph.activation(graph.convolution(net, layer, *graph.parameters(layer.name)), layer)
    if side:
        net = graph.add("Flatten", net)
        graph.flattened_cells = architecture.cells_along(side) ** 2
    for dense in architecture.dense or ():
        net = graph.activation(graph.dense(net, *graph.parameters(dense.name)), dense)

    widths = list(architecture.head_widths.values())[: 2 + weights.has_landmarks]
    heads = list(map(graph.parameters, architecture.heads[: len(widths)]))
    (graph.dense_heads if side else graph.map_heads)(net, heads)

    cells = [] if side else ["rows", "columns"]
    source = _port(INPUT, ["batch", side or "height", side or "width", 3])
    results = [_port(name, ["batch", *cells, width]) for name, width in zip(OUTPUTS, widths, strict=False)]
    return helper.make_model(
        helper.make_graph(graph.nodes, architecture.name, [source], results, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )


def _port(name: str, shape: list[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def _padded(values: np.ndarray, axis: int, length: int) -> np.ndarray:
    margins = [(0, 0)] * values.ndim
    margins[axis] = (0, length - values.shape[axis])
    return np.pad(values, margins)


def _joined(heads: list[Parameters]) -> list[np.ndarray]:
    return [np.concatenate(part, axis=-1) for part in zip(*heads, strict=True)]


def _window(layer: Conv | Pool) -> dict[str, Any]:
    padding = {"auto_pad": "SAME_UPPER"} if layer.padding == "SAME" and layer.kernel > 1 else {}
    return {"kernel_shape": [layer.kernel] * 2, "strides": [layer.stride] * 2, **padding}


class _Graph:
    """Nodes in the making. `channels` are those of the latest layer, with any that only fill up its last block."""

    def __init__(self, weights: NetWeights) -> None:
        self.variables, self.rounds_alike = weights.variables, weights.architecture.name == "PNet"
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.channels, self.flattened_cells = 3, 1

    def add(self, op: str, *inputs: Any, outputs: Any = None, **attributes: Any) -> str:
        """Add a node, whose inputs are tensors' names or constants. Returns its first output."""
        name = f"{op}_{len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(np.asarray(each)) for each in inputs]
        self.nodes.append(helper.make_node(op, names, outputs or [name], name, **attributes))
        return str(self.nodes[-1].output[0])

    def _constant(self, value: np.ndarray) -> str:
        name = f"constant_{len(self.constants)}"
        typed = value.astype(np.float32 if value.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(typed, name))
        return name

    def parameters(self, name: str) -> Parameters:
        return self.variables[f"{name}/weights"], self.variables[f"{name}/biases"]

    def kernel(self, weights: np.ndarray) -> np.ndarray:
        return _padded(weights, 2, self.channels).transpose(3, 2, 0, 1)

    def channels_first(self, net: str) -> str:
        return self.add("Transpose", net, perm=[0, 3, 1, 2]) if net == INPUT else net

    def convolution(self, net: str, layer: Conv, weights: np.ndarray, biases: np.ndarray) -> str:
        kernel, window = self.kernel(weights), _window(layer)
        if self.channels < _BLOCK and layer.padding == "VALID":
            # A few channels go side by side in the rows of one. That is faster, and sums in TensorFlow's order.
            pixels = net if net == INPUT else self.add("Transpose", net, perm=[0, 2, 3, 1])
            net = self.add("Unsqueeze", self.add("Reshape", pixels, [0, 0, -1]), [1])
            kernel = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), 1, layer.kernel, -1)
            window = {key: [rows, columns * self.channels] for key, (rows, columns) in window.items()}
        self.channels = -(-len(biases) // _BLOCK) * _BLOCK
        filled = (_padded(each, 0, self.channels) for each in (kernel, biases))
        return self.add("Conv", self.channels_first(net), *filled, **window)

    def dense(self, net: str, weights: np.ndarray, biases: np.ndarray) -> str:
        by_cell = _padded(weights.reshape(self.flattened_cells, -1, len(biases)), 1, self.channels)
        self.channels, self.flattened_cells = len(biases), 1
        matrix = by_cell.swapaxes(0, 1).reshape(-1, len(biases))
        return self.add("Gemm", net, matrix, biases)

    def dense_heads(self, net: str, heads: list[Parameters]) -> None:
        logits = self._split(self.dense(net, *_joined(heads)), heads, ["logits", *OUTPUTS[1:]])[0]
        self.add("Softmax", logits, axis=1, outputs=OUTPUTS[:1])

    def map_heads(self, net: str, heads: list[Parameters]) -> None:
        """A softmax over two channels is slow, so a class gets 1 / (1 + exp(the other's logit - its own))."""
        weights, biases = _joined(heads)
        joined = self.add("Conv", net, self.kernel(weights), biases)
        logits, *others = self._split(joined, heads, ["logits", "offset_maps", "landmark_maps"])
        against = self.add("Sub", self.add("Gather", logits, [1, 0], axis=1), logits)
        classes = self.add("Reciprocal", self.add("Add", self.add("Exp", against), 1.0))
        for maps, name in zip([classes, *others], OUTPUTS, strict=False):
            self.add("Transpose", maps, perm=[0, 2, 3, 1], outputs=[name])

    def _split(self, net: str, heads: list[Parameters], names: list[str]) -> list[str]:
        self.add("Split", net, [len(biases) for _, biases in heads], axis=1, outputs=names[: len(heads)])
        return names[: len(heads)]

    def pool(self, net: str, layer: Pool | None) -> str:
        if layer is None:
            return net
        return self.add(
            "MaxPool" if layer.kind == "max" else "AveragePool", self.channels_first(net), **_window(layer)
        )

    def scaled(self, net: str, factors: np.ndarray) -> str:
        return self.add(
            "Conv", net, _padded(factors, 0, self.channels).reshape(-1, 1, 1, 1), group=self.channels
        )

    def activation(self, net: str, layer: Conv | Dense) -> str:
        match layer.activation:
            case "linear":
                return net
            case "prelu":
                return self.add("PRelu", net, self.variables[f"{layer.name}/alphas"])
            case "leaky_relu":
                return self.add("LeakyRelu", net, alpha=float(layer.slope))
            case "relu6":
                return self.add("Clip", net, 0.0, 6.0)
        return self.add(_PLAIN_ACTIVATIONS[layer.activation], net)

    def prelu_convolution(self, net: str, layer: Conv, pool: Pool | None) -> str:
        """A convolution, its PReLU and the max pool after it, if there is one."""
        slopes = self.variables[f"{layer.name}/alphas"]
        if pool and layer.channels < _BLOCK and layer.channels + (slopes < 0).sum() <= _BLOCK:
            return self._narrow_prelu(net, layer, pool, slopes)
        net = self.convolution(net, layer, *self.parameters(layer.name))
        if (
            slopes >= 0
        ).all():  # What never falls can wait until after the pool, where there are fewer values.
            net, pool = self.pool(net, pool), None
        below_zero = self.add("Relu", self.scaled(net, -np.ones(layer.channels)))
        # The first form takes one more pass over the values.
        rest, factors = (self.add("Relu", net), -slopes) if self.rounds_alike else (net, 1 - slopes)
        return self.pool(self.add("Add", self.scaled(below_zero, factors), rest), pool)

    def _narrow_prelu(self, net: str, layer: Conv, pool: Pool, slopes: np.ndarray) -> str:
        """After the pool, max(x, slope * x), or min for a slope above 1. Below 0, a spare channel pools -x."""
        falling, partners = np.flatnonzero(slopes < 0), np.arange(layer.channels)
        partners[falling] = layer.channels + np.arange(len(falling))
        doubled = (np.concatenate([each, -each[..., falling]], -1) for each in self.parameters(layer.name))
        net = self.pool(self.convolution(net, layer, *doubled), pool)
        self.channels = layer.channels
        gentle, steep = (
            each.reshape(-1, 1, 1) for each in (np.abs(np.minimum(slopes, 1)), np.maximum(slopes, 1))
        )
        sloped = self.add("Mul", self.add("Gather", net, partners, axis=1), gentle)
        net = self.add("Max", self.add("Slice", net, [0], [layer.channels], [1]), sloped)
        return self.add("Min", net, self.add("Mul", net, steep)) if (steep > 1).any() else net

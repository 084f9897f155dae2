"""The face nets' layers in standard ONNX ops, arranged so that ONNX Runtime runs them fast.

Its convolutions keep channels in blocks of 16, and an op that does not support that layout costs two reorderings. PRelu
is such an op, so it is built from others. No weight is changed. PNet rounds as the training graph does, since among its
thousands of candidates some have nearly equal scores, and must keep their order.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from train_models.nets.architectures import Conv, Dense, Pool
from train_models.nets.exported_nets import INPUT, OUTPUTS
from train_models.nets.net_weights import NetWeights

_OPSET, _IR_VERSION = 17, 8
BLOCK = 16
_PLAIN_ACTIVATIONS = {"relu": "Relu", "elu": "Elu", "selu": "Selu", "tanh": "Tanh", "sigmoid": "Sigmoid"}

Parameters = tuple[np.ndarray, ...]  # A layer's weights and biases.


def port(name: str, shape: list[int | str], dtype: str = "float32") -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def padded(values: np.ndarray, axis: int, length: int) -> np.ndarray:
    margins = [(0, 0)] * values.ndim
    margins[axis] = (0, length - values.shape[axis])
    return np.pad(values, margins)


def _joined(heads: list[Parameters]) -> list[np.ndarray]:
    return [np.concatenate(part, axis=-1) for part in zip(*heads, strict=True)]


def _window(layer: Conv | Pool) -> dict[str, Any]:
    padding = {"auto_pad": "SAME_UPPER"} if layer.padding == "SAME" and layer.kernel > 1 else {}
    return {"kernel_shape": [layer.kernel] * 2, "strides": [layer.stride] * 2, **padding}


class Graph:
    """Builds an ONNX graph. `channels` is the width of the latest layer, padded to whole blocks.

    A `portable` graph uses slightly slower ops where OpenCV 4 cannot infer a dynamic shape.
    """

    def __init__(self, weights: NetWeights, portable: bool = True) -> None:
        self.portable = portable
        self.name, self.variables = weights.architecture.name, weights.variables
        self.rounds_as_trained = self.name == "PNet"
        self.side = None if self.name == "PNet" else weights.architecture.side
        self._head_names = weights.architecture.heads[: 2 + weights.has_landmarks]
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.channels, self.flattened_cells = 3, 1

    def add(self, op: str, *inputs: Any, outputs: Any = None, **attributes: Any) -> str:
        """Add a node, whose inputs are tensors' names or constants. Returns its first output."""
        name = f"{op}_{len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(np.asarray(each)) for each in inputs]
        self.nodes.append(helper.make_node(op, names, outputs or [name], name, **attributes))
        return str(self.nodes[-1].output[0])

    def model(self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        return helper.make_model(
            helper.make_graph(self.nodes, self.name, inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
        )

    def _constant(self, value: np.ndarray) -> str:
        name = f"constant_{len(self.constants)}"
        typed = value.astype(np.float32 if value.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(typed, name))
        return name

    def parameters(self, name: str) -> Parameters:
        return self.variables[f"{name}/weights"], self.variables[f"{name}/biases"]

    def heads(self) -> list[Parameters]:
        """Each head's weights and biases. Untrained landmarks are left out."""
        return list(map(self.parameters, self._head_names))

    def kernel(self, weights: np.ndarray) -> np.ndarray:
        return padded(weights, 2, self.channels).transpose(3, 2, 0, 1)

    def channels_first(self, net: str) -> str:
        return self.add("Transpose", net, perm=[0, 3, 1, 2]) if net == INPUT else net

    def trunk(self, net: str, layers: Sequence[Conv | Pool]) -> str:
        waiting = list(layers)
        while waiting:
            layer = waiting.pop(0)
            if isinstance(layer, Pool):
                net = self.pool(net, layer)
            elif layer.activation == "prelu":
                after = waiting[0] if waiting else None
                pool = after if isinstance(after, Pool) and after.kind == "max" else None
                net, waiting = self.prelu_convolution(net, layer, pool), waiting[bool(pool) :]
            else:
                net = self.activation(self.convolution(net, layer, *self.parameters(layer.name)), layer)
        return net

    def convolution(self, net: str, layer: Conv, weights: np.ndarray, biases: np.ndarray) -> str:
        kernel, window = self.kernel(weights), _window(layer)
        if self.channels < BLOCK and layer.padding == "VALID":
            # With few channels, H×W×C is taken as one channel of H×WC. That is faster, and sums in TensorFlow's order.
            net = self._as_one_channel(net)
            kernel = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), 1, layer.kernel, -1)
            window = {key: [rows, columns * self.channels] for key, (rows, columns) in window.items()}
        self.channels = -(-len(biases) // BLOCK) * BLOCK
        filled = (padded(each, 0, self.channels) for each in (kernel, biases))
        return self.add("Conv", self.channels_first(net), *filled, **window)

    def _as_one_channel(self, net: str) -> str:
        if net == INPUT and self.side:
            return self.add("Reshape", net, [0, 1, self.side, -1])
        pixels = net if net == INPUT else self.add("Transpose", net, perm=[0, 2, 3, 1])
        if self.portable:
            return self.add("Transpose", self.add("Reshape", pixels, [0, 0, 1, -1]), perm=[0, 2, 1, 3])
        return self.add("Unsqueeze", self.add("Reshape", pixels, [0, 0, -1]), [1])

    def dense(self, net: str, weights: np.ndarray, biases: np.ndarray) -> str:
        by_cell = padded(weights.reshape(self.flattened_cells, -1, len(biases)), 1, self.channels)
        self.channels, self.flattened_cells = len(biases), 1
        matrix = by_cell.swapaxes(0, 1).reshape(-1, len(biases))
        return self.add("Gemm", net, matrix, biases)

    def dense_heads(self, net: str) -> None:
        heads = self.heads()
        logits = self._split(self.dense(net, *_joined(heads)), heads, ["logits", *OUTPUTS[1:]])[0]
        self.add("Softmax", logits, axis=1, outputs=OUTPUTS[:1])

    def map_heads(self, net: str) -> None:
        """A softmax over two channels is slow, so a class gets 1 / (1 + exp(the other's logit - its own))."""
        heads = self.heads()
        weights, biases = _joined(heads)
        joined = self.add("Conv", net, self.kernel(weights), biases)
        logits, *others = self._split(joined, heads, ["logits", "offset_maps", "landmark_maps"])
        against = self.add("Sub", self.add("Gather", logits, [1, 0], axis=1), logits)
        classes = self.add("Reciprocal", self.add("Add", self.add("Exp", against), 1.0))
        for maps, name in zip([classes, *others], OUTPUTS, strict=False):
            self.add("Transpose", maps, perm=[0, 2, 3, 1], outputs=[name])

    def head_ports(self, *axes: int | str) -> list[onnx.ValueInfoProto]:
        return [
            port(name, [*axes, len(biases)]) for name, (_, biases) in zip(OUTPUTS, self.heads(), strict=False)
        ]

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
            "Conv", net, padded(factors, 0, self.channels).reshape(-1, 1, 1, 1), group=self.channels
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
        if pool and layer.channels < BLOCK and layer.channels + (slopes < 0).sum() <= BLOCK:
            return self._narrow_prelu(net, layer, pool, slopes)
        net = self.convolution(net, layer, *self.parameters(layer.name))
        # Without negative slopes a PReLU commutes with the max pool, after which there are fewer values.
        if (slopes >= 0).all():
            net, pool = self.pool(net, pool), None
        below_zero = self.add("Relu", self.scaled(net, -np.ones(layer.channels)))
        # The first form takes one more pass over the values.
        rest, factors = (self.add("Relu", net), -slopes) if self.rounds_as_trained else (net, 1 - slopes)
        return self.pool(self.add("Add", self.scaled(below_zero, factors), rest), pool)

    def _narrow_prelu(self, net: str, layer: Conv, pool: Pool, slopes: np.ndarray) -> str:
        """The PReLU after its pool, channel by channel. A negative slope needs max(-x), which a spare channel pools."""
        falling = np.flatnonzero(slopes < 0)
        doubled = (np.concatenate([each, -each[..., falling]], -1) for each in self.parameters(layer.name))
        net = self.pool(self.convolution(net, layer, *doubled), pool)
        planes = [f"{net}_{channel}" for channel in range(self.channels)]
        self.add("Split", net, axis=1, outputs=planes)
        self.channels, spares = layer.channels, iter(planes[layer.channels :])
        activated = []
        for plane, slope in zip(planes, slopes.tolist(), strict=False):
            if slope < 0 or self.portable:
                sloped = self.add("Mul", next(spares) if slope < 0 else plane, abs(slope))
                activated.append(self.add("Min" if slope > 1 else "Max", plane, sloped))
            else:
                activated.append(self.add("LeakyRelu", plane, alpha=slope))
        return self.add("Concat", *activated, axis=1)

"""Identifies the activation between two layers by its results on test values, as graphs spell one in many ways."""

import re
from collections.abc import Callable

import numpy as np

from tensorvision.errors import UserError
from tensorvision.tf1 import tf
from train_models.nets.layer_graph import SUMS, LayerGraph, as_typed, constant

_PROBE = np.array([-1, -40, -7, -2.5, -0.3, 0, 0.4, 1, 3, 7, 40])
_TRIAL_SLOPE = 0.37
_DROPOUT = re.compile(r"^(.*/)?dropout[^/]*/", re.IGNORECASE)


def _elu(values: np.ndarray, factor: float = 1.0) -> np.ndarray:
    return np.where(values > 0, values, factor * np.expm1(values))


# By TensorFlow's name for the op. In lower case, that is the activation's name too.
_FIXED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Relu": lambda values: np.maximum(values, 0),
    "Relu6": lambda values: np.clip(values, 0, 6),
    "Elu": _elu,
    "Selu": lambda values: 1.05070098 * _elu(values, 1.67326324),
    "Tanh": np.tanh,
    "Sigmoid": lambda values: 1 / (1 + np.exp(-values)),
}
ACTIVATION_OPS = (*_FIXED, "LeakyRelu", "Maximum")
_ARITHMETIC: dict[str, Callable[..., np.ndarray]] = {
    **_FIXED,
    **dict.fromkeys(SUMS, np.add),
    **dict.fromkeys(("Select", "SelectV2"), np.where),
    "Sub": np.subtract,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "Neg": np.negative,
    "Abs": np.abs,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "ZerosLike": np.zeros_like,
}
_SAME_VALUES = ("Identity", "Reshape", "Squeeze", "ReadVariableOp")


def read_activation(graph: LayerGraph, start: tf.NodeDef, end: tf.NodeDef) -> tuple[str, float, str | None]:
    """The activation from `start` to `end`: its name, a leaky ReLU's slope, and a PReLU's variable.

    Dropout is skipped, since it acts only in training.
    """
    known, learnt = {start.name: _PROBE}, []

    def compute(node: tf.NodeDef) -> np.ndarray:
        inputs = graph.inputs(node)
        if graph.variables([node]):
            learnt.append(node.name)
            return np.array(_TRIAL_SLOPE)
        if node.op == "Const" and np.unique(constant(node)).size == 1:
            return constant(node).ravel()[:1]
        if dropout := _DROPOUT.match(node.name):
            between = graph.ancestors([node], [start])
            source = [each for each in between if _enters(graph, each, dropout[0], start)][-1]
            graph.dropouts[node.name] = source.name
            return value(source)
        if node.op in _SAME_VALUES:
            return value(inputs[0])
        if node.op == "LeakyRelu":
            return _leaky(value(inputs[0]), node.attr["alpha"].f if "alpha" in node.attr else 0.2)
        if node.op not in _ARITHMETIC:
            raise UserError(f"{node.name} is a {node.op}")
        return _ARITHMETIC[node.op](*map(value, inputs))

    def value(node: tf.NodeDef) -> np.ndarray:
        if node.name not in known:
            known[node.name] = compute(node)
        return known[node.name]

    values = value(end)
    slope = as_typed(-values)
    if learnt:
        candidates = {"prelu": _leaky(_PROBE, _TRIAL_SLOPE)} if len(learnt) == 1 else {}
    else:
        fixed = {op.lower(): function(_PROBE) for op, function in _FIXED.items()}
        candidates = {"linear": _PROBE, **fixed, "leaky_relu": _leaky(_PROBE, slope)}
    for name, expected in candidates.items():
        if np.allclose(values, expected, rtol=1e-5, atol=1e-7):
            return name, slope if name == "leaky_relu" else 0.0, next(iter(learnt), None)
    raise UserError(f"{end.name} is no activation that the port knows")


def _leaky(values: np.ndarray, slope: float) -> np.ndarray:
    return np.where(values > 0, values, slope * values)


def _enters(graph: LayerGraph, node: tf.NodeDef, scope: str, start: tf.NodeDef) -> bool:
    """Whether a node outside `scope` brings the values of `start` into it."""
    return (
        not node.name.startswith(scope)
        and any(consumer.name.startswith(scope) for consumer in graph.consumers(node))
        and any(each is start for each in graph.ancestors([node], [start]))
    )

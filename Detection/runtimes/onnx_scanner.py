"""PNet as a scanner: an ONNX model that gives its heads only for the windows that may score above a threshold.

About one window in a hundred does. The last layer and the heads are therefore replaced, for all windows, by a
quicker upper bound on the score. They run, exactly as in the whole net, only where the bound is high enough.
"""

from dataclasses import replace

import numpy as np
import onnx

from Detection.runtimes.onnx_layers import BLOCK, Graph, padded, port
from train_models.nets.architectures import PIXEL_MEAN, PIXEL_SCALE, Conv
from train_models.nets.exported_nets import CELLS, INPUT, PIXELS, THRESHOLD
from train_models.nets.net_weights import NetWeights

# Added to the bound's linear term so that a ReLU leaves it unchanged. If it is too small, the bound is only looser.
_LIFT = 64.0
_SCORE_MARGIN, _LOGIT_MARGIN = 1e-5, 1e-2  # The bound and the net round differently.


def scanner_model(weights: NetWeights) -> onnx.ModelProto | None:
    """From 1×H×W×3 uint8 BGR and a threshold to the 2×K rows and columns of some cells, and their 1×1×K×n heads.

    The first cell is a dummy, and the others include every cell above the threshold.
    None for a net whose last layer has no such bound.
    """
    *earlier, last = weights.architecture.trunk
    if not (earlier and isinstance(first := earlier[0], Conv) and isinstance(last, Conv)):
        return None
    if (last.stride, last.padding) != (1, "VALID") or last.activation not in ("prelu", "relu", "leaky_relu"):
        return None
    graph = Graph(weights, portable=False)
    # The scale is a power of two, so the first layer takes it over without any rounding.
    kernel = f"{first.name}/weights"
    graph.variables = {**weights.variables, kernel: weights.variables[kernel] / PIXEL_SCALE}
    graph.add("Sub", graph.add("Cast", PIXELS, to=onnx.TensorProto.FLOAT), PIXEL_MEAN, outputs=[INPUT])
    features, channels = graph.trunk(INPUT, earlier), graph.channels

    promising = graph.add("Greater", _logit_bound(graph, features, last), _least_logit(graph))
    # A convolution takes no empty input, so the dummy cell is put first.
    graph.add("Pad", graph.add("NonZero", promising), [0, 1, 0, 0], outputs=[CELLS])

    graph.channels = channels
    graph.map_heads(graph.trunk(_patches(graph, features, last.kernel), [replace(last, stride=last.kernel)]))
    return graph.model(
        [port(PIXELS, [1, "height", "width", 3], "uint8"), port(THRESHOLD, [])],
        [port(CELLS, [2, "count"], "int64"), *graph.head_ports(1, 1, "count")],
    )


def _least_logit(graph: Graph) -> str:
    score = graph.add("Mul", THRESHOLD, 1 - _SCORE_MARGIN)
    odds = graph.add("Div", score, graph.add("Sub", 1.0, score))
    return graph.add("Sub", graph.add("Log", odds), _LOGIT_MARGIN)


def _logit_bound(graph: Graph, features: str, last: Conv) -> str:
    """An upper bound on each cell's face logit.

    With x as the last layer's sums, that logit is `linear·x + rectified·relu(x) + offset`. The first term is a
    convolution too, and becomes one more channel. If the last block is full, a channel that can only lower the
    logit makes room for it: the one that is likely to matter least.
    """
    kernel, biases = graph.parameters(last.name)
    slopes = graph.variables[f"{last.name}/alphas"] if last.activation == "prelu" else last.slope
    logit_weights, offset = (np.diff(each).ravel() for each in graph.heads()[0])
    linear, rectified = logit_weights * slopes, logit_weights * (1 - slopes)
    kept = np.ones(last.channels, bool)
    if last.channels % BLOCK == 0 and (rectified <= 0).any():
        influence = -rectified * np.linalg.norm(kernel.reshape(-1, last.channels), axis=0)
        kept[np.where(rectified <= 0, influence, np.inf).argmin()] = False
    kernel = np.concatenate([kernel[..., kept], kernel @ linear[:, None]], axis=-1)
    biases = np.append(biases[kept], biases @ linear + _LIFT)
    sums = graph.convolution(features, last, kernel, biases)
    terms = graph.add("Transpose", graph.add("Relu", sums), perm=[0, 2, 3, 1])
    factors = padded(np.append(rectified[kept], 1)[None], 1, graph.channels)
    logits = graph.add("Gemm", factors, graph.add("Flatten", terms, axis=3), offset - _LIFT, transB=1)
    return graph.add("Reshape", logits, graph.add("Shape", terms, start=1, end=3))


def _patches(graph: Graph, features: str, side: int) -> str:
    """The last layer's input patch for each candidate cell, side by side in one strip."""
    pixels = graph.add("Transpose", features, perm=[0, 2, 3, 1])
    corners = graph.add("Reshape", graph.add("Transpose", CELLS), [1, -1, 1, 2])
    steps = np.indices((side, side)).transpose(1, 2, 0)[:, None]
    patches = graph.add("GatherND", graph.add("Squeeze", pixels, [0]), graph.add("Add", corners, steps))
    strip = graph.add("Reshape", patches, [1, side, -1, graph.channels])
    return graph.add("Transpose", strip, perm=[0, 3, 1, 2])

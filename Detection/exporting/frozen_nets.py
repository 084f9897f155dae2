"""The face nets as frozen models, ready for `tensorvision.graphs.export`."""

import numpy as np

from Detection.exporting.inference_graph import build_features, linear
from Detection.runtimes.networks import normalise
from Detection.runtimes.onnx_graph import net_model
from tensorvision.graphs.checkpoints import assign_variables
from tensorvision.graphs.export_description import FrozenModel, Port, Sample
from tensorvision.tf1 import new_graph, on_cpu, session_config, tf
from train_models.mtcnn_model import build_heads
from train_models.nets.architectures import PIXEL_MEAN, PIXEL_SCALE
from train_models.nets.detector_settings import DetectorSettings
from train_models.nets.exported_nets import INPUT, OUTPUTS, describe_net
from train_models.nets.net_weights import NetWeights

MEANINGS = (
    "The probabilities of background and of a face",
    "What to add to the window's x1, y1, x2, y2, in its widths and heights; width = x2 - x1 + 1",
    "x, y of each landmark, in the order of the labels; x = x1 + width * value - 1. "
    "A face's five are the left eye, right eye, nose, left and right mouth corner",
)
PREPROCESSING = {
    "layout": "NHWC",
    "channels": "BGR",
    "subtract": PIXEL_MEAN,
    "divide": PIXEL_SCALE,
    "resize": "bilinear",
}


@on_cpu()
def freeze_net(
    weights: NetWeights, for_opencv: bool = False, settings: DetectorSettings | None = None
) -> FrozenModel:
    """One net with a free batch size, and for PNet a free image size. An untrained landmark head is left out.

    `for_opencv` spells the heads in ops that OpenCV 4's reader of .pb files gets right too.
    """
    architecture, variables = weights.architecture, weights.variables
    side = None if architecture.name == "PNet" else architecture.side
    names = list(OUTPUTS)[: 3 if weights.has_landmarks else 2]
    outputs = []
    with tf.Graph().as_default() as graph:
        features = build_features(tf.placeholder(tf.float32, [None, side, side, 3], INPUT), weights)
        for name, head, meaning in zip(names, architecture.heads, MEANINGS, strict=False):
            output = _head(
                features, variables[f"{head}/weights"], variables[f"{head}/biases"], name, for_opencv
            )
            outputs.append(Port(name, tuple(output.shape.as_list()), meaning))

    conventions = {
        "net": architecture.name,
        "preprocessing": PREPROCESSING,
        **describe_net(architecture, settings or DetectorSettings()),
    }
    if side is None:
        conventions["windows"] = (
            f"The output at row r, column c is of the {architecture.side}×{architecture.side} window "
            f"at x = {architecture.stride}c, y = {architecture.stride}r"
        )
    source = Port(INPUT, (None, side, side, 3), "(pixel - 127.5) / 128, in BGR order")
    samples, onnx = _samples(weights, side, names), net_model(weights).SerializeToString()
    return FrozenModel(graph.as_graph_def(), source, outputs, samples, conventions, onnx)


def _head(
    features: tf.Tensor, weights: np.ndarray, biases: np.ndarray, name: str, for_opencv: bool
) -> tf.Tensor:
    if name != "cls_prob":
        outputs = linear(features, weights, biases)
        # OpenCV drops an Identity, and the name with it.
        return tf.multiply(outputs, 1.0, name) if for_opencv else tf.identity(outputs, name)
    if for_opencv and features.shape.rank == 4:
        # OpenCV takes a map's softmax along the width, and cannot divide a constant. A sigmoid rounds otherwise.
        against = linear(features, weights[..., ::-1] - weights, biases[::-1] - biases)
        return tf.realdiv(against * 0.0 + 1.0, tf.exp(against) + 1.0, name)
    return tf.nn.softmax(linear(features, weights, biases), name=name)


def _samples(weights: NetWeights, side: int | None, names: list[str]) -> list[Sample]:
    """Inputs of several shapes, and what the training graph's layers make of them."""
    margins = [(1, 0, 0), (5, 0, 0)] if side else [(1, 0, 0), (1, 25, 52), (2, 38, 19)]
    least = weights.architecture.side
    shapes = np.add(margins, (0, least, least))
    random = np.random.default_rng(0)
    batches = [normalise(random.integers(0, 256, (*shape, 3))) for shape in shapes]
    with new_graph(), tf.Session(config=session_config()) as sess:
        inputs = tf.placeholder(tf.float32, [None, side, side, 3])
        heads = dict(zip(names, build_heads(inputs, weights.architecture), strict=False))
        assign_variables(sess, weights.variables)
        return [Sample.record(lambda values: sess.run(heads, {inputs: values}), batch) for batch in batches]

"""Face nets with seeded random weights, saved as the training saves them, and pictures that excite them."""

from dataclasses import replace

import cv2
import numpy as np

from tensorvision.graphs.checkpoints import assign_variables, save_checkpoint
from tensorvision.tf1 import new_graph, tf
from train_models.mtcnn_model import build_heads
from train_models.nets.architectures import ARCHITECTURES, Conv, Pool
from train_models.nets.net_weights import NetWeights


def generation(net, name):
    """The architecture of "2018", of "2017", or of the version "between" them."""
    table = ARCHITECTURES[net]
    if name == "2017":
        trunk = tuple(
            layer
            if isinstance(layer, Conv)
            else Pool(layer.name, 3 if (net, layer.name) == ("RNet", "pool2") else 2, "VALID")
            for layer in table.trunk
        )
        return replace(table, trunk=trunk)
    return table.with_dense_prelu() if name == "between" else table


def random_weights(architecture, landmarks=True):
    """Weights that see a face in a fair share of windows. Their PReLUs have every kind of slope."""
    random = np.random.default_rng(architecture.side)
    variables = {}
    for name, shape in architecture.variable_shapes().items():
        if name.endswith("alphas"):
            value = np.linspace(0 if name.startswith("conv2") else -0.6, 1.2, shape[0])
        else:
            value = random.normal(0, 0.05 if len(shape) == 1 else np.prod(shape[:-1]) ** -0.5, shape)
        variables[name] = value.astype(np.float32)
    classes, boxes, points = architecture.heads
    variables[f"{boxes}/weights"] *= 0.05
    if architecture.landmarks:
        variables[f"{points}/weights"] *= 0.05
        face = np.float32([0.3, 0.4, 0.7, 0.4, 0.5, 0.6, 0.35, 0.8, 0.65, 0.8])
        variables[f"{points}/biases"] = np.resize(face, 2 * architecture.landmarks) * landmarks
    variables[f"{classes}/biases"] = np.float32([0, FACE_BIASES[architecture.name]])
    return NetWeights(architecture, variables)


FACE_BIASES = {"PNet": 0.35, "RNet": 0.55, "ONet": 1.05}


def save_weights(weights, prefix):
    with new_graph(), tf.Session() as sess:
        side = weights.architecture.side
        build_heads(tf.placeholder(tf.float32, [None, side, side, 3]), weights.architecture)
        assign_variables(sess, weights.variables)
        return save_checkpoint(tf.train.Saver(), sess, prefix)


def save_model(folder, name="2018", landmarks=True):
    for net in ARCHITECTURES:
        save_weights(
            random_weights(generation(net, name), landmarks), folder / f"{net}_landmark" / f"{net}-2"
        )
    return folder


def picture(height=90, width=121, seed=0):
    """Coloured blotches, as H×W×3 uint8."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 5 + 1, width // 5 + 1, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

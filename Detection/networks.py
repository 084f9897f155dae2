"""Sessions that run a face net: the port's own nets in a lean graph, and any other from its factory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from Detection.inference_graph import build_features, fast_prelu, linear
from tensorvision import checkpoints
from tensorvision.files import PathLike
from tensorvision.tf1 import new_graph, session_config, tf
from train_models.architectures import PIXEL_MEAN, PIXEL_SCALE
from train_models.mtcnn_model import NET_FACTORIES
from train_models.weights import NetWeights, load_weights

NetFactory = Callable[..., Any]
Heads = tuple[np.ndarray, np.ndarray, np.ndarray]

_NOTHING_HIDDEN = np.empty((0, 2), np.int32)
_BELOW_ANY_ACTIVATION = -1e30


def normalise(pixels: np.ndarray) -> np.ndarray:
    """uint8 pixels as the nets take them."""
    return (pixels.astype(np.float32) - PIXEL_MEAN) / PIXEL_SCALE


def split_heads(outputs: np.ndarray) -> Heads:
    """A `LeanNet`'s …×16 outputs as class probabilities (2), box offsets (4) and landmarks (10)."""
    # As TensorFlow's own softmax rounds: many scores tie just below 1, and ties decide the suppression.
    powers = np.exp(outputs[..., :2] - np.maximum(outputs[..., :1], outputs[..., 1:2]))
    return powers * (1 / (powers[..., :1] + powers[..., 1:])), outputs[..., 2:6], outputs[..., 6:]


class LeanNet:
    """One of the three nets, built for speed. Each call runs on the calling thread alone.

    The three heads are one layer of 16 outputs, and an untrained landmark head gives NaN.
    """

    def __init__(self, weights: NetWeights) -> None:
        self.architecture = architecture = weights.architecture
        side = architecture.side if architecture.dense_units else None
        matrix, biases = (
            np.concatenate([weights.variables[f"{head}/{kind}"] for head in architecture.heads], axis=-1)
            for kind in ("weights", "biases")
        )
        if not weights.has_landmarks:
            biases[6:] = np.nan
        with tf.Graph().as_default() as graph:
            self._pixels = tf.placeholder(tf.uint8, [None, side, side, 3])
            self._hidden = tf.placeholder(tf.int32, [None, 2])
            self._inputs = (tf.cast(self._pixels, tf.float32) - PIXEL_MEAN) * (1 / PIXEL_SCALE)
            before_pool = self._hide if side is None else lambda net: net
            self._outputs = linear(
                build_features(self._inputs, weights, fast_prelu, before_pool), matrix, biases
            )
        config = session_config(threads=1)
        config.inter_op_parallelism_threads = -1  # On the caller's thread.
        self._session = tf.Session(graph=graph, config=config)

    def _hide(self, activations: tf.Tensor) -> tf.Tensor:
        places = tf.pad(self._hidden, [[0, 0], [1, 0]])
        values = tf.fill([tf.shape(places)[0], activations.shape[-1]], _BELOW_ANY_ACTIVATION)
        return tf.tensor_scatter_nd_update(activations, places, values)

    def run(self, pixels: np.ndarray, hidden: np.ndarray = _NOTHING_HIDDEN) -> np.ndarray:
        """The outputs for N×H×W×3 uint8 BGR. PNet's pool overlooks the `hidden` (y, x) of the first image."""
        return self._session.run(self._outputs, {self._pixels: pixels, self._hidden: hidden})

    def predict(self, inputs: np.ndarray) -> Heads:
        """The three heads for normalised N×H×W×3 BGR."""
        return split_heads(
            self._session.run(self._outputs, {self._inputs: inputs, self._hidden: _NOTHING_HIDDEN})
        )


class FactoryNet:
    """A user's own net: whatever `net_factory(inputs, training=False)` builds, restored from a checkpoint."""

    def __init__(self, net_factory: NetFactory, shape: list[int | None], model_path: PathLike) -> None:
        with new_graph():
            self._inputs = tf.placeholder(tf.float32, shape)
            self._heads = tuple(net_factory(self._inputs, training=False))
            self._session = tf.Session(config=session_config())
            checkpoints.restore(self._session, checkpoints.find_checkpoint(model_path))

    def predict(self, inputs: np.ndarray) -> Heads:
        """The three heads for normalised N×H×W×3 BGR."""
        return self._session.run(self._heads, {self._inputs: inputs})


def open_net(net_factory: NetFactory, shape: list[int | None], model_path: PathLike) -> LeanNet | FactoryNet:
    """The lean net if the factory is `P_Net`, `R_Net` or `O_Net`, in the generation of the weights."""
    for name, factory in NET_FACTORIES.items():
        if net_factory is factory:
            return LeanNet(load_weights(model_path, name))
    return FactoryNet(net_factory, shape, model_path)

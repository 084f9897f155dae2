"""Sessions that run a face net: the port's own nets in a lean graph, and any other from its factory."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from Detection.inference_graph import build_features, fast_prelu, linear, unchanged
from tensorvision.graphs import checkpoints
from tensorvision.support.files import PathLike
from tensorvision.tf1 import bind, new_graph, session_config, tf
from train_models.mtcnn_model import NET_FACTORIES
from train_models.nets.architectures import PIXEL_MEAN, PIXEL_SCALE
from train_models.weights import NetWeights, load_weights

NetFactory = Callable[..., Any]
Heads = tuple[np.ndarray, np.ndarray, np.ndarray]

_NOTHING_HIDDEN = np.empty(0, np.int32)
_BELOW_ANY_ACTIVATION = -1e30
_SOFTMAX_ROWS = 256  # oneDNN compiles a kernel for each number of rows, so that is a multiple of this.


def normalise(pixels: np.ndarray) -> np.ndarray:
    """uint8 pixels as the nets take them."""
    return (pixels.astype(np.float32) - PIXEL_MEAN) / PIXEL_SCALE


class LeanNet:
    """One of the three nets, built for speed. Each call runs on the calling thread alone.

    The three heads are one layer of 16 outputs, and an untrained landmark head gives NaN.
    """

    def __init__(self, weights: NetWeights) -> None:
        self.architecture = architecture = weights.architecture
        side = None if architecture.name == "PNet" else architecture.side
        matrix, biases = (
            np.concatenate(
                [weights.variables[f"{head}/{kind}"] for head in architecture.head_widths], axis=-1
            )
            for kind in ("weights", "biases")
        )
        if not weights.has_landmarks:
            biases[6:] = np.nan
        with tf.Graph().as_default() as graph:
            self._pixels = tf.placeholder(tf.uint8, [None, side, side, 3])
            self._inputs = (tf.cast(self._pixels, tf.float32) - PIXEL_MEAN) * (1 / PIXEL_SCALE)
            self._hidden = tf.placeholder_with_default(_NOTHING_HIDDEN, [None])
            features = build_features(self._inputs, weights, fast_prelu, unchanged if side else self._hide)
            outputs = linear(features, matrix, biases)
            self._heads = tf.nn.softmax(outputs[..., :2]), outputs
            if not side:
                self._least_margin = tf.placeholder(tf.float32, [])
                self._likely_cells = self._select(tf.reshape(outputs, [-1, len(biases)]))
        config = session_config(threads=1)
        config.inter_op_parallelism_threads = -1  # On the caller's thread.
        self._session = tf.Session(graph=graph, config=config)
        if side:
            self._run_crops = bind(self._session, [self._pixels], self._heads)
        else:
            self._run_scan = bind(
                self._session, [self._pixels, self._hidden, self._least_margin], self._likely_cells
            )

    def _hide(self, activations: tf.Tensor) -> tf.Tensor:
        channels = activations.shape[-1]
        lowest = tf.fill([tf.size(self._hidden), channels], _BELOW_ANY_ACTIVATION)
        # A scatter would copy the net's largest tensor.
        rows = tf.raw_ops.InplaceUpdate(x=tf.reshape(activations, [-1, channels]), i=self._hidden, v=lowest)
        return tf.ensure_shape(tf.reshape(rows, tf.shape(activations)), activations.shape)

    def _select(self, outputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        columns = tf.transpose(outputs[:, :2])
        cells = tf.where(columns[1] - columns[0] > self._least_margin)[:, 0]
        chosen = tf.gather(outputs, cells)
        logits = tf.pad(chosen[:, :2], [[0, _SOFTMAX_ROWS - tf.size(cells) % _SOFTMAX_ROWS], [0, 0]])
        return cells, tf.nn.softmax(logits), chosen

    def predict(self, inputs: np.ndarray) -> Heads:
        """The three heads for normalised N×H×W×3 BGR."""
        return _split(*self._session.run(self._heads, {self._inputs: inputs}))

    def predict_pixels(self, pixels: np.ndarray) -> Heads:
        """The three heads of RNet or ONet for contiguous N×side×side×3 uint8 BGR."""
        return _split(*self._run_crops(pixels))

    def scan(self, image: np.ndarray, hidden: np.ndarray, threshold: float) -> tuple[np.ndarray, Heads]:
        """PNet on one uint8 image: the flat indices of the cells above the threshold, and their heads.

        The pool overlooks the `hidden` pixels, which are flat indices into conv1's output.
        """
        # A loose cut on the logits first, so that few cells need the softmax.
        lower = threshold - 1e-5
        least_margin = math.log(lower / (1 - lower)) if lower > 0 else -math.inf
        cells, classes, outputs = self._run_scan(image[None], hidden, np.array(least_margin, np.float32))
        faces = np.flatnonzero(classes[: len(cells), 1] > np.float32(threshold))
        return cells[faces], _split(classes[faces], outputs[faces])


def _split(classes: np.ndarray, outputs: np.ndarray) -> Heads:
    return classes, outputs[..., 2:6], outputs[..., 6:]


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


def open_net(
    net_factory: NetFactory, shape: list[int | None], model_path: PathLike | NetWeights
) -> LeanNet | FactoryNet:
    """The lean net if the factory is `P_Net`, `R_Net` or `O_Net`, in the generation of the weights."""
    if isinstance(model_path, NetWeights):
        return LeanNet(model_path)
    for name, factory in NET_FACTORIES.items():
        if net_factory is factory:
            return LeanNet(load_weights(model_path, name))
    return FactoryNet(net_factory, shape, model_path)

"""Training on a frozen encoder, which then needs to see each picture only once."""

import hashlib
from typing import Any

import numpy as np

from tensorvision.hypes import Hypes, lookup
from tensorvision.runs.plugins import Modules
from tensorvision.tf1 import tf

DEFAULT_CACHE_MB = 4000


def build_encoder(hypes: Hypes, modules: Modules, image: tf.Tensor) -> Any:
    """The encoder as it is at inference, with nothing to train or update."""
    logits = modules["arch"].inference(hypes, image, train=False)
    for collection in (tf.GraphKeys.TRAINABLE_VARIABLES, tf.GraphKeys.UPDATE_OPS):
        tf.get_default_graph().clear_collection(collection)
    return tf.nest.map_structure(lambda leaf: tf.stop_gradient(leaf) if tf.is_tensor(leaf) else leaf, logits)


def _tensors(nest: Any) -> list[tf.Tensor]:
    return [leaf for leaf in tf.nest.flatten(nest) if tf.is_tensor(leaf)]


class FeatureCache:
    """Keeps the encoder's output for each distinct picture, until ``solver.feature_cache_mb`` is used up."""

    def __init__(self, hypes: Hypes, modules: Modules, tv_graph: dict[str, Any]) -> None:
        self._batch = [tv_graph["image"], *_tensors(tv_graph["labels"])]
        self._features = _tensors(tv_graph["logits"])
        # Pictures are encoded singly, so that their features don't depend on what else a batch holds.
        with tf.name_scope("Frozen"), tf.variable_scope("", reuse=True, auxiliary_name_scope=False):
            self._picture = tf.placeholder(tv_graph["image"].dtype, [1, *tv_graph["image"].shape[1:]])
            self._encoded = _tensors(modules["arch"].inference(hypes, self._picture, train=False))
        self._free_bytes = lookup(hypes, "solver.feature_cache_mb", DEFAULT_CACHE_MB) * 10**6
        self._known: dict[bytes, list[np.ndarray]] = {}

    def next_batch(self, sess: tf.Session) -> dict[tf.Tensor, np.ndarray]:
        """Take a batch from the queue, as a feed that spares the encoder."""
        values = sess.run(self._batch)
        features = zip(*(self._encode(sess, picture) for picture in values[0]), strict=True)
        return dict(zip(self._batch + self._features, [*values, *map(np.concatenate, features)], strict=True))

    def _encode(self, sess: tf.Session, picture: np.ndarray) -> list[np.ndarray]:
        key = hashlib.sha256(picture.data).digest()
        features = self._known.get(key) or sess.run(self._encoded, {self._picture: picture[None]})
        size = sum(feature.nbytes for feature in features)
        if key not in self._known and size <= self._free_bytes:
            self._known[key] = features
            self._free_bytes -= size
        return features

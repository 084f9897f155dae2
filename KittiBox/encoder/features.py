"""What KittiBox's encoders have in common: the type they compute in, and the dict they return."""

from __future__ import annotations

from tensorvision.hypes import Hypes, lookup
from tensorvision.tf1 import tf


def compute_type(hypes: Hypes) -> tf.DType:
    """The type named by ``arch.precision``."""
    return tf.as_dtype(lookup(hypes, "arch.precision", "float32"))


def feature_dict(hypes: Hypes, deep: tf.Tensor, early: tf.Tensor) -> dict[str, tf.Tensor]:
    """The decoder's input, in float32: ``deep_feat`` at stride 32 and ``early_feat`` at stride 8."""
    if lookup(hypes, "solver.freeze_encoder", False) or early.dtype != tf.float32:
        # Channels that rezoom never reads need be neither cached nor converted.
        early = early[:, :, :, : hypes.get("early_feat_channels")]
    return {"deep_feat": tf.cast(deep, tf.float32), "early_feat": tf.cast(early, tf.float32)}

"""MTCNN's losses and accuracy, following MTCNN-Tensorflow's `train_models/mtcnn_model.py` (MIT licence).

Labels are float32: 1 face, 0 background, -1 part of a face, -2 landmark sample. The order of the ops gives the
nodes their recorded names, so it is part of the contract.
"""

from tensorvision.tf1 import tf
from train_models.MTCNN_config import config

_LOG_FLOOR = 1e-10


def _mean_or_zero(values: tf.Tensor) -> tf.Tensor:
    mean = tf.reduce_mean(values)
    with tf.name_scope("or_zero"):
        return tf.where(tf.size(values) > 0, mean, 0.0)


def _hard_count(applies: tf.Tensor, share: float | None) -> tf.Tensor:
    count = tf.reduce_sum(applies)
    return tf.cast(count if share is None else count * share, tf.int32)


def _mean_hardest_error(
    prediction: tf.Tensor, target: tf.Tensor, applies: tf.Tensor, share: float | None
) -> tf.Tensor:
    errors = tf.reduce_sum(tf.square(prediction - target), axis=1)
    count = _hard_count(applies, share)
    errors *= applies
    return _mean_or_zero(tf.gather(errors, tf.nn.top_k(errors, k=count).indices))


def cls_ohem(cls_prob: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
    """Cross entropy of N×2 probabilities over the hardest `CLS_OHEM_RATIO` of the faces and backgrounds."""
    zeros = tf.zeros_like(label)
    class_or_zero = tf.where(tf.less(label, 0), zeros, label)
    probabilities = tf.reshape(cls_prob, [tf.size(cls_prob), -1])
    column = tf.cast(class_or_zero, tf.int32)
    rows = cls_prob.shape.as_list()[0] or tf.shape(cls_prob)[0]
    row_start = tf.range(tf.to_int32(rows)) * 2
    losses = -tf.log(tf.squeeze(tf.gather(probabilities, row_start + column)) + _LOG_FLOOR)

    zeros, ones = tf.zeros_like(label), tf.ones_like(label)
    applies = tf.where(label < zeros, zeros, ones)
    count = _hard_count(applies, config.CLS_OHEM_RATIO if config.CLS_OHEM else None)
    return _mean_or_zero(tf.nn.top_k(losses * applies, k=count).values)


def bbox_ohem(bbox_pred: tf.Tensor, bbox_target: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
    """Mean squared error of N×4 offsets over faces and parts; with `BBOX_OHEM`, over the hardest of them."""
    zeros, ones = tf.zeros_like(label), tf.ones_like(label)
    applies = tf.where(tf.equal(tf.abs(label), 1), ones, zeros)
    share = config.BBOX_OHEM_RATIO if config.BBOX_OHEM else None
    return _mean_hardest_error(bbox_pred, bbox_target, applies, share)


def landmark_ohem(landmark_pred: tf.Tensor, landmark_target: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
    """Mean squared error of N×2n coordinates over the landmark samples."""
    if landmark_pred.shape[-1] == 0:
        return tf.constant(0.0)
    ones, zeros = tf.ones_like(label), tf.zeros_like(label)
    applies = tf.where(tf.equal(label, -2), ones, zeros)
    return _mean_hardest_error(landmark_pred, landmark_target, applies, None)


def cal_accuracy(cls_prob: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
    """The share of faces and backgrounds whose likelier class is their label."""
    predicted = tf.argmax(cls_prob, axis=1)
    labelled = tf.cast(label, tf.int64)
    rows = tf.squeeze(tf.where(tf.greater_equal(labelled, 0)))
    correct = tf.equal(tf.gather(labelled, rows), tf.gather(predicted, rows))
    return _mean_or_zero(tf.cast(correct, tf.float32))

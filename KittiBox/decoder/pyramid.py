"""A decoder for fine grids: a feature pyramid, a box for each cell, and a score that estimates the box's IoU.

The original has no such file. The pyramid is from Lin et al. (2017), the distances to a box's edges from Tian et
al. (2019), the box loss from Rezatofighi et al. (2019) and the score's loss from Li et al. (2020).
"""

import math
from dataclasses import dataclass

from KittiBox.plugin import (
    Hypes,
    Key,
    UserError,
    averaged_variable,
    check_detector_keys,
    compute_type,
    list_of,
    tf,
    whole,
)

Tensors = dict[str, tf.Tensor]
Labels = tuple[tf.Tensor, tf.Tensor, tf.Tensor]

KEYS = {"pyramid_channels": Key(list_of(whole(1, 2048), 1, 3))}
FEATURES = {32: "deep_feat", 16: "middle_feat", 8: "early_feat"}  # by stride
FIRST_SCORE = 0.01
FIRST_DISTANCE = 24.0  # pixels from a cell's centre to each edge of its box, before training
MAX_LOG_DISTANCE = 6.0
ANY_SIZE = True  # tells the export that ``decoder`` itself can be given a free batch and size


def check_hypes(hypes: Hypes) -> None:
    """Refuse hypes whose cells are not those of the pyramid's finest level."""
    check_detector_keys(hypes)
    levels = len(hypes["pyramid_channels"])
    if hypes["region_size"] != (stride := list(FEATURES)[levels - 1]):
        raise UserError(f"In the hypes, {levels} pyramid_channels need a region_size of {stride}.")


def decoder(hypes: Hypes, logits: Tensors, train: bool) -> Tensors:
    """Predict a box and its scores for each cell, on any batch and image size.

    Returns, each batch x rows x columns x k: ``pred_boxes`` (dx, dy, w, h), ``pred_logits`` (one for each class) and
    ``pred_confidences`` (the background's, which is 1 less the highest of the others, and then each class's).
    """
    hypes.setdefault("tensors", {})["loss"] = loss  # for the validation loss
    layers, net = _Layers(hypes, train), None
    with tf.variable_scope("pyramid"):
        for (stride, name), channels in zip(FEATURES.items(), hypes["pyramid_channels"], strict=False):
            if name not in logits:
                raise UserError(
                    f"The pyramid decoder needs {name}, at stride {stride}, which the encoder lacks."
                )
            own = layers.convolution(tf.cast(logits[name], compute_type(hypes)), f"side{stride}", channels, 1)
            if net is not None:
                own += _doubled(layers.convolution(net, f"down{stride}", channels, 1), own, train)
            net = tf.nn.relu(layers.convolution(tf.nn.relu(own), f"mix{stride}", channels, 3))
        net = tf.nn.relu(layers.convolution(net, "head", channels, 3))
        net = tf.cast(net, tf.float32)  # bfloat16 has too few digits for a box's edge
        class_logits = layers.convolution(net, "scores", hypes["num_classes"] - 1, 1, gain=0.01)
        class_logits += math.log(FIRST_SCORE / (1 - FIRST_SCORE))
        edges = layers.convolution(net, "edges", 4, 1, gain=0.01)
        before, after = tf.split(FIRST_DISTANCE * tf.exp(tf.minimum(edges, MAX_LOG_DISTANCE)), 2, 3)
        scores = tf.sigmoid(class_logits)
        return {
            "pred_boxes": tf.concat([(after - before) / 2, after + before], 3),
            "pred_logits": class_logits,
            "pred_confidences": tf.concat([1 - tf.reduce_max(scores, 3, keepdims=True), scores], 3),
        }


@dataclass(frozen=True)
class _Layers:
    hypes: Hypes
    train: bool

    def convolution(
        self, net: tf.Tensor, name: str, channels: int, side: int, gain: float = 1.0
    ) -> tf.Tensor:
        with tf.variable_scope(name):
            shape, start = [side, side, net.shape[3], channels], tf.variance_scaling_initializer(gain)
            kernel = averaged_variable(self.hypes, "kernel", shape, start, self.train)
            biases = averaged_variable(self.hypes, "biases", [channels], tf.zeros_initializer(), self.train)
            net = tf.nn.conv2d(net, tf.cast(kernel, net.dtype), 1, "SAME")
            return tf.nn.bias_add(net, tf.cast(biases, net.dtype))


def _doubled(coarse: tf.Tensor, fine: tf.Tensor, train: bool) -> tf.Tensor:
    """Each value of ``coarse`` two by two times, cut to the size of ``fine``."""
    if train:  # The two give the same values. This one is the quicker to train, and the other once exported.
        doubled = tf.depth_to_space(tf.concat([coarse] * 4, 3), 2)
    else:
        doubled = tf.image.resize_nearest_neighbor(coarse, 2 * tf.shape(coarse)[1:3])
    if fine.shape[1:3].is_fully_defined():
        return doubled[:, : fine.shape[1], : fine.shape[2]]
    return doubled[:, : tf.shape(fine)[1], : tf.shape(fine)[2]]


def loss(hypes: Hypes, decoded_logits: Tensors, labels: Labels) -> Tensors:
    """The losses: sums over the cells, weighted by the mask, and divided by the weight of the objects' cells."""
    classes, true_boxes, weights = labels
    class_weight, box_weight = hypes["solver"]["head_weights"]
    object_weights = weights * tf.cast(classes > 0, tf.float32)
    # A batch with hardly any objects must not count many times over.
    total = tf.maximum(tf.reduce_sum(object_weights), 4 * tf.cast(tf.shape(classes)[0], tf.float32))

    iou, generalised_iou = overlaps(decoded_logits["pred_boxes"], true_boxes)
    logits, classes = decoded_logits["pred_logits"], tf.cast(classes, tf.int32)
    # An object of unknown class is taken for what the net thinks it is.
    likeliest = tf.argmax(logits, 3, output_type=tf.int32)
    index = tf.where(tf.equal(classes, hypes["num_classes"]), likeliest, classes - 1)
    wanted = tf.one_hot(index, hypes["num_classes"] - 1) * tf.stop_gradient(iou)[..., None]
    entropy = tf.nn.sigmoid_cross_entropy_with_logits(labels=wanted, logits=logits)
    focal = tf.reduce_sum(entropy * tf.square(tf.sigmoid(logits) - wanted), 3)
    losses = {
        "confidences_loss": tf.reduce_sum(weights * focal) / total * class_weight,
        "boxes_loss": tf.reduce_sum(object_weights * (1 - generalised_iou)) / total * box_weight,
    }
    losses["loss"] = losses["confidences_loss"] + losses["boxes_loss"]
    losses["total_loss"] = tf.add_n([losses["loss"], *tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)])
    return losses


def overlaps(first: tf.Tensor, second: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The IoU and the generalised IoU of boxes (dx, dy, w, h) with their partners."""
    # One tensor for each number: TensorFlow is slow along a short last axis.
    (x, y, width, height), (other_x, other_y, other_width, other_height) = (
        tf.unstack(boxes, 4, -1) for boxes in (first, second)
    )

    def along(distance: tf.Tensor, side: tf.Tensor, other: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        common = tf.minimum((side + other) / 2 - tf.abs(distance), tf.minimum(side, other))
        return tf.nn.relu(common), side + other - common

    common_width, hull_width = along(x - other_x, width, other_width)
    common_height, hull_height = along(y - other_y, height, other_height)
    shared = common_width * common_height
    union = tf.maximum(width * height + other_width * other_height - shared, 1e-6)
    return shared / union, shared / union + union / tf.maximum(hull_width * hull_height, 1e-6) - 1


def evaluation(
    hypes: Hypes,
    images: tf.Tensor,
    labels: Labels,
    decoded_logits: Tensors,
    losses: Tensors,
    global_step: tf.Variable,
) -> list[tuple[str, tf.Tensor]]:
    """The figures of the log line: the two losses, and the mean IoU of the objects' cells."""
    is_object = tf.cast(labels[0] > 0, tf.float32)
    iou, _ = overlaps(decoded_logits["pred_boxes"], labels[1])
    mean_iou = tf.div_no_nan(tf.reduce_sum(iou * is_object), tf.reduce_sum(is_object))
    return [("Conf", losses["confidences_loss"]), ("Box", losses["boxes_loss"]), ("IoU", mean_iou)]

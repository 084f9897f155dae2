"""The FastBox decoder and its losses (Teichmann, Weber, Zoellner, Cipolla and Urtasun, 2016).

Follows ``decoder/fastBox.py`` of MarvinTeichmann/KittiBox (MIT licence). Below, ``cells`` is batch x rows x
columns, and a box is ``dx, dy, w, h`` in pixels from its cell's centre. The order of the ops gives them
their names, which are public.
"""

from pathlib import Path

import numpy as np

from KittiBox.plugin import (
    FLAG,
    NUMBER,
    POSITIVE,
    Hypes,
    Key,
    Schedule,
    UserError,
    add_rectangles,
    check_detector_keys,
    check_keys,
    draw_targets,
    list_of,
    lookup,
    one_of,
    sample_features,
    tf,
    whole,
    write_rgb,
)

Tensors = dict[str, tf.Tensor]
Labels = tuple[tf.Tensor, tf.Tensor, tf.Tensor]

REZOOM_CHANNELS, REZOOM_STRIDE = 128, 8
REZOOM_KEYS = {
    "early_feat_channels": Key(whole()),
    "rezoom_change_loss": Key(one_of("center", "iou", "", None)),
    "rezoom_w_coords": Key(list_of(NUMBER)),
    "rezoom_h_coords": Key(list_of(NUMBER)),
    "rezoom_conf_scale": Key(POSITIVE, required=False),
}
KEYS = {
    "scale_down": Key(POSITIVE),
    "num_inner_channel": Key(whole(1, 16384)),
    "use_rezoom": Key(FLAG),
    **{name: Key(key.kind, required=False) for name, key in REZOOM_KEYS.items()},
}


def check_hypes(hypes: Hypes) -> None:
    """Refuse hypes that lack what rezoom reads, or that ask for what only the pyramid decoder does."""
    for key in ("augment.crop", "keep_shape", "pyramid_channels"):
        if lookup(hypes, key):
            raise UserError(f"In the hypes, {key} is for decoder/pyramid.py; with FastBox, set it to null.")
    check_detector_keys(hypes)
    if hypes["use_rezoom"]:
        check_keys(hypes, REZOOM_KEYS)


def decoder(hypes: Hypes, logits: Tensors, train: bool) -> Tensors:
    """Predict a box and its class probabilities for each cell of the encoder's ``deep_feat``.

    Returns ``pred_boxes`` (cells x 1 x 4), and ``pred_logits`` and ``pred_confidences`` (cells x 1 x classes).
    Rezoom adds ``pred_boxes_deltas``, ``pred_boxes_new`` and ``pred_confs_deltas`` (cells x classes), and
    takes ``pred_confidences`` from the last.
    """
    _check_features(hypes, logits)
    hypes.setdefault("tensors", {})["loss"] = loss  # for the validation loss
    hypes["rnn_len"] = 1
    hypes["cnn_channels"] = int(logits["deep_feat"].shape[3])
    hypes["solver"]["batch_size"] = hypes["batch_size"]
    cells = (hypes["batch_size"] if train else 1) * hypes["grid_height"] * hypes["grid_width"]

    with tf.variable_scope("decoder", initializer=tf.random_uniform_initializer(-0.1, 0.1)):
        with tf.name_scope("inner_layer"):
            hidden = _inner_layer(hypes, logits["deep_feat"], cells, train)
        with tf.name_scope("output_layer"):
            outputs = _output_layer(hypes, hidden, cells)
        if hypes["use_rezoom"]:
            with tf.name_scope("rezoom_layer"):
                outputs |= _rezoom_layer(hypes, hidden, outputs["pred_boxes"], logits["early_feat"], train)
            outputs["pred_boxes_new"] = outputs["pred_boxes"] + outputs["pred_boxes_deltas"]
    return outputs


def _check_features(hypes: Hypes, features: Tensors) -> None:
    strides = {"deep_feat": hypes["region_size"]} | (
        {"early_feat": REZOOM_STRIDE} if hypes["use_rezoom"] else {}
    )
    for name, stride in strides.items():
        expected = [hypes["image_height"] // stride, hypes["image_width"] // stride]
        if not features[name].shape[1:3].is_compatible_with(expected):
            raise UserError(
                f"The encoder's {name} is {features[name].shape[1:3]} where a stride of {stride} would make it "
                f"{tuple(expected)}. region_size must be the encoder's stride, and rezoom needs one of {REZOOM_STRIDE}."
            )


def _dropout(net: tf.Tensor, train: bool) -> tf.Tensor:
    return tf.nn.dropout(net, rate=0.5) if train else net


def _inner_layer(hypes: Hypes, features: tf.Tensor, cells: int, train: bool) -> tf.Tensor:
    shape = [cells, hypes["cnn_channels"]]
    net = tf.reshape(tf.reshape(features, shape) * hypes["scale_down"], shape)
    with tf.variable_scope("Overfeat"):
        net = tf.matmul(net, tf.get_variable("ip", [hypes["cnn_channels"], hypes["num_inner_channel"]]))
    return _dropout(net, train)  # no ReLU, as in the original


def _output_layer(hypes: Hypes, hidden: tf.Tensor, cells: int) -> Tensors:
    classes = hypes["num_classes"]
    box_weights = tf.get_variable("box_out", [hidden.shape[1], 4])
    class_weights = tf.get_variable("confs_out", [hidden.shape[1], classes])
    boxes = tf.reshape(tf.matmul(hidden, box_weights) * 50, [cells, 1, 4])
    logits = tf.reshape(tf.matmul(hidden, class_weights), [cells, 1, classes])
    confidences = tf.reshape(tf.nn.softmax(tf.reshape(logits, [cells, classes])), [cells, 1, classes])
    return {"pred_boxes": boxes, "pred_logits": logits, "pred_confidences": confidences}


def _rezoom_layer(
    hypes: Hypes, hidden: tf.Tensor, boxes: tf.Tensor, early: tf.Tensor, train: bool
) -> Tensors:
    cells, classes = int(hidden.shape[0]), hypes["num_classes"]
    samples = _dropout(sample_features(hypes, boxes, early[:, :, :, : hypes["early_feat_channels"]]), train)
    joined = tf.concat([hidden, samples[:, 0, :] / 1000], 1)
    inner = tf.nn.relu(tf.matmul(joined, tf.get_variable("delta1", [joined.shape[1], REZOOM_CHANNELS])))
    inner = _dropout(inner, train)
    class_weights = tf.get_variable("delta2", [REZOOM_CHANNELS, classes])
    box_weights = tf.get_variable("delta_boxes", [REZOOM_CHANNELS, 4])
    deltas = tf.reshape(tf.matmul(inner, box_weights) * 5, [cells, 1, 4])
    logits = tf.matmul(inner, class_weights) * hypes.get("rezoom_conf_scale", 50)
    logits = tf.reshape(tf.reshape(logits, [cells, 1, classes]), [cells, classes])
    confidences = tf.reshape(tf.nn.softmax(logits), [cells, 1, classes])
    return {"pred_boxes_deltas": deltas, "pred_confs_deltas": logits, "pred_confidences": confidences}


def loss(hypes: Hypes, decoded_logits: Tensors, labels: Labels) -> Tensors:
    """The losses, each a sum over cells divided by their number; ``total_loss`` includes the weight decay."""
    class_weight, box_weight = hypes["solver"]["head_weights"]
    boxes = decoded_logits["pred_boxes"]
    cells = int(boxes.shape[0])

    truth = tf.reshape(labels[0], [cells, 1])
    true_classes = tf.reshape(tf.cast(truth > 0 if hypes["num_classes"] == 2 else truth, tf.int64), [cells])
    logits = tf.reshape(decoded_logits["pred_logits"], [cells, hypes["num_classes"]])
    mask = tf.reshape(labels[2], [cells])
    entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(logits=logits, labels=true_classes)
    losses = {"confidences_loss": tf.reduce_sum(mask * entropy) / cells * class_weight}

    true_boxes = tf.reshape(labels[1], [cells, 1, 4])
    has_box = tf.reshape(tf.cast(truth > 0, tf.float32), [cells, 1, 1])
    losses["boxes_loss"] = tf.reduce_sum(tf.abs((true_boxes - boxes) * has_box)) / cells * box_weight

    if hypes["use_rezoom"]:
        entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(
            logits=decoded_logits["pred_confs_deltas"],
            labels=_rezoom_classes(hypes, truth, true_classes, true_boxes, boxes),
        )
        confidence_loss = tf.reduce_sum(entropy * mask) / cells * class_weight * 0.1
        deltas = decoded_logits["pred_boxes_deltas"]
        errors = tf.reshape((true_boxes - (boxes + deltas)) * has_box, [cells, 1, 4])
        box_loss = tf.reduce_sum(tf.minimum(tf.square(errors), 100.0)) / cells * box_weight * 0.03
        losses |= {"delta_boxes_loss": box_loss, "delta_confs_loss": confidence_loss}
        for index, name in enumerate("xywh"):
            tf.summary.histogram(f"delta_hist0_{name}", deltas[:, 0, index])

    first, *others = losses.values()
    losses["loss"] = sum(others, first)
    tf.add_to_collection("total_losses", losses["loss"])
    decay = tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES) or [tf.zeros([])]
    losses["weight_loss"] = tf.add_n(decay, name="reg_loss")
    losses["total_loss"] = losses["weight_loss"] + losses["loss"]
    return losses


def _rezoom_classes(
    hypes: Hypes, truth: tf.Tensor, true_classes: tf.Tensor, true_boxes: tf.Tensor, boxes: tf.Tensor
) -> tf.Tensor:
    """Rezoom's targets: a cell's class where its first box is a hit, and otherwise background."""
    if hypes["rezoom_change_loss"] == "center":
        error = (true_boxes[:, :, 0:2] - boxes[:, :, 0:2]) / tf.maximum(true_boxes[:, :, 2:4], 1.0)
        hit = tf.logical_and(tf.reduce_sum(tf.square(error), 2) < 0.2**2, truth > 0)
    elif hypes["rezoom_change_loss"] == "iou":
        hit = _iou(true_boxes, boxes) > 0.5
    else:
        return true_classes
    hits = tf.reshape(tf.cast(hit, tf.int64, name="ToInt64"), [-1])
    return hits if hypes["num_classes"] == 2 else hits * true_classes


def _iou(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    centres = tf.stack([first[..., :2], second[..., :2]])
    sides = tf.maximum(tf.stack([first[..., 2:], second[..., 2:]]), 1.0)
    extent = tf.reduce_min(centres + sides / 2, 0) - tf.reduce_max(centres - sides / 2, 0)
    shared = tf.reduce_prod(tf.maximum(extent, 0.0), -1)
    return shared / (tf.reduce_sum(tf.reduce_prod(sides, -1), 0) - shared)


def evaluation(
    hypes: Hypes,
    images: tf.Tensor,
    labels: Labels,
    decoded_logits: Tensors,
    losses: Tensors,
    global_step: tf.Variable,
) -> list[tuple[str, tf.Tensor]]:
    """The figures of the log line. Also adds the two pictures of the batch's first sample to the summaries."""
    batch, rows, columns, classes = (
        hypes[k] for k in ("batch_size", "grid_height", "grid_width", "num_classes")
    )
    confidences = tf.reshape(decoded_logits["pred_confidences"], [batch, rows, columns, classes])
    correct = tf.equal(tf.cast(labels[0], tf.int64), tf.argmax(confidences, 3))
    figures = [
        ("Acc.", tf.reduce_mean(tf.cast(correct, tf.float32), name="/accuracy")),
        ("Conf", losses["confidences_loss"]),
        ("Box", losses["boxes_loss"]),
        ("Weight", losses["weight_loss"]),
    ]
    if hypes["use_rezoom"]:
        figures.append(("Delta", losses["delta_boxes_loss"] + losses["delta_confs_loss"]))

    def saved(image: np.ndarray, counter: int, kind: bytes) -> np.ndarray:
        slot = counter // Schedule.of(hypes).write_iter % 10
        write_rgb(Path(hypes["dirs"]["output_dir"], f"{slot}_{kind.decode()}.jpg"), image.astype(np.uint8))
        return image

    def predicted(
        pixels: np.ndarray, scores: np.ndarray, boxes: np.ndarray, step: int, kind: bytes
    ) -> np.ndarray:
        return saved(add_rectangles(hypes, pixels, scores, boxes, use_stitching=True)[0], step, kind)

    def true(pixels: np.ndarray, cells: np.ndarray, mask: np.ndarray, step: int, kind: bytes) -> np.ndarray:
        return saved(draw_targets(pixels[0], cells[0], mask[0], hypes["region_size"]), step, kind)

    confidences = tf.reshape(decoded_logits["pred_confidences"], [batch, rows * columns, 1, classes])
    boxes = tf.reshape(decoded_logits["pred_boxes"], [batch, rows * columns, 1, 4])
    first = [confidences[0, :, :, :], boxes[0, :, :, :]]
    pred_image = tf.py_func(predicted, [images, *first, global_step, "pred"], tf.float32)
    true_image = tf.py_func(true, [images, labels[0], labels[2], global_step, "true"], tf.uint8)
    tf.summary.image("pred_boxes", tf.stack([pred_image]))
    tf.summary.image("true_boxes", tf.stack([true_image]))
    return figures

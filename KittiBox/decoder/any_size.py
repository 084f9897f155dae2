"""FastBox for inference on any batch and image size, for export.

``fastBox.py`` keeps the original's graph, in which the number of cells is a constant. This one reads the same
variables, and each export compares the two.
"""

from KittiBox.decoder.fastBox import REZOOM_CHANNELS
from KittiBox.utils.rezoom import STRIDE
from tensorvision.hypes import Hypes
from tensorvision.tf1 import tf


def decode(hypes: Hypes, features: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """The probabilities and the boxes (dx, dy, w, h) of an encoder's features, batch x rows x columns x k."""
    classes = hypes["num_classes"]
    with tf.variable_scope("decoder"):
        hidden = _dense(
            features["deep_feat"] * hypes["scale_down"], "Overfeat/ip", hypes["num_inner_channel"]
        )
        boxes = _dense(hidden, "box_out", 4) * 50
        if not hypes["use_rezoom"]:
            return tf.nn.softmax(_dense(hidden, "confs_out", classes)), boxes
        samples = _sample(hypes, boxes, features["early_feat"][..., : hypes["early_feat_channels"]])
        inner = tf.nn.relu(_dense(tf.concat([hidden, samples / 1000], 3), "delta1", REZOOM_CHANNELS))
        logits = _dense(inner, "delta2", classes) * hypes.get("rezoom_conf_scale", 50)
        return tf.nn.softmax(logits), boxes + _dense(inner, "delta_boxes", 4) * 5


def _dense(net: tf.Tensor, name: str, channels: int) -> tf.Tensor:
    weights = tf.get_variable(name, [net.shape[3], channels])
    return tf.nn.conv2d(net, tf.reshape(weights, [1, 1, *weights.shape]), 1, "VALID")


def _sample(hypes: Hypes, boxes: tf.Tensor, fine: tf.Tensor) -> tf.Tensor:
    """Rezoom's bilinear samples of the fine map within each cell's box, with the channels innermost."""
    height, width, channels = tf.shape(fine)[1], tf.shape(fine)[2], fine.shape[3]
    pixels = tf.reshape(fine, [-1, channels])
    first_rows = tf.reshape(tf.range(tf.shape(fine)[0]) * height, [-1, 1, 1, 1])
    dx, dy, box_width, box_height = tf.split(boxes, 4, 3)
    points = [(across, down) for across in hypes["rezoom_w_coords"] for down in hypes["rezoom_h_coords"]]

    def neighbours(offsets: tf.Tensor, axis: int, length: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
        """Along one axis, the fine map's index on either side of each point, and its weight."""
        cells = tf.reshape(tf.range(tf.shape(boxes)[axis]), [-1 if each == axis else 1 for each in range(4)])
        centres = tf.cast(cells * hypes["region_size"] + hypes["region_size"] // 2, tf.float32)
        place = tf.minimum(tf.maximum((offsets + centres) / STRIDE, 0.0), tf.cast(length - 1, tf.float32))
        past = place - tf.floor(place)
        return [(tf.cast(tf.floor(place), tf.int32), 1 - past), (tf.cast(tf.ceil(place), tf.int32), past)]

    columns = neighbours(dx + box_width * [float(across) for across, _ in points], 2, width)
    rows = neighbours(dy + box_height * [float(down) for _, down in points], 1, height)
    corners = [
        tf.gather(pixels, tf.reshape((first_rows + row) * width + column, [-1]))
        * tf.reshape(row_weight * column_weight, [-1, 1])
        for row, row_weight in rows
        for column, column_weight in columns
    ]
    grid = tf.shape(boxes)
    return tf.reshape(sum(corners[1:], corners[0]), [grid[0], grid[1], grid[2], len(points) * channels])

"""Rezoom's sampling: features from a fine map, at points within each cell's predicted box.

Follows ``bilinear_select`` and ``interp`` of the original's ``utils/train_utils.py`` (MIT licence), op for
op: the repeated slices are part of the recorded graph.
"""

from KittiBox.inputs.grid import cell_centres
from tensorvision.hypes import Hypes
from tensorvision.tf1 import tf

STRIDE = 8  # of the fine map, whatever the encoder


def sample_features(hypes: Hypes, boxes: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
    """Sample ``features`` (batch x height x width x channels) in ``boxes`` (cells x 1 x 4: dx, dy, w, h).

    Returns cells x 1 x (points * channels), with the channels innermost.
    """
    cells, channels = int(boxes.shape[0]), int(features.shape[3])
    with tf.name_scope("rezoom"):
        points = [
            box_points(hypes, boxes, across, down)
            for across in hypes["rezoom_w_coords"]
            for down in hypes["rezoom_h_coords"]
        ]
        samples = interpolate(features, tf.concat(points, 0), channels)
        samples = tf.transpose(tf.reshape(samples, [len(points), cells, 1, channels]), [1, 2, 0, 3])
        return tf.reshape(samples, [cells, 1, len(points) * channels])


def box_points(hypes: Hypes, boxes: tf.Tensor, across: float, down: float) -> tf.Tensor:
    """One point of each box, as cells x 3: the image's number, then y and x on the fine map."""
    centres = cell_centres(hypes).reshape(-1, 2)
    cells = int(boxes.shape[0])
    batch = cells // len(centres)
    image = tf.constant([[number] for number in range(batch) for _ in centres])
    centre_x, centre_y = (tf.constant(centres[:, [axis]].tolist() * batch, tf.float32) for axis in (0, 1))
    last_x, last_y = (
        hypes[side] * hypes["region_size"] / STRIDE - 1 for side in ("grid_width", "grid_height")
    )

    boxes = tf.reshape(boxes, [cells, 4])
    x = tf.clip_by_value((boxes[:, 0:1] + across * boxes[:, 2:3] + centre_x) / STRIDE, 0, last_x)
    y = tf.clip_by_value((boxes[:, 1:2] + down * boxes[:, 3:4] + centre_y) / STRIDE, 0, last_y)
    return tf.concat([tf.cast(image, tf.float32, name="ToFloat"), y, x], 1)


def interpolate(features: tf.Tensor, points: tf.Tensor, channels: int) -> tf.Tensor:
    """Bilinear samples of a batch of maps at ``box_points``, as points x channels."""
    rows = tf.reshape(features, [-1, channels])
    corners = [
        tf.cast(
            tf.concat([points[:, 0:1], round_y(points[:, 1:2]), round_x(points[:, 2:3])], 1),
            tf.int32,
            name="ToInt32",
        )
        for round_y in (tf.floor, tf.ceil)
        for round_x in (tf.floor, tf.ceil)
    ]
    indices = [_row_index(corner, tf.shape(features)) for corner in corners]
    upper_left, upper_right, lower_left, lower_right = (tf.gather(rows, index) for index in indices)

    right = tf.expand_dims(points[:, 2] - tf.floor(points[:, 2]), 1)
    down = tf.expand_dims(points[:, 1] - tf.floor(points[:, 1]), 1)
    upper = (1 - right) * upper_left + right * upper_right
    lower = (1 - right) * lower_left + right * lower_right
    return (1 - down) * upper + down * lower


def _row_index(corner: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    return corner[:, 2] + shape[2] * (corner[:, 1] + shape[1] * corner[:, 0])

"""The graph that trains a net, following MTCNN-Tensorflow's `train_models/train.py` (MIT licence).

The order of the ops gives the nodes their recorded names, so it is part of the contract.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from prepare_data.read_tfrecord_v2 import Batch, read_multi_tfrecords, read_single_tfrecord
from prepare_data.records import RecordFile
from prepare_data.sample_order import SampleOrder
from prepare_data.samples import BACKGROUND
from tensorvision.distributed import current_cluster
from tensorvision.tf1 import tf
from train_models.MTCNN_config import config
from train_models.nets.architectures import ARCHITECTURES, PIXEL_MEAN, PIXEL_SCALE, Architecture
from train_models.nets.net_weights import STEP_COUNTER

NetFactory = Callable[..., tuple[tf.Tensor, ...]]

INPUT_NAMES = ("input_image", "label", "bbox_target", "landmark_target")
SCALAR_TAGS = ("cls_loss", "bbox_loss", "landmark_loss", "cls_accuracy", "total_loss")
MOMENTUM = 0.9
_RATE_FACTOR = 0.1


def train_model(base_lr: float, loss: tf.Tensor, data_num: float) -> tuple[tf.Operation, tf.Tensor]:
    """The momentum update and its rate, which falls to a tenth after each `LR_EPOCH` of `data_num` samples."""
    step = tf.Variable(0, trainable=False)
    boundaries = [int(epoch * data_num / config.BATCH_SIZE) for epoch in config.LR_EPOCH]
    rates = [float(base_lr) * _RATE_FACTOR**falls for falls in range(len(boundaries) + 1)]
    rate = tf.train.piecewise_constant(step, boundaries, rates) if boundaries else tf.constant(rates[0])
    optimizer = tf.train.MomentumOptimizer(rate, MOMENTUM)
    gradients, variables = zip(*optimizer.compute_gradients(loss), strict=True)
    averaged = zip(current_cluster().average(gradients), variables, strict=True)
    return optimizer.apply_gradients(averaged, step), rate


def image_color_distort(inputs: tf.Tensor) -> tf.Tensor:
    """Random contrast, brightness, hue and saturation of RGB pixels in 0..1, one draw for the whole batch."""
    inputs = tf.image.random_contrast(inputs, 0.5, 1.5)
    inputs = tf.image.random_brightness(inputs, 0.2)
    inputs = tf.image.random_hue(inputs, 0.2)
    return tf.image.random_saturation(inputs, 0.5, 1.5)


def distort_normalised(images: tf.Tensor) -> tf.Tensor:
    """`image_color_distort` for a net's input, which is normalised BGR."""
    with tf.name_scope("color_distort"):
        rgb = (images[..., ::-1] * PIXEL_SCALE + PIXEL_MEAN) / 255
        rgb = tf.clip_by_value(image_color_distort(rgb), 0, 1)
        return (rgb[..., ::-1] * 255 - PIXEL_MEAN) / PIXEL_SCALE


def batch_shares(files: Sequence[RecordFile]) -> list[int]:
    """How many samples of a batch each file gives: background three parts, any other kind one."""
    parts = [3 if (file.labels == BACKGROUND).all() else 1 for file in files]
    return [math.ceil(config.BATCH_SIZE * part / sum(parts)) for part in parts]


def read_batches(net: str, files: Sequence[RecordFile], order: SampleOrder) -> Batch:
    if net == "PNet":
        return read_single_tfrecord(files[0], config.BATCH_SIZE, net, order)
    return read_multi_tfrecords(files, batch_shares(files), net, order)


@dataclass(frozen=True)
class TrainingGraph:
    """`inputs` take a batch. `values` has each of `SCALAR_TAGS`, `L2_loss` and `learning_rate`.

    A step may feed its own value to the tensors in `settable`, so a better schedule needs no other graph.
    """

    inputs: tuple[tf.Tensor, ...]
    values: dict[str, tf.Tensor]
    settable: dict[str, tf.Tensor]
    train_op: tf.Operation
    counter: tf.Variable
    init_op: tf.Operation
    saver: tf.train.Saver
    scalar_summaries: tf.Tensor
    all_summaries: tf.Tensor


def build_training_graph(
    net_factory: NetFactory,
    net: str,
    batch_size: int,
    samples: float,
    base_lr: float,
    color_distort: bool = False,
    architecture: Architecture | None = None,
) -> TrainingGraph:
    """Add the net, its losses, its update and its summaries to the default graph."""
    architecture = architecture or ARCHITECTURES[net]
    shapes = ((architecture.side, architecture.side, 3), (), (4,), (2 * architecture.landmarks,))
    inputs = tuple(
        tf.placeholder(tf.float32, [batch_size, *shape], name)
        for name, shape in zip(INPUT_NAMES, shapes, strict=True)
    )
    images = distort_normalised(inputs[0]) if color_distort else inputs[0]
    cls_loss, bbox_loss, landmark_loss, l2_loss, accuracy = net_factory(images, *inputs[1:], training=True)
    weighted_cls_loss, weighted_bbox_loss = 1.0 * cls_loss, 0.5 * bbox_loss
    total = weighted_cls_loss + weighted_bbox_loss
    weighted_landmark_loss = ARCHITECTURES[net].landmark_weight * landmark_loss
    total = total + weighted_landmark_loss + l2_loss
    train_op, rate = train_model(base_lr, total, samples)
    init_op = tf.global_variables_initializer()
    saver = tf.train.Saver(max_to_keep=0)

    scalars = dict(zip(SCALAR_TAGS, (cls_loss, bbox_loss, landmark_loss, accuracy, total), strict=True))
    for tag, value in scalars.items():
        tf.summary.scalar(tag, value)
    all_summaries = tf.summary.merge_all()
    scalar_summaries = tf.summary.merge(
        [summary for summary in all_summaries.op.inputs if summary.op.type == "ScalarSummary"], name="scalars"
    )
    values = {**scalars, "L2_loss": l2_loss, "learning_rate": rate}
    counter = next(variable for variable in tf.global_variables() if variable.op.name == STEP_COUNTER)
    settable = {
        "learning_rate": rate,
        "box_weight": weighted_bbox_loss.op.inputs[0],
        "landmark_weight": weighted_landmark_loss.op.inputs[0],
    }
    return TrainingGraph(
        inputs, values, settable, train_op, counter, init_op, saver, scalar_summaries, all_summaries
    )

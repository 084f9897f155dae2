"""The input plug-in: a queue of samples, the thread that fills it, and the colour changes.

Follows ``inputs/kitti_input.py`` of MarvinTeichmann/KittiBox (MIT licence).
"""

from __future__ import annotations

import dataclasses
import logging
import threading

from KittiBox import dataset, settings
from KittiBox.inputs.samples import Samples, fit_crop, trained_labels
from KittiBox.memory import require_memory
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.distributed import current_cluster
from tensorvision.feeding import start_feeding
from tensorvision.hypes import Hypes, lookup
from tensorvision.schedule import Schedule
from tensorvision.tf1 import tf

CAPACITY = 30

logger = logging.getLogger(__name__)

check_hypes = settings.complete


def check_data(hypes: Hypes) -> None:
    """Check the memory and read the training set, so that what is wrong is known before the graph is built."""
    require_memory(hypes, CAPACITY)
    frames = dataset.frames_of(hypes, "train")
    dataset.require_examples(hypes, frames)
    fit_crop(hypes, frames)
    require_memory(hypes, CAPACITY)  # the crop may have grown


def read_dataset(hypes: Hypes, problems: Problems) -> list[AnnotatedImage]:
    """For ``tv-check-data``: the training frames, with the labels that are not plain background."""
    settings.complete(hypes)
    frames = dataset.read_frames(hypes, "train", problems)
    dataset.require_examples(hypes, frames)
    return [dataclasses.replace(frame, labels=trained_labels(hypes, frame)) for frame in frames]


def create_queues(hypes: Hypes, phase: str) -> tf.FIFOQueue:
    """A queue of float32 samples: the image, and the confidences, boxes and mask of its cells."""
    settings.complete(hypes)
    width, height = settings.sample_size(_for_phase(hypes, phase))
    grid = [height // hypes["region_size"], width // hypes["region_size"]]
    shapes = [[height, width, 3], grid, [*grid, 4], grid]
    return tf.FIFOQueue(CAPACITY, [tf.float32] * 4, shapes)


def _for_phase(hypes: Hypes, phase: str) -> Hypes:
    return hypes if phase == "train" else hypes | {"augment": None}


def start_enqueuing_threads(hypes: Hypes, q: tf.FIFOQueue, phase: str, sess: tf.Session) -> threading.Thread:
    """Feed the queue from the list of ``phase``, beginning with the batch of the session's next step."""
    frames = dataset.frames_of(hypes, phase)
    logger.info("The %s set has %d frames.", phase, len(frames))
    samples, size = Samples(_for_phase(hypes, phase), frames), hypes["batch_size"]
    counter = lookup(hypes, "tensors.global_step")
    batches = Schedule.of(hypes).batches(0 if counter is None else int(sess.run(counter)))
    cluster = current_cluster()  # the workers take turns, a batch each
    starts = (((step * cluster.size + cluster.index) * size, purpose) for step, purpose in batches)
    return start_feeding(
        sess, q, (samples.at(start + i, purpose) for start, purpose in starts for i in range(size))
    )


def inputs(hypes: Hypes, q: tf.FIFOQueue, phase: str) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
    """``image, (confidences, boxes, mask)``: for ``train`` a batch, for ``val`` one untouched sample as a batch."""
    if phase == "val":
        image, *labels = (tf.expand_dims(part, 0) for part in q.dequeue())
        return image, tuple(labels)
    if phase != "train":
        raise ValueError(f"The phase must be 'train' or 'val', not {phase!r}.")
    image, *labels = q.dequeue_many(hypes["batch_size"])
    level = hypes["augment_level"]
    if level and lookup(hypes, "solver.freeze_encoder"):
        logger.info("The encoder is frozen and its features are cached, so colours are not changed.")
        level = 0
    if level >= 1:  # one draw for the whole batch, as in the original
        image = tf.image.random_brightness(image, max_delta=30)
        image = tf.image.random_contrast(image, lower=0.75, upper=1.25)
    if level >= 2:
        image = tf.image.random_saturation(image, lower=0.5, upper=1.6)
        image = tf.image.random_hue(image, max_delta=0.15)
    return tf.maximum(tf.minimum(image, 255.0), 0.0), tuple(labels)

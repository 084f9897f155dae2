"""The input plug-in: a queue of samples, the thread that fills it, and the colour changes.

Follows ``inputs/kitti_input.py`` of MarvinTeichmann/KittiBox (MIT licence).
"""

import threading

from KittiBox.plugin import (
    DETECTOR_KEYS,
    Hypes,
    Key,
    check_detector_keys,
    check_training_set,
    lookup,
    one_of,
    read_trained_labels,
    sample_shapes,
    start_samples,
    tf,
)

CAPACITY = 30
KEYS = DETECTOR_KEYS | {"augment_level": Key(one_of(0, 1, 2))}

check_hypes = check_detector_keys
read_dataset = read_trained_labels  # for tv-check-data


def check_data(hypes: Hypes) -> None:
    """Read the training set, so that what is wrong is known before the graph is built."""
    check_training_set(hypes, CAPACITY)


def create_queues(hypes: Hypes, phase: str) -> tf.FIFOQueue:
    """A queue of float32 samples: the image, and the confidences, boxes and mask of its cells."""
    return tf.FIFOQueue(CAPACITY, [tf.float32] * 4, sample_shapes(hypes, phase))


def start_enqueuing_threads(hypes: Hypes, q: tf.FIFOQueue, phase: str, sess: tf.Session) -> threading.Thread:
    """Feed the queue from the list of ``phase``, beginning with the batch of the session's next step."""
    return start_samples(hypes, q, phase, sess)


def inputs(hypes: Hypes, q: tf.FIFOQueue, phase: str) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
    """``image, (confidences, boxes, mask)``: for ``train`` a batch, for ``val`` one untouched sample as a batch."""
    if phase == "val":
        image, *labels = (tf.expand_dims(part, 0) for part in q.dequeue())
        return image, tuple(labels)
    if phase != "train":
        raise ValueError(f"The phase must be 'train' or 'val', not {phase!r}.")
    image, *labels = q.dequeue_many(hypes["batch_size"])
    # A frozen encoder's features are cached, so its pictures keep their colours.
    level = 0 if lookup(hypes, "solver.freeze_encoder") else hypes["augment_level"]
    if level >= 1:  # one draw for the whole batch, as in the original
        image = tf.image.random_brightness(image, max_delta=30)
        image = tf.image.random_contrast(image, lower=0.75, upper=1.25)
    if level >= 2:
        image = tf.image.random_saturation(image, lower=0.5, upper=1.6)
        image = tf.image.random_hue(image, max_delta=0.15)
    return tf.maximum(tf.minimum(image, 255.0), 0.0), tuple(labels)

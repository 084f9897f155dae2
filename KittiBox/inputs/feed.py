"""From the hypes' training set to a queue: checking it, and the threads that make and enqueue its samples."""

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
from tensorvision.support.parallel import core_count, parallel_map
from tensorvision.tf1 import tf

MOST_THREADS = 8

logger = logging.getLogger(__name__)


def check_training_set(hypes: Hypes, queued_samples: int) -> None:
    """Read the training set, fit an automatic crop to it, and refuse samples that are too large."""
    require_memory(hypes, queued_samples)
    frames = dataset.frames_of(hypes, "train")
    dataset.require_examples(hypes, frames)
    fit_crop(hypes, frames)
    require_memory(hypes, queued_samples)  # the crop may have grown


def read_trained_labels(hypes: Hypes, problems: Problems) -> list[AnnotatedImage]:
    """The training frames, with the labels that are not plain background."""
    settings.complete(hypes)
    frames = dataset.read_frames(hypes, "train", problems)
    dataset.require_examples(hypes, frames)
    return [dataclasses.replace(frame, labels=trained_labels(hypes, frame)) for frame in frames]


def sample_shapes(hypes: Hypes, phase: str) -> list[list[int]]:
    """The shapes of a sample's image, and of the confidences, boxes and mask of its cells."""
    settings.complete(hypes)
    width, height = settings.sample_size(_for_phase(hypes, phase))
    grid = [height // hypes["region_size"], width // hypes["region_size"]]
    return [[height, width, 3], grid, [*grid, 4], grid]


def start_samples(hypes: Hypes, queue: tf.FIFOQueue, phase: str, sess: tf.Session) -> threading.Thread:
    """Feed the queue from the list of ``phase``, beginning with the batch of the session's next step.

    Samples are made on several threads, and enqueued in an order that does not depend on their number.
    """
    frames = dataset.frames_of(hypes, phase)
    logger.info("The %s set has %d frames.", phase, len(frames))
    samples, size = Samples(_for_phase(hypes, phase), frames), hypes["batch_size"]
    counter = lookup(hypes, "tensors.global_step")
    batches = Schedule.of(hypes).batches(0 if counter is None else int(sess.run(counter)))
    cluster = current_cluster()  # the workers take turns, a batch each
    starts = (((step * cluster.size + cluster.index) * size, purpose) for step, purpose in batches)
    places = ((start + index, purpose) for start, purpose in starts for index in range(size))
    made = parallel_map(lambda place: samples.at(*place), places, min(core_count(), MOST_THREADS))
    return start_feeding(sess, queue, made)


def _for_phase(hypes: Hypes, phase: str) -> Hypes:
    return hypes if phase == "train" else hypes | {"augment": None, "keep_shape": False}

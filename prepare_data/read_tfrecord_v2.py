"""Queue-fed batches from record files, following MTCNN-Tensorflow's `prepare_data/read_tfrecord_v2.py`.

The tensors are `(image, label, roi, landmark)`, all float32: N×side×side×3 BGR as `(pixel - 127.5) / 128`, N,
N×4 and N×2K for K landmarks. `tf.train.start_queue_runners` starts the threads that fill the queues.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from prepare_data.records import RecordFile
from prepare_data.sample_order import SampleOrder
from prepare_data.samples import FACE, LANDMARK, mirror
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike
from tensorvision.tf1 import tf
from train_models.nets.architectures import ARCHITECTURES, PIXEL_MEAN, PIXEL_SCALE

Batch = tuple[tf.Tensor, ...]

# A call into Python costs the same for one batch as for many.
_PIXELS_PER_ENQUEUE = 2**19
# The queue of a rare kind of online sample must not run whole chunks ahead of the others, which would be made twice.
_MOST_BATCHES_PER_ENQUEUE = 16
_DEFAULT_ORDER = SampleOrder()


def _read_file(
    file: PathLike | RecordFile, batch_size: int, net: str, order: SampleOrder, number: int
) -> Batch:
    if net not in ARCHITECTURES:
        raise UserError(f"no net {net!r}; there are {', '.join(ARCHITECTURES)}")
    side = ARCHITECTURES[net].side
    records = file if isinstance(file, RecordFile) else RecordFile(file, side)
    batches = order.batches(number, len(records), batch_size)

    def take(count: int) -> np.ndarray:
        rows, mirrored = zip(*itertools.islice(batches, count), strict=True)
        samples = records[np.concatenate(rows)]
        chosen = np.repeat(mirrored, batch_size) & np.isin(samples["label"], (FACE, LANDMARK))
        mirror(samples, chosen, order.mirror_order)
        return samples

    return _queue(str(records.path), take, batch_size, side, records.points)


def _queue(name: str, take: Callable[[int], np.ndarray], batch_size: int, side: int, points: int) -> Batch:
    """The original's queues, filled by a function that gives the samples of so many batches."""
    batches_per_enqueue = min(
        max(_PIXELS_PER_ENQUEUE // (batch_size * side**2), 1), _MOST_BATCHES_PER_ENQUEUE
    )

    def draw(_file_name: bytes) -> list[np.ndarray]:
        samples = take(batches_per_enqueue)
        return [np.ascontiguousarray(samples[field]) for field in ("pixels", "label", "roi", "landmark")]

    file_names = tf.train.string_input_producer([name])
    with tf.name_scope("draw_samples"):
        drawn = tf.py_func(
            draw, [file_names.dequeue(name="file_name")], [tf.uint8, tf.int32, tf.float32, tf.float32]
        )
        for tensor, shape in zip(drawn, ([None] * 4, [None], [None, 4], [None, 2 * points]), strict=True):
            tensor.set_shape(shape)
        pixels, label, roi, landmark = drawn
        label = tf.cast(label, tf.int64)
    image = (tf.cast(tf.reshape(pixels, [-1, side, side, 3]), tf.float32) - PIXEL_MEAN) / PIXEL_SCALE
    image, label, roi, landmark = tf.train.batch(
        [image, tf.cast(label, tf.float32), roi, landmark], batch_size, capacity=batch_size, enqueue_many=True
    )
    return (
        image,
        tf.reshape(label, [batch_size]),
        tf.reshape(roi, [batch_size, 4]),
        tf.reshape(landmark, [batch_size, 2 * points]),
    )


def read_single_tfrecord(
    tfrecord_file: PathLike | RecordFile, batch_size: int, net: str, order: SampleOrder = _DEFAULT_ORDER
) -> Batch:
    """Endless shuffled batches from one file, for "PNet", "RNet" or "ONet". The original lacks `order`."""
    return _read_file(tfrecord_file, batch_size, net, order, 0)


def read_multi_tfrecords(
    tfrecord_files: Sequence[PathLike | RecordFile],
    batch_sizes: Sequence[int],
    net: str,
    order: SampleOrder = _DEFAULT_ORDER,
) -> Batch:
    """Batches that join so many samples of each file, in the files' order."""
    parts = [
        _read_file(file, batch_size, net, order, number)
        for number, (file, batch_size) in enumerate(zip(tfrecord_files, batch_sizes, strict=True))
    ]
    return _joined(parts)


def queue_samples(sources: Sequence[tuple[Iterator[np.ndarray], int]], side: int, points: int) -> Batch:
    """The same queues for samples that no file holds. A source gives each step's samples, and says how many."""

    def taking_from(batches: Iterator[np.ndarray]) -> Callable[[int], np.ndarray]:
        return lambda count: np.concatenate(list(itertools.islice(batches, count)))

    parts = [_queue("online samples", taking_from(batches), size, side, points) for batches, size in sources]
    return _joined(parts) if len(parts) > 1 else parts[0]


def _joined(parts: Sequence[Batch]) -> Batch:
    names = ("image", "label", "roi", "landmark")
    return tuple(
        tf.concat(list(tensors), 0, name=f"concat/{name}")
        for name, tensors in zip(names, zip(*parts, strict=True), strict=True)
    )

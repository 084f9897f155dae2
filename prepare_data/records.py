"""The original's record files: `tf.train.Example`s of raw BGR pixels, a label, box offsets and landmarks."""

import contextlib
import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from prepare_data.samples import KINDS, sample_dtype
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, atomic_path
from tensorvision.tf1 import new_graph, session_config, tf
from train_models.nets.architectures import FACE_LANDMARKS

FEATURE_KEYS = {
    "pixels": "image/encoded",
    "label": "image/label",
    "landmark": "image/landmark",
    "roi": "image/roi",
}
# A record lies between its length with a checksum, and its own checksum.
HEADER_BYTES, FOOTER_BYTES = 12, 4
_RECORDS_AT_ONCE = 4096


def write_records(path: Path, chunks: Iterable[np.ndarray]) -> int:
    """Write arrays of samples as one record file, and give their number."""
    count = 0
    with atomic_path(path) as partial:
        try:
            with tf.io.TFRecordWriter(str(partial)) as writer:
                for samples in chunks:
                    for record in _serialised(samples):
                        writer.write(record)
                    count += len(samples)
        except tf.errors.OpError as error:  # Such as a full disk.
            raise OSError(error.message.replace(f"{partial}; ", "")) from error
    return count


def _serialised(samples: np.ndarray) -> Iterable[bytes]:
    # One message is filled again and again, which is quicker than building one for each sample.
    example = tf.train.Example()
    feature = {field: example.features.feature[key] for field, key in FEATURE_KEYS.items()}
    for pixels, label, roi, landmark in zip(
        samples["pixels"], *(samples[field].tolist() for field in ("label", "roi", "landmark")), strict=True
    ):
        feature["pixels"].bytes_list.value[:] = [pixels.tobytes()]
        feature["label"].int64_list.value[:] = [label]
        feature["roi"].float_list.value[:] = roi
        feature["landmark"].float_list.value[:] = landmark
        yield example.SerializeToString(deterministic=True)


class RecordFile:
    """A record file, checked once from end to end, whose samples can then be read in any order.

    Labels and targets are held in memory. Pixels stay in the file, which is mapped.
    """

    def __init__(self, path: PathLike, side: int) -> None:
        self.path, self.side = Path(path), side
        if not self.path.is_file():
            raise UserError(f"{path}: no such record file")
        if self.path.stat().st_size == 0:
            raise UserError(f"{path}: is empty")
        try:
            self._offsets, self.labels, self._landmarks, self._rois = self._index()
        except tf.errors.DataLossError as error:
            raise UserError(
                f"{path}: is cut short, damaged or not a record file; delete it to make it again"
            ) from error
        except tf.errors.InvalidArgumentError as error:
            raise UserError(
                f"{path}: its records are not MTCNN samples, with {', '.join(FEATURE_KEYS.values())}"
            ) from error
        if not np.isin(self.labels, list(KINDS.values())).all():
            raise UserError(f"{path}: has a label other than 0, 1, -1 and -2")
        contents = np.memmap(path, np.uint8, "r")
        self._pixels_at = np.lib.stride_tricks.sliding_window_view(contents, side * side * 3)

    @property
    def points(self) -> int:
        """How many landmarks a sample has room for."""
        return int(self._landmarks.shape[1]) // 2

    def _coordinates(self) -> int:
        first = next(tf.io.tf_record_iterator(str(self.path)), b"")
        with contextlib.suppress(DecodeError):
            landmark = tf.train.Example.FromString(first).features.feature[FEATURE_KEYS["landmark"]]
            return max(len(landmark.float_list.value) // 2 * 2, 2)
        return 2 * FACE_LANDMARKS

    def _index(self) -> list[np.ndarray]:
        with new_graph(), tf.Session(config=session_config()) as sess:
            serialised = tf.placeholder(tf.string, [None])
            features = {
                FEATURE_KEYS["pixels"]: tf.FixedLenFeature([], tf.string),
                FEATURE_KEYS["label"]: tf.FixedLenFeature([], tf.int64),
                FEATURE_KEYS["roi"]: tf.FixedLenFeature([4], tf.float32),
                FEATURE_KEYS["landmark"]: tf.FixedLenFeature([self._coordinates()], tf.float32),
            }
            parsed = tf.parse_example(serialised, features)
            records, position, chunks = tf.io.tf_record_iterator(str(self.path)), 0, []
            while batch := list(itertools.islice(records, _RECORDS_AT_ONCE)):
                pixels, *targets = sess.run(
                    [parsed[key] for key in FEATURE_KEYS.values()], {serialised: np.array(batch, object)}
                )
                if wrong := set(map(len, pixels)) - {self.side * self.side * 3}:
                    raise UserError(
                        f"{self.path}: holds crops of {min(wrong)} bytes, not of {self.side}x{self.side}x3; "
                        "it belongs to another net"
                    )
                lengths = np.fromiter(map(len, batch), np.int64) + HEADER_BYTES + FOOTER_BYTES
                starts = position + np.cumsum(lengths) - lengths + HEADER_BYTES
                chunks.append(
                    (starts + np.fromiter(map(bytes.find, batch, pixels, strict=True), np.int64), *targets)
                )
                position += int(lengths.sum())
        if position != self.path.stat().st_size:
            raise tf.errors.DataLossError(None, None, "bytes after the last whole record")
        return [np.concatenate(column) for column in zip(*chunks, strict=True)]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        samples = np.empty(len(rows), sample_dtype(self.side, self.points))
        samples["pixels"] = self._pixels_at[self._offsets[rows]].reshape(-1, self.side, self.side, 3)
        samples["label"], samples["roi"], samples["landmark"] = (
            self.labels[rows],
            self._rois[rows],
            self._landmarks[rows],
        )
        return samples

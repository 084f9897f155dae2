"""The original's record files: `tf.train.Example`s of raw BGR pixels, a label, box offsets and landmarks."""

import contextlib
import functools
import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from prepare_data.samples import KINDS, sample_dtype
from tensorvision.errors import UserError
from tensorvision.graphs.tf_errors import writing
from tensorvision.support.files import PathLike, atomic_path
from tensorvision.tf1 import new_graph, session_config, tf
from train_models.nets.architectures import FACE_LANDMARKS

_KEYS = {"pixels": "image/encoded", "label": "image/label", "roi": "image/roi", "landmark": "image/landmark"}
# A record lies between its length with a checksum, and its own checksum.
_HEADER_BYTES, _FOOTER_BYTES = 12, 4
_RECORDS_AT_ONCE = 4096


@functools.cache
def _template(side: int, label: int, coordinates: int) -> tuple[np.ndarray, dict[str, slice]]:
    """A serialised example, and where its pixels and targets lie. Only the label changes its length."""
    pixels = b"\xee" * (side * side * 3)
    roi, landmark = np.full(4, 0.1, "<f4"), np.full(coordinates, 0.7, "<f4")
    example = tf.train.Example()
    feature = example.features.feature
    feature[_KEYS["pixels"]].bytes_list.value.append(pixels)
    feature[_KEYS["label"]].int64_list.value.append(label)
    feature[_KEYS["roi"]].float_list.value.extend(roi)
    feature[_KEYS["landmark"]].float_list.value.extend(landmark)
    record = example.SerializeToString(deterministic=True)
    markers = {"pixels": pixels, "roi": roi.tobytes(), "landmark": landmark.tobytes()}
    places = {field: slice(at := record.index(marker), at + len(marker)) for field, marker in markers.items()}
    return np.frombuffer(record, np.uint8), places


def _serialise(samples: np.ndarray) -> list[bytes]:
    """Stamp the samples into templates, which is many times faster than building each message."""
    records = np.empty(len(samples), object)
    for label in np.unique(samples["label"]).tolist():
        chosen = samples["label"] == label
        template, places = _template(samples["pixels"].shape[1], label, samples["landmark"].shape[1])
        stamped = np.tile(template, (chosen.sum(), 1))
        for field, place in places.items():
            stamped[:, place] = samples[field][chosen].reshape(len(stamped), -1).view(np.uint8)
        records[chosen] = stamped.view(f"V{len(template)}")[:, 0].astype(object)
    return records.tolist()


def write_records(path: Path, chunks: Iterable[np.ndarray]) -> int:
    """Write arrays of samples as one record file, and give their number."""
    count = 0
    with atomic_path(path) as partial, writing(path), tf.io.TFRecordWriter(str(partial)) as writer:
        for samples in chunks:
            for start in range(0, len(samples), _RECORDS_AT_ONCE):
                for record in _serialise(samples[start : start + _RECORDS_AT_ONCE]):
                    writer.write(record)
            count += len(samples)
    return count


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
            self._offsets, self.labels, self._rois, self._landmarks = self._index()
        except tf.errors.DataLossError as error:
            raise UserError(
                f"{path}: is cut short, damaged or not a record file; delete it to make it again"
            ) from error
        except tf.errors.InvalidArgumentError as error:
            raise UserError(
                f"{path}: its records are not MTCNN samples, with {', '.join(_KEYS.values())}"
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
            values = tf.train.Example.FromString(first).features.feature[_KEYS["landmark"]].float_list.value
            return max(len(values) // 2 * 2, 2)
        return 2 * FACE_LANDMARKS

    def _index(self) -> list[np.ndarray]:
        with new_graph(), tf.Session(config=session_config()) as sess:
            serialised = tf.placeholder(tf.string, [None])
            features = {
                _KEYS["pixels"]: tf.FixedLenFeature([], tf.string),
                _KEYS["label"]: tf.FixedLenFeature([], tf.int64),
                _KEYS["roi"]: tf.FixedLenFeature([4], tf.float32),
                _KEYS["landmark"]: tf.FixedLenFeature([self._coordinates()], tf.float32),
            }
            parsed = tf.parse_example(serialised, features)
            records, position, chunks = tf.io.tf_record_iterator(str(self.path)), 0, []
            while batch := list(itertools.islice(records, _RECORDS_AT_ONCE)):
                pixels, *targets = sess.run(
                    [parsed[key] for key in _KEYS.values()], {serialised: np.array(batch, object)}
                )
                if wrong := set(map(len, pixels)) - {self.side * self.side * 3}:
                    raise UserError(
                        f"{self.path}: holds crops of {min(wrong)} bytes, not of {self.side}x{self.side}x3; "
                        "it belongs to another net"
                    )
                lengths = np.fromiter(map(len, batch), np.int64) + _HEADER_BYTES + _FOOTER_BYTES
                starts = position + np.cumsum(lengths) - lengths + _HEADER_BYTES
                chunks.append((starts + np.fromiter(map(bytes.find, batch, pixels), np.int64), *targets))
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

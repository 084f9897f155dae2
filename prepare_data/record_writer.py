"""Writes the original's record files, byte for byte as TensorFlow does.

Samples are stamped into a template of their record. That is many times faster than building each message, and
spares preparation the import of TensorFlow, which takes longer than the work on a small set.
"""

import functools
from collections.abc import Iterable
from pathlib import Path

import google_crc32c
import numpy as np

from tensorvision.support.files import atomic_path
from tensorvision.support.parallel import parallel_map

FEATURE_KEYS = {
    "pixels": "image/encoded",
    "label": "image/label",
    "landmark": "image/landmark",
    "roi": "image/roi",
}
# A record lies between its length with a checksum, and its own checksum.
HEADER_BYTES, FOOTER_BYTES = 12, 4

_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3  # The fields of a `tf.train.Feature`.
_CHECKSUM_MASK = 0xA282EAD8
_BYTES_AT_ONCE = 2**21


def write_records(path: Path, chunks: Iterable[np.ndarray]) -> int:
    """Write arrays of samples as one record file, and give their number."""
    count = 0
    with atomic_path(path) as partial, partial.open("wb") as file:
        for samples in chunks:
            step = _BYTES_AT_ONCE // samples.itemsize + 1
            portions = (samples[start : start + step] for start in range(0, len(samples), step))
            # The next portion is made while one is written.
            file.writelines(parallel_map(_records, portions, threads=1))
            count += len(samples)
    return count


def _records(samples: np.ndarray) -> bytes:
    records = np.empty(len(samples), object)
    for label in np.unique(samples["label"]).tolist():
        chosen = samples["label"] == label
        template, places = _template(samples.dtype, label)
        stamped = np.tile(template, (chosen.sum(), 1))
        for field, place in places.items():
            stamped[:, place] = samples[field][chosen].reshape(len(stamped), -1).view(np.uint8)
        stamped[:, -FOOTER_BYTES:] = _checksums(_row_bytes(stamped[:, HEADER_BYTES:-FOOTER_BYTES]))
        records[chosen] = _row_bytes(stamped)
    return b"".join(records)


def _row_bytes(rows: np.ndarray) -> np.ndarray:
    return rows.view(f"V{rows.shape[1]}")[:, 0].astype(object)


def _checksums(contents: Iterable[bytes]) -> np.ndarray:
    """The four bytes of each one's CRC-32C, masked as the format asks."""
    sums = np.fromiter(map(google_crc32c.value, contents), np.uint32)
    masked = (sums >> 15 | sums << 17) + _CHECKSUM_MASK
    return masked.astype("<u4")[:, None].view(np.uint8)


@functools.cache
def _template(dtype: np.dtype, label: int) -> tuple[np.ndarray, dict[str, slice]]:
    """A record with this label, and where its pixels and targets lie. Only the label changes its length."""
    features, places_from_end = b"", {}
    for field, key in reversed(FEATURE_KEYS.items()):
        if field == "label":
            kind, values = _INT64_LIST, _varint(label % 2**64)
        else:
            kind, values = _BYTES_LIST if field == "pixels" else _FLOAT_LIST, bytes(dtype[field].itemsize)
            end = -len(features) - FOOTER_BYTES  # Values come last in their entry.
            places_from_end[field] = slice(end - len(values), end)
        features = _field(1, _field(1, key.encode()) + _field(2, _field(kind, _field(1, values)))) + features
    example = _field(1, features)
    length = len(example).to_bytes(8, "little")
    record = length + _checksums([length]).tobytes() + example + bytes(FOOTER_BYTES)
    return np.frombuffer(record, np.uint8), places_from_end


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited field of a protocol buffer."""
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)

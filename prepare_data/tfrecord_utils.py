"""One record at a time, as in MTCNN-Tensorflow's `prepare_data/tfrecord_utils.py`. The names are the original's."""

from collections.abc import Mapping
from typing import Any

from tensorvision.images import read_bgr
from tensorvision.support.files import PathLike
from tensorvision.tf1 import tf

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_POINTS = ("lefteye", "righteye", "nose", "leftmouth", "rightmouth")


def _process_image_withoutcoder(filename: PathLike) -> tuple[bytes, int, int]:
    """An image's raw BGR bytes, height and width."""
    image = read_bgr(filename)
    return image.tobytes(), image.shape[0], image.shape[1]


def _convert_to_example_simple(image_example: Mapping[str, Any], image_buffer: bytes) -> tf.train.Example:
    """A record, from a dict with `label` and `bbox`. The latter has the edges, and `xlefteye`, `ylefteye` and so on."""
    targets, example = image_example["bbox"], tf.train.Example()
    feature = example.features.feature
    feature["image/encoded"].bytes_list.value.append(image_buffer)
    feature["image/label"].int64_list.value.append(image_example["label"])
    feature["image/roi"].float_list.value.extend(targets[edge] for edge in _EDGES)
    feature["image/landmark"].float_list.value.extend(targets[axis + at] for at in _POINTS for axis in "xy")
    return example

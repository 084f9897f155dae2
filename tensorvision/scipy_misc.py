"""The image functions of `scipy.misc`, which old scripts and plug-ins call, as they behaved in SciPy 0.19 and 1.0.

They stretch any array that is not uint8 so that its least value is 0 and its greatest 255. KittiSeg relies on that
for its labels and probability maps. New code is better served by `tensorvision.images`.
"""

import contextlib
import io
import numbers
import os
from collections.abc import Sequence
from typing import IO

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from tensorvision.support.files import PathLike

_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "cubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}
# By the number of channels, with the default first.
_MODES = {1: ("L", "P", "F"), 3: ("RGB", "YCbCr"), 4: ("RGBA", "CMYK")}


def bytescale(
    data: np.ndarray, cmin: float | None = None, cmax: float | None = None, high: int = 255, low: int = 0
) -> np.ndarray:
    """`cmin`..`cmax`, by default the array's own range, as uint8 `low`..`high`. A uint8 array stays as it is."""
    if data.dtype == np.uint8:
        return data
    values = data if data.dtype.kind == "f" else data.astype(float)
    least = values.min() if cmin is None else cmin
    span = float((values.max() if cmax is None else cmax) - least)
    if span < 0 or not 0 <= low <= high <= 255:
        raise ValueError("expected cmin <= cmax, and 0 <= low <= high <= 255")
    stretched = (values - least) * ((high - low) / (span or 1)) + low
    return (np.clip(stretched, low, high) + 0.5).astype(np.uint8)


def toimage(
    arr: ArrayLike,
    high: int = 255,
    low: int = 0,
    cmin: float | None = None,
    cmax: float | None = None,
    pal: ArrayLike | None = None,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Image.Image:
    """A Pillow image of `bytescale(arr)`; in mode "F", of the values themselves.

    The channels are on the first axis of length 3, or else 4, unless `channel_axis` is given.
    """
    data, channels = np.asarray(arr), 1
    if data.ndim != 2:
        axes = [data.shape.index(count) for count in (3, 4) if count in data.shape]
        if data.ndim == 3 and axes:
            data = np.moveaxis(data, axes[0] if channel_axis is None else channel_axis, 2)
        if data.ndim != 3 or (channels := data.shape[2]) not in (3, 4):
            raise ValueError(
                f"expected a grey image or one of 3 or 4 channels, not the shape {np.shape(arr)}"
            )
    mode = mode or _MODES[channels][0]
    if mode not in _MODES[channels]:
        raise ValueError(f"the mode for this shape is one of {', '.join(_MODES[channels])}, not {mode!r}")
    pixels = data.astype(np.float32) if mode == "F" else bytescale(data, cmin, cmax, high, low)
    image = Image.frombytes(mode, (data.shape[1], data.shape[0]), pixels.tobytes())
    if mode == "P" or (mode == "L" and pal is not None):
        image.putpalette(np.asarray(np.arange(256).repeat(3) if pal is None else pal, np.uint8).tobytes())
    return image


def fromimage(im: Image.Image, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    """An image's values in `mode`, by default its own, with a palette looked up. `flatten` gives float32 grey."""
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    converted = im.convert(mode or im.mode)
    if flatten or converted.mode == "1":
        converted = converted.convert("F" if flatten else "L")
    return np.array(converted)


def imread(name: PathLike | IO[bytes], flatten: bool = False, mode: str | None = None) -> np.ndarray:
    """`fromimage` of a file. Grey stays H×W, alpha is kept, and the EXIF orientation is not applied."""
    with Image.open(name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: PathLike | IO[bytes], arr: ArrayLike, format: str | None = None) -> None:
    """Save `toimage(arr)`, with the channels last."""
    encoded = io.BytesIO()  # Pillow's own writing takes no notice when the disk fills up.
    encoded.name = getattr(name, "name", name)
    toimage(arr, channel_axis=2).save(encoded, format)
    with open(name, "wb") if isinstance(name, str | os.PathLike) else contextlib.nullcontext(name) as file:
        file.write(encoded.getvalue())


def imresize(
    arr: ArrayLike, size: float | Sequence[int], interp: str = "bilinear", mode: str | None = None
) -> np.ndarray:
    """`toimage(arr)` resized to (height, width), to a fraction (a float) or to a percentage (an int)."""
    image = toimage(arr, mode=mode)
    if isinstance(size, int | float | np.number):
        factor = float(size) / (100 if isinstance(size, numbers.Integral) else 1)
        size = [int(side * factor) for side in (image.height, image.width)]
    return fromimage(image.resize((size[1], size[0]), _FILTERS[interp]))

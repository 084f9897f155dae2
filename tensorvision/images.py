"""Image files in and out. Pixels are H×W×3 uint8, upright: a photo's EXIF rotation is applied."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, atomic_path

MAX_PIXELS = 160_000_000
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".gif"}
)
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF")

# Pillow warns from 89 megapixels, which is an ordinary photo. MAX_PIXELS is the limit here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    too_large = f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UserError(too_large)
            yield image
    except UserError:
        raise
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except UnidentifiedImageError:
        raise UserError(f"{path}: not an image ({', '.join(_FORMATS)})") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _orientation(image: Image.Image) -> int:
    # PNG's own getexif would decode the whole picture.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in range(1, 9) else 1


def orientation_and_size(path: PathLike) -> tuple[int, tuple[int, int]]:
    """The EXIF orientation (1 is upright) and the upright width and height, from the header alone."""
    with _opened(path) as image:
        orientation = _orientation(image)
        # Pillow gives a TIFF's size already turned.
        on_its_side = orientation in (5, 6, 7, 8) and image.format != "TIFF"
        return orientation, (image.height, image.width) if on_its_side else image.size


def image_size(path: PathLike) -> tuple[int, int]:
    """The upright width and height, from the header alone."""
    return orientation_and_size(path)[1]


def _read_plain_jpeg(path: PathLike, channel_order: str) -> np.ndarray:
    """OpenCV gives Pillow's pixels in little over half the time, as it decodes straight into the array."""
    order = cv2.IMREAD_COLOR_BGR if channel_order == "BGR" else cv2.IMREAD_COLOR_RGB
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), order | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise UserError(f"{path}: image file is truncated or damaged")
    return pixels


def _read(path: PathLike, channel_order: str) -> np.ndarray:
    with _opened(path) as image:
        if image.format == "JPEG" and image.mode == "RGB" and _orientation(image) == 1:
            return _read_plain_jpeg(path, channel_order)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            raise UserError(f"{path}: has floating-point pixels; expected 8 or 16 bits")
        if image.mode.startswith("I"):
            # Pillow's own conversion clips 16-bit grey instead of scaling it.
            image = Image.fromarray((np.clip(np.asarray(image), 0, 65535) >> 8).astype(np.uint8))
        if image.mode != "RGB":
            image.info.pop("transparency", None)
            image = image.convert("RGB")
        pixels = bytearray(image.tobytes("raw", channel_order))
        return np.frombuffer(pixels, np.uint8).reshape(image.height, image.width, 3)


def read_bgr(path: PathLike) -> np.ndarray:
    """Decode an image of any mode as BGR; alpha is dropped. A missing, cut or huge file is a UserError."""
    return _read(path, "BGR")


def read_rgb(path: PathLike) -> np.ndarray:
    """As `read_bgr`, in RGB order."""
    return _read(path, "RGB")


def write_rgb(path: PathLike, pixels: np.ndarray) -> None:
    """Save uint8 pixels (H×W×3 RGB, or H×W grey) in the format that the suffix names."""
    if Path(path).suffix.lower() not in IMAGE_SUFFIXES:
        raise UserError(f"{path}: an image's name must end in one of {', '.join(sorted(IMAGE_SUFFIXES))}")
    with atomic_path(path) as partial:
        Image.fromarray(np.ascontiguousarray(pixels)).save(partial, quality=95, compress_level=1)


def write_bgr(path: PathLike, pixels: np.ndarray) -> None:
    """Save H×W×3 uint8 BGR pixels in the format that the suffix names."""
    write_rgb(path, pixels[..., ::-1])

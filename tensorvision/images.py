"""Image files in and out. Pixels are H×W×3 uint8, upright: a photo's EXIF rotation is applied."""

import contextlib
import io
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, atomic_path
from tensorvision.support.jpeg import decode_jpeg
from tensorvision.support.memory import is_out_of_memory

MAX_PIXELS = 160_000_000
WRITABLE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".gif"}
)
IMAGE_SUFFIXES = WRITABLE_SUFFIXES | {
    ".avif",
    ".heic",
    ".heif",
    ".hif",
    ".mpo",
    ".jpe",
    ".apng",
    ".pbm",
    ".pnm",
}
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF")
_JPEG_FORMATS = ("JPEG", "MPO")

_RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".orf", ".pef", ".raf", ".rw2", ".srw")

Encoded = bytes | bytearray | memoryview | IO[bytes]
ImageLike = PathLike | Encoded | Image.Image | np.ndarray

TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
_RAW = "is a camera's raw file; develop it into a JPEG or PNG first"


def _open(file: PathLike | io.BytesIO) -> Image.Image:
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError as unknown:
        from pillow_heif import HeifImageFile  # Registering it would change what the host's Pillow opens.

        if isinstance(file, io.BytesIO):
            file.seek(0)
        try:
            return HeifImageFile(file)
        except SyntaxError:
            raise unknown from None


@contextlib.contextmanager
def _failures_named(name: object) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        is_hosts_limit = 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS) < MAX_PIXELS
        raise UserError(f"{name}: {error if is_hosts_limit else TOO_LARGE}") from None
    except UnidentifiedImageError:
        cause = (
            _RAW
            if str(name).lower().endswith(_RAW_SUFFIXES)
            else f"not an image ({', '.join(_FORMATS)}, HEIC)"
        )
        raise UserError(f"{name}: {cause}") from None
    except Exception as error:  # Decoders raise errors of every kind on a damaged file.
        if isinstance(error, ImportError) or is_out_of_memory(error):
            raise
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or "is damaged"
        raise UserError(f"{name}: {cause}") from error


@contextlib.contextmanager
def _opened(path: PathLike, contents: bytes | None = None) -> Iterator[Image.Image]:
    with _failures_named(path), _open(path if contents is None else io.BytesIO(contents)) as image:
        _check_header(image)
        yield image


def _check_header(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(TOO_LARGE)
    if image.format == "TIFF" and _is_raw(image):
        raise ValueError(_RAW)


def _is_raw(tiff: Any) -> bool:
    """Most raw files are TIFFs, of which Pillow would decode only a preview."""
    tags, names = tiff.tag_v2, ExifTags.Base
    is_preview_of_another = tags.get(names.NewSubfileType) == 1 and names.SubIFDs in tags
    has_raw_name = str(tiff.filename).lower().endswith(_RAW_SUFFIXES)
    return names.DNGVersion in tags or (is_preview_of_another and tiff.tell() == 0) or has_raw_name


def _late_png_exif(file: Any) -> bytes | None:
    """A PNG's EXIF chunk, which may follow the pixels. Pillow would decode them all to find it."""
    start = file.tell()
    try:
        file.seek(8)
        while len(header := file.read(8)) == 8 and header[4:] != b"IEND":
            length = int.from_bytes(header[:4], "big")
            if header[4:] == b"eXIf":
                return bytes(file.read(length))
            file.seek(length + 4, os.SEEK_CUR)
        return None
    finally:
        file.seek(start)


def _orientation(image: Image.Image) -> int:
    file = getattr(image, "fp", None)
    if image.format == "PNG" and file and "exif" not in image.info and (exif := _late_png_exif(file)):
        image.info["exif"] = exif
    try:
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except SyntaxError, ValueError, struct.error:
        return 1  # Viewers too show a photo whose EXIF is broken.
    return int(orientation) if orientation in range(1, 9) else 1


def _turn_left_to_do(image: Image.Image) -> int:
    return 1 if image.format == "TIFF" else _orientation(image)  # Pillow turns a TIFF itself.


def orientation_and_size(path: PathLike) -> tuple[int, tuple[int, int]]:
    """The EXIF orientation (1 is upright) and the upright width and height, without decoding the pixels."""
    with _opened(path) as image:
        orientation = _orientation(image)
        if image.format == "HEIF":  # Its decoder turns it, and reports what it did.
            return image.info.get("original_orientation") or 1, image.size
        on_its_side = orientation > 4 and image.format != "TIFF"
        return orientation, (image.height, image.width) if on_its_side else image.size


def image_size(path: PathLike) -> tuple[int, int]:
    """The upright width and height, without decoding the pixels."""
    return orientation_and_size(path)[1]


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        pixels = cv2.transpose(pixels)
    axis = (None, 1, -1, 0)[(orientation - 1) % 4]
    return pixels if axis is None else cv2.flip(pixels, axis)


def _eight_bits(values: np.ndarray) -> np.ndarray:
    """Deep pixels by the even number of bits that they use: cameras store 10, 12 or 14 in a file of 16."""
    values = np.maximum(values, 0)
    low, high = values & 255, values >> 8
    was_widened = not low.any() or np.array_equal(low, high)  # From 8 bits, however dark it is.
    bits = max(int(values.max()).bit_length(), 16 if was_widened else 8)
    return (values >> (bits + bits % 2 - 8)).astype(np.uint8)


def _pillow_pixels(image: Image.Image, order: str) -> np.ndarray:
    if image.mode == "F":
        raise ValueError("has floating-point pixels; expected 8 or 16 bits")
    if image.mode.startswith("I"):
        # Pillow's own conversion clips deep grey instead of scaling it.
        return cv2.cvtColor(_eight_bits(np.asarray(image)), cv2.COLOR_GRAY2BGR)
    if image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # Pillow warns of the direct way.
    if image.mode != "RGB":
        image = image.convert("RGB")
    pixels = bytearray(image.tobytes("raw", order))
    return np.frombuffer(pixels, np.uint8).reshape(image.height, image.width, 3)


def _has_deep_colour(image: Any) -> bool:
    return image.mode in ("RGB", "RGBA") and image.format in ("PNG", "TIFF") and ";16" in str(image.tile[:1])


def _decode(path: PathLike, image: Image.Image, order: str, contents: bytes | None = None) -> np.ndarray:
    """The current frame of an open file."""
    turn, pixels = _turn_left_to_do(image), None
    if image.format in _JPEG_FORMATS:
        pixels = decode_jpeg(contents or Path(path).read_bytes(), "CMYK" if image.mode == "CMYK" else order)
    if pixels is not None and image.mode == "CMYK":  # JPEG stores its inks inverted.
        pixels = _pillow_pixels(Image.frombytes("CMYK", image.size, (~pixels).tobytes()), order)
    if pixels is None:
        is_deep = _has_deep_colour(image)
        pixels = _pillow_pixels(image, order)
        if is_deep and pixels.max() < 64:  # Pillow keeps only the high bytes, which are then nearly empty.
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
            page = (image.tell(), image.tell() + 1)
            encoded = np.frombuffer(contents or Path(path).read_bytes(), np.uint8)
            [deep] = cv2.imdecodemulti(encoded, flags, range=page)[1]
            pixels = as_pixels(_eight_bits(deep), "BGR", order)
    return _upright(pixels, turn)


def read_bgr(path: PathLike, contents: bytes | None = None) -> np.ndarray:
    """Decode an image of any mode as BGR; alpha is dropped. A missing, damaged or huge file is a UserError.

    `contents` are the file's bytes, if they have been read already.
    """
    with _opened(path, contents) as image:
        return _decode(path, image, "BGR", contents)


def read_rgb(path: PathLike) -> np.ndarray:
    """As `read_bgr`, in RGB order."""
    return as_pixels(Path(path), "RGB", "RGB")


def read_pages(path: PathLike) -> Iterator[tuple[int | None, np.ndarray]]:
    """The number and BGR pixels of each page or frame. The number is None if the file has only one."""
    with _opened(path) as image:
        # A JPEG's further pictures are previews, gain maps or the other eye's view.
        if image.format in _JPEG_FORMATS or not getattr(image, "is_animated", False):
            yield None, _decode(path, image, "BGR")
            return
        # The pages are not counted first, since a cut one would then cost those before it.
        for number, _ in enumerate(ImageSequence.Iterator(image)):
            _check_header(image)
            yield number, _decode(path, image, "BGR")
        if number + 1 < image.n_frames:  # type: ignore[attr-defined]
            raise ValueError(f"is cut short after {number + 1} frames")


def as_pixels(image: ImageLike, order: str, wanted: str) -> np.ndarray:
    """A path, an image file's bytes, a binary file, a PIL image or a uint8 array, as contiguous `wanted`.

    An array is grey, in `order`, or that with alpha. Both orders are "RGB" or "BGR". Anything else is an error.
    """
    if order not in ("RGB", "BGR"):
        raise UserError(f'order must be "RGB" or "BGR", not {order!r}')
    if isinstance(image, str | os.PathLike):
        with _opened(image) as opened:
            return _decode(image, opened, wanted)
    if _is_encoded(image):
        contents = _contents(image)
        with _opened("the image's bytes", contents) as opened:
            return _decode("", opened, wanted, contents)
    if isinstance(image, Image.Image):
        with _failures_named(getattr(image, "filename", None) or "the PIL image"):
            _check_header(image)
            turn = _turn_left_to_do(image)
            return _upright(_pillow_pixels(image, wanted), turn)
    image = _checked_array(image, order)
    if image.shape[2:] in ((), (1,)):
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    if image.shape[2] == 4:
        image = cv2.cvtColor(image, cv2.COLOR_BGRA2BGR)
    return np.ascontiguousarray(image) if order == wanted else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _is_encoded(value: object) -> bool:
    return isinstance(value, bytes | bytearray | memoryview) or hasattr(value, "read")


def _contents(encoded: Any) -> bytes:
    """The bytes themselves, or all that is left to read of a file, which stays open."""
    contents = (
        encoded.read() if hasattr(encoded, "read") and not isinstance(encoded, io.TextIOBase) else encoded
    )
    if not isinstance(contents, bytes | bytearray | memoryview):
        raise UserError(f'expected a binary file, as from open(path, "rb"), not {type(encoded).__name__}')
    if not len(contents):
        raise UserError(
            "the image's bytes are empty; if this is a file that has been read, rewind it with seek(0)"
        )
    return bytes(contents)


def _has_image_shape(array: np.ndarray) -> bool:
    return array.ndim >= 2 and array.shape[2:] in ((), (1,), (3,), (4,))


def _is_one_image(value: object) -> bool:
    """Whether this is one image, as opposed to a collection of them."""
    if isinstance(value, np.ndarray):
        return _has_image_shape(value)
    return isinstance(value, str | os.PathLike | Image.Image) or _is_encoded(value)


def each_image(images: Any) -> Iterator[ImageLike]:
    """The images of an iterable, safe to use after it has moved on. One image counts as a list of one."""
    for image in [images] if images is None or _is_one_image(images) else images:
        # A camera loop often fills one array again and again, a PIL image moves on, and a file is closed.
        if isinstance(image, np.ndarray | Image.Image):
            yield image.copy()
        else:
            yield _contents(image) if _is_encoded(image) else image


def _checked_array(image: object, order: str) -> np.ndarray:
    expected = (
        f"expected one image as a uint8 array of H×W×3 ({order}, 0 to 255), H×W or H×W×4, "
        "a path, a file's bytes, a binary file or a PIL image"
    )
    if not isinstance(image, np.ndarray):
        hint = ", which cv2.imread gives for a file that it cannot read" if image is None else ""
        raise UserError(f"{expected}, not {'None' if image is None else type(image).__name__}{hint}")
    if image.dtype != np.uint8 or not image.size or not _has_image_shape(image):
        raise UserError(f"{expected}, not {image.dtype} of shape {image.shape}")
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise UserError(f"an image of {image.shape[1]}×{image.shape[0]} is {TOO_LARGE}")
    return image


def check_image_path(path: PathLike) -> None:
    """Refuse a name that `write_rgb` could not write."""
    if Path(path).suffix.lower() not in WRITABLE_SUFFIXES:
        raise UserError(f"{path}: an image's name must end in one of {', '.join(sorted(WRITABLE_SUFFIXES))}")


def write_rgb(path: PathLike, pixels: np.ndarray) -> None:
    """Save uint8 pixels (H×W×3 RGB, or H×W grey) in the format that the suffix names."""
    check_image_path(path)
    with atomic_path(path) as partial:
        encoded = io.BytesIO()  # Pillow's own writing takes no notice when the disk fills up.
        encoded.name = partial.name
        try:
            Image.fromarray(np.ascontiguousarray(pixels)).save(encoded, quality=95, compress_level=1)
        except ValueError as error:  # Some formats take no side of many thousand pixels.
            raise OSError(str(error)) from error
        partial.write_bytes(encoded.getbuffer())


def write_bgr(path: PathLike, pixels: np.ndarray) -> None:
    """Save H×W×3 uint8 BGR pixels in the format that the suffix names."""
    write_rgb(path, pixels[..., ::-1])

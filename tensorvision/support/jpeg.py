"""Decoding JPEG data so that damage is noticed. Pillow and OpenCV both paint over it."""

import re

import numpy as np
import simplejpeg

_END = b"\xff\xd9"
_HARMLESS_SURPLUS = 16  # Many webcams leave a few bytes between the picture and its end marker.


def decode_jpeg(data: bytes, colours: str) -> np.ndarray | None:
    """The stored pixels in "RGB", "BGR" or "CMYK". Damaged picture data is a ValueError.

    None stands for a file that is only unusual, and is left to a more lenient decoder.
    """
    try:
        return simplejpeg.decode_jpeg(data, colours)
    except ValueError:
        pass
    # Neither zeros before the end marker, nor its absence, is damage.
    tidied = data.rstrip(b"\0").removesuffix(_END).rstrip(b"\0") + b"\0" + _END
    try:
        return simplejpeg.decode_jpeg(tidied, colours)
    except ValueError as error:
        if _is_damage(str(error)):
            raise ValueError(f"is cut short or damaged ({error})") from None
        return None


def _is_damage(complaint: str) -> bool:
    """libjpeg tells its complaints apart only in words."""
    if surplus := re.search(r"(\d+) extraneous bytes before marker 0x(\w\w)", complaint):
        follows_picture_data = 0xD0 <= int(surplus[2], 16) <= 0xD9
        return follows_picture_data and int(surplus[1]) > _HARMLESS_SURPLUS
    return "Corrupt JPEG data" in complaint or "Premature end" in complaint

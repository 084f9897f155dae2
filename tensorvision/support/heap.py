"""Keeps the copies that a library makes while it loads from staying in the process's memory."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

# From glibc's malloc.h. The usual size is the one that it works its way up to by itself.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BLOCK, _USUAL_LARGE_BLOCK = 128 * 2**10, 32 * 2**20


@contextlib.contextmanager
def giving_memory_back() -> Iterator[None]:
    """Large blocks that are taken in here go back to the system when freed. Only glibc needs to be told."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    set_option = ctypes.CDLL(None).mallopt
    set_option(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
    try:
        yield
    finally:
        set_option(_M_MMAP_THRESHOLD, _USUAL_LARGE_BLOCK)
        set_option(_M_TRIM_THRESHOLD, 2 * _USUAL_LARGE_BLOCK)

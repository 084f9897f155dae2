"""Reading videos, streams and cameras, and writing videos. PyAV is imported only when it is needed."""

import contextlib
import errno
import itertools
import logging
import os
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tensorvision.errors import UserError
from tensorvision.images import MAX_PIXELS, TOO_LARGE
from tensorvision.support.files import PathLike, atomic_path
from tensorvision.support.streams import StreamError, open_address

WRITABLE_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm")
VIDEO_SUFFIXES = frozenset(WRITABLE_VIDEO_SUFFIXES) | {
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".vob", ".3gp", ".3g2"),
    *(".wmv", ".asf", ".flv", ".ogv", ".mxf", ".mjpeg", ".mjpg"),
}
STREAM_TIMEOUT = 15.0

_DEFAULT_RATE = Fraction(25)
_TICK = Fraction(1, 90_000)
_FILE_OPTIONS = {"protocol_whitelist": "file"}  # A playlist in a file reaches no host.


@dataclass(frozen=True)
class Frame:
    """H×W×3 uint8 BGR pixels as a player shows them, their number, and their seconds since the first frame."""

    pixels: np.ndarray
    number: int
    time: float


@dataclass(frozen=True)
class Video:
    """An open source. `frames` gives all that can be decoded, and only then raises for any damage.

    A live source goes on whether or not it is read.
    """

    frames: Generator[Frame]
    rate: Fraction
    is_live: bool = False


def _import_av() -> Any:
    import av

    # FFmpeg tells of a cut or broken container only in its log, which can also quote an address's password.
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    logging.getLogger("libav").setLevel(logging.CRITICAL + 1)
    return av


def _as_file(path: PathLike) -> str:
    return f"file:{os.path.abspath(path)}"  # So that no name is taken for an address.


def open_file(path: PathLike) -> Video:
    return _open(_as_file(path), os.fspath(path), is_address=False)


def open_stream(address: str, name: str) -> Video:
    """The video at an address, which messages call `name`. It is live unless it states its length."""
    return _open(address, name, is_address=True)


def _open(address: str, name: str, is_address: bool) -> Video:
    av = _import_av()
    try:
        with av.logging.Capture() as log:
            if is_address:
                container = open_address(av, address, STREAM_TIMEOUT, log)
            else:
                container = av.open(address, container_options=_FILE_OPTIONS)
    except av.InvalidDataError, av.EOFError:
        raise UserError(f"{name}: not a video that can be read, or cut short") from None
    except (av.FFmpegError, StreamError) as error:
        raise UserError(f"{name}: {_cause(error)}") from None
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None:
        container.close()
        raise UserError(f"{name}: has no picture that can be decoded")
    # With more, a broken frame can come out before it has been marked as broken.
    stream.codec_context.thread_count = 1
    is_live = is_address and not container.duration
    decoder = _Decoder(av, container, stream, name, is_live)
    # Other formats also complain of harmless things in their headers.
    if "matroska" in container.format.name:
        decoder.heed(log)
    return Video(decoder.frames(), decoder.rate, is_live)


def _cause(error: Any) -> str:
    """FFmpeg's words for an error, without the address that it would add."""
    if isinstance(error, TimeoutError):
        return f"no answer for {STREAM_TIMEOUT:g} s"
    return str(getattr(error, "strerror", error))


def _as_displayed(pixels: np.ndarray, display_matrix: Any) -> np.ndarray:
    """Turn and mirror by the matrix, which takes (x, y) to (ax + cy, bx + dy), to the nearest quarter turn."""
    if display_matrix is not None:
        a, b, _, c, d = np.frombuffer(display_matrix, np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(pixels)


class _Decoder:
    def __init__(self, av: Any, container: Any, stream: Any, name: str, is_live: bool) -> None:
        self._av, self._container, self._stream = av, container, stream
        self._name, self._is_live = name, is_live
        # Live formats without times, such as Motion JPEG, get made-up ones from FFmpeg.
        self._uses_arrival = is_live and bool(container.format.flags & av.format.Flags.no_timestamps.value)
        self._pixel_shape = float(stream.sample_aspect_ratio or 1)
        self.rate = Fraction(stream.guessed_rate or stream.average_rate or _DEFAULT_RATE)
        self._damage: str | None = None

    def heed(self, log: list[tuple[int, str, str]]) -> None:
        for _, speaker, message in log:
            if speaker == self._container.format.name:
                self._note(message.strip())

    def _note(self, damage: str) -> None:
        if not self._is_live:  # A stream is joined in the middle, and may lose packets.
            self._damage = self._damage or damage

    def frames(self) -> Generator[Frame]:
        count, start, seconds = 0, None, 0.0
        # One converter for all frames, since setting it up costs more than using it.
        converter = self._av.video.reformatter.VideoReformatter()
        try:
            for frame in self._decoded():
                stamp = time.monotonic() if self._uses_arrival else frame.time
                if stamp is not None and start is not None and stamp - start > seconds:
                    seconds = stamp - start
                else:  # The first frame, one without a time, or one whose clock starts anew, as in joined files.
                    seconds += float(1 / self.rate) if count else 0
                    start = None if stamp is None else stamp - seconds
                width = max(round(frame.width * self._pixel_shape), 1)
                if width * frame.height > MAX_PIXELS:
                    raise UserError(f"{self._name}: its frames are {TOO_LARGE}")
                pixels = converter.reformat(frame, width, format="bgr24").to_ndarray()
                yield Frame(_as_displayed(pixels, frame.side_data.get("DISPLAYMATRIX")), count, seconds)
                count += 1
        finally:
            self._container.close()
        if self._damage:
            raise UserError(
                f"{self._name}: is cut short or damaged ({self._damage}); {count} frames could be decoded"
            )
        if not count:
            raise UserError(f"{self._name}: has no frame that can be decoded")

    def _decoded(self) -> Iterator[Any]:
        for packet in itertools.chain(self._packets(), [None]):
            try:
                frames = self._stream.decode(packet)
            except self._av.FFmpegError as error:
                self._note(_cause(error))
                continue
            for frame in frames:
                if frame.is_corrupt:
                    self._note("a frame is broken")
                yield frame

    def _packets(self) -> Iterator[Any]:
        packets = self._container.demux()
        while True:
            try:
                with self._av.logging.Capture() as log:
                    packet = next(packets, None)
            except self._av.FFmpegError as error:
                # FFmpeg reports the end of an answer of unstated length as this error.
                if error.errno != errno.EIO or self._container.size:
                    self._damage = self._damage or _cause(error)
                return
            except StreamError as error:
                self._damage = _cause(error)
                return
            except IndexError:  # PyAV's last step trips over a track that began after the header.
                return
            self.heed(log)
            if packet is None:
                if self._states_more_bytes():
                    self._note("the file ends early")
                return
            if packet.is_corrupt:
                self._note("a packet is incomplete")
            if packet.size and packet.stream_index == self._stream.index:
                yield packet

    def _states_more_bytes(self) -> bool:
        """FFmpeg says nothing of an MP4 or AVI that is cut exactly between two packets."""
        container, index = self._container, self._stream.index_entries
        if container.format.name == "avi" and container.name.startswith("file:"):
            with open(container.name.removeprefix("file:"), "rb") as file:
                stated = int.from_bytes(
                    file.read(8)[4:], "little", signed=True
                )  # -1 if it went through a pipe.
            return bool(stated > container.size)
        return bool(len(index) and 0 < (container.size or 0) < index[-1].pos + index[-1].size)


def open_camera(number: int, name: str) -> Video:
    """OpenCV reads cameras, since it numbers them alike on every system."""
    camera = cv2.VideoCapture(number)
    if not camera.isOpened():
        raise UserError(f"{name}: is neither a file nor a camera that can be opened")

    def frames() -> Generator[Frame]:
        start = None
        try:
            for count in itertools.count():
                delivered, pixels = camera.read()
                if not delivered:
                    raise UserError(f"{name}: the camera stopped after {count} frames")
                now = time.monotonic()
                start = start or now
                yield Frame(pixels, count, now - start)
        finally:
            camera.release()

    return Video(
        frames(), Fraction(max(round(camera.get(cv2.CAP_PROP_FPS)), 0)) or _DEFAULT_RATE, is_live=True
    )


def check_video_path(path: PathLike) -> None:
    """Refuse a name that `video_writer` could not write."""
    if Path(path).suffix.lower() not in WRITABLE_VIDEO_SUFFIXES:
        raise UserError(f"{path}: a video's name must end in one of {', '.join(WRITABLE_VIDEO_SUFFIXES)}")


@contextlib.contextmanager
def video_writer(path: PathLike, fps: float | Fraction) -> Iterator[Callable[..., None]]:
    """Give `append(bgr, seconds=None)` for a video that browsers play: H.264, or VP9 in a `.webm`.

    An odd side is padded by a pixel. If anything cannot be written there is an OSError, and no file.
    """
    check_video_path(path)
    av = _import_av()
    with atomic_path(path) as partial:
        try:
            encoder = _Encoder(av, partial, Fraction(fps).limit_denominator(1001))
            try:
                yield encoder.append
                encoder.finish()
            finally:
                with contextlib.suppress(av.FFmpegError):
                    encoder.container.close()
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror) from error


class _Encoder:
    def __init__(self, av: Any, path: Path, rate: Fraction) -> None:
        suffix = path.suffix.lower()
        self._av, self._rate = av, rate
        self._last: int | None = None
        self._failure: Exception | None = None
        self._tick = 1 / rate if suffix == ".avi" else _TICK  # AVI has only a fixed rate.
        self._converter = av.video.reformatter.VideoReformatter()
        indexed_first = {"movflags": "+faststart"} if suffix in (".mp4", ".m4v", ".mov") else {}
        self.container = av.open(_as_file(path), "w", container_options=indexed_first)
        if suffix == ".webm":
            codec, options = "libvpx-vp9", {"crf": "30", "deadline": "realtime", "cpu-used": "8"}
        else:  # With B-frames, an MP4 of variable rate states a wrong length.
            codec, options = "libx264", {"crf": "21", "preset": "superfast", "bf": "0"}
        self._stream = self.container.add_stream(codec, rate, options)
        context = self._stream.codec_context
        context.pix_fmt, context.thread_type = "yuv420p", "AUTO"
        context.time_base = self._stream.time_base = self._tick
        # The conversion is BT.601's. Unless told so, players take large pictures for BT.709.
        context.colorspace, context.color_range = 6, av.video.reformatter.ColorRange.MPEG

    def append(self, pixels: np.ndarray, seconds: float | None = None) -> None:
        try:
            self._encode(pixels, seconds)
        except Exception as error:
            self._failure = error  # The file has a gap now, whatever the caller makes of the error.
            raise

    def _encode(self, pixels: np.ndarray, seconds: float | None) -> None:
        height, width = pixels.shape[:2]
        pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        step = round(1 / self._rate / self._tick)
        context = self._stream.codec_context
        if self._last is None:
            context.height, context.width = pixels.shape[:2]
        frame = self._converter.reformat(
            self._av.VideoFrame.from_ndarray(pixels, format="bgr24"),
            context.width,
            context.height,
            "yuv420p",
            dst_colorspace="ITU601",
            dst_color_range="MPEG",
        )
        if self._last is None:
            frame.pts = round((seconds or 0) / self._tick)
        else:
            frame.pts = (
                self._last + step if seconds is None else max(round(seconds / self._tick), self._last + 1)
            )
        frame.time_base, frame.duration, self._last = self._tick, step, frame.pts
        self.container.mux(self._stream.encode(frame))

    def finish(self) -> None:
        if self._failure:
            raise self._failure
        if self._last is None:
            raise ValueError("a video needs at least one frame")
        self.container.mux(self._stream.encode())
        self.container.close()

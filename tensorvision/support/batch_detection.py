"""Detection over images, videos and streams, for both systems: JSON lines, drawn pictures and crops.

A system gives an `Examiner`, and chooses the names of its outputs.
"""

import contextlib
import itertools
import json
import logging
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from tensorvision.errors import UserError
from tensorvision.images import WRITABLE_SUFFIXES, read_pages, write_bgr
from tensorvision.support.console import progress
from tensorvision.support.files import PathLike, atomic_path
from tensorvision.support.media import MEDIA_SUFFIXES, MediaFile, find_media
from tensorvision.support.outputs import STANDARD_OUTPUT, OutputFolder, check_named, numbered_apart
from tensorvision.support.parallel import newest_only, parallel_map
from tensorvision.support.video import Frame, video_writer

Record = dict[str, Any]

_FAILURES_OF_ONE_FILE = (UserError, OSError, MemoryError)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    """What a system found in one picture: the fields of its line, and how to make its BGR drawing and crops."""

    fields: Record
    draw: Callable[[], np.ndarray]
    crops: Callable[[], Iterable[np.ndarray]] = tuple


Examiner = Callable[[np.ndarray], Finding]  # It takes H×W×3 uint8 BGR.


@dataclass(frozen=True)
class Target:
    """A path in an output folder. One that the user has named needs no note in the folder's ledger."""

    folder: OutputFolder
    path: Path
    is_named: bool = False

    def writing(self) -> contextlib.AbstractContextManager[Path]:
        return atomic_path(self.path) if self.is_named else self.folder.writing(self.path)

    def beside(self, wanted: Path) -> "Target":
        return Target(self.folder, self.folder.reserve(wanted))

    def save(self, pixels: np.ndarray) -> None:
        with self.writing() as partial:
            write_bgr(partial, pixels)


@dataclass(frozen=True)
class Job:
    """An input, the reserved place of its drawing, and the start of its crops' names."""

    file: MediaFile
    picture: Target | None = None
    crop_prefix: Target | None = None


def plan_jobs(
    inputs: Sequence[PathLike], subject: str, draw: PathLike | None, crops: PathLike | None = None
) -> list[Job]:
    """Each input file, with the places of its drawing and its crops in these folders, if they are given."""
    drawn = OutputFolder(draw, f"draw {subject}") if draw else None
    cropped = OutputFolder(crops, f"crop {subject}") if crops else None
    folders = [folder for folder in (drawn, cropped) if folder]
    files = find_media(
        inputs,
        [folder.path for folder in folders],
        lambda path: any(folder.holds_output(path) for folder in folders),
    )
    for folder in folders:
        folder.protect(file.path for file in files)
    pictures = [
        Target(drawn, drawn.reserve(drawn.path / _picture_name(file))) if drawn and not file.problem else None
        for file in files
    ]
    if cropped is None:
        return list(map(Job, files, pictures))
    cropped.protect(picture.path for picture in pictures if picture)
    # Without their suffixes, a.jpg and a.png would share their crops' names.
    stems = numbered_apart(file.relative.parent / f"{file.relative.stem}.png" for file in files)
    prefixes = [Target(cropped, cropped.path / stem.with_name(f"{stem.stem}_face")) for stem in stems]
    return list(map(Job, files, pictures, prefixes))


def _picture_name(file: MediaFile) -> Path:
    if file.is_video:
        return file.relative.with_suffix(".mp4")
    return (
        file.relative if file.relative.suffix.lower() in WRITABLE_SUFFIXES else Path(f"{file.relative}.png")
    )


def check_json(path: PathLike | None, inputs: Iterable[PathLike]) -> None:
    """Refuse a file for the lines that is an input, or a picture, as after `--json *.jpg`."""
    if path is not None and Path(path).suffix.lower() in MEDIA_SUFFIXES:
        raise UserError(f"{path}: --json takes the file to write, and this is an input or a picture")
    check_named([path], inputs)


def run_jobs(
    examine: Examiner,
    jobs: Sequence[Job],
    json_path: PathLike | None,
    threads: int | None = None,
    on_result: Callable[[Job, Record], None] = lambda job, record: None,
) -> int:
    """Write a line for each image or frame, in order. A bad file gives an "error" line; returns their number.

    Args:
        examine: The system's detector.
        jobs: The inputs and their outputs.
        json_path: A file, "-" for standard output, or None for no lines.
        threads: How many may call `examine` at once. By default, one for each core.
        on_result: Is told of each line that is no error.
    """
    failures = 0
    total = None if any(job.file.is_video for job in jobs) else len(jobs)
    is_followed = any(job.file.address is not None for job in jobs)
    with (
        _lines_to(json_path, is_followed) as lines,
        contextlib.closing(_records(examine, jobs, threads)) as records,
    ):
        # On a terminal the lines themselves show the progress.
        for job, record in progress(
            records, "Detecting", total, unit=" images", disable=bool(lines and lines.isatty())
        ):
            if lines:
                print(json.dumps({"image": job.file.name, **record}), file=lines, flush=True)
            if "error" in record:
                logger.warning(f"error: {job.file.name}: {record['error']}")
                failures += 1
            else:
                on_result(job, record)
    return failures


@contextlib.contextmanager
def _lines_to(path: PathLike | None, is_followed: bool) -> Iterator[TextIO | None]:
    """A file appears at the end, unless it `is_followed` as it grows. A run that is stopped keeps its lines."""
    if path is None or str(path) == STANDARD_OUTPUT:
        yield None if path is None else sys.stdout
        return
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    stop = None
    with (
        contextlib.nullcontext(path) if is_followed else atomic_path(path) as place,
        open(place, "w", encoding="utf-8", newline="\n") as file,
    ):
        try:
            yield file
        except BaseException as error:
            if not (file.seekable() and file.tell()):
                raise
            stop = error
    if stop:
        raise stop


def _records(
    examine: Examiner, jobs: Sequence[Job], threads: int | None
) -> Generator[tuple[Job, Record], None, None]:
    def of_image(job: Job) -> list[tuple[Job, Record]]:
        return list(_until_failure(job, _image_records(examine, job)))

    for is_video, group in itertools.groupby(jobs, lambda job: job.file.is_video and not job.file.problem):
        if is_video:
            for job in group:
                yield from _until_failure(job, _video_records(examine, job, threads))
        else:
            for records in parallel_map(of_image, group, threads):
                yield from records


def _until_failure(job: Job, records: Generator[Record, None, None]) -> Iterator[tuple[Job, Record]]:
    try:
        with contextlib.closing(records):
            for record in records:
                yield job, record
    except _FAILURES_OF_ONE_FILE as error:
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        else:
            cause = "out of memory" if isinstance(error, MemoryError) else str(error)
        yield job, {"error": cause.removeprefix(f"{job.file.name}: ")}


def _image_records(examine: Examiner, job: Job) -> Generator[Record, None, None]:
    if job.file.problem:
        raise UserError(job.file.problem)
    for number, pixels in read_pages(job.file.path):
        finding = examine(pixels)
        _save_crops(job, finding, number)
        if picture := job.picture:
            if number:
                picture = picture.beside(picture.path.with_stem(f"{picture.path.stem}_frame{number:06}"))
            picture.save(finding.draw())
        yield finding.fields if number is None else {"frame": number, **finding.fields}


def _video_records(examine: Examiner, job: Job, threads: int | None) -> Generator[Record, None, None]:
    def work(frame: Frame) -> tuple[Frame, Finding, np.ndarray | None]:
        finding = examine(frame.pixels)
        _save_crops(job, finding, frame.number)
        return frame, finding, finding.draw() if job.picture else None

    video = job.file.open_video()
    frames = newest_only(video.frames) if video.is_live else video.frames
    results = (work(frame) for frame in frames) if video.is_live else parallel_map(work, frames, threads)
    stop, append = None, None
    with contextlib.ExitStack() as stack:
        stack.callback(frames.close)
        stack.callback(results.close)
        try:
            for frame, finding, drawing in results:
                if job.picture:
                    if append is None:
                        partial = stack.enter_context(job.picture.writing())
                        append = stack.enter_context(video_writer(partial, video.rate, video.pixel_shape))
                    append(drawing, frame.time)
                yield {"frame": frame.number, "time": round(frame.time, 6), **finding.fields}
        except (UserError, KeyboardInterrupt, GeneratorExit) as error:
            stop = error  # The frames so far still make a video. Ctrl-C is how a camera's ends.
    if stop:
        raise stop


def _save_crops(job: Job, finding: Finding, frame: int | None) -> None:
    if job.crop_prefix is None:
        return
    folder, prefix = (
        job.crop_prefix.folder,
        f"{job.crop_prefix.path}{'' if frame is None else f'{frame:06}_'}",
    )
    paths = (Path(f"{prefix}{number}.png") for number in itertools.count())
    for crop, path in zip(finding.crops(), paths, strict=False):
        job.crop_prefix.beside(path).save(crop)
    # An earlier run may have found more, and those would pass for this run's.
    for path in itertools.takewhile(folder.made, paths):
        if folder.is_free(path):
            path.unlink()

"""Detection over images, videos and streams, for both systems: JSON lines, drawn pictures, crops and labels.

A system gives an `Examiner` and the jobs.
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
from tensorvision.images import read_pages
from tensorvision.support.console import progress
from tensorvision.support.detection_jobs import Job
from tensorvision.support.files import PathLike, atomic_path
from tensorvision.support.label_formats import Detected, Detections
from tensorvision.support.label_outputs import LabelSet
from tensorvision.support.live import keep_up
from tensorvision.support.media import MEDIA_SUFFIXES
from tensorvision.support.memory import is_out_of_memory
from tensorvision.support.outputs import STANDARD_OUTPUT, check_named
from tensorvision.support.parallel import parallel_map
from tensorvision.support.signals import uninterrupted
from tensorvision.support.video import Frame, video_writer

Record = dict[str, Any]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    """What a system found in one picture: the fields of its line, and how to make its BGR drawing, crops and labels."""

    fields: Record
    draw: Callable[[], np.ndarray]
    crops: Callable[[], Iterable[np.ndarray]] = tuple
    objects: Callable[[], Sequence[Detected]] = tuple


Examiner = Callable[[np.ndarray], Finding]  # It takes H×W×3 uint8 BGR.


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
    labels: LabelSet | None = None,
) -> int:
    """Write a line for each image or frame, in order. A bad file gives an "error" line; returns their number.

    Args:
        examine: The system's detector.
        jobs: The inputs and their outputs.
        json_path: A file, "-" for standard output, or None for no lines.
        threads: How many may call `examine` at once. By default, one for each core.
        on_result: Is told of each line that is no error.
        labels: Takes the objects of each image.
    """
    failures = 0
    total = None if any(job.file.is_video for job in jobs) else len(jobs)
    is_followed = any(job.file.address is not None for job in jobs)
    with (
        _lines_to(json_path, is_followed) as lines,
        contextlib.closing(_records(examine, jobs, threads, labels)) as records,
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
    examine: Examiner, jobs: Sequence[Job], threads: int | None, labels: LabelSet | None
) -> Generator[tuple[Job, Record]]:
    def of_image(job: Job) -> list[tuple[Job, Record]]:
        return list(_until_failure(job, _image_records(examine, job, labels)))

    for is_video, group in itertools.groupby(jobs, lambda job: job.file.is_video and not job.file.problem):
        if is_video:
            for job in group:
                yield from _until_failure(job, _video_records(examine, job, threads))
        else:
            for records in parallel_map(of_image, group, threads):
                yield from records


def _until_failure(job: Job, records: Generator[Record]) -> Iterator[tuple[Job, Record]]:
    try:
        with contextlib.closing(records):
            for record in records:
                yield job, record
    except Exception as error:
        if is_out_of_memory(error):
            cause = "out of memory"
        elif isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        elif isinstance(error, UserError | OSError):
            cause = str(error)
        else:
            raise
        yield job, {"error": cause.removeprefix(f"{job.file.name}: ")}


def _image_records(examine: Examiner, job: Job, labels: LabelSet | None) -> Generator[Record]:
    if job.file.problem:
        raise UserError(job.file.problem)
    for number, pixels in read_pages(job.file.path):
        finding = examine(pixels)
        if labels and not number:  # Training reads only the first page.
            labels.add(job.file, Detections(pixels.shape[1], pixels.shape[0], finding.objects()))
        if job.crops:
            job.crops.save(finding.crops(), number)
        if job.picture:
            job.picture.save(finding.draw(), number)
        yield finding.fields if number is None else {"frame": number, **finding.fields}


def _video_records(examine: Examiner, job: Job, threads: int | None) -> Generator[Record]:
    def work(frame: Frame) -> tuple[Frame, Finding, np.ndarray | None]:
        finding = examine(frame.pixels)
        if job.crops:
            job.crops.save(finding.crops(), frame.number)
        return frame, finding, finding.draw() if job.picture else None

    if job.picture and job.picture.source:
        job.picture.source()  # Reading a long video again must not hold up a stop.
    video = job.file.open_video()
    frames = video.frames
    if job.file.address is not None:  # On a thread of its own, a read that hangs holds up no stop either.
        frames = keep_up(frames, (lambda frame: frame.time) if video.is_live else None)
    results = (work(frame) for frame in frames) if video.is_live else parallel_map(work, frames, threads)
    stop, append = None, None
    with contextlib.closing(frames), contextlib.closing(results), contextlib.ExitStack() as writing:
        try:
            for frame, finding, drawing in results:
                if job.picture:
                    with uninterrupted():
                        if append is None:
                            partial = writing.enter_context(job.picture.writing())
                            append = writing.enter_context(video_writer(partial, video.rate))
                        append(drawing, frame.time)
                yield {"frame": frame.number, "time": round(frame.time, 6), **finding.fields}
        except BaseException as error:
            stop = error  # The frames so far still make a video. A stop is how a camera's ends.
        with uninterrupted():
            writing.close()
    if stop:
        raise stop

"""A detector over image and video files: a record of each image or frame, drawn pictures and aligned crops."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from Detection.alignment import align_face
from Detection.drawing import draw_faces
from Detection.settings import CROP_SIZE
from tensorvision.errors import UserError
from tensorvision.images import IMAGE_SUFFIXES, read_bgr, write_bgr
from tensorvision.support.files import PathLike
from tensorvision.support.media import MediaFile, output_paths, read_video, video_fps, video_writer
from tensorvision.support.parallel import parallel_map

if TYPE_CHECKING:
    from Detection.MtcnnDetector import MtcnnDetector

Record = dict[str, Any]

_CROP_MARK = "_face"


@dataclass(frozen=True)
class _Job:
    """An input, and where its picture and its crops go, if anywhere."""

    file: MediaFile
    picture: Path | None
    crop_stem: Path | None
    namesakes: Sequence[Path]  # Inputs and pictures that one of its crops could replace.
    crop_size: int

    def save_crops(
        self, image: np.ndarray, boxes: np.ndarray, landmarks: np.ndarray, prefix: str = ""
    ) -> None:
        if self.crop_stem is None:
            return
        wanted = [Path(f"{self.crop_stem}{_CROP_MARK}{prefix}{number}.png") for number in range(len(boxes))]
        for path, box, points in zip(output_paths(wanted, self.namesakes), boxes, landmarks, strict=True):
            write_bgr(path, align_face(image, box, points, self.crop_size))


def detect_in_files(
    detector: "MtcnnDetector",
    files: Sequence[MediaFile],
    draw: PathLike | None = None,
    crops: PathLike | None = None,
    crop_size: int = CROP_SIZE,
) -> Iterator[Record]:
    """Yield `{"image", "faces"}` for each image, with `"frame"` for each frame of a video, in order.

    A file that cannot be read gives `{"image", "error"}`, and the rest go on.

    Args:
        detector: As `load_detector` gives it.
        files: As `tensorvision.support.media.find_media` gives them.
        draw: A folder for a copy of each input with its faces drawn.
        crops: A folder for each face, aligned, as `<name>_face<n>.png` or `<name>_face<frame>_<n>.png`.
        crop_size: The side of a crop.
    """
    jobs = _plan(files, draw, crops, crop_size)
    for is_video, group in itertools.groupby(jobs, lambda job: job.file.is_video):
        if is_video:
            for job in group:
                yield from _detect_in_video(detector, job)
        else:
            yield from parallel_map(lambda job: _detect_in_image(detector, job), group)


def describe_faces(boxes: np.ndarray, landmarks: np.ndarray) -> list[Record]:
    """Faces as plain data. `landmarks` is empty for a net that was trained without any."""
    return [
        {
            "box": box[:4].round(3).tolist(),
            "score": round(float(box[4]), 6),
            "landmarks": points.reshape(5, 2).round(3).tolist() if np.isfinite(points).all() else [],
        }
        for box, points in zip(boxes, landmarks, strict=True)
    ]


def _plan(
    files: Sequence[MediaFile], draw: PathLike | None, crops: PathLike | None, crop_size: int
) -> Iterator[_Job]:
    inputs = [file.path for file in files]
    pictures = output_paths([Path(draw, _picture_name(file)) for file in files], inputs) if draw else []
    # With one suffix for all, a.jpg and a.png get different stems.
    crop_names = (
        output_paths([Path(crops, file.relative.with_suffix(".png")) for file in files], []) if crops else []
    )
    namesakes = defaultdict(list)
    for path in inputs + pictures:
        namesakes[path.name.casefold().rpartition(_CROP_MARK)[0]].append(path)
    for file, picture, name in itertools.zip_longest(files, pictures, crop_names):
        yield _Job(
            file,
            picture,
            name and name.with_suffix(""),
            namesakes[name.stem.casefold()] if name else [],
            crop_size,
        )


def _picture_name(file: MediaFile) -> Path:
    if file.is_video:
        return file.relative.with_suffix(".mp4")
    return file.relative if file.relative.suffix.lower() in IMAGE_SUFFIXES else Path(f"{file.relative}.png")


def _detect_in_image(detector: "MtcnnDetector", job: _Job) -> Record:
    try:
        image = read_bgr(job.file.path)
        boxes, landmarks = detector.detect(image)
    except UserError as error:
        return _failure(job, error)
    job.save_crops(image, boxes, landmarks)
    if job.picture:
        write_bgr(job.picture, draw_faces(image, boxes, landmarks))
    return {"image": str(job.file.path), "faces": describe_faces(boxes, landmarks)}


def _detect_in_video(detector: "MtcnnDetector", job: _Job) -> Iterator[Record]:
    def detect(numbered: tuple[int, np.ndarray]) -> tuple[Record, np.ndarray]:
        number, frame = numbered
        boxes, landmarks = detector.detect(frame)
        job.save_crops(frame, boxes, landmarks, f"{number:06}_")
        record = {"image": str(job.file.path), "frame": number, "faces": describe_faces(boxes, landmarks)}
        return record, draw_faces(frame, boxes, landmarks) if job.picture else frame

    try:
        fps = video_fps(job.file.path)
        with video_writer(job.picture, fps) if job.picture else contextlib.nullcontext() as append:
            for record, picture in parallel_map(detect, enumerate(read_video(job.file.path))):
                if append:
                    append(picture)
                yield record
    except UserError as error:
        yield _failure(job, error)


def _failure(job: _Job, error: UserError) -> Record:
    return {"image": str(job.file.path), "error": str(error).removeprefix(f"{job.file.path}: ")}

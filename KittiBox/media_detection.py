"""What ``demo.py`` does: detections in images and videos, as pictures, log lines and JSON."""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from KittiBox.detector import SHOWN_SCORE, CarDetector
from KittiBox.utils.drawing import draw_detections
from KittiBox.utils.stitching import Detections
from tensorvision.errors import UserError
from tensorvision.images import IMAGE_SUFFIXES, read_rgb, write_rgb
from tensorvision.support.console import progress
from tensorvision.support.files import PathLike, atomic_path
from tensorvision.support.media import (
    VIDEO_SUFFIXES,
    MediaFile,
    find_media,
    output_paths,
    read_video,
    video_fps,
    video_writer,
)

Job = tuple[MediaFile, Path]

logger = logging.getLogger(__name__)


def plan_outputs(
    inputs: Sequence[PathLike], output: PathLike | None = None, json_path: PathLike | None = None
) -> list[Job]:
    """Pair each input file with the path of its picture, which replaces no input and no other picture."""
    files, wanted = [], []
    for given in map(Path, inputs):
        if not given.exists():
            raise UserError(f"{given}: No such file or directory")
        for file in find_media([given], skip=[output] if output else []):
            name = file.relative.with_name(f"{file.path.stem}_rects{'.mp4' if file.is_video else '.png'}")
            beside = (
                given.resolve().with_name(f"{given.resolve().name}_rects") if given.is_dir() else given.parent
            )
            files.append(file)
            wanted.append(Path(output or beside, name))
    if output and Path(output).suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        if len(files) > 1 or files[0].is_video != (Path(output).suffix.lower() in VIDEO_SUFFIXES):
            raise UserError(
                f"{output}: takes one input of its own kind, image or video; name a folder instead"
            )
        wanted = [Path(output)]
    sources = [file.path for file in files]
    if json_path and output_paths([Path(json_path)], sources + wanted) != [Path(json_path)]:
        raise UserError(f"{json_path}: is also an input or a picture; name another file for the JSON")
    return list(zip(files, output_paths(wanted, sources), strict=True))


def annotate(
    detector: CarDetector,
    jobs: Sequence[Job],
    min_score: float = SHOWN_SCORE,
    json_path: PathLike | None = None,
) -> int:
    """Draw and log the detections of each job. An unreadable file does not stop the rest; gives their number."""
    failures = 0
    with contextlib.ExitStack() as stack:
        lines = json_path and stack.enter_context(
            stack.enter_context(atomic_path(json_path)).open("w", encoding="utf-8")
        )

        def record(file: MediaFile, fields: dict[str, Any]) -> None:
            if lines:
                print(json.dumps({"image": str(file.path)} | fields), file=lines)

        for file, target in progress(jobs, "Detecting", unit="file", disable=None):
            try:
                for fields in (_video if file.is_video else _image)(detector, file.path, target, min_score):
                    record(file, fields)
                logger.info("Drawn in %s", target)
            except UserError as error:
                failures += 1
                logger.warning(f"error: {error}")
                record(file, {"error": str(error)})
    return failures


def _objects(detector: CarDetector, found: Detections) -> list[dict[str, Any]]:
    rows = zip(found.boxes.round(2).tolist(), found.scores.tolist(), found.classes, strict=True)
    return [
        {"class": detector.class_names[number - 1], "box": box, "score": round(score, 6)}
        for box, score, number in rows
    ]


def _image(detector: CarDetector, source: Path, target: Path, min_score: float) -> Iterator[dict[str, Any]]:
    rgb = read_rgb(source)
    found = detector.detect(rgb, min_score)
    write_rgb(target, draw_detections(rgb, found))
    objects = _objects(detector, found)
    logger.info(
        "%d %s detected in %s", len(objects), "Cars" if detector.class_names == ["Car"] else "objects", source
    )
    for each in objects:
        logger.info(
            "    %s: x1 %.1f, y1 %.1f, x2 %.1f, y2 %.1f; score %.3f",
            each["class"],
            *each["box"],
            each["score"],
        )
    yield {"objects": objects}


def _video(detector: CarDetector, source: Path, target: Path, min_score: float) -> Iterator[dict[str, Any]]:
    with video_writer(target, video_fps(source)) as append:
        for frame, bgr in enumerate(progress(read_video(source), source.name, unit="frame", leave=False)):
            found = detector.detect(bgr[..., ::-1], min_score)
            append(draw_detections(bgr[..., ::-1], found)[..., ::-1].copy())
            yield {"frame": frame, "objects": _objects(detector, found)}

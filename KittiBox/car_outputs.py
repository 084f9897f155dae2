"""What is particular to cars in ``demo.py``: their fields in a line, their labels and log, and drawings' names."""

import functools
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from KittiBox.utils.drawing import draw_named
from tensorvision.errors import UserError
from tensorvision.images import check_image_path
from tensorvision.support.batch_detection import Finding, Record
from tensorvision.support.detection_jobs import Drawing, Job, source_of
from tensorvision.support.files import PathLike, fingerprint
from tensorvision.support.label_formats import Detected
from tensorvision.support.media import MEDIA_SUFFIXES, MediaFile, find_media
from tensorvision.support.outputs import OutputFolder, check_named
from tensorvision.support.video import VIDEO_SUFFIXES, check_video_path

if TYPE_CHECKING:
    from KittiBox.detector import CarDetector

_COMMAND = "draw cars"
_EXPORT_FILES = ("*.onnx", "*.onnx.json")
_RUN_FILES = (
    "*.ckpt*",
    "checkpoint",
    "best.json",
    "best/*",
    "model_files/*",
    "hypes.json",
    "*/hypes.json",
    "*/*.py",
    "output.log",
    "events.out.*",
    "validation.json",
    "*_out/**/*",
)

logger = logging.getLogger(__name__)


def plan_rects(
    inputs: Sequence[PathLike], output: PathLike | None = None, skip: Sequence[Path] = ()
) -> list[Job]:
    """Each input file, with its ``_rects`` drawing: ``output``, in that folder, or else beside the input."""
    if output and Path(output).suffix.lower() in MEDIA_SUFFIXES and not os.path.isdir(output):
        return [_job_with_named_picture(find_media(inputs), Path(output))]
    if output:
        folder = OutputFolder(output, _COMMAND)
        places = [(file, folder.path) for file in find_media(inputs, [output, *skip], folder.holds_output)]
    else:
        places = [(file, _beside(file)) for file in find_media(inputs)]
    sources_within = defaultdict(list)
    for source in (Path(os.path.realpath(file.path)) for file, _ in places if file.address is None):
        for parent in source.parents:
            sources_within[parent].append(source)
    folder_at = functools.cache(lambda path: OutputFolder(path, _COMMAND, sources_within[path]))

    def plan(file: MediaFile, place: Path) -> Job:
        if file.address is None and not os.path.isfile(file.path):
            return Job(file)  # Reading it will say what is wrong.
        name = file.relative.with_name(f"{file.path.stem}_rects{'.mp4' if file.is_video else '.png'}")
        folder = folder_at(Path(os.path.realpath(place)))
        # Beside its input, a drawing is of whatever file has that name now, as in the original.
        is_beside = not output and file.address is None
        source = functools.partial(fingerprint, file.path.name) if is_beside else source_of(file)
        return Job(file, Drawing.reserve(folder, folder.path / name, source))

    return [plan(file, place) for file, place in places]


def _beside(file: MediaFile) -> Path:
    """A file's own folder or, if it was found in a folder, `<folder>_rects`."""
    if file.root is None:
        return file.path.parent
    return Path(f"{os.path.realpath(file.root)}_rects")


def _job_with_named_picture(files: Sequence[MediaFile], picture: Path) -> Job:
    file = files[0]
    if len(files) > 1 or file.is_video != (picture.suffix.lower() in VIDEO_SUFFIXES):
        raise UserError(f"{picture}: takes one input of its own kind, image or video; name a folder instead")
    (check_video_path if file.is_video else check_image_path)(picture)
    inputs = [file.path] if file.address is None else []
    check_named([picture], inputs)
    return Job(file, Drawing(OutputFolder(picture.parent, _COMMAND, [*inputs, picture]), picture))


def run_files(run: PathLike) -> list[Path]:
    """The files of a run, its ``best`` folder, a checkpoint or an export, which no output may replace."""
    path = Path(run).expanduser().absolute()
    files: list[Path] = []
    for folder in (path, *path.parents[:2]):
        is_run = (folder / "model_files").is_dir() or any(folder.glob("*.ckpt*"))
        for pattern in _EXPORT_FILES + (_RUN_FILES if is_run else ()):
            files += folder.glob(pattern)
    return files


def find_objects(detector: CarDetector, min_score: float, image: np.ndarray) -> Finding:
    found = detector.detect(image, min_score, order="BGR")
    rows = zip(found.boxes.round(2).tolist(), found.scores.tolist(), found.names, strict=True)
    objects = [{"class": name, "box": box, "score": round(score, 6)} for box, score, name in rows]
    return Finding(
        {"objects": objects},
        lambda: draw_named(image[..., ::-1], found)[..., ::-1],
        objects=lambda: [
            Detected(each["box"], each["score"], detector.class_names.index(each["class"]))
            for each in objects
        ],
    )


def log_objects(detector: CarDetector, job: Job, record: Record) -> None:
    """List the objects of a still image, and say once where an input is drawn."""
    if "frame" not in record:
        kind = "Cars" if detector.class_names == ["Car"] else "objects"
        logger.info("%d %s detected in %s", len(record["objects"]), kind, job.file.name)
        for each in record["objects"]:
            logger.info(
                "    %s: x1 %.1f, y1 %.1f, x2 %.1f, y2 %.1f; score %.3f",
                each["class"],
                *each["box"],
                each["score"],
            )
    if job.picture and not record.get("frame"):
        logger.info("%s in %s", "Drawing" if "frame" in record else "Drawn", job.picture.path)

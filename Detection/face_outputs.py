"""What is particular to faces in `detect.py`: their fields in a line, and the names of drawings and crops."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from Detection.alignment import align_face
from Detection.drawing import draw_faces
from tensorvision.images import WRITABLE_SUFFIXES
from tensorvision.support.batch_detection import Finding, Job, Record, Target
from tensorvision.support.files import PathLike
from tensorvision.support.media import MediaFile, find_media
from tensorvision.support.outputs import OutputFolder, numbered_apart

if TYPE_CHECKING:
    from Detection.MtcnnDetector import MtcnnDetector


def plan_jobs(inputs: Sequence[PathLike], draw: PathLike | None, crops: PathLike | None) -> list[Job]:
    """Each input file, with the places of its drawing and its crops in these folders, if they are given."""
    drawn = OutputFolder(draw, "draw faces") if draw else None
    cropped = OutputFolder(crops, "crop faces") if crops else None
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


def find_faces(detector: "MtcnnDetector", crop_size: int, image: np.ndarray) -> Finding:
    boxes, landmarks = detector.detect(image)
    return Finding(
        {"faces": describe_faces(boxes, landmarks)},
        lambda: draw_faces(image, boxes, landmarks),
        lambda: (align_face(image, *face, size=crop_size) for face in zip(boxes, landmarks, strict=True)),
    )


def describe_faces(boxes: np.ndarray, landmarks: np.ndarray) -> list[Record]:
    """Faces as plain data. `landmarks` is empty for a net that was trained without any."""
    return [
        {
            "box": box[:4].round(3).tolist(),
            "score": round(float(box[4]), 6),
            "landmarks": points.reshape(-1, 2).round(3).tolist() if np.isfinite(points).all() else [],
        }
        for box, points in zip(boxes, landmarks, strict=True)
    ]

"""Finds and reads the annotations of a set of faces, or of any one class of object."""

import functools
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from tensorvision.annotations import layouts
from tensorvision.annotations.checks import usable_images, with_usable_landmarks
from tensorvision.annotations.formats import Places, read_annotations
from tensorvision.annotations.labels import AnnotatedImage, Problems, counts_of
from tensorvision.annotations.rows import class_name
from tensorvision.annotations.splits import validation_twin
from tensorvision.errors import UserError

_MASKED = "dontcare"

logger = logging.getLogger(__name__)


class _Reading(NamedTuple):
    images: list[AnnotatedImage]
    problem_lines: list[str]
    refusal: UserError | None

    def reported_to(self, problems: Problems) -> list[AnnotatedImage]:
        problems.extend(self.problem_lines)
        if self.refusal:
            raise self.refusal
        return list(self.images)


def _class_names(images: Iterable[AnnotatedImage]) -> set[str]:
    return {label.name.casefold() for image in images for label in image.labels} - {_MASKED}


def _of_classes(images: Iterable[AnnotatedImage], names: set[str]) -> list[AnnotatedImage]:
    kept = names | {_MASKED}
    return [
        replace(image, labels=[label for label in image.labels if label.name.casefold() in kept])
        for image in images
    ]


def _is_classless(images: Iterable[AnnotatedImage], path: Path) -> bool:
    """Whether the boxes are rows of one text file, as those formats name no class."""
    return path.suffix.lower() == ".txt" and all(image.sources[-1] == path for image in images)


@dataclass(frozen=True)
class FaceSet:
    """A data folder. Files that are not named are looked for under their usual names, and each is read once.

    If the folder is only the default, not `folder_is_named`, named annotations take nothing from it. A validation
    set, from `validation_part` or `at`, has its `training` set, and the `split` that its annotations are read as.
    """

    folder: Path
    annotations: Path | None = None
    images: Path | None = None
    landmarks: Path | None = None
    classes: tuple[str, ...] = ()
    folder_is_named: bool = True
    split: str = "train"
    training: "FaceSet | None" = field(default=None, repr=False)

    def box_file(self) -> Path | None:
        return self._box_file

    @functools.cached_property
    def _box_file(self) -> Path | None:
        if self.annotations is None:
            return layouts.find_annotations(self.folder)
        return self.annotations if self.training else layouts.annotations_at(self.annotations, "train")[0]

    def landmark_file(self) -> Path | None:
        """The landmarks' own file, if they have one. Without it they are those that the boxes carry."""
        if self.landmarks or self.training or (self.annotations and not self.folder_is_named):
            return self.landmarks
        if self.annotations and any(face.landmarks for image in self._boxes.images for face in image.labels):
            return None
        return layouts.find_landmarks(self.folder)

    def no_boxes_message(self) -> str:
        return (
            f"{self.folder}: holds no annotations under a usual name, such as wider_face_train_bbx_gt.txt, "
            "Annotations/, annotations.json or data.yaml; name them with --annotations"
        )

    def validation_part(self) -> "FaceSet | None":
        """The set's own validation part. Test parts and the images that benchmarks report on are never that."""
        path = None if self.training else self.box_file()
        found = layouts.find_validation(path) if path else None
        if found is None or layouts.is_for_reporting(found):
            return None
        images = self.images and (validation_twin(self.images) or (self.images if found == path else None))
        split = "val" if found == path else "train"
        return replace(self, annotations=found, images=images, landmarks=None, split=split, training=self)

    def at(self, path: Path) -> "FaceSet":
        """The validation set that a data folder or annotations name: their validation part, or else all of them."""
        path = Path(path)
        if not path.exists():
            raise UserError(f"{path}: no such file or folder (--val)")
        found, split = layouts.annotations_at(path, "val")
        folder = path if path.is_dir() else path.parent
        return FaceSet(folder, found, classes=self.classes, split=split, training=self)

    def read_boxes(self, problems: Problems) -> list[AnnotatedImage]:
        """The usable images, with the labels of the chosen classes. All other classes are background."""
        return self._boxes.reported_to(problems)

    def read_landmarks(self, problems: Problems) -> list[AnnotatedImage]:
        """The faces that have landmarks, all equally many: those of the landmark file, or else the boxes' own."""
        return self._landmarks.reported_to(problems)

    @functools.cached_property
    def _boxes(self) -> _Reading:
        path, problems = self.box_file(), Problems()
        if path is None:
            raise UserError(self.no_boxes_message())
        places = Places(self.images, self.training.images if self.training else None)
        try:
            images = read_annotations(
                path, problems, places, self.split, for_landmarks=path == self.landmarks
            )
            images = usable_images(images, problems, path, needs_boxes=self.training is None)
            images = _of_classes(images, self._chosen_classes(images, path))
        except UserError as refusal:
            return _Reading([], problems.lines, refusal)
        logger.info(f"Read {path}{' for validation' if self.training else ''}: {counts_of(images)}")
        return _Reading(images, problems.lines, None)

    @functools.cached_property
    def _landmarks(self) -> _Reading:
        box_file, problems = self.box_file(), Problems()
        path = self.landmark_file() or box_file
        if path is None:
            return _Reading([], [], None)
        try:
            images = (
                self.read_boxes(Problems()) if path == box_file else self._read_landmark_file(path, problems)
            )
            images = with_usable_landmarks(images, problems, path)
            if self.landmarks and not images:
                raise UserError(f"{path}: gives no face its landmarks")
        except UserError as refusal:
            return _Reading([], problems.lines, refusal)
        if images or path != box_file:
            logger.info(f"Read the landmarks of {path}: {counts_of(images)}")
        return _Reading(images, problems.lines, None)

    def _read_landmark_file(self, path: Path, problems: Problems) -> list[AnnotatedImage]:
        images = read_annotations(path, problems, Places(spare_images=self.images), for_landmarks=True)
        images = usable_images(images, problems, path)
        if _is_classless(images, path):
            return images
        marked = {face.name.casefold() for image in images for face in image.labels if face.landmarks}
        return _of_classes(images, self._chosen_classes(images, path) if len(marked) > 1 else marked)

    def _chosen_classes(self, images: list[AnnotatedImage], path: Path) -> set[str]:
        present, chosen = _class_names(images), {class_name(name).casefold() for name in self.classes}
        if self.training:
            if _is_classless(images, path):
                return present
            if not chosen and len(present) > 1:
                chosen = _class_names(self.training.read_boxes(Problems())) & present
        listed = ", ".join(sorted(present))
        if not chosen and len(present) > 1:
            raise UserError(f"{path}: has several classes ({listed}); say which to detect with --classes")
        if not self.training and (unknown := chosen - present):
            raise UserError(f"{path}: has no box of the class {min(unknown)!r}, only of {listed}")
        return chosen or present

"""Finds and reads the annotations of a set of faces, or of any one class of object."""

import functools
import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

from tensorvision.annotations import checks, formats
from tensorvision.annotations.datasets import named_part, other_part, read_labels
from tensorvision.annotations.labels import AnnotatedImage, Dataset, Problems, counts_of, labels_of, note
from tensorvision.annotations.rows import composed
from tensorvision.annotations.splits import Part, twin_of
from tensorvision.errors import UserError

logger = logging.getLogger(__name__)


def _class_names(images: list[AnnotatedImage]) -> set[str]:
    return {label.name.casefold() for label in labels_of(images) if not label.is_region}


def _of_classes(images: list[AnnotatedImage], names: set[str]) -> list[AnnotatedImage]:
    others = {label for label in labels_of(images) if not (label.is_region or label.name.casefold() in names)}
    note("Landmarks of other classes are not used", sorted(each.origin for each in others if each.landmarks))
    kept = [replace(image, labels=[each for each in image.labels if each not in others]) for image in images]
    return checks.without_false_backgrounds(kept)


@dataclass(frozen=True)
class FaceSet:
    """A data folder. Files that are not named are looked for under their usual names, and each is read once.

    If the folder is only the default, not `folder_is_named`, named annotations take nothing from it. Several classes
    need `classes`, or `every_class`. A validation set has its `training` set, and the `part` that it is.
    """

    folder: Path
    annotations: Path | None = None
    images: Path | None = None
    landmarks: Path | None = None
    classes: tuple[str, ...] = ()
    folder_is_named: bool = True
    format: str | None = None
    every_class: bool = False
    part: Part | None = None
    training: FaceSet | None = field(default=None, repr=False)
    _box_problems: Problems = field(default_factory=Problems, init=False, repr=False, compare=False)
    _landmark_problems: Problems = field(default_factory=Problems, init=False, repr=False, compare=False)

    def box_file(self) -> Path | None:
        return self._part.path if self._part else None

    @functools.cached_property
    def _part(self) -> Part | None:
        if self.annotations:
            return self.part or named_part(self.annotations, "train", self.format)
        return formats.find_labels(self.folder, self.format)

    def landmark_file(self) -> Path | None:
        """The landmarks' own file, if they have one. Without it they are those that the boxes carry."""
        if self.landmarks or self.training or (self.annotations and not self.folder_is_named):
            return self.landmarks
        has_own = self.annotations and any(face.landmarks for face in labels_of(self._boxes.images))
        return None if has_own else formats.find_landmarks(self.folder)

    def flip_idx(self) -> tuple[int, ...] | None:
        """For each landmark, the one that it becomes in a mirror, if the set says so."""
        return self._landmarks.flip_idx

    def no_boxes_message(self) -> str:
        what = f"{self.format} annotations" if self.format else "annotations"
        usual = "wider_face_train_bbx_gt.txt, Annotations/, annotations.json or data.yaml"
        return f"{self.folder}: holds no {what} under a usual name, such as {usual}; give --annotations"

    def validation_part(self) -> FaceSet | None:
        """The set's own validation part, unless that is WIDER's official one, which nothing may be chosen on."""
        part = other_part(self._part, "val") if self._part and not self.training else None
        if part is None or part.path.name == "label.txt":
            return None
        if any(name.lower().startswith(("wider_face_val", "wider_val")) for name in part.path.parts[-3:]):
            return None
        images = self.images and twin_of(self.images, "val")
        images = images or (self.images if part.split == "val" else None)
        return replace(self, annotations=part.path, images=images, landmarks=None, part=part, training=self)

    def at(self, path: Path) -> FaceSet:
        """The validation set that a data folder or annotations name: their validation part, or else all of them."""
        if not (path := Path(path)).exists():
            raise UserError(f"{path}: no such file or folder (--val)")
        part, folder = named_part(path, "val", self.format), path if path.is_dir() else path.parent
        return FaceSet(folder, part.path, classes=self.classes, part=part, training=self)

    def read_boxes(self, problems: Problems) -> list[AnnotatedImage]:
        """The usable images, with the labels of the chosen classes. All other classes are background."""
        with problems.including(self._box_problems):
            return list(self._boxes.images)

    def read_landmarks(self, problems: Problems) -> list[AnnotatedImage]:
        """The faces that have landmarks, all equally many: those of the landmark file, or else the boxes' own."""
        with problems.including(self._landmark_problems):
            return list(self._landmarks.images)

    @functools.cached_property
    def _boxes(self) -> Dataset:
        if self._part is None:
            raise UserError(self.no_boxes_message())
        path, training = self._part.path, self.training
        part = replace(self._part, images=self.images, spare_images=training.images if training else None)
        dataset = read_labels(part, self._box_problems, not training, for_landmarks=path == self.landmarks)
        dataset.images = _of_classes(dataset.images, self._chosen_classes(dataset, path))
        if training and training.box_file():
            dataset.images = checks.without_copies(dataset.images, training._boxes.images)
        logger.info(f"Read {path}{' for validation' if training else ''}: {counts_of(dataset.images)}")
        return dataset

    @functools.cached_property
    def _landmarks(self) -> Dataset:
        box_file, problems = self.box_file(), self._landmark_problems
        if (path := self.landmark_file() or box_file) is None:
            return Dataset([])
        if path == box_file:
            dataset = self._boxes
        else:
            dataset = read_labels(Part(path, spare_images=self.images), problems, for_landmarks=True)
            marked = {face.name.casefold() for face in labels_of(dataset.images) if face.landmarks}
            names = self._chosen_classes(dataset, path) if len(marked) > 1 else marked
            dataset.images = _of_classes(dataset.images, names)
        images = checks.with_usable_landmarks(dataset.images, problems, path)
        if self.landmarks and not images:
            raise UserError(f"{path}: gives no face its landmarks")
        if images or path != box_file:
            logger.info(f"Read the landmarks of {path}: {counts_of(images)}")
        return replace(dataset, images=images)

    def _chosen_classes(self, dataset: Dataset, path: Path) -> set[str]:
        present, chosen = _class_names(dataset.images), {composed(n.strip()).casefold() for n in self.classes}
        if (self.every_class and not chosen) or (self.training and dataset.format in formats.CLASSLESS):
            return present
        if self.training and not chosen and len(present) > 1:
            chosen = _class_names(self.training._boxes.images) & present
        listed = ", ".join(sorted(present))
        if not chosen and len(present) > 1:
            raise UserError(f"{path}: has several classes ({listed}); say which to detect with --classes")
        if not self.training and (unknown := chosen - present):
            raise UserError(f"{path}: has no box of the class {min(unknown)!r}, only of {listed}")
        return chosen or present

"""Finds and reads the training annotations of a folder of faces, or of any one class of object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tensorvision.annotations.formats import read_annotations
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.annotations.validation import usable_images
from tensorvision.errors import UserError

_RETINAFACE = ("label.txt", "train/label.txt", "WIDER_train/label.txt")
_BOX_FILES = (
    "wider_face_split/wider_face_train_bbx_gt.txt",
    "wider_face_train_bbx_gt.txt",
    "wider_face_train.txt",
    *_RETINAFACE,
    "[Aa]nnotations/*.[xX][mM][lL]",
    "*.[xX][mM][lL]",
    "annotations/instances_train*.json",
    "annotations/*train*.json",
    "annotations.json",
    "*coco*.json",
    "train.json",
)
_LANDMARK_FILES = (
    "trainImageList.txt",
    "list_landmarks_celeba.txt",
    "Anno/list_landmarks_celeba.txt",
    *_RETINAFACE,
)


def _find(folder: Path, patterns: Sequence[str], option: str) -> Path | None:
    for pattern in patterns:
        found = sorted(file for file in folder.glob(pattern) if not file.name.startswith("."))
        if found and found[0].suffix.lower() == ".xml":
            return found[0].parent
        if len(found) > 1:
            raise UserError(
                f"{folder}: has both {found[0].name} and {found[1].name}; choose one with {option}"
            )
        if found:
            return found[0]
    return None


@dataclass(frozen=True)
class FaceSet:
    """A data folder. Files that are not named are looked for under their usual names."""

    folder: Path
    annotations: Path | None = None
    images: Path | None = None
    landmarks: Path | None = None
    classes: tuple[str, ...] = ()

    def box_file(self) -> Path | None:
        return self.annotations or _find(self.folder, _BOX_FILES, "--annotations")

    def landmark_file(self) -> Path | None:
        return self.landmarks or _find(self.folder, _LANDMARK_FILES, "--landmarks")

    def no_boxes_message(self) -> str:
        return (
            f"{self.folder}: holds no annotations under a usual name, such as {_BOX_FILES[0]}, Annotations/ or "
            "annotations.json; name them with --annotations"
        )

    def read_boxes(self, problems: Problems) -> list[AnnotatedImage]:
        """The usable images, with the labels of the chosen classes. All other classes are background."""
        path = self.box_file()
        if path is None:
            raise UserError(self.no_boxes_message())
        images = usable_images(read_annotations(path, problems, self.images), problems, path)
        return self._of_chosen_classes(images, path)

    def read_landmarks(self, problems: Problems) -> list[AnnotatedImage]:
        """The faces that have five landmarks: those of the landmark file, or else of the boxes' own."""
        path = self.landmark_file()
        if path is None:
            has_keypoints = (path := self.box_file()) is not None and path.suffix.lower() == ".json"
            images = self.read_boxes(Problems()) if has_keypoints else []
        else:
            folder = self.images if path == self.box_file() else None
            images = usable_images(
                read_annotations(path, problems, folder, for_landmarks=True), problems, path
            )
        marked = (
            replace(image, labels=[face for face in image.labels if face.landmarks]) for image in images
        )
        images = [image for image in marked if image.labels]
        if self.landmarks and not images:
            raise UserError(f"{path}: gives no face five landmarks")
        return images

    def _of_chosen_classes(self, images: list[AnnotatedImage], path: Path) -> list[AnnotatedImage]:
        present = {label.name.casefold() for image in images for label in image.labels} - {"dontcare"}
        chosen = {name.casefold() for name in self.classes}
        listed = ", ".join(sorted(present))
        if not chosen and len(present) > 1:
            raise UserError(f"{path}: has several classes ({listed}); say which to detect with --classes")
        if unknown := chosen - present:
            raise UserError(f"{path}: has no box of the class {min(unknown)!r}, only of {listed}")
        kept = (chosen or present) | {"dontcare"}
        return [
            replace(image, labels=[label for label in image.labels if label.name.casefold() in kept])
            for image in images
        ]

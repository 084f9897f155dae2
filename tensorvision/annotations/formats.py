"""Reads an annotation file or folder of any supported format, with the images that it names."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tensorvision.annotations import yolo
from tensorvision.annotations.coco import read_coco
from tensorvision.annotations.labelme import is_labelme_file, read_labelme
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.annotations.landmarks import read_celeba, read_celeba_boxes, read_lfw, read_retinaface
from tensorvision.annotations.layouts import voc_list
from tensorvision.annotations.lists import listed_name, names_label_file, read_label_file, read_list
from tensorvision.annotations.pairing import folders_near, with_image_files
from tensorvision.annotations.rows import ends_in_box, is_csv, read_rows, without_image_suffix
from tensorvision.annotations.splits import files_under
from tensorvision.annotations.voc import read_voc_file
from tensorvision.annotations.wider import read_flat, read_wider
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, read_json

_HEAD_ROWS = 20
_Reader = Callable[[Path, Problems], list[AnnotatedImage]]


@dataclass(frozen=True)
class Places:
    """Folders that the user named for images and label files. A spare one is tried after those nearby."""

    images: Path | None = None
    spare_images: Path | None = None
    labels: Path | None = None
    spare_labels: Path | None = None

    def image_folders(self, *nearby: Path | None) -> list[Path]:
        return [self.images] if self.images else list(filter(None, [*nearby, self.spare_images]))


def _merged(images: list[AnnotatedImage], keep_repeats: bool) -> list[AnnotatedImage]:
    """One entry for each image, since the boxes of its other entries would be learnt as background."""
    kept = []
    firsts: dict[Path, tuple[AnnotatedImage, set[object]]] = {}
    for image in images:
        first, known = firsts.setdefault(image.path, (image, set()))
        # A list's entry has two sources or more: the list, and a label file that holds all of the image's boxes.
        if first is image or (keep_repeats and image.sources[1:] and image.sources == first.sources):
            kept.append(image)
        else:
            first.labels += [label for label in image.labels if (label.box, label.name) not in known]
            first.sources = tuple(dict.fromkeys(first.sources + image.sources))
        known.update((label.box, label.name) for label in image.labels)
    return kept


def _own_name(file: Path, folder: Path) -> str:
    return without_image_suffix(file.relative_to(folder).with_suffix("").as_posix())


def _voc_files(folder: Path, split: str, problems: Problems) -> list[Path]:
    """A VOC tree keeps all its splits in one folder, and lists which is which."""
    listing = voc_list(folder, split)
    if listing is None:
        held_out = voc_list(folder, "val")
        names = {listed_name(row) for _, row in read_rows(held_out)} if held_out else set()
        return [file for file in files_under(folder, {".xml"}, split) if _own_name(file, folder) not in names]
    files = {_own_name(file, folder): file for file in files_under(folder, {".xml"})}
    chosen, rows = set(), read_rows(listing)
    if not rows:
        raise UserError(f"{listing}: is empty")
    for origin, row in rows:
        name = listed_name(row)
        if file := files.get(row) or files.get(name) or files.get(name.rpartition("/")[2]):
            chosen.add(file)
        else:
            problems.add(origin, f"{folder / name}.xml: the label file is missing")
    return sorted(chosen)


def _read_folder(folder: Path, problems: Problems, places: Places, split: str) -> list[AnnotatedImage]:
    labels = yolo.label_folder_of(folder)
    if files_under(folder, {".xml"}):
        files = _voc_files(folder, split, problems)
    elif any(map(is_labelme_file, files := files_under(folder, {".json"}, split))):
        # Other JSON, such as the stamps of prepared samples, is no label unless an image has its name.
        files = [file for file in files if is_labelme_file(file) or _has_namesake(file)]
    elif yolo.are_yolo_files(files_under(labels, {".txt"}, split)):
        nearby = yolo.twin_folder(labels, "labels", "images"), labels, labels.parent / "images"
        return yolo.read_yolo_folder(labels, problems, split, places.image_folders(*nearby))
    elif not (files := files_under(folder, {".txt"}, split)):
        raise UserError(f"{folder}: holds no label files of Pascal VOC, YOLO, labelme or KITTI")
    images = []
    for file in files:
        with problems.skipping():
            images.append(replace(read_label_file(file, problems), own_name=_own_name(file, folder)))
    return with_image_files(images, places.image_folders(*folders_near(folder)), problems)


def _has_namesake(file: Path) -> bool:
    return any(file.with_suffix(suffix).exists() for suffix in (".jpg", ".jpeg", ".png", ".JPG"))


def _read_description(path: Path, problems: Problems, places: Places, split: str) -> list[AnnotatedImage]:
    if places.images:
        raise UserError(
            f"{path}: names its own images, so {places.images} would not be used; change `{split}:`"
        )
    legend, images = yolo.Legend.read(path), []
    for place in yolo.places_of(path, split):
        if place.is_dir():
            labels = yolo.label_folder_of(place)
            pictures = place / "images" if labels == place / "labels" else place
            images += yolo.read_yolo_folder(labels, problems, "train", [pictures], legend)
        else:
            images += read_list(place, problems, [*folders_near(place), path.parent], legend=legend)
    return images


def _read_json(path: Path, problems: Problems) -> list[AnnotatedImage]:
    content = read_json(path)
    if isinstance(content, dict) and "shapes" in content:
        return [read_labelme(path, content, problems)]
    return read_coco(path, content, problems)


def _text_reader(path: Path, rows: list[str], for_landmarks: bool) -> _Reader | None:
    """The reader of the format that these rows are in, or None if they are a list of images."""
    head, has_boxes = rows[:_HEAD_ROWS], any(map(ends_in_box, rows))
    if not rows:
        raise UserError(f"{path}: is empty")
    if not has_boxes and 2 * sum(map(is_csv, rows)) >= len(rows):
        raise UserError(f"{path}: is CSV, which is no known format; see docs/own-data.md for those that are")
    if any("lefteye_x" in row for row in head[:2]):
        return read_celeba
    if any(row.split()[-4:] == ["x_1", "y_1", "width", "height"] for row in head[:2]):
        return read_celeba_boxes
    if any(row.startswith("#") and without_image_suffix(row) != row for row in head[:2]):
        return read_retinaface
    if not has_boxes or any(map(names_label_file, head)):
        return None
    if for_landmarks or path.name.endswith("ImageList.txt"):
        return read_lfw
    return read_wider if any(row.isdecimal() for row in head[1:]) else read_flat


def _read_list(path: Path, rows: list[str], problems: Problems, places: Places) -> list[AnnotatedImage]:
    labels = places.labels or places.spare_labels
    folders = places.image_folders(*folders_near(path), labels and labels.parent / "image_2")
    if places.images and all("/" in row or "\\" in row for row in rows):
        folders.insert(
            0, path.parent
        )  # The list says where its images are, and the folder may be another split's.
    return read_list(path, problems, folders, places.labels, places.spare_labels)


def _read_file(path: Path, problems: Problems, places: Places, for_landmarks: bool) -> list[AnnotatedImage]:
    if path.suffix.lower() == ".json":
        images = _read_json(path, problems)
    elif path.suffix.lower() == ".xml":
        images = [read_voc_file(path, problems)]
    elif reader := _text_reader(path, rows := [row for _, row in read_rows(path)], for_landmarks):
        images = reader(path, problems)
    else:
        return _read_list(path, rows, problems, places)
    for image in images:
        image.sources += (path,)
    return with_image_files(images, places.image_folders(*folders_near(path)), problems)


def read_annotations(
    path: PathLike,
    problems: Problems,
    places: Places | None = None,
    split: str = "train",
    for_landmarks: bool = False,
    keep_repeats: bool = False,
) -> list[AnnotatedImage]:
    """Read annotations of any format. `split` chooses where one file or folder holds several.

    With `for_landmarks`, rows of numbers are an LFW list, and each stays an entry. With `keep_repeats`, a list may
    name an image and its label file several times. `usable_images` then checks the result against the images.
    """
    path, places = Path(path), places or Places()
    if path.is_dir():
        images = _read_folder(path, problems, places, split)
    elif path.suffix.lower() in yolo.YAML_SUFFIXES:
        images = _read_description(path, problems, places, split)
    else:
        images = _read_file(path, problems, places, for_landmarks)
    return images if for_landmarks else _merged(images, keep_repeats)

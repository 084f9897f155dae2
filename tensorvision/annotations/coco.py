"""COCO JSON. Keypoints are landmarks where all of an object's are marked."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorvision.annotations import rows
from tensorvision.annotations.labels import AnnotatedImage, Dataset, Label, Problems
from tensorvision.annotations.pairing import dataset_of
from tensorvision.annotations.splits import Part
from tensorvision.errors import UserError
from tensorvision.support.files import read_json
from tensorvision.support.label_formats import IMAGE_FOLDER_KEY

_YES = (1, "1", "true")
_POINTS_CLASS = "default"  # Label Studio's, for the keypoints that it writes apart from their box.


def fits(path: Path) -> bool:
    return rows.contains(path, ".json", rb'"categories"\s*:|"images"\s*:\s*\[\s*\{[^{}]*"file_name"')


def _area(entry: dict[str, Any]) -> float:
    """That of the box around its polygons, or else as stated, or 0. A mask may fill any share of its box."""
    with contextlib.suppress(TypeError, ValueError):
        if outline := entry.get("segmentation"):
            x1, y1, x2, y2 = rows.box_around(rows.numbers(value for polygon in outline for value in polygon))
            return (x2 - x1) * (y2 - y1)
        return area if (area := float(entry.get("area", 0))) > 1 else 0  # Converters write 1 for unknown.
    return 0


def _label(entry: dict[str, Any], origin: str, names: dict[str, str]) -> Label:
    box, keypoints = rows.numbers(entry["bbox"]), rows.numbers(entry.get("keypoints") or ())
    if len(box) != 4:
        raise ValueError(f"expected a bbox of x y w h, found {len(box)} numbers")
    if (name := names.get(str(entry["category_id"]))) is None:
        raise ValueError(f"no category has the id {entry['category_id']}")
    attributes = entry["attributes"] if isinstance(entry.get("attributes"), dict) else {}
    (degrees,) = rows.numbers([attributes.get("rotation") or 0])
    is_marked = len(keypoints) % 3 == 0 and all(flag > 0 for flag in keypoints[2::3])
    points = tuple(value for index, value in enumerate(keypoints) if is_marked and index % 3 != 2)
    # CVAT, which gives everything `occluded`, sets `iscrowd` on every mask, and has an attribute for true crowds.
    is_cvat_mask = "occluded" in attributes and isinstance(entry.get("segmentation"), dict)
    crowd = attributes.get("is_crowd") if is_cvat_mask else entry.get("iscrowd")
    is_ignored = crowd in _YES or entry.get("ignore") in _YES
    box, area = rows.box_around_turned(rows.corners(*box), degrees), 0 if degrees else _area(entry)
    label = Label(box, origin, rows.class_name(name), is_ignored, points or None, area=area)
    return label._replace(is_crowd_box=crowd in _YES and not entry.get("segmentation"))


def _give_points_to_boxes(image: AnnotatedImage, problems: Problems) -> None:
    loose = [label for label in image.labels if label.name == _POINTS_CLASS]
    boxes = image.labels = [label for label in image.labels if label.name != _POINTS_CLASS]
    for label in loose:
        owners = [index for index, other in enumerate(boxes) if rows.holds_points(other.box, label.box, 0.1)]
        if len(owners) == 1 and not boxes[owners[0]].landmarks:
            boxes[owners[0]] = boxes[owners[0]]._replace(landmarks=label.landmarks)
        else:
            problems.add(label.origin, "its keypoints belong to no one box")


def read(part: Part, problems: Problems) -> Dataset:
    """Every image of the file, with or without labels. Origins name an entry by its id, as JSON has no rows."""
    path, content, images = part.path, read_json(part.path), {}
    if isinstance(content, list):
        raise UserError(f"{path}: not COCO JSON; from Label Studio, export as COCO, YOLO or Pascal VOC")
    try:
        names = {str(each["id"]): rows.name_or_blank(each.get("name")) for each in content["categories"]}
        marked = [each.get("name") for each in content["categories"] if each.get("keypoints")]
        for entry in content["images"]:
            if (key := str(entry["id"])) in images:
                raise ValueError(f"two images have the id {key}")
            if not (name := rows.name_or_blank(entry.get("file_name"))):
                raise ValueError(f"image {key} has no file_name")
            size = rows.stated_size(entry.get("width"), entry.get("height"))
            images[key] = AnnotatedImage(Path(name), f"{path}: image {key}", [], size)
            images[key].is_upright = "Label Studio" in str(content.get("info"))
        annotations = [dict(entry) for entry in content["annotations"]]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"{path}: not COCO JSON: {cause}") from error
    for position, entry in enumerate(annotations, 1):
        image = images.get(str(entry.get("image_id")))
        with problems.skipping_entry(origin := f"{path}: annotation {entry.get('id', position)}", image):
            if image is None:
                raise ValueError(f"no image has the id {entry['image_id']}")
            image.labels.append(_label(entry, origin, names))
    if _POINTS_CLASS in marked and len(names) > 1:
        names = {key: name for key, name in names.items() if name != _POINTS_CLASS}
        for image in images.values():
            _give_points_to_boxes(image, problems)
    info = content.get("info")  # A file of `--labels` says there where its images are.
    way = info.get(IMAGE_FOLDER_KEY) if isinstance(info, dict) and not part.images else None
    dataset = dataset_of(part, list(images.values()), problems, path.parent / str(way) if way else None)
    return replace(dataset, class_names=tuple(names.values()))

"""COCO JSON. Keypoints are landmarks where all of an object's are marked."""

from pathlib import Path
from typing import Any

from tensorvision.annotations.labels import AnnotatedImage, Label, Problems
from tensorvision.annotations.rows import box_around_turned, class_name, corners, numbers, stated_size
from tensorvision.errors import UserError


def _label(entry: dict[str, Any], origin: str, names: dict[str, str]) -> Label:
    box, keypoints = numbers(entry["bbox"]), numbers(entry.get("keypoints") or ())
    if len(box) != 4:
        raise ValueError(f"expected a bbox of x y w h, found {len(box)} numbers")
    if str(entry["category_id"]) not in names:
        raise ValueError(f"no category has the id {entry['category_id']}")
    attributes = entry.get("attributes")
    (degrees,) = numbers([isinstance(attributes, dict) and (attributes.get("rotation") or 0)])
    points = tuple(value for index, value in enumerate(keypoints) if index % 3 != 2)
    is_marked = keypoints and len(keypoints) % 3 == 0 and all(flag > 0 for flag in keypoints[2::3])
    return Label(
        box_around_turned(corners(*box), degrees),
        origin,
        names[str(entry["category_id"])],
        entry.get("iscrowd") in (1, "1"),
        points if is_marked else None,
    )


def read_coco(path: Path, content: Any, problems: Problems) -> list[AnnotatedImage]:
    """Every image of the file, with or without labels. Origins name an entry by its id, as JSON has no rows."""
    if isinstance(content, list):
        raise UserError(
            f"{path}: not COCO JSON, but a list; from Label Studio, export as COCO, YOLO or Pascal VOC"
        )
    try:
        names = {str(category["id"]): class_name(category["name"]) for category in content["categories"]}
        images = {}
        for entry in content["images"]:
            size = stated_size(entry.get("width"), entry.get("height"))
            if str(entry["id"]) in images:
                raise ValueError(f"two images have the id {entry['id']}")
            images[str(entry["id"])] = AnnotatedImage(
                Path(entry["file_name"]), f"{path}: image {entry['id']}", [], size
            )
        annotations = [dict(entry) for entry in content["annotations"]]
    except KeyError as error:
        raise UserError(f"{path}: not COCO JSON: the key {error} is missing") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{path}: not COCO JSON: {error}") from error

    for position, entry in enumerate(annotations, 1):
        origin = f"{path}: annotation {entry.get('id', position)}"
        with problems.skipping_entry(origin):
            if str(entry["image_id"]) not in images:
                raise ValueError(f"no image has the id {entry['image_id']}")
            images[str(entry["image_id"])].labels.append(_label(entry, origin, names))
    return list(images.values())

"""COCO JSON. Keypoints are taken as landmarks where there are five."""

from pathlib import Path
from typing import Any

from tensorvision.annotations.labels import LANDMARK_COUNT, AnnotatedImage, Label, Problems
from tensorvision.annotations.landmarks import wrong_point_count
from tensorvision.annotations.rows import corners, numbers
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, read_json


def _label(entry: dict[str, Any], origin: str, names: dict[str, str], need_landmarks: bool) -> Label:
    box, keypoints = numbers(entry["bbox"]), numbers(entry.get("keypoints") or ())
    if len(box) != 4:
        raise ValueError(f"expected a bbox of x y w h, found {len(box)} numbers")
    if str(entry["category_id"]) not in names:
        raise ValueError(f"no category has the id {entry['category_id']}")
    has_five = len(keypoints) == 3 * LANDMARK_COUNT
    if need_landmarks and keypoints and not has_five:
        raise wrong_point_count(origin, len(keypoints) // 3)
    points = tuple(value for index, value in enumerate(keypoints) if index % 3 != 2)
    landmarks = points if has_five and all(keypoints[2::3]) else None
    crowd = entry.get("iscrowd") in (1, "1")
    return Label(corners(*box), origin, names[str(entry["category_id"])], crowd, landmarks)


def read_coco(path: PathLike, problems: Problems, need_landmarks: bool = False) -> list[AnnotatedImage]:
    """Every image of the file, with or without labels. Origins name an entry by its id, as JSON has no rows."""
    content = read_json(path)
    try:
        names = {str(category["id"]): str(category["name"]).strip() for category in content["categories"]}
        images = {}
        for entry in content["images"]:
            width, height = (int(entry.get(side) or 0) for side in ("width", "height"))
            size = (width, height) if width and height else None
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
        try:
            if str(entry["image_id"]) not in images:
                raise ValueError(f"no image has the id {entry['image_id']}")
            images[str(entry["image_id"])].labels.append(_label(entry, origin, names, need_landmarks))
        except UserError:
            raise
        except KeyError as error:
            problems.add(origin, f"the key {error} is missing")
        except (TypeError, ValueError) as error:
            problems.add(origin, str(error))
    return list(images.values())

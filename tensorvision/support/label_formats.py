"""Detections as the text of COCO and YOLO labels. Both formats want every box and keypoint within its image."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

IMAGE_FOLDER_KEY = "image_folder"  # In COCO's `info`: the way from the file to where its images' names begin.
YOLO_IMAGES, YOLO_LABELS = "images/train", "labels/train"
_ORIGIN = "Model-labelled by mtcnn-kittibox"
_VISIBLE = 2


class Legend(NamedTuple):
    """What a detector finds. `flip_idx` is, for each keypoint, the one that it becomes in a mirror, if known."""

    class_names: Sequence[str]
    point_names: Sequence[str] = ()
    flip_idx: Sequence[int] | None = None


class Detected(NamedTuple):
    """One object, in pixels: `x1 y1 x2 y2`, its class's place in the legend, and x y of each keypoint."""

    box: Sequence[float]
    score: float
    class_index: int = 0
    points: Sequence[Sequence[float]] = ()


class Detections(NamedTuple):
    """The objects of an image whose upright size this is."""

    width: int
    height: int
    objects: Sequence[Detected]

    def clipped(self) -> Iterable[Detected]:
        """The objects with their boxes cut to the image, but for those of which less than a pixel is left."""
        for each in self.objects:
            ends = zip(each.box, (self.width, self.height) * 2, strict=True)
            x1, y1, x2, y2 = box = [round(min(max(edge, 0), end), 2) for edge, end in ends]
            if x2 - x1 >= 1 and y2 - y1 >= 1:
                yield each._replace(box=box)

    def keypoints(self, each: Detected) -> list[tuple[float, float, int]]:
        """x, y and visibility. A point outside the image is unmarked, since on the edge it would be wrong."""
        return [
            (x, y, _VISIBLE) if 0 <= x <= self.width and 0 <= y <= self.height else (0, 0, 0)
            for x, y in each.points
        ]


def coco_text(legend: Legend, images: Mapping[str, Detections], image_folder: str) -> str:
    """The file for images with these names below `image_folder`. Ids count from 1, since 0 means none to many tools."""
    skeleton = {"keypoints": list(legend.point_names), "skeleton": []} if legend.point_names else {}
    content: dict[str, Any] = {
        "info": {"description": _ORIGIN, IMAGE_FOLDER_KEY: image_folder},
        "licenses": [],
        "categories": [
            {"id": number, "name": name, "supercategory": "", **skeleton}
            for number, name in enumerate(legend.class_names, 1)
        ],
        "images": [],
        "annotations": [],
    }
    for number, (name, image) in enumerate(images.items(), 1):
        content["images"].append(
            {"id": number, "file_name": name, "width": image.width, "height": image.height}
        )
        for each in image.clipped():
            ids = {"id": len(content["annotations"]) + 1, "image_id": number}
            content["annotations"].append(ids | _coco_object(image, each))
    return json.dumps(content) + "\n"


def _coco_object(image: Detections, each: Detected) -> dict[str, Any]:
    # No `+ 1` for MTCNN: its training reads a label's x + w as x2, so each round would add a pixel.
    x1, y1, x2, y2 = each.box
    width, height = round(x2 - x1, 2), round(y2 - y1, 2)
    entry = {
        "category_id": each.class_index + 1,
        "bbox": [x1, y1, width, height],
        "area": round(width * height, 2),
        "segmentation": [],
        "iscrowd": 0,
        "score": round(each.score, 6),
    }
    if points := image.keypoints(each):
        entry["keypoints"] = [round(value, 2) for point in points for value in point]
        entry["num_keypoints"] = sum(flag == _VISIBLE for _, _, flag in points)
    return entry


def yolo_rows(image: Detections) -> str:
    """An image's label file. A score would make its rows ambiguous, so they have none."""

    def fractions(x: float, y: float) -> str:
        return f"{x / image.width:.6f} {y / image.height:.6f}"

    rows = []
    for each in image.clipped():
        x1, y1, x2, y2 = each.box
        box = f"{fractions((x1 + x2) / 2, (y1 + y2) / 2)} {fractions(x2 - x1, y2 - y1)}"
        points = "".join(f" {fractions(x, y)} {flag}" for x, y, flag in image.keypoints(each))
        rows.append(f"{each.class_index} {box}{points}\n")
    return "".join(rows)


def yolo_description(legend: Legend) -> str:
    """The set's `data.yaml`."""
    import yaml  # Late, since every detection command imports this module.

    lines = [f"# {_ORIGIN}\n", f"train: {YOLO_IMAGES}\n"]
    if legend.point_names:
        lines.append(f"kpt_shape: [{len(legend.point_names)}, 3]\n")
    if legend.flip_idx:
        lines.append(f"flip_idx: {list(legend.flip_idx)}\n")
    # Always in quotes, since YAML's versions differ on which bare words are numbers or truth values.
    names = (
        yaml.safe_dump(name, default_style='"', allow_unicode=True, width=math.inf)
        for name in legend.class_names
    )
    return "".join([*lines, "names:\n", *(f"  {number}: {name}" for number, name in enumerate(names))])

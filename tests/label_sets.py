"""Small labelled sets in each format, on pictures of 100x80 whose bytes differ."""

import json
import zlib

import numpy as np
from PIL import Image

BOX, OTHER_BOX = (10, 20, 60, 60), (50, 8, 90, 40)
YOLO, OTHER_YOLO = "0 0.35 0.5 0.5 0.5\n", "0 0.7 0.3 0.4 0.4\n"
FIVE = (20, 30, 40, 30, 30, 40, 22, 50, 38, 50)
PICTURE = None


def spaced(values):
    return " ".join(map(str, values))


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is PICTURE:
            Image.new("RGB", (100, 80), zlib.crc32(name.encode()) % 2**24).save(path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return folder


def voc(box=BOX, image="", name="car", size="", inside=""):
    edges = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*box)
    label = f"<object><name>{name}</name><bndbox>{edges}</bndbox>{inside}</object>"
    return f"<annotation><filename>{image}</filename>{size}{label}</annotation>"


def kitti(box=BOX):
    return f"Car 0 0 0 {spaced(box)} 0 0 0 0 0 0 0\n"


def coco(image, box=BOX, name="car", **more):
    bbox = [*box[:2], box[2] - box[0], box[3] - box[1]]
    return {
        "images": [{"id": 0, "file_name": image}],
        "categories": [{"id": 1, "name": name}],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": bbox, **more}],
    }


def keypoints(points):
    return np.column_stack([np.reshape(points, (-1, 2)), np.full(len(points) // 2, 2)]).ravel().tolist()


def shape(points, kind="rectangle", label="car", group=None):
    return {
        "label": label,
        "shape_type": kind,
        "points": np.reshape(points, (-1, 2)).tolist(),
        "group_id": group,
    }


def labelme(*shapes, image="old.jpg"):
    return {"shapes": list(shapes), "imagePath": image, "imageWidth": 100, "imageHeight": 80}


def boxes_of(images):
    return [(image.path.stem, [label.box for label in image.labels]) for image in images]

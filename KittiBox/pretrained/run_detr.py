"""Find COCO's objects in a folder of JPEG photos with DETR (Carion and others, 2020), and write them as JSON.

``build.py`` starts this file in a Python that has torch, timm and transformers. The project needs none of them.
"""

import json
import sys
from pathlib import Path

REPOSITORY = "facebook/detr-resnet-50"
REVISION = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
SIZE = {"shortest_edge": 416, "longest_edge": 640}
LEAST_SCORE = 0.2


def main(photos: Path, out: Path) -> None:
    """For each photo's path within the folder, a list of ``[class name, score, x1, y1, x2, y2]``."""
    import torch
    from PIL import Image
    from tqdm import tqdm
    from transformers import AutoImageProcessor, DetrForObjectDetection

    processor = AutoImageProcessor.from_pretrained(REPOSITORY, revision=REVISION, size=SIZE)
    model = DetrForObjectDetection.from_pretrained(REPOSITORY, revision=REVISION).eval()
    objects = {}
    for path in tqdm(sorted(photos.rglob("*.jpg")), "DETR", unit="photo"):
        image = Image.open(path).convert("RGB")
        with torch.inference_mode():
            outputs = model(**processor(image, return_tensors="pt"))
        [found] = processor.post_process_object_detection(outputs, LEAST_SCORE, [image.size[::-1]])
        objects[path.relative_to(photos).as_posix()] = [
            [model.config.id2label[label], score, *box]
            for label, score, box in zip(
                *(found[key].tolist() for key in ("labels", "scores", "boxes")), strict=True
            )
        ]
    out.write_text(json.dumps(objects), encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tensorvision.annotations.datasets import read_part
from tensorvision.annotations.labels import AnnotatedImage, Label
from tensorvision.scoring.coco_metrics import Predictions, score_detections


def square(x, side=10):
    return (x, 0, x + side, side)


def image(*labels):
    return AnnotatedImage(Path("a.png"), "", [Label(box, "", *rest) for box, *rest in labels])


def found(*rows):
    table = np.reshape([(*box, score, number) for box, score, number in rows], (-1, 6))
    return Predictions(table[:, :4], table[:, 4], table[:, 5].astype(int))


def test_each_class_has_its_scores_and_each_image_its_matches(capfd):
    labelled = image(
        (square(200, 50), "DontCare", True),
        (square(300, 50), "cat", True),
        (square(0), "Cat"),
        (square(20), "cat"),
        (square(40), "dog"),
        (square(60), "horse"),
    )
    detections = found(
        (square(40), 0.7, 0),  # The dog, taken for a cat.
        ((0, 0, 10, 7.2), 0.9, 0),  # True up to IoU 0.7.
        (square(210), 0.95, 1),
        (square(310), 0.95, 0),
        (square(310), 0.8, 1),  # A crowd of cats hides no dog.
        (square(20), 0.1, 0),
    )
    scores = score_detections([labelled], [detections], ["cat", "dog", "bird"], 0.5, str.lower)
    at_half, strict = (51 + 50 * 2 / 3) / 101, 51 / 3 / 101
    assert json.loads(json.dumps(scores.to_json()))["classes"] == {
        "cat": pytest.approx(
            {"objects": 2, "ap": (at_half + strict) / 2, "ap50": at_half, "precision": 0.5, "recall": 0.5}
        ),
        "dog": {"objects": 1, "ap": 0, "ap50": 0, "precision": 0, "recall": 0},
        "bird": {"objects": 0, "ap": None, "ap50": None, "precision": None, "recall": None},
    }
    assert (scores.map, scores.map50) == pytest.approx(((at_half + strict) / 4, at_half / 2))
    (matches,) = scores.matches
    assert matches.targets.tolist() == [-1, 0, -1, -1, -1]
    assert matches.false_positives.tolist() == [True, False, False, False, True]
    assert matches.objects[matches.misses, 0].tolist() == [20, 40]
    assert capfd.readouterr() == ("", "")


def test_a_crowded_image_keeps_all_its_detections():
    boxes = [square(20 * number) for number in range(130)]
    labelled, detections = image(*((box, "a") for box in boxes)), found(*((box, 1, 0) for box in boxes))
    assert score_detections([labelled], [detections], ["a"]).map == pytest.approx(1)


@pytest.mark.parametrize(
    ("images", "detections", "expected"),
    [
        ([], [], None),
        ([image()], [found((square(0), 1, 0))], None),
        ([image((square(0), "a")), image()], [found(), found()], 0),
    ],
)
def test_without_objects_or_without_detections(images, detections, expected):
    assert score_detections(images, detections, ["a"]).map == expected


def test_classes_that_are_counted_from_1_are_refused():
    with pytest.raises(ValueError, match="class 1; expected 0 to 0"):
        score_detections([image()], [found((square(0), 1, 1))], ["a"])


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_a_coco_file_scores_as_in_pycocotools_usual_use(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    boxes = rng.integers(10, 120, (30, 4))
    places = [{"image_id": int(i), "category_id": int(c)} for i, c in rng.integers(1, 4, (30, 2))]
    content = {
        "info": {},
        "images": [{"id": number, "file_name": f"{number}.png"} for number in (1, 2, 3)],
        "categories": [{"id": number, "name": name} for number, name in enumerate("abc", 1)],
        "annotations": [
            {
                **place,
                "id": number,
                "bbox": box.tolist(),
                "area": int(box[2:].prod()),
                "iscrowd": int(number % 7 == 0),
            }
            for number, (place, box) in enumerate(zip(places, boxes, strict=True), 1)
        ],
    }
    results = [
        {**places[row], "bbox": (boxes[row] + rng.uniform(-6, 6, 4)).tolist(), "score": rng.random()}
        for row in rng.integers(0, 30, 40)
    ]
    detections = [
        found(
            *(
                (
                    np.cumsum(np.reshape(each["bbox"], (2, 2)), 0).ravel(),
                    each["score"],
                    each["category_id"] - 1,
                )
                for each in results
                if each["image_id"] == number
            )
        )
        for number in (1, 2, 3)
    ]
    folder = tmp_path_factory.mktemp("coco")
    (folder / "annotations.json").write_text(json.dumps(content))
    for image in content["images"]:
        Image.new("L", (240, 240)).save(folder / image["file_name"])
    scores = score_detections(read_part(folder, "train").images, detections, "abc")

    truth = COCO()
    truth.dataset = content
    truth.createIndex()
    usual = COCOeval(truth, truth.loadRes(results), "bbox")
    usual.evaluate()
    usual.accumulate()
    usual.summarize()
    assert (scores.map, scores.map50) == pytest.approx(usual.stats[:2])

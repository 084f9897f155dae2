import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tensorvision.annotations.checks import usable_images
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.kitti import read_kitti_file
from tensorvision.annotations.labels import AnnotatedImage, Label, Problems
from tensorvision.annotations.rows import split_name
from tensorvision.annotations.splits import Part
from tensorvision.check_data import inspect_face_set
from tensorvision.errors import UserError
from tensorvision.images import read_rgb

BOXES = {"a b/é 1.JPG": [(10, 20, 60, 80), (5, 6, 25, 30)], "empty.JPG": [], "c.JPG": [(1, 2, 50, 60)]}
POINTS = (20.5, 30, 40, 30, 30, 45, 22, 60, 38, 60)
SPACED_POINTS = " ".join(map(str, POINTS))


def triples(box):
    """POINTS, moved from the first box into this one."""
    points = (np.reshape(POINTS, (5, 2)) - (10, 20)) * np.subtract(box[2:], box[:2]) / (50, 60) + box[:2]
    return np.column_stack([points, np.ones(5)]).ravel().tolist()


def sized(box):
    return f"{box[0]} {box[1]} {box[2] - box[0]} {box[3] - box[1]}"


def wider():
    rows = {
        name: [f"{sized(box)} 0 0 0 0 0 0" for box in boxes] or ["0 " * 10] for name, boxes in BOXES.items()
    }
    return {
        "wider_face_train_bbx_gt.txt": "".join(
            f"{name}\n{len(BOXES[name])}\n" + "\n".join(rows[name]) + "\n" for name in BOXES
        )
    }


def flat():
    rows = (
        " ".join([name[:-4], *(str(edge) for box in boxes for edge in box)]) for name, boxes in BOXES.items()
    )
    return {"wider_face_train.txt": "\n".join(rows) + "\n"}


def retinaface():
    rows = (
        f"# {name}\n" + "".join(f"{sized(box)} {' '.join(map(str, triples(box)))} 0.8\n" for box in boxes)
        for name, boxes in BOXES.items()
    )
    return {"label.txt": "".join(rows)}


def voc():
    def bndbox(box):
        return "".join(
            f"<{tag}>{edge}</{tag}>" for tag, edge in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        )

    return {
        f"Annotations/{number}.xml": f"<annotation>\n<filename>{name}</filename>\n"
        + "".join(f"<object><name>face</name><bndbox>{bndbox(box)}</bndbox></object>\n" for box in boxes)
        + "</annotation>\n"
        for number, (name, boxes) in enumerate(BOXES.items())
    }


def coco():
    content = {
        "images": [
            {"id": number, "file_name": name, "width": 100, "height": 90} for number, name in enumerate(BOXES)
        ],
        "categories": [{"id": 7, "name": "face"}],
        "annotations": [
            {
                "image_id": number,
                "category_id": 7,
                "bbox": list(map(int, sized(box).split())),
                "keypoints": triples(box),
            }
            for number, boxes in enumerate(BOXES.values())
            for box in boxes
        ],
    }
    return {"annotations.json": json.dumps(content, indent=1, ensure_ascii=False) + "\n"}


def lfw():
    return {"trainImageList.txt": f"a b\\é 1.JPG 10 60 20 80 {SPACED_POINTS}\n"}


def celeba():
    return {
        "list_landmarks_celeba.txt": f"1\nlefteye_x lefteye_y\na b/é 1.JPG {SPACED_POINTS}\n",
        "list_bbox_celeba.txt": "1\nimage_id x_1 y_1 width height\na b/é 1.JPG 10 20 50 60\n",
    }


EDITORS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no final newline": str.rstrip,
    "blank lines and trailing blanks": lambda text: text.replace("\n", " \t\n\n"),
    "decomposed accents": lambda text: text.replace("é 1.JPG", "e\u0301 1.JPG"),
    "tabs": lambda text: text.replace("0 ", "0\t"),
}


@pytest.fixture
def folder(tmp_path):
    for name in BOXES:
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (100, 90)).save(tmp_path / "images" / name)
    return tmp_path


def save(folder, files, editor="clean"):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(EDITORS[editor](text), "utf-8", newline="")
    return FaceSet(folder)


@pytest.mark.parametrize("editor", EDITORS)
@pytest.mark.parametrize("form", [wider, flat, retinaface, voc, coco])
def test_every_box_format_gives_the_same_boxes(folder, form, editor):
    images = save(folder, form(), editor).read_boxes(Problems(strict=True))
    found = {
        image.path.relative_to(folder / "images").as_posix(): [label.box for label in image.labels]
        for image in images
    }
    assert found == BOXES


@pytest.mark.parametrize("editor", EDITORS)
@pytest.mark.parametrize("form", [lfw, celeba, retinaface, coco])
def test_every_landmark_format_gives_the_same_face(folder, form, editor):
    image = save(folder, form(), editor).read_landmarks(Problems(strict=True))[0]
    assert (image.path.name, image.labels[0].box, image.labels[0].landmarks) == (
        "é 1.JPG",
        (10, 20, 60, 80),
        POINTS,
    )


def test_bad_rows_are_skipped_with_their_file_and_line(folder, capsys):
    good, six = "1 1 9 9\n", "".join(f"{x} 2 9 9\n" for x in range(6))
    text = f"c.JPG\n11\n{six}5 5 0 9\n5 5 -3 9\n100 5 9 9\n5 x 9 9\n{good}gone.jpg\n0\nempty.JPG\n2\n{good}"
    faces, problems = save(folder, {"wider_face_train_bbx_gt.txt": text}), Problems()
    (image,) = faces.read_boxes(problems)
    assert len(image.labels) == 7
    causes = dict(line.split("gt.txt:")[1].split(": ", 1) for line in problems.lines)
    assert causes.pop("14").endswith("gone.jpg: No such file or directory")
    assert causes == {
        "9": "the box 5 5 5 14 has no area",
        "10": "the box 5 5 2 14 is inverted",
        "11": "the box 100 5 109 14 is outside its 100x90 image",
        "12": "'x' is not a number",
        "16": "2 faces are announced, but 1 rows follow",
    }
    assert inspect_face_set(faces, folder / "sheet.png") == 1
    report = capsys.readouterr().out
    assert "1 images (0 without a box), 7 boxes" in report
    assert all(line in report for line in problems.lines)
    assert read_rgb(folder / "sheet.png").shape == (98, 7 * 98, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gone 1 1 9 9\nlost 1 1 9 9\nc 1 1 9 9", "only 1 of 3 images.*gone"),
        ("c 9 9 1 1 8 8 1 1 1 1 9 9", "only 1 of 3 boxes.*inverted"),
        ("\n", "is empty"),
    ],
)
def test_a_mostly_bad_set_is_refused(folder, text, cause):
    with pytest.raises(UserError, match=cause):
        save(folder, {"wider_face_train.txt": text}).read_boxes(Problems())


def test_several_classes_need_a_choice(folder):
    files = {name: text.replace("face", "Cat", 1) for name, text in voc().items()}
    with pytest.raises(UserError, match=r"several classes \(cat, face\); say which"):
        save(folder, files).read_boxes(Problems())
    images = FaceSet(folder, classes=("CAT",)).read_boxes(Problems())
    assert [len(image.labels) for image in images] == [1, 0, 1]


def test_a_voc_trees_validation_images_are_left_out(folder):
    (folder / "ImageSets").mkdir()
    faces = save(folder, {**voc(), "ImageSets/Main/train.txt": "2\n"})
    assert [image.path.name for image in faces.read_boxes(Problems())] == ["c.JPG"]


def usable_image(image, problems):
    return usable_images([image], problems, Part(image.path), "x y w h", True)[0]


@given(st.sampled_from([5, 6, 7, 8]), st.integers(0, 20), st.integers(0, 10), st.booleans())
def test_boxes_follow_a_photos_rotation(tmp_path_factory, orientation, x, y, labelled_as_stored):
    stored = np.zeros((20, 40, 3), np.uint8)
    stored[y : y + 5, x : x + 9] = 255
    path, exif = tmp_path_factory.mktemp("photo") / "a.png", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(path, exif=exif)
    rows, columns = np.nonzero(read_rgb(path)[..., 0])
    upright = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    box, size = ((x, y, x + 9, y + 5), (40, 20)) if labelled_as_stored else (upright, (20, 40))
    image = usable_image(AnnotatedImage(path, "a", [Label(box, "a")], size), Problems(strict=True))
    assert (image.size, image.labels[0].box) == ((20, 40), upright)


def test_an_image_resized_after_labelling_is_skipped(folder):
    with pytest.raises(UserError, match=r"was labelled at 200x180, but .* is 100x90"):
        usable_image(AnnotatedImage(folder / "images/c.JPG", "a", [], (200, 180)), Problems(strict=True))


@given(
    st.from_regex(r"[a-zé]([a-zé0-9_/-]| [a-z]){0,12}", fullmatch=True),
    st.sampled_from(["", ".jpg", ".PNG"]),
    st.lists(st.floats(-1e4, 1e4).map(repr), min_size=8, max_size=8),
    st.sampled_from([" ", "\t", "  "]),
)
def test_a_row_splits_into_its_name_and_numbers(stem, suffix, fields, gap):
    assert split_name(gap.join([stem + suffix, *fields]), group=4) == (stem + suffix, fields)


def test_kitti_rows(tmp_path):
    rest = "0.25 1 -1.5 10 20 30.5 40 0 0 0 0 0 0 0"
    Path(tmp_path / "0.txt").write_text(f"car {rest}\n\nDontCare\t{rest} 0.9\nCar 1 2 3\n")
    problems = Problems()
    car, masked = read_kitti_file(tmp_path / "0.txt", problems)
    assert (car.name, car.box, car.truncation, car.occlusion, car.score) == (
        "car",
        (10, 20, 30.5, 40),
        0.25,
        1,
        None,
    )
    assert (masked.ignored, masked.score) == (True, 0.9)
    assert problems.lines == [f"{tmp_path / '0.txt'}:4: expected 15 fields, or 16 with a score; found 4"]

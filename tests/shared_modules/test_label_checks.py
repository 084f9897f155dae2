"""Sets that could be misread: each is read rightly or refused, by `tv-check-data` and for both systems."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_sets import (
    BOX,
    OTHER_BOX,
    OTHER_YOLO,
    PICTURE,
    YOLO,
    boxes_of,
    coco,
    kitti,
    labelme,
    shape,
    spaced,
    voc,
    write,
)
from PIL import Image

from KittiBox import dataset
from tensorvision import check_data
from tensorvision.annotations import holdout
from tensorvision.annotations.datasets import read_part
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labels import Problems
from tensorvision.errors import UserError

STEMS = "abc"
IMAGES = {f"images/{stem}.jpg": PICTURE for stem in STEMS}
EACH_ONCE = [(stem, [BOX]) for stem in STEMS]
DESCRIBED = {"data.yaml": "train: images\nnames: [car]"}
CORNERS = (12, 24, 58, 24, 58, 56, 12, 56)
FRACTIONS = np.reshape(CORNERS, (4, 2)) / (100, 80)
MASK = {"iscrowd": 1, "segmentation": {"counts": [820, 40, 7140], "size": [80, 100]}}
LABEL_STUDIO = {"contributor": "Label Studio"}


def yolo(row, **more):
    return IMAGES | DESCRIBED | {f"labels/{stem}.txt": row for stem in STEMS} | more


def annotated(*entries, size=(100, 80), **top):
    """COCO in which each image has these annotations."""
    images = [{"id": stem, "file_name": f"{stem}.jpg", "width": size[0], "height": size[1]} for stem in STEMS]
    usual = {"category_id": 1, "bbox": [10, 20, 50, 40]}
    annotations = [usual | {"image_id": stem} | entry for stem in STEMS for entry in entries]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "car"}]}
    return IMAGES | {"annotations.json": content | top}


def hypes_for(folder, format=None):
    return {"dirs": {"data_dir": str(folder)}, "data": {"train_file": ".", "val_file": ".", "format": format}}


@pytest.fixture
def readers(tmp_path, capsys):
    """Each gives the stems and examples of the training images in `tmp_path`, for a format or None."""

    def examples(images):
        return [
            (each.path.stem, [label.box for label in each.labels if not label.ignored]) for each in images
        ]

    def command(format):
        check_data.main(["--data", str(tmp_path), "--json", "-", *(["--format", format] if format else [])])
        images = json.loads(capsys.readouterr().out)["images"]
        return [(Path(image["image"]).stem, list(map(tuple, image["boxes"]))) for image in images]

    return (
        lambda format: examples(FaceSet(tmp_path, format=format).read_boxes(Problems())),
        lambda format: examples(dataset.read_frames(hypes_for(tmp_path, format), "train", Problems())),
        lambda format: examples(read_part(tmp_path, "train", format, Problems()).images),
        command,
    )


WITH_POINTS = f"{YOLO.strip()} {spaced(FRACTIONS.ravel())}"
WITH_VISIBLE_POINTS = f"{YOLO.strip()} {spaced(np.column_stack([FRACTIONS, [2] * 4]).ravel())}"
LOOSE_POINTS = annotated(
    {},
    {"category_id": 2, "bbox": [12, 24, 46, 32], "keypoints": np.insert(CORNERS, [2, 4, 6, 8], 2).tolist()},
    categories=[{"id": 1, "name": "car"}, {"id": 2, "name": "default", "keypoints": list("pqrs")}],
)
TWO_LAYOUTS = {"old/images/a.jpg": PICTURE, "old/labels/a.txt": YOLO, "new/b.jpg": PICTURE, "new/b.txt": YOLO}
HEXAGON = "0 0.1 0.5 0.2 0.25 0.5 0.25 0.6 0.5 0.5 0.75 0.2 0.75"
BOTH_FORMATS = yolo(YOLO) | {f"Annotations/{stem}.xml": voc(OTHER_BOX) for stem in STEMS}
MANY = [f"{number:02}" for number in range(60)]
READ = {
    "a list of two layouts": (
        TWO_LAYOUTS | {"data.yaml": "train: t.txt\nnames: [car]", "t.txt": "./old/images/a.jpg\n./new/b.jpg"},
        EACH_ONCE[:2],
    ),
    "a folder of two layouts": (
        IMAGES | DESCRIBED | {"labels/a.txt": YOLO, "images/b.txt": YOLO, "labels/c.TXT": YOLO},
        EACH_ONCE,
    ),
    "a caption beside the image": (yolo(YOLO, **{"images/a.txt": "a red car"}), EACH_ONCE),
    "only a score second fits": (yolo("0 0.95 0.35 0.5 0.5 0.5"), EACH_ONCE),
    "only an id last fits": (yolo(f"{YOLO.strip()} 7"), EACH_ONCE),
    "points with visibility": (yolo(WITH_VISIBLE_POINTS), EACH_ONCE),
    "a polygon": (yolo(HEXAGON), EACH_ONCE),
    "an oriented box": (yolo("0 0.6 0.75 0.1 0.75 0.1 0.25 0.6 0.25"), EACH_ONCE),
    "points apart from their box": (LOOSE_POINTS, EACH_ONCE),
    "ignore": (annotated({}, {"bbox": [1, 1, 9, 9], "ignore": 1}), EACH_ONCE),
    "CVAT's masks": (annotated(MASK | {"attributes": {"occluded": False}}), EACH_ONCE),
    "many crowd boxes": (annotated({}, *[{"bbox": [x, 1, 9, 9], "iscrowd": 1} for x in range(9)]), EACH_ONCE),
    "a mask's area": (annotated({"area": 900}), EACH_ONCE),
    "repeated rows": (yolo(YOLO * 2), EACH_ONCE),
    "repeated annotations": (annotated({}, {}), EACH_ONCE),
    "repeated WIDER rows": (
        IMAGES | {"wider_face_train_bbx_gt.txt": "a.jpg\n2\n" + "10 20 50 40\n" * 2},
        EACH_ONCE[:1],
    ),
    "validation inside the training folder": (
        yolo(YOLO)
        | {"data.yaml": "train: images\nval: images/val\nnames: [car]"}
        | {"images/val/d.jpg": PICTURE, "labels/val/d.txt": YOLO},
        EACH_ONCE,
    ),
    "few label files in a CVAT export": (
        {f"images/train/{stem}.jpg": PICTURE for stem in MANY}
        | {"train.txt": "\n".join(f"data/images/train/{stem}.jpg" for stem in MANY)}
        | {"data.yaml": "path: .\ntrain: train.txt\nnames: {0: car}", "labels/train/31.txt": YOLO},
        [(stem, [BOX] * (stem == "31")) for stem in MANY],
    ),
}
for description in ({}, {"data.yaml": "train: images/train\nnames: [car]"}):
    READ[f"a folder named test in train, {len(description)}"] = (
        {f"images/train/{name}.jpg": PICTURE for name in ("day/a", "test/b", "val/c")}
        | {f"labels/train/{name}.txt": YOLO for name in ("day/a", "test/b", "val/c")}
        | description,
        EACH_ONCE,
    )
ONLY_BAD = {
    "yolo": yolo(YOLO, **{"labels/c.txt": "0 0.5 x 0.1 0.1"}),
    "no area": yolo(YOLO, **{"labels/c.txt": "0 0.5 0.5 0 0.1"}),
    "null in names": yolo(
        YOLO, **{"labels/c.txt": "1" + YOLO[1:], "data.yaml": "train: images\nnames: [car, null]"}
    ),
    "voc": IMAGES | {f"images/{stem}.xml": voc(name="car" * (stem != "c")) for stem in STEMS},
    "labelme": IMAGES
    | {f"images/{each}.json": labelme(shape(BOX, label=None if each == "c" else "car")) for each in STEMS},
    "kitti": IMAGES | {f"label_2/{stem}.txt": "Car 1 2" if stem == "c" else kitti() for stem in STEMS},
    "wider": IMAGES
    | {"wider_face_train_bbx_gt.txt": "a.jpg\n1\n10 20 50 40\nb.jpg\n1\n10 20 50 40\nc.jpg\n1\n1 x 9 9"},
    "coco": annotated({}, categories=[{"id": 1, "name": "car"}, {"id": 2, "name": None}]),
}
ONLY_BAD["coco"]["annotations.json"]["annotations"][2]["category_id"] = 2
READ |= {f"an only label is bad: {name}": (files, EACH_ONCE[:2]) for name, files in ONLY_BAD.items()}


@pytest.mark.parametrize("case", READ)
def test_what_has_one_reading_is_read(tmp_path, readers, case):
    files, expected = READ[case]
    write(tmp_path, files)
    assert [read(None) for read in readers] == [expected] * len(readers)


REFUSED = {
    "score first or last": (
        yolo("0 0.35 0.5 0.5 0.5 0.4"),
        "yolo-score-last .* or yolo-score-second .*--format",
    ),
    "box and four points": (yolo(WITH_POINTS), r"yolo-polygon .* or yolo-points .*`kpt_shape: \[4, 2\]`"),
    "points of visibility 1": (yolo(WITH_VISIBLE_POINTS.replace("2.0", "1")), r"`kpt_shape: \[4, 3\]`"),
    "two formats": (BOTH_FORMATS, r"several formats \(voc in .*, yolo in .*--format"),
    "two label files": (yolo(YOLO, **{"images/a.txt": OTHER_YOLO}), "has both .*a.txt and .*a.txt"),
    "masks as crowds": (annotated({}, MASK | {"bbox": [1, 1, 9, 9]}, MASK), "6 of 9 objects are ignored"),
    "nothing but crowds": (annotated({"iscrowd": 1}), "3 of 3 objects are ignored"),
    "all difficult": (
        IMAGES | {f"images/{stem}.xml": voc(inside="<difficult>1</difficult>") for stem in STEMS},
        "3 of 3 objects are ignored",
    ),
    "corners against the area": (
        annotated({"bbox": BOX, "area": 2000}),
        "contradict their stated area.*x1 y1 x2 y2",
    ),
    "corners against the edges": (
        annotated({"bbox": OTHER_BOX}),
        "overhang.*must be x y w h; corners",
    ),
    "corners in YOLO": (yolo("0 0.5 0.1 0.9 0.5"), "overhang.*of the centre and size; corners"),
    "missing folders": (
        yolo(YOLO, **{"data.yaml": "train: [x/images, y/images]\nnames: [car]"}),
        "`train:` names what is not there: x/images, y/images",
    ),
    "labels named with the suffix": (
        IMAGES | DESCRIBED | {"labels/a.txt": YOLO, "labels/b.txt": YOLO, "labels/c.jpg.txt": YOLO},
        "c.jpg.txt: lies unused, while .*c.jpg",
    ),
    "labels in another folder": (
        IMAGES | DESCRIBED | {"labels/a.txt": YOLO, "more/b.txt": YOLO},
        "b.txt: lies unused, while .*b.jpg",
    ),
    "fractions in COCO": (annotated({"bbox": [0.1, 0.25, 0.5, 0.5]}), "may be fractions"),
    "labels of renamed images": (
        IMAGES | DESCRIBED | {f"labels/{name}.txt": YOLO for name in ("a", "1-b", "2-c")},
        "1-b.txt: lies unused",
    ),
    "flip_idx that is no mirror": (
        yolo(WITH_POINTS, **{"data.yaml": "train: images\nkpt_shape: [4, 2]\nflip_idx: [1, 2, 3, 0]"}),
        "`flip_idx:` must swap",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_no_true_set_does_or_has_several_readings_is_refused(tmp_path, readers, case):
    files, cause = REFUSED[case]
    write(tmp_path, files)
    for read in readers:
        with pytest.raises(UserError, match=cause):
            read(None)


@pytest.mark.parametrize(
    ("case", "format", "box"),
    [
        ("score first or last", "yolo-score-last", BOX),
        ("score first or last", "yolo-score-second", (25, 24, 75, 56)),
        ("box and four points", "yolo-points", BOX),
        ("box and four points", "yolo-polygon", (12, 24, 58, 56)),
        ("two formats", "yolo", BOX),
        ("two formats", "voc", OTHER_BOX),
    ],
)
def test_a_format_settles_it(tmp_path, readers, case, format, box):
    write(tmp_path, REFUSED[case][0])
    assert [read(format) for read in readers] == [[(stem, [box]) for stem in STEMS]] * len(readers)
    with pytest.raises(UserError, match="'pascal' is no known format; those are voc, coco"):
        readers[0]("pascal")


def test_a_format_does_not_make_background_of_images_labelled_in_another(tmp_path):
    write(tmp_path, IMAGES | {"images/a.txt": YOLO, "images/b.xml": voc()})
    with pytest.raises(UserError, match=r"b\.xml: lies unused"):
        read_part(tmp_path, format="yolo")
    with pytest.raises(UserError, match="holds no coco annotations"):
        read_part(tmp_path, format="coco")


def test_rows_that_may_be_boxes_or_landmarks_need_a_format(tmp_path):
    path = write(tmp_path, IMAGES | {"rows.txt": f"a.jpg 10 60 20 60 {spaced(CORNERS)}"}) / "rows.txt"
    with pytest.raises(UserError, match=r"fits several formats \(wider, lfw\)"):
        read_part(path)
    assert boxes_of(read_part(path, format="lfw").images) == EACH_ONCE[:1]


@pytest.mark.parametrize("files", [yolo(WITH_VISIBLE_POINTS), LOOSE_POINTS], ids=["yolo", "coco"])
def test_label_studios_points_go_with_their_box(tmp_path, files):
    images = FaceSet(write(tmp_path, files), classes=("car",)).read_landmarks(Problems(strict=True))
    assert [(face.box, face.landmarks) for image in images for face in image.labels] == [(BOX, CORNERS)] * 3


@pytest.mark.parametrize(("info", "box"), [(LABEL_STUDIO, BOX), ({}, (20, 10, 60, 60))])
def test_label_studios_boxes_are_upright_whatever_size_it_states(tmp_path, readers, info, box):
    write(tmp_path, annotated({}, info=info))
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in IMAGES:
        Image.new("RGB", (100, 80)).save(tmp_path / name, exif=exif)
    assert [read(None) for read in readers] == [[(stem, [box]) for stem in STEMS]] * len(readers)


@given(st.lists(st.tuples(st.floats(-0.45, 0.45), st.floats(-0.45, 0.45)), min_size=4, max_size=4))
def test_a_box_with_points_around_its_centre_is_never_taken_for_a_polygon(tmp_path_factory, offsets):
    points = np.array([*offsets, *np.negative(offsets)]) * 0.5 + (0.35, 0.5)
    points[:3] = (0.2, 0.4), (0.5, 0.4), (0.35, 0.7)
    files = {"a.jpg": PICTURE, "a.txt": f"{YOLO.strip()} {spaced(points.ravel().round(4))}"}
    with pytest.raises(UserError, match="kpt_shape"):
        read_part(write(tmp_path_factory.mktemp("points"), files))


def parts(*splits):
    files = {"data.yaml": "names: [bus, car, van]\n" + "".join(f"{each}: images/{each}\n" for each in splits)}
    for split in splits:
        files |= {f"images/{split}/{split}{stem}.jpg": PICTURE for stem in "12"}
        files |= {f"labels/{split}/{split}{number}.txt": f"{number}{YOLO[1:]}" for number in (1, 2)}
    return files


def test_each_part_comes_with_the_sets_classes_or_is_said_to_be_missing(tmp_path):
    for split in ("train", "val", "test"):
        part = read_part(write(tmp_path / "all", parts("train", "val", "test")), split)
        assert [(each.path.stem, each.labels[0].name) for each in part.images] == [
            (f"{split}1", "car"),
            (f"{split}2", "van"),
        ]
        assert (part.class_names, part.format) == (("bus", "car", "van"), "yolo")
    assert read_part(write(tmp_path / "two", parts("train", "val")), "test") is None
    assert read_part(write(tmp_path / "one", annotated({})), "val") is None
    only = write(tmp_path / "only", {"test/a.jpg": PICTURE, "test/_annotations.coco.json": coco("a.jpg")})
    assert boxes_of(read_part(only, "test").images) == EACH_ONCE[:1]


@pytest.mark.parametrize(
    "files",
    [
        lambda part: {f"Annotations/{part}.xml": voc(), f"ImageSets/Main/{part}.txt": part},
        lambda part: {f"label_2/{part}.txt": kitti(), f"{part}.txt": f"images/{part}.jpg label_2/{part}.txt"},
        lambda part: {f"annotations/instances_{part}.json": coco(f"{part}.jpg")},
    ],
)
def test_the_parts_of_other_layouts(tmp_path, files):
    splits = ("train", "val", "test")
    for split in splits:
        write(tmp_path, files(split) | {f"images/{split}.jpg": PICTURE})
    assert [boxes_of(read_part(tmp_path, split).images) for split in splits] == [
        [(each, [BOX])] for each in splits
    ]


def test_a_missing_validation_part_is_refused(tmp_path):
    write(tmp_path, parts("train", "val"))
    shutil.rmtree(tmp_path / "images/val")
    with pytest.raises(UserError, match="`val:` names what is not there: images/val"):
        check_data.main(["--data", str(tmp_path)])


def test_copies_of_training_images_are_counted_and_left_out_of_validation(tmp_path, caplog):
    faces = FaceSet(write(tmp_path, parts("train", "val")), classes=("car", "van"))
    shutil.copy(tmp_path / "images/train/train2.jpg", tmp_path / "images/val/val1.jpg")
    readings = (
        faces.validation_part().read_boxes(Problems()),
        faces.at(tmp_path / "images/val").read_boxes(Problems()),
        dataset.frames_of(hypes_for(tmp_path), "val"),
        read_part(tmp_path, "val").images,
    )
    assert list(map(boxes_of, readings)) == [[("val2", [BOX])]] * 4
    assert caplog.text.count("left out of validation (1 in all") == 4
    shutil.copy(tmp_path / "images/train/train2.jpg", tmp_path / "images/val/val2.jpg")
    with pytest.raises(UserError, match="all validation images are copies"):
        dataset.frames_of(hypes_for(tmp_path), "val")


def test_several_classes_are_counted_without_a_choice(tmp_path, capsys):
    assert check_data.main(["--data", str(write(tmp_path, parts("train", "val")))]) == 0
    assert capsys.readouterr().out.count("classes: car 1, van 1") == 2


def test_a_fallback_is_said_once(tmp_path, caplog):
    write(
        tmp_path,
        IMAGES | {"wider_face_train.txt": "".join(f"gone/{each}.jpg {spaced(BOX)}\n" for each in STEMS)},
    )
    assert check_data.main(["--data", str(tmp_path)]) == 0
    assert (
        len(re.findall(r"found under another folder .* \(3 in all, such as gone/a.jpg as", caplog.text)) == 1
    )


def test_the_validation_part_of_hypes_is_checked(tmp_path, monkeypatch, capsys):
    hypes = json.loads((Path(dataset.__file__).parent / "hypes/kittiBox_demo.json").read_text())
    hypes |= {"classes": ["car"], "data": {"train_file": "data.yaml", "val_file": "data.yaml"}}
    bad = {"labels/val/val1.txt": f"1{YOLO[1:]}junk row", "labels/val/val2.txt": f"2{YOLO[1:]}0 1"}
    write(tmp_path, parts("train", "val") | bad | {"hypes.json": hypes})
    monkeypatch.setenv("TV_DIR_DATA", str(tmp_path))
    assert check_data.main(["--hypes", str(tmp_path / "hypes.json"), "--json", "-"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert [Path(line.split(": ")[0]).name for line in report["problems"]] == ["val1.txt:2", "val2.txt:2"]
    assert [image["boxes"] for image in report["validation"]] == [[list(BOX)]] * 2


def test_a_validation_part_of_nothing_but_copies_gives_way_to_held_out_images(tmp_path):
    files = {f"images/train/{stem}.jpg": PICTURE for stem in MANY[:10]}
    write(tmp_path, parts("train", "val") | files)
    for stem in "12":
        shutil.copy(tmp_path / f"images/train/train{stem}.jpg", tmp_path / f"images/val/val{stem}.jpg")
    (held_out,) = holdout.validation_images(FaceSet(tmp_path, classes=("car",)), holdout.AUTOMATIC)
    assert held_out.path.parent.name == "train"

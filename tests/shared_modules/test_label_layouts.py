"""Data sets as labelling tools export them and users edit them, through `tv-check-data` and both systems' readers."""

import json
import logging
import math
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from label_sets import (
    BOX,
    FIVE,
    OTHER_BOX,
    OTHER_YOLO,
    PICTURE,
    YOLO,
    boxes_of,
    coco,
    keypoints,
    kitti,
    labelme,
    shape,
    spaced,
    voc,
    write,
)

from Detection.scoring.landmarks import Landmarks
from KittiBox import dataset
from tensorvision import check_data
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labelme import read_labelme
from tensorvision.annotations.labels import Problems
from tensorvision.annotations.rows import box_around_turned
from tensorvision.annotations.yolo import Legend, read_yolo_file
from tensorvision.errors import UserError
from tensorvision.images import read_rgb


def faces_in(faces):
    return boxes_of(faces.read_boxes(Problems(strict=True)))


def cars_in(folder, source, split="train", **data):
    data = {"train_file": source, "val_file": source, "label_dir": "KittiBox/training/label_2"} | data
    return boxes_of(
        dataset.read_frames({"dirs": {"data_dir": str(folder)}, "data": data}, split, Problems(True))
    )


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def understood(*arguments):
        check_data.main([*arguments, "--json", "-"])
        return json.loads(capsys.readouterr().out)

    return understood


def in_parts(files_of, train="train", val="val", test="test"):
    parts = (train, "a", BOX, YOLO), (val, "b", OTHER_BOX, OTHER_YOLO), (test, "c", BOX, YOLO)
    return {name: content for part in parts for name, content in files_of(*part).items()}


def yolo_tree(images, labels, **names):
    return in_parts(
        lambda part, stem, box, row: {
            f"{images.format(part)}/{stem}.jpg": PICTURE,
            f"{labels.format(part)}/{stem}.txt": row,
        },
        **names,
    )


def voc_tree(part, stem, box, row):
    return {
        f"JPEGImages/day/{stem}.jpg": PICTURE,
        f"Annotations/day/{stem}.xml": voc(box),
        f"ImageSets/Main/{part}.txt": f"day/{stem}\n",
    }


def beside(label_file, content):
    return lambda part, stem, box, row: {
        f"{part}/{stem}.jpg": PICTURE,
        label_file.format(part=part, stem=stem): content(f"{stem}.jpg", box),
    }


CVAT = {"train": "Train", "val": "Validation", "test": "Test"}
ULTRALYTICS = yolo_tree("images/{}", "labels/{}")
EXPORTS = {
    "ultralytics": ULTRALYTICS
    | {"pets.yaml": "path: /home/x/pets\ntrain: images/train\nval: [images/val]\nnames:\n  0: car\n"},
    "yolo with classes.txt": ULTRALYTICS | {"classes.txt": "car\n"},
    "roboflow yolo": yolo_tree("{}/images", "{}/labels", val="valid")
    | {"data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: ['car']\n"},
    "roboflow darknet": yolo_tree("{}", "{}", val="valid") | {"train/_darknet.labels": "car"},
    "roboflow coco": in_parts(beside("{part}/_annotations.coco.json", coco), val="valid"),
    "roboflow voc": in_parts(beside("{part}/{stem}.xml", lambda image, box: voc(box, image)), val="valid"),
    "cvat voc": in_parts(voc_tree, **CVAT),
    "cvat coco": in_parts(beside("annotations/instances_{part}.json", coco), **CVAT),
    "cvat darknet": yolo_tree("obj_{}_data", "obj_{}_data", **CVAT) | {"obj.names": "car\n"},
    "cvat ultralytics": ULTRALYTICS
    | {
        "data.yaml": "path: .\nTrain: Train.txt\nValidation: Validation.txt\nnames: {0: car}",
        "Train.txt": "data/images/train/a.jpg\n",
        "Validation.txt": "data/images/val/b.jpg\n",
    },
    "coco 2017": in_parts(
        beside("annotations/instances_{part}.json", coco), "train2017", "val2017", "test2017"
    ),
    "labelme": in_parts(beside("{part}/{stem}.json", lambda image, box: labelme(shape(box)))),
    "kitti ids": in_parts(
        lambda part, stem, box, row: {
            f"training/image_2/{stem}.png": PICTURE,
            f"training/label_2/{stem}.txt": kitti(box),
            f"ImageSets/{part}.txt": f"{stem}\n",
        }
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_is_found_with_its_validation_part_by_both_systems(tmp_path, export):
    faces = FaceSet(write(tmp_path / "set", EXPORTS[export]))
    training, validation = [("a", [BOX])], [("b", [OTHER_BOX])]
    assert faces_in(faces) == cars_in(tmp_path, "set") == training
    assert faces_in(faces.validation_part()) == cars_in(tmp_path, "set", "val") == validation
    assert faces_in(FaceSet(Path("elsewhere")).at(tmp_path / "set")) == validation
    assert faces.read_boxes(Problems())[0].labels[0].name.lower() == "car"


@pytest.mark.parametrize(
    ("export", "named"),
    [
        ("cvat voc", "ImageSets/Main/Validation.txt"),
        ("ultralytics", "images/val"),
        ("ultralytics", "labels/val"),
        ("roboflow yolo", "valid"),
        ("roboflow coco", "valid"),
        ("cvat ultralytics", "Validation.txt"),
    ],
)
def test_one_split_can_be_named(tmp_path, export, named):
    path = write(tmp_path, EXPORTS[export]) / named
    faces = FaceSet(Path("DATA"), path)
    assert faces_in(faces) == faces_in(faces.at(path)) == cars_in(tmp_path, named) == [("b", [OTHER_BOX])]
    assert faces.validation_part() is None


@pytest.mark.parametrize(
    "files",
    [
        {f"wider_face_{part}_bbx_gt.txt": "a.jpg\n1\n1 1 9 9\n" for part in ("train", "val")},
        {f"{part}/label.txt": "# a.jpg\n1 1 9 9\n" for part in ("train", "val")},
        {f"annotations/wider_face_{part}.json": coco("a.jpg") for part in ("train", "val")},
        {f"annotations/instances_{part}.json": coco("a.jpg") for part in ("train", "test")},
        ULTRALYTICS | {"data.yaml": "train: images/train\nval: images/train\ntest: images/test"},
    ],
)
def test_benchmarks_test_parts_and_the_training_images_are_no_validation_part(tmp_path, files):
    faces = FaceSet(write(tmp_path, files))
    assert faces.box_file()
    assert faces.validation_part() is None


def test_a_data_yaml_without_a_validation_part_is_not_scored_on_its_training_images(tmp_path):
    write(tmp_path, ULTRALYTICS | {"data.yaml": "train: images/train"})
    with pytest.raises(UserError, match="has no `val:`"):
        cars_in(tmp_path, "data.yaml", "val")


def test_a_validation_set_has_the_training_sets_classes_and_images(tmp_path):
    files = {"t.json": coco("a.jpg", name="cat"), "v/a.xml": voc(name="dog"), "v/b.xml": voc(name="Cat")}
    write(tmp_path, files | {"photos/a.jpg": PICTURE, "photos/b.jpg": PICTURE, "flat.txt": "b 1 1 9 9"})
    for classes in ((), ("cat",)):
        faces = FaceSet(tmp_path, tmp_path / "t.json", tmp_path / "photos", classes=classes)
        assert faces_in(faces.at(tmp_path / "v")) == [("a", []), ("b", [BOX])]
        assert faces_in(faces.at(tmp_path / "flat.txt")) == [("b", [(1, 1, 9, 9)])]
    assert faces_in(faces.at(tmp_path / "v/a.xml")) == [("a", [])]


def test_an_accented_class_is_the_same_however_it_was_written(tmp_path):
    write(
        tmp_path,
        {"a.jpg": PICTURE, "a.xml": voc(name="cafe\u0301"), "b.jpg": PICTURE, "b.xml": voc(name="café")},
    )
    assert faces_in(FaceSet(tmp_path, classes=("café",))) == [("a", [BOX]), ("b", [BOX])]


HUMANS = {"DATA/h.jpg": PICTURE, "DATA/trainImageList.txt": f"h.jpg 10 60 20 60 {spaced(FIVE)}"}


def test_named_annotations_take_nothing_from_the_default_folder(tmp_path, check):
    write(tmp_path, HUMANS | {"pets/Annotations/a.xml": voc(), "pets/images/a.jpg": PICTURE})
    assert check("--annotations", "pets/Annotations")["landmarks"] == []
    assert len(check("--annotations", "pets/Annotations", "--data", "DATA")["landmarks"]) == 1


def test_named_annotations_keep_their_own_landmarks_unless_others_are_named(tmp_path, check):
    write(tmp_path, HUMANS | {"a.jpg": PICTURE, "own.json": coco("a.jpg", keypoints=keypoints(FIVE))})
    named = ("--annotations", "own.json", "--data", "DATA")
    assert check(*named)["landmarks"][0]["image"] == "a.jpg"
    assert Path(check(*named, "--landmarks", "DATA/trainImageList.txt")["landmarks"][0]["image"]).stem == "h"


def test_a_file_is_parsed_and_logged_once(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    faces = FaceSet(
        write(tmp_path, {"a.jpg": PICTURE, "result.json": coco("a.jpg", keypoints=keypoints(FIVE))})
    )
    faces.read_boxes(Problems())
    cars_in(tmp_path, "result.json")
    (tmp_path / "result.json").unlink()
    assert faces.read_landmarks(Problems())[0].labels[0].landmarks == FIVE
    assert faces_in(faces) == [("a", [BOX])]
    assert [line.endswith("1 images, 1 boxes") for line in caplog.messages if "result.json" in line] == [
        True
    ] * 3


def test_only_named_outputs_are_written_and_never_over_an_input(tmp_path, check):
    write(tmp_path, EXPORTS["ultralytics"] | {"labels/train/e.txt": "", "images/train/e.jpg": PICTURE})
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert check_data.main(["--data", "."]) == 0
    for option, name in [
        ("--sheet", "images/val/b.jpg"),
        ("--json", "labels/train/e.txt"),
        ("--json", "pets.yaml"),
    ]:
        with pytest.raises(UserError, match="is also an input"):
            check_data.main(["--data", ".", option, name])
    with pytest.raises(UserError, match="no box of the class"):
        check_data.main(["--data", ".", "--classes", "bus", "--json", "pets.yaml"])
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
    check_data.main(["--data", ".", "--json", "report.json"])
    report = json.loads(Path("report.json").read_text())
    assert ([image["boxes"] for image in report["images"]], report["problems"]) == ([[list(BOX)], []], [])


AB = {"images/a.jpg": PICTURE, "images/b.jpg": PICTURE}
TURNED = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
BOTH = [("a", [BOX, OTHER_BOX]), ("b", [BOX])]
READ = {
    "stale name": (
        {"Annotations/a.xml": voc(BOX, "images/a.jpg"), "Annotations/b.xml": voc(OTHER_BOX, "images/a.jpg")},
        [("a", [BOX]), ("b", [OTHER_BOX])],
    ),
    "stale labelme name": ({"images/b.json": labelme(shape(BOX), image="a.jpg")}, [("b", [BOX])]),
    "suffix in the list": ({"Annotations/a.xml": voc(), "ImageSets/Main/train.txt": "a.jpg"}, [("a", [BOX])]),
    "only a validation list": (
        {"Annotations/a.xml": voc(), "Annotations/b.xml": voc(), "ImageSets/Main/val.txt": "b"},
        [("a", [BOX])],
    ),
    "a row for each box": (
        {
            "wider_face_train.txt": f"a {spaced(BOX)}\nb {spaced(BOX)}\na.jpg {spaced(OTHER_BOX)}\na {spaced(BOX)}"
        },
        BOTH,
    ),
    "two WIDER entries": (
        {"wider_face_train_bbx_gt.txt": "a.jpg\n1\n10 20 50 40\nb.jpg\n1\n10 20 50 40\na.jpg\n1\n50 8 40 32"},
        BOTH,
    ),
    "turned in COCO": (
        {"annotations.json": coco("a.jpg", attributes={"rotation": 90})},
        [("a", [(15, 15, 55, 65)])],
    ),
    "turned in VOC": ({"Annotations/a.xml": voc(inside=TURNED)}, [("a", [(15, 15, 55, 65)])]),
    "label studio": ({"result.json": coco("..\\..\\media\\upload\\4\\a.jpg")}, [("a", [BOX])]),
    "labelImg": ({"images/a.txt": YOLO, "images/classes.txt": "car\n"}, [("a", [BOX]), ("b", [])]),
    "label studio yolo": ({"labels/a.txt": YOLO, "classes.txt": "car\n"}, [("a", [BOX]), ("b", [])]),
    "celeba": (
        {
            "Anno/list_bbox_celeba.txt": "1\nimage_id x_1 y_1 width height\nc.jpg 10 20 50 40",
            "Anno/list_landmarks_celeba.txt": f"1\nlefteye_x\nc.jpg {spaced(FIVE)}",
            "Img/img_celeba/c.jpg": PICTURE,
        },
        [("c", [BOX])],
    ),
}


@pytest.mark.parametrize("case", READ)
def test_sets_as_people_have_them(tmp_path, case):
    files, expected = READ[case]
    assert faces_in(FaceSet(write(tmp_path, AB | files))) == cars_in(tmp_path, ".") == expected


def flat(*rows):
    return {"wider_face_train.txt": "\n".join([*rows, f"a {spaced(BOX)}", f"b {spaced(BOX)}"])}


def lfw(*rows):
    return flat() | {"trainImageList.txt": "\n".join(f"a.jpg {spaced(row)}" for row in rows)}


GOOD = (10, 60, 20, 60, *FIVE)
TWO_XML = {"Annotations/a.xml": voc(), "Annotations/b.xml": voc()}
TWO_YOLO = {"classes.txt": "car", "labels/a.txt": YOLO + OTHER_YOLO}
REPORTED = [
    (TWO_XML | {"ImageSets/Main/train.txt": "a\nc"}, r"train.txt:2: .*c.xml: the label file is missing"),
    (TWO_XML | {"Annotations/c.xml": voc(OTHER_BOX, "a.jpg")}, "c.jpg: No such file"),
    (
        TWO_XML | {"Annotations/b.xml": voc(size="<size><width>640.0</width><height>480.0</height></size>")},
        "was labelled at 640x480",
    ),
    (flat("image x1 y1 x2 y2"), ":1: this row is in no known format"),
    (flat("a.jpg,1,2,30,40"), ":1: this row is in no known format"),
    (flat("gone/a.jpg 1 2 30 40"), "gone.a.jpg: No such file"),
    (lfw(GOOD, (10, 90000, 10, 90000, *FIVE)), ":2: the box .* reaches far beyond"),
    (lfw(GOOD, (70, 95, 20, 60, *FIVE)), ":2: the landmarks lie outside their box"),
    (lfw((*GOOD[:4], *[-1] * 10)), ":1: has no landmarks"),
    (TWO_YOLO | {"labels/b.txt": "0 35 40 50 40"}, "b.txt:1: expected fractions"),
    (TWO_YOLO | {"labels/b.txt": "1" + YOLO[1:]}, "b.txt:1: no class has the number 1"),
    (TWO_YOLO | {"labels/c.txt": YOLO}, "c.txt: no image has this file's name"),
    ({"images/a.json": labelme(shape(BOX), shape(BOX, "line"))}, "shape 2: a line is neither"),
    ({"images/a.json": labelme(shape(BOX)), "images/b.json": "{"}, "b.json:1: not valid JSON"),
]


@pytest.mark.parametrize(("files", "cause"), REPORTED)
def test_what_is_skipped_is_reported(tmp_path, check, files, cause):
    write(tmp_path, AB | files)
    report = check("--data", ".")
    assert report["images"][0]["boxes"][0] == list(BOX)
    assert len(report["problems"]) == 1
    assert re.search(cause, report["problems"][0])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (lfw((*BOX, *FIVE)), "in the order x1 y1 x2 y2"),
        (lfw((30, 30, 20, 20, 35, 35, 45, 35, 40, 45)), "in the order x y w h"),
        (lfw(GOOD, GOOD, GOOD[:-2]), ":3: has 4 landmarks, but .*:1 has 5"),
        ({"wider_face_train.txt": "file,x1,y1,x2,y2\na.jpg,1,2,30,40"}, "is CSV"),
        ({"my_labels.txt": "a.jpg\n1\n1 2 30 40 0 0 0 0 0 0"}, "holds no annotations"),
        ({"result.json": [{"data": {}}]}, "from Label Studio, export as"),
        ({"labels/a.txt": YOLO.strip() + " 0.3 0.4 0.4 0.5" * 2 + " 0.3 0.6"}, "add `kpt_shape"),
        ({"data.yaml": "train: !!python/object/apply:os.getcwd []"}, "data.yaml:1: not valid YAML"),
    ],
)
def test_what_is_refused_names_its_cause(tmp_path, check, capsys, files, cause):
    write(tmp_path, AB | files)
    with pytest.raises(UserError, match=cause) as refusal:
        check("--data", ".")
    assert json.loads(capsys.readouterr().out)["problems"][-1] == str(refusal.value)


def test_car_lists_of_ids_find_their_own_labels_not_the_stock_folders(tmp_path):
    stock = {
        "KittiBox/training/label_2/01.txt": kitti(OTHER_BOX),
        "KittiBox/training/image_2/01.png": PICTURE,
    }
    own = {
        "k/training/label_2/01.txt": kitti(),
        "k/training/image_2/01.png": PICTURE,
        "k/ImageSets/a.txt": "01",
    }
    tree = {
        "v/Annotations/01.xml": voc(),
        "v/JPEGImages/01.jpg": PICTURE,
        "v/ImageSets/Main/car_train.txt": "01 -1",
    }
    write(tmp_path, stock | own | tree | {"lists/ids.txt": "01\n", "photos/01.jpg": PICTURE})
    expected = [("01", [BOX])]
    assert (
        cars_in(tmp_path, "k/ImageSets/a.txt")
        == cars_in(tmp_path, "v/ImageSets/Main/car_train.txt")
        == expected
    )
    assert cars_in(tmp_path, "lists/ids.txt", label_dir="k/training/label_2") == expected
    assert cars_in(tmp_path, "lists/ids.txt", label_dir="v/Annotations", image_dir="photos") == expected
    assert cars_in(tmp_path, "lists/ids.txt") == [("01", [OTHER_BOX])]


@pytest.mark.parametrize("row", ["a.xml images/a.jpg", "images/a.jpg,a.xml"])
def test_a_list_in_another_form_is_not_guessed_at(tmp_path, row):
    write(tmp_path, AB | TWO_XML | {"a.xml": voc(OTHER_BOX), "list.txt": row})
    with pytest.raises(UserError, match=":1: this row is in no known format"):
        cars_in(tmp_path, "list.txt")


def with_points(points):
    pairs = np.reshape(points, (-1, 2))
    marks = [shape(point, "point", str(number), 3) for number, point in enumerate(pairs, 1)]
    fractions = keypoints((pairs / (100, 80)).ravel())
    return [
        lfw((*GOOD[:4], *points)),
        {"label.txt": f"# a.jpg\n10 20 50 40 {spaced(keypoints(points))} 0.9"},
        {"annotations.json": coco("a.jpg", keypoints=keypoints(points))},
        {"images/a.json": labelme(*marks[::-1], shape((0, 0, 99, 79)), shape(BOX, group=3))},
        {
            "data.yaml": f"train: images\nkpt_shape: [{len(pairs)}, 3]",
            "labels/a.txt": f"{YOLO.strip()} {spaced(fractions)}",
        },
    ]


@pytest.mark.parametrize("count", [1, 4, 5, 68])
def test_any_number_of_landmarks_in_any_format(tmp_path, count):
    points = tuple(np.random.default_rng(count).integers((10, 20), (60, 60), (count, 2)).ravel().tolist())
    for number, files in enumerate(with_points(points)):
        folder = write(tmp_path / str(number), AB | files)
        (image,) = FaceSet(folder).read_landmarks(Problems(strict=True))
        assert [(face.box, face.landmarks) for face in image.labels] == [(BOX, points)]
    assert check_data.main(["--data", str(folder), "--sheet", str(tmp_path / "sheet.png")]) == 0
    assert (
        (read_rgb(tmp_path / "sheet.png") == ((0, 120, 255) if count > 1 else (255, 0, 0))).all(axis=2).any()
    )


def test_labelmes_named_face_points_go_eyes_nose_mouth(tmp_path):
    names = ("left_eye", "right_eye", "nose", "mouth_left", "mouth_right")
    marks = [shape(point, "point", name) for name, point in zip(names, np.reshape(FIVE, (5, 2)), strict=True)]
    write(tmp_path, {"a.json": labelme(*marks[::-1], shape(BOX))})
    image = read_labelme(tmp_path / "a.json", Problems(strict=True))
    assert image.labels[0].landmarks == FIVE


def test_the_error_of_other_than_five_points_is_over_the_boxs_width(tmp_path):
    benchmark = Landmarks(write(tmp_path, AB | {"testImageList.txt": f"a.jpg {spaced(GOOD[:-2])}"}))
    found = [*BOX, 0.9, *(FIVE[:-2] + np.tile((3, 4), 4))]
    figures = benchmark.score(dict.fromkeys(benchmark.images, np.array([found]))).figures
    assert (figures["error_over"], figures["mean_error"]) == ("box_width", pytest.approx(5 / 50))
    with pytest.raises(UserError, match="give 5 landmarks, and the labels have 4"):
        benchmark.score(dict.fromkeys(benchmark.images, np.array([[*found, 1, 1]])))


POLYGONS = st.lists(st.tuples(st.integers(0, 100), st.integers(0, 80)), min_size=3, max_size=9).map(np.array)


@given(POLYGONS, st.booleans())
def test_polygons_and_rectangles_from_any_corner_give_their_box(tmp_path_factory, points, as_polygon):
    points = points if as_polygon else points[:2]
    low, high = points.min(axis=0), points.max(axis=0)
    fractions = (points if as_polygon else np.array([(low + high) / 2, high - low])) / (100, 80)
    row = "0 " + " ".join(f"{value:.6f}" for value in fractions.ravel())
    folder, problems = (
        write(tmp_path_factory.mktemp("yolo"), {"a.jpg": PICTURE, "a.txt": row}),
        Problems(True),
    )
    drawn = labelme(shape(points, "polygon" if as_polygon else "rectangle"))
    for image in (
        read_yolo_file(folder / "a.txt", folder / "a.jpg", Legend({}, "yolo-polygon"), problems),
        read_labelme(write(folder, {"a.json": drawn}) / "a.json", problems),
    ):
        assert image.labels[0].box == (*low, *high)


@given(st.floats(-720, 720))
def test_a_turned_box_gives_the_box_of_its_corners(degrees):
    turned = (
        np.array([25 + 20j, 25 - 20j, -25 + 20j, -25 - 20j]) * np.exp(1j * math.radians(degrees)) + 35 + 40j
    )
    expected = turned.real.min(), turned.imag.min(), turned.real.max(), turned.imag.max()
    assert box_around_turned(BOX, degrees) == pytest.approx(expected, abs=1e-5)


WORDS = st.sampled_from(
    ["a.jpg", "b", "#", "0", "1", "-1", "0.5", "30", "1e999", "x,", '"', "\n", "\n", "..", "\0"]
)
KEYS = st.sampled_from(
    ["shapes", "points", "label", "shape_type", "train", "names", "path", "kpt_shape", "images"]
)
VALUES = st.recursive(
    st.none() | st.integers(-1, 50) | WORDS | st.sampled_from(["images", "point", "circle"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)
MANGLED = (
    st.tuples(
        st.sampled_from(["label.txt", "trainImageList.txt", "labels/a.txt"]), st.lists(WORDS).map(" ".join)
    )
    | st.tuples(
        st.just("data.yaml"), st.dictionaries(KEYS, VALUES).map(lambda keys: {"train": "images"} | keys)
    )
    | st.tuples(
        st.just("images/a.json"), st.dictionaries(KEYS, VALUES).map(lambda keys: labelme(shape(BOX) | keys))
    )
    | st.tuples(st.just("result.json"), VALUES.map(lambda value: coco("a.jpg", bbox=value, attributes=value)))
)


@settings(max_examples=150)
@given(MANGLED)
def test_any_content_gives_usable_boxes_or_a_one_line_error(tmp_path_factory, file):
    faces = FaceSet(write(tmp_path_factory.mktemp("set"), AB | {"labels/b.txt": YOLO} | dict([file])))
    try:
        images = faces.read_boxes(Problems()) + faces.read_landmarks(Problems())
    except UserError as refusal:
        assert str(faces.folder) in str(refusal)
    else:
        boxes = np.array([label.box for image in images for label in image.labels])
        assert (boxes[:, 2:] > boxes[:, :2]).all()


def test_a_set_of_backgrounds_alone_is_said_to_hold_no_boxes(tmp_path):
    write(tmp_path, {"images/a.jpg": PICTURE, "labels/a.txt": "", "data.yaml": "train: images\nnames: [car]"})
    with pytest.raises(UserError, match="holds no boxes"):
        faces_in(FaceSet(tmp_path))

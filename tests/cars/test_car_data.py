"""Users' data sets, lists and hypes."""

import json
import logging
import re

import numpy as np
import pytest
from car_helpers import ROOT, quick_hypes, quick_run, stock_hypes
from PIL import ExifTags, Image

from KittiBox import dataset, settings
from KittiBox.inputs import kitti_input
from KittiBox.inputs.samples import Samples
from tensorvision.annotations.labels import Problems
from tensorvision.errors import UserError
from tensorvision.runs import new_runs, plugins, trust


def samples_of(data, /, **changes):
    hypes = quick_hypes(data, data / "unused", **changes)
    settings.complete(hypes)
    frames = dataset.frames_of(hypes, "train")
    return [Samples(hypes, frames).sample(index, False) for index in range(len(frames))]


def rewrite(path, change):
    path.write_bytes(change(path.read_text()).encode())


def boxes_of(data):
    return {
        frame.path: [label.box for label in frame.labels]
        for frame in dataset.frames_of(quick_hypes(data, data), "train")
    }


SAVED_AS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("/", "\\"),
    "tabs and blanks": lambda text: "\n" + text.replace(" ", "\t").replace("\n", "  \n\n").rstrip(),
    "lower case with scores": lambda text: re.sub(r"Car(.*)", r"car\1 0.5", text),
    "quoted paths": lambda text: re.sub(r"(training\S+)", r'"\1"', text),
    "images alone": lambda text: re.sub(r" training/label\S+", "", text),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_text_as_editors_save_it(drawn, data, way):
    for path in data.rglob("*.txt"):
        rewrite(path, SAVED_AS[way])
    np.testing.assert_equal(samples_of(data), samples_of(drawn))


def test_odd_names_modes_rotations_and_sizes(drawn, data):
    folder = data / "KittiBox" / "training"
    for number, (name, mode) in enumerate(
        [("my café.PNG", "RGBA"), ("b.webp", "RGB"), ("c.png", "RGB"), ("d.png", "L")]
    ):
        image, options = Image.open(folder / f"image_2/00000{number}.png").convert(mode), {"lossless": True}
        if name == "c.png":
            image, options["exif"] = image.transpose(Image.Transpose.ROTATE_90), Image.Exif()
            options["exif"][ExifTags.Base.Orientation] = 6
        if name == "d.png":
            image = image.resize((2 * image.width, 2 * image.height))
            rewrite(
                folder / "label_2/000003.txt",
                lambda text: re.sub(r"\d+", lambda found: str(2 * int(found[0])), text),
            )
        image.save(folder / name, **options)
        rewrite(
            data / "KittiBox/train.txt",
            lambda text, n=number, name=name: text.replace(f"image_2/00000{n}.png", name),
        )
    (folder / "label_2").rename(folder / "my labels")
    rewrite(data / "KittiBox/train.txt", lambda text: text.replace("label_2", "my labels"))
    odd, clean = samples_of(data), samples_of(drawn)
    np.testing.assert_equal(odd[:3], clean[:3])
    np.testing.assert_equal(odd[3][1:], clean[3][1:])
    assert odd[3][0].shape == (64, 192, 3)


def write_voc(data, name):
    root = data / "VOC"
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    for image, boxes in boxes_of(data).items():
        (root / "JPEGImages" / image.name).write_bytes(image.read_bytes())
        edges = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        objects = "".join(
            f"<object><name>{name}</name><bndbox>{edges.format(*box)}</bndbox></object>" for box in boxes
        )
        (root / "Annotations" / f"{image.stem}.xml").write_text(
            f"<annotation><filename>{image.name}</filename>{objects}</annotation>"
        )
    (root / "ImageSets/Main/all.txt").write_text("".join(f"{image.stem}\n" for image in boxes_of(data)))


def write_coco(data, name):
    images, annotations = [], []
    for number, (image, boxes) in enumerate(boxes_of(data).items()):
        images.append({"id": number, "file_name": image.name})
        annotations += [
            {"image_id": number, "category_id": 3, "bbox": [x, y, r - x, b - y]} for x, y, r, b in boxes
        ]
    (data / "coco.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": [{"id": 3, "name": name}]})
    )


@pytest.mark.parametrize(
    "source", ["VOC/Annotations", "VOC/ImageSets/Main/all.txt", "coco.json", "KittiBox/training/label_2"]
)
def test_voc_coco_and_a_label_folder_give_the_same_samples(data, source):
    write_voc(data, "car")
    write_coco(data, "car")
    places = {"train_file": source} | ({"image_dir": "VOC/JPEGImages"} if source == "coco.json" else {})
    np.testing.assert_equal(samples_of(data, data=places)[:7], samples_of(data))


def test_a_class_with_a_space_goes_through_training_and_scoring(data, tmp_path):
    write_voc(data, "Toy car")
    run = quick_run(
        data,
        tmp_path / "run",
        data=dict.fromkeys(("train_file", "val_file"), "VOC/Annotations"),
        classes=["toy car"],
    )
    assert (run / "val_out/000000.txt").read_text().startswith("toy_car -1 -1 -10 ")
    assert f"({sum(map(len, boxes_of(data).values()))} labels)" in (run / "output.log").read_text()


def test_bad_rows_and_images_are_skipped_and_counted(data, caplog):
    folder = data / "KittiBox/training"
    with (folder / "label_2/000000.txt").open("w") as labels:
        for box in ("5 5 5 50", "50 5 5 50", "900 5 950 50", "5 5 50 x", *(f"{x} 5 50 50" for x in range(9))):
            labels.write(f"Car 0 0 0 {box} 0 0 0 0 0 0 0\n")
    (folder / "image_2/000001.png").unlink()
    (folder / "image_2/000002.png").write_bytes((folder / "image_2/000002.png").read_bytes()[:-200])
    (folder / "label_2/000003.txt").unlink()
    (folder / "label_2/000004.txt").write_text("")
    frames = kitti_input.read_dataset(quick_hypes(data, data), problems := Problems())
    assert [(frame.path.stem, len(frame.labels)) for frame in frames[:2]] == [("000000", 9), ("000004", 0)]
    places = sorted(re.search(r"\w+\.txt:\d", line)[0] for line in problems.lines)
    assert places == [f"000000.txt:{n}" for n in (1, 2, 3, 4)] + [f"train.txt:{n}" for n in (2, 3, 4)]
    samples_of(data)
    assert "Skipped 7 " in caplog.text
    (folder / "image_2/000005.png").unlink()
    with pytest.raises(UserError, match="only 3 of 7"):
        samples_of(data)


def test_a_missing_validation_label_or_class_is_found_before_the_first_step(data, tmp_path):
    with pytest.raises(UserError, match=r"has no Bus.*It has Car \(\d+\)"):
        quick_run(data, tmp_path / "run", classes=["Car", "Bus"])
    (data / "KittiBox/training/label_2/000008.txt").unlink()
    with pytest.raises(UserError, match=r"val\.txt:2: .*000008\.txt: the label file is missing"):
        quick_run(data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_truncate_data_takes_ten_lines(data):
    rewrite(data / "KittiBox/train.txt", lambda text: text * 2)
    assert len(samples_of(data, data={"truncate_data": True})) == 10


def test_which_types_are_which_class():
    assert settings.class_numbers({}) == {"car": 1, "van": 1}
    assert settings.class_numbers({"classes": ["Van", "car"], "detect_truck": True}) == {
        "van": 1,
        "car": 2,
        "truck": 2,
    }


@pytest.mark.parametrize("path", sorted((ROOT / "KittiBox/hypes").glob("*.json")), ids=lambda path: path.stem)
def test_the_shipped_hypes_pass_their_checks_from_any_folder(path, tmp_path, caplog):
    (tmp_path / "copy.json").write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"/", b"\\\\"))
    hypes = new_runs.new_hypes(tmp_path / "copy.json")
    plugins.check_hypes(hypes, plugins.load_modules_from_hypes(hypes))
    assert hypes["grid_width"] * hypes["region_size"] == hypes["image_width"]
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_the_grid_and_class_count_follow_a_change():
    hypes = stock_hypes(image_height=6.4e2, classes=["a", "b"])
    assert (hypes["grid_height"], hypes["grid_width"], hypes["num_classes"]) == (20, 39, 3)
    assert isinstance(hypes["image_height"], int)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid_width": 40}, "grid_width is 40, but .* make 39"),
        ({"image_width": 1242}, "multiple of region_size, such as 1248"),
        ({"image_width": 64000}, "above the limit"),
        ({"num_classes": 3}, "num_classes is 3"),
        ({"classes": ["Car", "car"]}, "must differ"),
        ({"use_rezoom": "false"}, "use_rezoom must be true or false"),
        ({"rezoom_change_loss": "centre"}, 'one of "center", "iou"'),
        ({"solver": {"opt": "adam"}}, 'solver.opt must be one of "Adam"'),
        ({"solver": {"learning_rates": [1, 2, 3], "steps": [5]}}, "solver.steps must"),
        ({"arch": {"deep_feat": "pool4"}}, "arch.deep_feat"),
    ],
)
def test_wrong_hypes_are_named(changes, message):
    hypes = new_runs.new_hypes("hypes/kittiBox.json", changes)
    with pytest.raises(UserError, match=message):
        plugins.check_hypes(hypes, plugins.load_modules_from_hypes(hypes))


def test_likely_misspellings_are_pointed_out_and_other_keys_pass(caplog):
    hypes = stock_hypes(use_rezom=False, max_steps=5, solver={"freeze_encodr": True}, my_own_setting=1)
    plugins.check_hypes(hypes, plugins.load_modules_from_hypes(hypes))
    assert sorted(message.split()[-1] for message in caplog.messages) == [
        "solver.freeze_encoder?",
        "solver.max_steps?",
        "use_rezoom?",
    ]


def test_every_key_is_documented():
    page = (ROOT / "docs/hypes-and-plugins.md").read_text(encoding="utf-8")
    modules = {file: plugins.load_file(file, "stock") for file in trust.stock_files()}
    keys = plugins.TENSORVISION_KEYS | plugins.declared_keys(modules)
    assert [key for key in sorted(keys) if f"`{key}`" not in page] == []

"""`--labels`: what is written is read back, and nothing that a user made or changed is replaced."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from media_files import room_for
from pycocotools.coco import COCO

from tensorvision.annotations.datasets import read_part
from tensorvision.errors import UserError
from tensorvision.images import write_bgr
from tensorvision.support.batch_detection import Finding, run_jobs
from tensorvision.support.detection_jobs import plan_jobs
from tensorvision.support.label_formats import Detected, Legend, yolo_description
from tensorvision.support.label_outputs import labelling

THINGS = Legend(["thing"])
ONE, OTHER = [Detected((2, 3, 12, 13), 0.9)], [Detected((4, 4, 15, 18), 0.8)]
ODD_NAMES = [
    "no",
    "007",
    "1e3",
    "null",
    "a: b #c",
    "- [x]",
    'it\'s "so"\\',
    "猫 🐈",
    "two\nlines",
    "x y " * 40 + "z",
]
both_formats = pytest.mark.parametrize("out", ["set", "set.json"])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photo(name, shade=0, size=(30, 20)):
    write_bgr(name, np.full((*size[::-1], 3), shade, np.uint8))
    return name


def label(inputs, out, objects=ONE, legend=THINGS, lines=None):
    """`objects` may be a function of the image's shade. Gives the number of bad files."""

    def examine(pixels):
        found = objects(pixels[0, 0, 0]) if callable(objects) else objects
        return Finding({}, lambda: pixels, objects=lambda: found)

    jobs = plan_jobs(inputs, "things", None)
    with labelling(out, [job.file for job in jobs], lambda: legend, lines) as labels:
        return run_jobs(examine, jobs, lines, 1, labels=labels)


def boxes_in(out):
    return {image.path.name: [each.box for each in image.labels] for image in read_part(out).images}


def files():
    return {path: path.read_bytes() for path in Path().rglob("[!.]*") if path.is_file()}


@st.composite
def scenes(draw):
    """A size, a legend, and objects whose boxes and points lie within, across or beyond the edges."""
    size = draw(st.tuples(st.integers(20, 3000), st.integers(20, 60)))
    names = draw(st.lists(st.sampled_from(ODD_NAMES), min_size=1, unique=True))
    count = draw(st.sampled_from([0, 1, 2, 5, 17]))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    objects = []
    for number in range(draw(st.integers(1, 6))):
        start = random.uniform(-0.5, 1.1, 2) * size if number else random.uniform(0.1, 0.5, 2) * size
        sides = random.uniform(0.1, 0.7, 2) * size
        points = (start + random.random((count, 2)) * sides).tolist()
        objects.append(Detected([*start, *start + sides], 0.5, int(random.integers(len(names))), points))
    return size, Legend(names, [str(number) for number in range(count)]), objects


@both_formats
@given(scene=scenes())
def test_the_readers_give_back_what_was_detected(tmp_path_factory, out, scene):
    (size, legend, objects), home = scene, tmp_path_factory.mktemp("scene")
    inputs = [photo(home / "in/a.png", 1, size), photo(home / "in/b.png")]
    label(inputs, home / "out" / out, lambda shade: objects if shade else [], legend)
    dataset = read_part(home / "out" / out)
    image, background = dataset.images
    assert (dataset.class_names, background.labels) == (tuple(legend.class_names), [])
    cut = [(each, np.clip(each.box, 0, size * 2)) for each in objects]
    shown = [(each, box) for each, box in cut if min(box[2:] - box[:2]) >= 1]
    for read, (each, box) in zip(image.labels, shown, strict=True):
        points = np.reshape(each.points, (-1, 2))
        is_inside = ((points >= 0) & (points <= size)).all()
        assert read.name == legend.class_names[each.class_index]
        assert read.box == pytest.approx(box, abs=0.02)
        assert (read.landmarks or ()) == pytest.approx(points.ravel() if is_inside else (), abs=0.02)


@given(st.lists(st.text(), min_size=1))
def test_any_class_name_is_text_to_a_plain_yaml_reader(names):
    assert yaml.safe_load(yolo_description(Legend(names)))["names"] == dict(enumerate(names))


def test_pycocotools_reads_the_boxes_scores_and_keypoints():
    found = [Detected((-5, 3, 12, 13), 0.75, 1, [(-1, 5), (6, 7)])]
    label([photo("in/sub/a.png"), photo("in/b.png")], "set.json", found, Legend("xy", ["nose", "tail"]))
    coco = COCO("set.json")
    assert [image["file_name"] for image in coco.imgs.values()] == ["sub/a.png", "b.png"]
    [entry] = coco.loadAnns(coco.getAnnIds(2, coco.getCatIds(["y"]), iscrowd=False))
    assert (entry["bbox"], entry["area"], entry["score"]) == ([0, 3, 12, 10], 120, 0.75)
    assert (entry["keypoints"], entry["num_keypoints"]) == ([0, 0, 0, 6, 7, 2], 1)


@both_formats
def test_each_image_keeps_its_own_labels_whatever_its_name(out):
    names = [
        "mon/a.png",
        "mon/a.bmp",
        "tue/A.png",
        "tue/val/a.png",
        "tue/images/a.png",
        "tue/classes.png",
        ".b.png",
    ]
    for shade, name in enumerate(names):
        photo(f"in/{name}", shade)
    shutil.copytree("in", "out")  # Others of these names, beside the labels.
    for name in names:
        photo(f"out/{name}", 99)
    inputs = ["in/mon", "in/tue", "in/.b.png", "in/mon/../mon/a.png"]
    assert not label(inputs, f"out/{out}", lambda shade: [Detected((int(shade), 0, 20, 10), 1)])
    read = {image.path.read_bytes(): image.labels[0].box[0] for image in read_part(f"out/{out}").images}
    assert read == {Path("in", name).read_bytes(): shade for shade, name in enumerate(names)}
    assert len(read_part(f"out/{out}").images) == len(names)


@both_formats
def test_labels_that_are_unchanged_follow_the_detector(out):
    for objects in (ONE, OTHER):
        label([photo("a.png")], out, objects)
        assert boxes_in(out) == {"a.png": [objects[0].box]}


def test_a_corrected_or_foreign_coco_file_stops_the_command():
    label([photo("a.png")], "set.json")
    shutil.copy("set.json", "copy.json")
    Path("set.json").write_text(Path("set.json").read_text().replace("thing", "cat"))
    before = files()
    for out in ("set.json", "copy.json"):
        with pytest.raises(UserError, match="has been changed since"):
            label(["a.png"], out, lines="lines.json")
    assert files() == before


def test_corrections_in_a_folder_stay_while_it_grows(caplog):
    label([photo("mon/a.png", 1), photo("mon/b.png", 2)], "set", [])
    label(["mon"], "set")
    Path("set/labels/train/a.txt").write_text("")  # As the first run had it.
    os.rename("mon/a.png", "mon/renamed.png")
    label([photo("tue/a.png", 3), "mon"], "set", OTHER)
    assert boxes_in("set") == {"a.png": [], "a-2.png": [OTHER[0].box], "b.png": [OTHER[0].box]}
    assert "changed stay as they are (1 in all" in caplog.text
    os.remove("set/.outputs-v2")
    before = files()
    label(["mon", "tue", "set/images/train"], "set")
    assert {path: content for path, content in files().items() if path in before} == before


@pytest.mark.parametrize(
    ("out", "lines", "cause"),
    [
        ("mine", None, "holds other files"),
        ("cats", None, "not this detector's"),
        ("a.png", None, "not a folder"),
        ("set.zip", None, "takes a .json file"),
        ("set.json", "set.json", "two outputs"),
    ],
)
def test_a_place_that_will_not_do_is_refused(out, lines, cause):
    label([photo("a.png")], "cats", legend=Legend(["cat"]))
    photo("mine/b.png")
    before = files()
    with pytest.raises(UserError, match=cause):
        label(["a.png"], out, lines=lines)
    assert files() == before


@pytest.mark.parametrize("name", ["set.json", "set/labels/train/a.txt", "set/images/train/a.png"])
def test_a_file_that_is_saved_during_the_run_stays(name):
    def save(_):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("mine")
        return ONE

    failures = label([photo("a.png")], Path(name).parts[0], save)
    assert Path(name).read_text() == "mine"
    if name == "set.json":
        assert boxes_in("set-2.json") == {"a.png": [ONE[0].box]}
    else:
        assert (failures, list(Path("set").glob("*/train/*"))) == (1, [Path(name)])


@both_formats
def test_a_stop_keeps_the_images_that_were_ready_and_loses_none(out):
    def stop_at_the_second(shade):
        if shade:
            raise KeyboardInterrupt
        return ONE

    inputs = [photo("a.png"), photo("b.png", 1)]
    for expected in (["a.png"], ["a.png", "b.png"]):
        with pytest.raises(KeyboardInterrupt):
            label(inputs, out, stop_at_the_second)
        assert boxes_in(out) == {name: [ONE[0].box] for name in expected}
        label(inputs, out)


@both_formats
def test_bad_files_are_no_backgrounds(out):
    Path("bad.jpg").touch()
    os.rename(photo("b.png"), "unnamed")
    assert label(["bad.jpg", "absent.png", "unnamed"], out) == 3
    assert not os.path.exists(out)
    assert label(["bad.jpg", photo("a.png")], out) == 1
    assert list(boxes_in(out)) == ["a.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_a_full_disk_leaves_a_whole_set():
    inputs = [photo("a.png"), photo("b.bmp", size=(200, 200))]
    with room_for(5000):
        assert label(inputs, "set") == 1
    assert boxes_in("set") == {"a.png": [ONE[0].box]}

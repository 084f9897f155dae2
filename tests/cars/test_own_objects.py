"""`kittibox-train --data`: what follows from a set, what is held out, and going on."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from car_helpers import ROOT, call_main, final_variables, kept
from hypothesis import given
from hypothesis import strategies as st

from KittiBox import dataset, fitted_hypes
from KittiBox import train as train_command
from KittiBox.own_objects import TEMPLATE
from tensorvision.annotations.labels import AnnotatedImage, Dataset, Label
from tensorvision.errors import UserError
from tensorvision.runs.stored_runs import stored_hypes

draw_set = runpy.run_path(str(ROOT / "docs/example/draw_signs.py"))["draw_set"]
QUICK = {
    "model": {"architecture_file": "../encoder/tiny.py"},
    "pyramid_channels": [8, 8, 8],
    "image_width": 128,
    "image_height": 96,
}


def frames_of(image, objects, count=20):
    labels = [Label((0, 0, *size), "a:1", name) for name, size in objects.items()]
    return [AnnotatedImage(Path(f"{number}.jpg"), "a", labels, image) for number in range(count)]


def fitted(frames):
    hypes = {"classes": sorted({label.name for label in frames[0].labels}), "keep_shape": True}
    hypes |= fitted_hypes.fitted_size(frames, hypes["classes"])
    return hypes | fitted_hypes.fitted_batches(frames, hypes)


@given(st.integers(16, 6000), st.floats(0.3, 3), st.floats(0.004, 1), st.integers(1, 400))
def test_objects_of_any_size_are_large_enough_to_see_and_fit_the_crop(height, shape, share, count):
    image = (max(round(height * shape), 1), height)
    hypes = fitted(frames_of(image, {"a": np.multiply(image, share)}, count))
    size, crop = np.array([hypes["image_width"], hypes["image_height"]]), np.array(hypes["augment"]["crop"])
    assert size[0] / size[1] == pytest.approx(image[0] / image[1], rel=0.15)
    assert np.sqrt(size.prod()) * share >= 0.95 * min(12, 2048 * share)
    assert (crop >= np.minimum(0.97 * size * share, 704)).all() and (crop <= size + 32).all()
    assert hypes["batch_size"] * crop.prod() <= 10**6 and hypes["solver"]["max_steps"] >= 1000


def test_the_class_of_the_smallest_objects_sets_the_size_and_that_of_the_largest_the_crop():
    hypes = fitted(frames_of((4000, 3000), {"bolt": (40, 40), "wheel": (1600, 1600)}))
    assert (hypes["image_width"], hypes["image_height"], hypes["augment"]["crop"]) == (1216, 896, [608, 608])


def test_the_classes_are_those_with_an_example_in_the_sets_order():
    [frame] = frames_of((9, 9), {"cat": (1, 1), "Dog": (1, 1), "dog": (1, 1)}, 1)
    frame.labels.append(Label((0, 0, 1, 1), "a:1", "bird", ignored=True))
    assert fitted_hypes.classes_of(Dataset([frame], ("Dog", "fish", "bird", "cat", "dog"))) == ["Dog", "cat"]


@pytest.mark.parametrize(
    ("count", "steps", "expected"), [(205, 1500, True), (20, 999, False), (900, 3000, False)]
)
def test_only_a_long_run_that_repeats_its_images_often_is_mirrored(count, steps, expected):
    hypes = {"image_width": 640, "image_height": 480, "solver": {"max_steps": steps}}
    fitted = fitted_hypes.fitted_mirror(frames_of((640, 480), {"cat": (9, 9)}, count), hypes)
    assert fitted["augment"]["classless_mirror"] is expected


def test_no_class_is_learnt_from_a_mirror_or_from_swapped_colours():
    hypes = json.loads(TEMPLATE.read_text())
    assert not (
        hypes["solver"]["use_jitter"] or hypes["augment"].get("swap_channels") or hypes["augment_level"]
    )


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw_set(Path("signs"), 14)

    def call(*flags, data="signs", **changes):
        mod = json.dumps(QUICK | changes)
        call_main(train_command, monkeypatch, "--data", data, "--model-dir", "run", "--mod", mod, *flags)
        return stored_hypes("run")

    return call


def names_in(hypes, split):
    return {frame.path.name for frame in dataset.frames_of(hypes, split)}


def test_a_set_without_parts_has_some_held_out_and_its_run_goes_on(train, caplog):
    hypes = train("--steps", 2)
    assert hypes["classes"] == ["left arrow", "right arrow", "red light", "green light"]
    assert (len(names_in(hypes, "val")), len(names_in(hypes, "train") | names_in(hypes, "val"))) == (2, 14)
    assert not names_in(hypes, "val") & names_in(hypes, "train")
    assert json.loads(Path("run/best/best.json").read_text())["name"] == "map"
    train()
    assert "has done all its steps" in caplog.text
    shutil.move("signs", "moved")
    assert names_in(train("--steps", 3, data="moved"), "val") == names_in(hypes, "val")
    assert kept("run") == [1, 2] and final_variables("run")["Optimizer/Variable"] == 3


def test_a_run_is_not_continued_with_other_data_or_classes(train):
    draw_set(Path("other"), 3, seed=1)
    shutil.copytree("signs", "copy")
    train("--steps", 1, "--classes", "red light", "--val", "other")
    before = {path: path.read_bytes() for path in Path("run").rglob("*.*") if path.is_file()}
    for flags, data, cause in (
        ([], "copy", "train_file"),
        (["--classes", "green light"], "signs", "classes"),
    ):
        with pytest.raises(UserError, match=f"{cause} is .* another --model-dir"):
            train(*flags, data=data)
    assert {path: path.read_bytes() for path in before} == before
    hypes = train()
    assert (hypes["classes"], len(names_in(hypes, "train")), len(names_in(hypes, "val"))) == (
        ["red light"],
        14,
        3,
    )


def test_a_run_that_was_killed_before_its_first_checkpoint_starts_again(train):
    train("--steps", 1)
    shutil.rmtree("run/best")
    for file in Path("run").glob("model.ckpt*"):
        file.unlink()
    train("--steps", 2)
    assert kept("run") == [1]


@pytest.mark.parametrize(
    ("flags", "changes", "cause"),
    [
        (["--classes", "bus"], {}, "has no bus.*red light"),
        (["--val", "absent"], {}, "absent: no such"),
        (["--init", "absent"], {}, "absent"),
        (["--steps", 5], {"solver": {"max_steps": 6}}, "give one"),
        ([], {"image_width": "wide"}, "image_width must be"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run(train, flags, changes, cause):
    with pytest.raises(UserError, match=cause):
        train(*flags, **changes)
    assert not Path("run").exists()


def test_the_only_example_of_a_class_is_never_held_out():
    frames = frames_of((9, 9), {"a": (1, 1)}, 10)
    for rare in frames:
        with_rare = [AnnotatedImage(rare.path, "a", [*rare.labels, Label((0, 0, 1, 1), "a:2", "b")])]
        parts = dataset._split([frame for frame in frames if frame is not rare] + with_rare, 0.9, Path("set"))
        assert parts["train"] == with_rare and len(parts["val"]) == 9
    with pytest.raises(UserError, match="too few labelled images"):
        dataset._split(frames[:1], 0.15, Path("set"))

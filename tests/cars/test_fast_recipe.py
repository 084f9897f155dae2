"""The parts of hypes/kittiBox_ResNet18.json: views, targets, losses, voting, rates and averaged weights."""

import logging
import re
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from car_helpers import NEVER, ROOT, final_variables, same_bits, stock_hypes, training_graph
from hypothesis import given
from hypothesis import strategies as st

from KittiBox import dataset
from KittiBox.decoder import pyramid
from KittiBox.detector import CarDetector
from KittiBox.encoder import features
from KittiBox.inputs.augmentation import View, augment, warp
from KittiBox.inputs.grid import cell_centres, encode
from KittiBox.inputs.samples import Samples, fit_crop
from KittiBox.optimizer.generic_optimizer import get_learning_rate
from KittiBox.run_comparison import compare_checkpoint
from KittiBox.settings import complete, sample_size
from KittiBox.training import train
from KittiBox.utils.stitching import stitch
from KittiBox.utils.voting import vote
from tensorvision.annotations.labels import AnnotatedImage, Label
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import read_variables
from tensorvision.hypes import merge
from tensorvision.images import read_rgb
from tensorvision.support.boxes import iou, paired_iou
from tensorvision.tf1 import new_graph, tf
from tensorvision.train import continue_training

SEEDS = st.integers(0, 2**32 - 1)
SMALL = stock_hypes("kittiBox_ResNet18", image_width=160, image_height=96)


def random_boxes(random, count):
    corners = random.uniform(0, (100, 50), (count, 2))
    return np.hstack([corners, corners + random.uniform(4, (60, 46), (count, 2))])


def lit_frame(box):
    image = np.zeros((96, 160, 3), np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = 255
    return View(image, np.array([box], float), np.array([1]))


@given(SEEDS, st.sampled_from([None, [96, 64]]))
def test_a_box_stays_on_its_pixels_in_every_view(seed, crop):
    changes = {"crop": crop, "zoom": [0.5, 2], "stretch": 1.3, "shift": [30, 10]}
    view = augment(SMALL | {"augment": changes}, lit_frame([60, 30, 100, 60]), np.random.default_rng(seed))
    assert view.image.shape[1::-1] == tuple(crop or (160, 96))
    lit = view.image[..., 0] > 127
    for box in view.boxes[(view.boxes[:, 2:] - view.boxes[:, :2] > 3).all(axis=1)]:
        rows, columns = np.nonzero(lit)
        np.testing.assert_allclose(
            [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], box, atol=0.6
        )
    assert len(view.boxes) or not lit.any()


@pytest.mark.parametrize(("shift", "classes"), [(-89, [1]), (-91, [0]), (-100, [])])
def test_an_object_with_under_a_quarter_in_view_is_ignored(shift, classes):
    view = warp(lit_frame([60, 30, 100, 60]), np.ones(2), np.array([shift, 0]), np.array([160, 96]))
    assert view.classes.tolist() == classes
    assert view.boxes.tolist() == [[0, 30, 100 + shift, 60]] * len(classes)


@given(SEEDS)
def test_an_object_counts_only_with_least_visible_of_it_in_view(seed):
    hypes = SMALL | {"augment": {"shift": [100, 0], "least_visible": 0.8}}
    view = augment(hypes, lit_frame([60, 30, 100, 60]), np.random.default_rng(seed))
    assert view.classes.tolist() == [int(right - left >= 32) for left, _, right, _ in view.boxes]


@pytest.mark.parametrize(("balance", "least", "most"), [(False, 0.05, 0.2), (True, 0.3, 0.5)])
def test_balanced_crops_show_a_rare_class_as_often_as_a_common_one(balance, least, most):
    boxes = np.array([[20, 20, 30, 30]] * 9 + [[600, 20, 610, 30]], float)
    frame = View(np.zeros((64, 640, 3), np.uint8), boxes, np.array([1] * 9 + [2]))
    hypes, random = (
        SMALL | {"augment": {"crop": [64, 64], "balance_classes": balance}},
        np.random.default_rng(0),
    )
    assert least < np.mean([2 in augment(hypes, frame, random).classes for _ in range(500)]) < most


@pytest.mark.parametrize(("use_jitter", "mirrored_class"), [(False, 2), (True, 1)])
def test_a_classless_mirror_teaches_the_box_and_not_the_class(drawn, use_jitter, mirrored_class):
    hypes = stock_hypes("kittiBox_ResNet18", dirs={"data_dir": str(drawn)}, solver={"use_jitter": use_jitter})
    hypes |= {"augment": {"classless_mirror": True}, "keep_shape": False}
    samples = Samples(hypes, dataset.frames_of(hypes, "train")[:1])
    seen = set()
    for position in range(8):
        image, classes, boxes, _ = samples.at(position)
        is_mirrored = not np.array_equal(image, samples.sample(0, False)[0])
        _, known, expected_boxes, _ = samples.sample(0, is_mirrored)
        assert np.array_equal(classes, known * (mirrored_class if is_mirrored else 1))
        assert np.array_equal(boxes, expected_boxes)
        seen.add((is_mirrored, classes.max()))
    assert seen == {(False, 1), (True, mirrored_class)}


def test_an_object_of_unknown_class_costs_what_its_likeliest_class_would():
    hypes = {"num_classes": 3, "solver": {"head_weights": [1, 2]}}
    with new_graph(), tf.Session() as sess:
        boxes = tf.constant([[[[0.0, 0, 9, 9]]]])
        decoded = {"pred_boxes": boxes, "pred_logits": tf.constant([[[[-1.0, 0.5]]]])}
        first, second, unknown = (
            sess.run(
                pyramid.loss(hypes, decoded, (tf.fill([1, 1, 1], number), boxes, tf.ones([1, 1, 1])))["loss"]
            )
            for number in (1.0, 2.0, 3.0)
        )
    assert 0 < unknown == second < first


def test_a_classless_mirror_is_refused_without_the_pyramid():
    with pytest.raises(UserError, match="classless_mirror needs the pyramid decoder"):
        complete(stock_hypes("kittiBox_demo", augment={"classless_mirror": True}))


@pytest.mark.parametrize(
    ("sizes", "crop", "expected"),
    [
        ({"Car": [(50, 20)] * 19 + [(600, 190)]}, "auto", (384, 192)),
        ({"Car": [(250, 110)], "Bus": [(600, 190)]}, "auto", (512, 224)),
        ({"Car": [(50, 20)] * 50, "Tram": [(624, 192)]}, "auto", (1248, 384)),
        ({"Car": [(250, 110)]}, [128, 64], (128, 64)),
    ],
)
def test_an_automatic_crop_holds_most_objects_of_each_class(sizes, crop, expected):
    hypes = stock_hypes("kittiBox_ResNet18", classes=["Car", "Tram"], augment={"crop": crop})
    labels = [Label((0, 0, *size), "a:1", name) for name, of_class in sizes.items() for size in of_class]
    fit_crop(hypes, [AnnotatedImage(Path("a.png"), "a", labels, (624, 192))])
    assert sample_size(hypes) == expected


def test_a_view_follows_from_the_seed_and_its_position_alone(drawn):
    hypes = stock_hypes("kittiBox_ResNet18", dirs={"data_dir": str(drawn)})
    frames = dataset.frames_of(hypes, "train")[:1]
    samples, reseeded = Samples(hypes, frames), Samples(hypes | {"solver": {"use_jitter": True}}, frames)
    images = [samples.at(position)[0].tobytes() for position in range(4)]
    assert Samples(hypes, frames).at(3)[0].tobytes() == images[3]
    assert len({*images, samples.at(3, stream=1)[0].tobytes(), reseeded.at(3)[0].tobytes()}) == 6


@given(SEEDS, st.integers(0, 4))
def test_a_cell_learns_the_box_that_it_is_central_to(seed, count):
    boxes = random_boxes(np.random.default_rng(seed), count)
    classes, targets, weights = encode(SMALL, boxes, np.arange(1, count + 1), np.array([[0, 0, 160, 96]]))
    taken = classes > 0
    centres, sides = cell_centres(SMALL)[taken] + targets[taken, :2], targets[taken, 2:]
    decoded = np.hstack([centres - sides / 2, centres + sides / 2])
    np.testing.assert_allclose(decoded, boxes[classes[taken].astype(int) - 1], atol=1e-4)
    assert (np.abs(targets[taken, :2]) <= np.maximum(0.2 * sides, 6) + 1e-4).all()
    assert taken.any() == bool(count)
    assert np.array_equal(weights > 0, taken)  # an ignored region hides the background only


def test_a_small_box_before_a_large_one_keeps_its_cell():
    boxes = np.array([[0, 0, 160, 96], [84, 44, 100, 60]])
    classes, _, weights = encode(SMALL, boxes, np.array([1, 2]), np.zeros((0, 4)))
    assert (classes[6, 11], weights[6, 11]) == (2, 1)
    assert weights[classes == 1].sum() == pytest.approx(2 * (classes == 1).sum() ** 0.5)


def test_a_box_that_overlaps_a_better_one_by_just_tau_has_finite_corners():
    apart = [[100 * n, 0, 100 * n + 10, 10] for n in range(40)]
    boxes = np.array([*apart, [0, 0, 10, 5 + 1e-9]])  # In float32, its IoU with the first is 0.5.
    winners, corners = vote(boxes, np.linspace(0.9, 0.1, 41), np.ones(41, int), 0.5)
    assert len(winners) == 41
    np.testing.assert_allclose(corners, boxes)


def test_the_losses_overlaps_equal_those_of_the_corners():
    first, second = (random_boxes(np.random.default_rng(seed), 300) for seed in (1, 2))
    hull = np.prod(np.maximum(first, second)[:, 2:] - np.minimum(first, second)[:, :2], axis=1)
    expected = paired_iou(first, second)
    union = sum(np.prod(b[:, 2:] - b[:, :2], axis=1) for b in (first, second)) / (1 + expected)
    with new_graph(), tf.Session() as sess:
        centred = (np.hstack([(b[:, :2] + b[:, 2:]) / 2, b[:, 2:] - b[:, :2]]) for b in (first, second))
        plain, generalised = sess.run(pyramid.overlaps(*map(tf.constant, centred)))
    np.testing.assert_allclose(plain, expected, atol=1e-9)
    np.testing.assert_allclose(generalised, expected - (hull - union) / hull, atol=1e-9)


def test_voting_averages_the_boxes_that_agree_and_keeps_classes_apart():
    boxes = np.array([[0, 0, 40, 30], [1, 0, 41, 30], [0, 0, 22, 30], [0, 0, 40, 30], [90, 0, 99, 9]], float)
    winners, corners = vote(boxes, np.array([0.8, 0.4, 0.7, 0.3, 0.01]), np.array([1, 1, 1, 2, 1]), tau=0.5)
    assert winners.tolist() == [0, 3]
    np.testing.assert_allclose(corners, [[0.2, 0, 40.2, 30], [0, 0, 40, 30]])


@given(SEEDS)
def test_perfect_cells_give_back_the_boxes_to_a_fraction_of_a_pixel(seed):
    boxes = random_boxes(np.random.default_rng(seed), 3)
    classes, targets, _ = encode(SMALL, boxes, np.arange(1, 4), np.zeros((0, 4)))
    found = stitch(SMALL, np.eye(4)[classes.astype(int)], targets, SMALL["tau"])
    assert sorted(found.classes) == sorted(set(classes.flat) - {0})
    np.testing.assert_allclose(found.boxes, boxes[found.classes - 1], atol=1e-4)


def test_the_rate_warms_up_and_then_falls_along_a_cosine():
    solver = {"learning_rate": 1.0, "warmup_steps": 4, "final_learning_rate": 0.2, "max_steps": 105}
    rates = [get_learning_rate({"solver": solver}, step) for step in (0, 3, 4, 29, 54, 104)]
    assert rates == pytest.approx([0.25, 1, 1, 0.6 + 0.4 * 0.5**0.5, 0.6, 0.2])


@pytest.mark.parametrize(
    ("flags", "expected"), [("avx2 avx512f avx512_vnni", tf.float32), ("avx512f avx512_bf16", tf.bfloat16)]
)
def test_auto_takes_bfloat16_only_on_a_cpu_that_has_it(tmp_path, monkeypatch, flags, expected):
    monkeypatch.setattr(features, "CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(
        import_module("tensorflow.python.util._pywrap_util_port"), "IsMklEnabled", lambda: True
    )
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [])
    assert features.compute_type(SMALL) == tf.float32
    features.CPU_INFO.write_text(f"flags\t: {flags}\n")
    assert features.compute_type(SMALL) == expected


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("kittiBox_demo", {"augment": {"crop": [64, 64]}}, "augment.crop is for"),
        ("kittiBox_demo", {"solver": {"average_decay": 0.9}}, "keeps averages"),
        ("kittiBox_ResNet18", {"augment": {"crop": [60, 64]}}, "multiples of region_size"),
        ("kittiBox_ResNet18", {"augment": {"crop": "large"}}, '"auto" or a list of 2'),
        ("kittiBox_ResNet18", {"augment": {"zoom": [2, 1]}}, "least zoom"),
        ("kittiBox_ResNet18", {"augment": True}, "a section"),
        ("kittiBox_ResNet18", {"region_size": 16}, "region_size of 8"),
        ("kittiBox_ResNet18", {"focus_size": 2}, "takes the place of focus_size"),
        ("kittiBox_demo", {"keep_shape": True}, "keep_shape is for"),
    ],
)
def test_settings_that_do_not_fit_are_named(name, changes, cause):
    with pytest.raises(UserError, match=cause), training_graph(stock_hypes(name, **changes)):
        pass


def fast_run(drawn, folder, **changes):
    """The recipe on the tiny encoder and on small pictures."""
    small = {
        "model": {"architecture_file": "../encoder/tiny.py"},
        "dirs": {"data_dir": str(drawn), "output_dir": str(folder)},
        "data": {"val_file": "KittiBox/train.txt"},
        "image_width": 288,
        "image_height": 96,
        "augment": {"crop": [128, 64], "zoom": [0.9, 1.1]},
        "pyramid_channels": [16, 16, 16],
        "logging": {"eval_iter": NEVER, "save_iter": NEVER},
    }
    merge(small, changes)
    return train("hypes/kittiBox_ResNet18.json", small)


def test_a_continued_run_has_the_same_weights_and_averages(drawn, tmp_path):
    whole = fast_run(drawn, tmp_path / "run", solver={"max_steps": 5}, logging={"save_iter": 3})
    last, before = final_variables(whole), read_variables(whole / "model.ckpt-3")
    name = "pyramid/head/kernel"
    expected = before[f"{name}/average"] * 4 / 13 + last[name] * 9 / 13
    np.testing.assert_allclose(last[f"{name}/average"], expected, atol=1e-7)
    assert np.abs(last[name] - expected).max() > 1e-6

    for file in [*whole.glob("model.ckpt-4.*"), whole / "checkpoint"]:
        file.unlink()
    continue_training(whole)
    assert same_bits(final_variables(whole), last)


def test_the_recipe_learns_to_find_drawn_cars_with_its_averaged_weights(drawn, tmp_path, caplog):
    solver = {"max_steps": 300, "warmup_steps": 10, "learning_rate": 0.003}
    with caplog.at_level(logging.INFO):
        run = fast_run(drawn, tmp_path / "run", solver=solver, logging={"eval_iter": 150})
    earlier_loss, loss = map(float, re.findall(r"val   loss \(raw\) +: +(\S+)", caplog.text))
    assert 0 < loss < earlier_loss
    assert float(re.findall(r"val   medium ap40 at 0.5 \(raw\) +: +(\S+)", caplog.text)[-1]) > 0.3

    detector = CarDetector.load(run)
    frame = dataset.frames_of(detector.hypes, "val")[0]
    found = detector.detect(read_rgb(frame.path), 0.3)
    assert iou(np.array([label.box for label in frame.labels]), found.boxes).max(axis=1).min() > 0.6
    unaveraged = CarDetector.load(run, {"solver": {"average_decay": None}}).detect(read_rgb(frame.path), 0.3)
    assert unaveraged.scores.tolist() != found.scores.tolist()


@pytest.mark.parametrize("crop", [[128, 64], "auto"])
def test_a_run_on_crops_agrees_with_the_port(drawn, tmp_path, crop):
    run = fast_run(drawn, tmp_path / "run", solver={"max_steps": 1}, augment={"crop": crop}, image_width=576)
    report = compare_checkpoint(run)
    assert report.agrees and "Losses: same" in str(report), str(report)
    assert "by name and shape" not in str(report)


def test_the_demonstration_takes_the_runs_name_and_project(tmp_path, monkeypatch):
    monkeypatch.setattr("KittiBox.training.start_run", lambda hypes: Path(hypes["dirs"]["output_dir"]))
    monkeypatch.setattr("KittiBox.demonstration.draw_data_set", lambda *_, **__: None)
    hypes = shutil.copytree(ROOT / "KittiBox/hypes", tmp_path / "hypes") / "kittiBox.json"
    assert train(hypes, name="first", project="mine").match("RUNS/mine/first_kittiBox_demo_*")

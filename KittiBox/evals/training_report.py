"""What ``kitti_eval.py`` and ``coco_eval.py`` report during training."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from KittiBox import dataset
from KittiBox.detector import SHOWN_SCORE, CarDetector
from KittiBox.evals.coco_scores import coco_scores, detect_all
from KittiBox.evals.review import validation_loss, worst_pictures
from KittiBox.evals.runner import DrawnFrames, detect_into, pixels_or_error
from KittiBox.evals.scores import Scores, score_frames
from KittiBox.settings import class_names
from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, lookup, seed_of
from tensorvision.images import read_rgb
from tensorvision.reporting import save_pictures
from tensorvision.support.parallel import parallel_map
from tensorvision.tf1 import tf

LEVELS = ("easy", "medium", "hard")
SAVED_EVERY = 15
LOOSE_IOU = 0.5  # shows that a net finds the objects long before its boxes are tight
LOGGED_CLASSES = 8

logger = logging.getLogger(__name__)


def check_validation_set(hypes: Hypes) -> None:
    """Read the validation set, so that a missing label file or a damaged image is found before the first step."""
    for _ in parallel_map(read_rgb, (frame.path for frame in dataset.frames_of(hypes, "val"))):
        pass


def coco_figures(
    hypes: Hypes, sess: tf.Session, image_pl: tf.Tensor, inf_out: dict[str, tf.Tensor]
) -> tuple[list[tuple[str, float]], Sequence[tuple[str, np.ndarray]]]:
    """``map`` and ``map50`` of the validation set, and its frames with their boxes. It logs the lowest classes' APs."""
    frames = dataset.frames_of(hypes, "val")
    found = detect_all(CarDetector(hypes, sess, image_pl, inf_out), frames)
    scores = coco_scores(frames, found, class_names(hypes))
    aps = sorted((each.ap, name) for name, each in scores.classes.items() if each.ap is not None)
    if not aps:
        logger.warning("The validation images hold no object of these classes, so every mAP is 0.")
    elif len(aps) > 1:
        lowest = ", ".join(f"{name} {ap:.3f}" for ap, name in aps[:LOGGED_CLASSES])
        logger.info("AP by class, lowest first: %s%s", lowest, ", ..." if aps[LOGGED_CLASSES:] else "")
    shown = [each.select(each.scores > SHOWN_SCORE) for each in found]
    figures = [("map", scores.map or 0.0), ("map50", scores.map50 or 0.0)]
    return figures, DrawnFrames([frame.path for frame in frames], shown)


def kitti_figures(
    hypes: Hypes, sess: tf.Session, image_pl: tf.Tensor, inf_out: dict[str, tf.Tensor]
) -> tuple[list[tuple[str, float]], Sequence[tuple[str, np.ndarray]]]:
    """Write and score ``val_out/`` and ``train_out/``.

    Returns the 41-point APs (with several classes their means, and then each class's), the speeds, and for the
    validation set ``ap40``, also at IoU 0.5, and the loss; and the validation frames with their boxes, which are
    drawn only when they are asked for.
    """
    run, detector = Path(hypes["dirs"]["output_dir"]), CarDetector(hypes, sess, image_pl, inf_out)
    training = dataset.frames_of(hypes, "train")
    fifth = np.random.default_rng(seed_of(hypes)).permutation(len(training))[: max(len(training) // 5, 1)]
    whole = [i for i in sorted(fifth) if not isinstance(pixels_or_error(training[i].path), UserError)]
    splits = {"val": dataset.frames_of(hypes, "val"), "train": [training[index] for index in whole]}

    figures, found, scores, names = [], {}, {}, detector.class_names
    for split, frames in splits.items():
        folder = run / f"{split}_out"
        shutil.rmtree(folder, ignore_errors=True)
        found[split] = detect_into(folder, detector, [frame.path for frame in frames])
        scores[split] = score_frames(frames, folder, names)
        scores[split].write_files(folder)
        logger.info("%s: %s", split, " ".join(scores[split].notes()))
        figures += _figures(split, scores[split], "ap41")
    frames, folder = splits["val"], run / "val_out"
    pictures = DrawnFrames([frame.path for frame in frames], found["val"])
    save_pictures(run / "val_images", (pictures[i] for i in range(0, len(pictures), SAVED_EVERY)))
    save_pictures(folder / "worst", worst_pictures(frames, found["val"], names))

    seconds, post_seconds = detector.net_seconds / detector.images, detector.post_seconds / detector.images
    figures += [
        ("Speed (msec)", 1000 * seconds),
        ("Speed (fps)", 1 / seconds),
        ("Post (msec)", 1000 * post_seconds),
    ]
    figures += _figures("val", scores["val"], "ap40", " ap40")
    loose = score_frames(frames, folder, names, "later", LOOSE_IOU)
    figures += _figures("val", loose, "ap40", f" ap40 at {LOOSE_IOU}")
    if loss := lookup(hypes, "tensors.loss"):  # a decoder offers it if it takes KittiBox's targets
        value = validation_loss(hypes, loss, lambda image: sess.run(inf_out, {image_pl: image}), frames)
        figures.append(("val   loss", value))
    return figures, pictures


def _figures(split: str, scores: Scores, kind: str, suffix: str = "") -> list[tuple[str, float]]:
    by_class = {f"{name} ": scores.average(name, kind) for name in scores.classes}
    rows = {"": np.mean(list(by_class.values()), axis=0).tolist()} | (by_class if len(by_class) > 1 else {})
    return [
        (f"{split}   {name}{level}{suffix}", ap)
        for name, aps in rows.items()
        for level, ap in zip(LEVELS, aps, strict=True)
    ]

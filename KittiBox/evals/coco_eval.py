"""The evaluation plug-in for objects of your own: COCO's mAP on the validation set. The original has no such file."""

from collections.abc import Sequence

import numpy as np

from KittiBox.plugin import (
    Hypes,
    check_detector_keys,
    check_validation_set,
    coco_figures,
    tf,
    validation_set_identity,
)

check_data = check_validation_set
validation_identity = validation_set_identity


def check_hypes(hypes: Hypes) -> None:
    """Check the detector's keys. Unless the hypes say otherwise, the best checkpoint is that by ``map``."""
    check_detector_keys(hypes)
    hypes.setdefault("logging", {}).setdefault("keep_best", "map")


def evaluate(
    hypes: Hypes, sess: tf.Session, image_pl: tf.Tensor, inf_out: dict[str, tf.Tensor]
) -> tuple[list[tuple[str, float]], Sequence[tuple[str, np.ndarray]]]:
    """``map`` and ``map50``, and the validation images with their boxes."""
    return coco_figures(hypes, sess, image_pl, inf_out)

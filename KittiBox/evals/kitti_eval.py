"""The evaluation plug-in: KITTI's average precision on the validation set and on a fifth of the training set.

Follows ``evals/kitti_eval.py`` of MarvinTeichmann/KittiBox (MIT licence).
"""

from collections.abc import Sequence

import numpy as np

from KittiBox.plugin import (
    Hypes,
    check_detector_keys,
    check_validation_set,
    kitti_figures,
    tf,
    validation_set_identity,
)

check_data = check_validation_set
validation_identity = validation_set_identity


def check_hypes(hypes: Hypes) -> None:
    """Check the detector's keys. Unless the hypes say otherwise, the best checkpoint is that by moderate AP."""
    check_detector_keys(hypes)
    hypes.setdefault("logging", {}).setdefault("keep_best", "val   medium")


def evaluate(
    hypes: Hypes, sess: tf.Session, image_pl: tf.Tensor, inf_out: dict[str, tf.Tensor]
) -> tuple[list[tuple[str, float]], Sequence[tuple[str, np.ndarray]]]:
    """The named figures, and the validation frames with their boxes. It writes ``val_out/`` and ``train_out/``."""
    return kitti_figures(hypes, sess, image_pl, inf_out)

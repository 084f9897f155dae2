"""The VGG16 encoder. Follows ``encoder/vgg.py`` of MarvinTeichmann/KittiBox (MIT licence)."""

import logging
from pathlib import Path

from KittiBox.plugin import FCN8VGG, Hypes, Key, compute_type, feature_dict, lookup, number, one_of, tf

KEYS = {"wd": Key(number(0)), "arch.deep_feat": Key(one_of("pool5", "fc7"), required=False)}

logger = logging.getLogger(__name__)


def after_timing(hypes: Hypes, seconds_left: float) -> None:
    """TensorVision has just said how long this run will take without a GPU."""
    logger.info("On a CPU, hypes/kittiBox_ResNet18.json trains a detector in under an hour.")


def inference(hypes: Hypes, images: tf.Tensor, train: bool = True) -> dict[str, tf.Tensor]:
    """``deep_feat`` (pool5 or fc7) and ``early_feat`` (conv4_3) of a batch of RGB images, 0 to 255."""
    net = FCN8VGG(Path(lookup(hypes, "dirs.data_dir", "DATA"), "vgg16.npy"))
    net.wd = hypes["wd"]
    net.dtype = compute_type(hypes)
    net.build(images, train=train, num_classes=2, random_init_fc8=True)
    return feature_dict(hypes, getattr(net, lookup(hypes, "arch.deep_feat", "pool5")), net.conv4_3)

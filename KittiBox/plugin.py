"""All that the stock plug-ins import from the project, and all that a plug-in of your own should need.

A run keeps copies of its plug-ins, and an edited copy is executed for as long as the run is used. So these names
stay in every later release, while the modules behind them may change. docs/hypes-and-plugins.md describes them.
"""

from KittiBox.encoder import resnet_weights
from KittiBox.encoder.features import compute_type, feature_dict
from KittiBox.encoder.torchvision_weights import MEAN as IMAGENET_MEAN
from KittiBox.encoder.torchvision_weights import HubWeights
from KittiBox.evals.identity import validation_set_identity
from KittiBox.evals.training_report import check_validation_set, coco_figures, kitti_figures
from KittiBox.inputs.feed import check_training_set, read_trained_labels, sample_shapes, start_samples
from KittiBox.optimizer.averaging import averaged_variable, updating_averages
from KittiBox.optimizer.muon import MuonOptimizer
from KittiBox.settings import DETECTOR_KEYS
from KittiBox.settings import complete as check_detector_keys
from KittiBox.tensorflow_fcn.fcn8_vgg import FCN8VGG
from KittiBox.utils.drawing import draw_targets
from KittiBox.utils.rezoom import sample_features
from KittiBox.utils.train_utils import add_rectangles
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.hypes import (
    FLAG,
    NUMBER,
    POSITIVE,
    Hypes,
    Key,
    check_keys,
    list_of,
    lookup,
    number,
    one_of,
    whole,
)
from tensorvision.images import write_rgb
from tensorvision.initial_values import initialize
from tensorvision.schedule import Schedule
from tensorvision.tf1 import tf

__all__ = [
    "DETECTOR_KEYS",
    "FCN8VGG",
    "FLAG",
    "IMAGENET_MEAN",
    "NUMBER",
    "POSITIVE",
    "HubWeights",
    "Hypes",
    "Key",
    "MuonOptimizer",
    "Schedule",
    "UserError",
    "add_rectangles",
    "averaged_variable",
    "check_detector_keys",
    "check_keys",
    "check_training_set",
    "check_validation_set",
    "coco_figures",
    "compute_type",
    "current_cluster",
    "draw_targets",
    "feature_dict",
    "initialize",
    "kitti_figures",
    "list_of",
    "lookup",
    "number",
    "one_of",
    "read_trained_labels",
    "resnet_weights",
    "sample_features",
    "sample_shapes",
    "start_samples",
    "tf",
    "updating_averages",
    "validation_set_identity",
    "whole",
    "write_rgb",
]

"""Loading and using either detector leaves the program around it as it was."""

import json
import os
import subprocess
import sys

import pillow_heif
from car_helpers import ROOT
from face_models import picture, save_model
from PIL import Image

# The libraries come first, since what they do to a program themselves is not the port's doing.
PROGRAM = """
import gc, json, locale, logging, os, signal, sys, warnings
import cv2, numpy, requests, scipy.io, tensorflow as tf, tf_slim
from PIL import Image, ImageFile
Image.init()

def state():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        "warnings": list(map(repr, warnings.filters)),
        "logging": {
            each.name: repr([each.level, each.handlers, each.filters, each.propagate])
            for each in loggers
            if isinstance(each, logging.Logger) and (each.level or each.handlers or each.filters)
        },
        "environment": dict(os.environ),
        "pillow": [Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, [*Image.OPEN], [*Image.EXTENSION]],
        "opencv": [cv2.utils.logging.getLogLevel(), cv2.getNumThreads(), cv2.useOptimized()],
        "numpy": [numpy.geterr(), numpy.random.get_state()[1].tolist()],
        "signals": [repr(signal.getsignal(number)) for number in signal.valid_signals()],
        "tensorflow": [tf.executing_eagerly(), tf.compat.v1.control_flow_v2_enabled()],
        "python": [list(sys.path), gc.isenabled(), gc.get_freeze_count(), locale.setlocale(locale.LC_ALL), os.getcwd()],
    }

before = state()
from Detection import load_detector
from KittiBox.detector import CarDetector
for detector in (load_detector(sys.argv[1]), CarDetector.load(sys.argv[2])):
    assert len(next(detector.detect_stream([sys.argv[3]]))[0])
print(json.dumps([before, state()]))
"""


def test_its_settings_stay(trained, tmp_path):
    pillow_heif.from_pillow(Image.fromarray(picture())).save(photo := tmp_path / "a.heic")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "ORT_"))}
    command = [sys.executable, "-c", PROGRAM, save_model(tmp_path / "model"), trained, photo]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    before, after = json.loads(done.stdout)
    assert after == before

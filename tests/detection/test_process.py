"""What a detector does to the process that it lives in. Each test has a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory from /proc")

MEASURES = """
import os
from pathlib import Path

def megabytes(key):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(key))

# Each thread has buffers of its own, so the figures are for two cores.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
"""


def run_python(code, model):
    start = f"import json, sys; sys.path[:0] = {[str(TESTS.parent), str(TESTS)]!r}; model = {str(model)!r}\n"
    result = subprocess.run([sys.executable, "-c", start + code], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("keras_first", [True, False])
def test_it_lives_beside_eager_keras(model, detector, keras_first):
    from face_models import picture

    keras = """
import keras, numpy as np, tensorflow as tf
net = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, kernel_initializer="zeros")])
net.compile(keras.optimizers.SGD(0.1), "mse")
losses = net.fit(np.ones((4, 1)), np.ones((4, 1)), epochs=2, verbose=0).history["loss"]
"""
    detection = """
from Detection import load_detector
from face_models import picture
count = len(load_detector(model).detect(picture())[0])
"""
    report = """
modes = tf.executing_eagerly(), tf.compat.v1.resource_variables_enabled(), tf.compat.v1.control_flow_v2_enabled()
print(json.dumps([all(modes), losses[1] < losses[0], count]))
"""
    code = (keras + detection if keras_first else detection + keras) + report
    assert run_python(code, model) == [True, True, len(detector.detect(picture())[0])]


@linux_only
def test_memory_and_open_files_stay_flat_over_10000_detections(model):
    code = """
from Detection import load_detector
from face_models import picture
import numpy as np
detector, scene = load_detector(model, scale_factor=0.6), picture(400, 400)
random, readings = np.random.default_rng(0), []
for count in (2000, 8000):
    for y, x, height, width in random.integers((0, 0, 22, 22), (350, 350, 40, 40), (count, 4)):
        detector.detect(scene[y : y + height, x : x + width])
    readings.append([megabytes("VmRSS"), len(os.listdir("/proc/self/fd"))])
print(json.dumps(readings))
"""
    (early_memory, early_files), (late_memory, late_files) = run_python(MEASURES + code, model)
    assert late_memory - early_memory < 15
    assert late_files == early_files


@linux_only
def test_under_a_memory_cap_100_megapixels_pass_and_more_is_refused(model):
    code = """
import resource
import numpy as np
from Detection import load_detector
from face_models import picture
from tensorvision.errors import UserError
detector = load_detector(model, thresholds=[0.7, 0.7, 0.7])
detector.detect(picture(600, 600))
photo = np.full((8660, 11550, 3), 128, np.uint8)
photo[-90:, -121:] = picture()
cap = int(megabytes("VmSize") + 700) << 20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
answers = [bool((detector.detect_pnet(photo)[0][:, :2] > (11_000, 8_000)).all(axis=1).any())]
detector.min_face_size = 5
for image in (photo, np.broadcast_to(photo[:1, :1], (20_000, 20_000, 3))):
    try:
        detector.detect(image)
    except UserError as error:
        answers.append(str(error))
print(json.dumps(answers))
"""
    found_in_the_far_corner, large_pyramid, large_image = run_python(MEASURES + code, model)
    assert found_in_the_far_corner
    assert "raise the minimum face size" in large_pyramid
    assert "limit of 160 megapixels" in large_image


@linux_only
def test_a_forked_child_detects_on_threads_of_its_own(model):
    """Work that is handed to its parent's threads would stay in their queue, and its images with it."""
    code = """
import os, threading
from Detection import load_detector
from Detection.cascade import workers
from face_models import picture
workers.core_count = lambda: 2
detector, scene = load_detector(model), picture(200, 200)
expected = detector.detect(scene)[0].tolist()
if not os.fork():
    same = all(detector.detect(scene)[0].tolist() == expected for _ in range(3))
    print(json.dumps([same, threading.active_count() > 1]), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(code, model) == [True, True]


@linux_only
def test_a_forked_child_can_use_a_session_of_several_threads_and_exit(model):
    code = """
import os, signal, time
import numpy as np
from tensorvision.graphs.onnx_runtime import onnx_session
from onnxruntime.datasets import get_example
session = onnx_session(get_example("sigmoid.onnx"), threads=2)
time.sleep(0.3)  # Until its threads sleep.
if not os.fork():
    signal.alarm(20)
    sys.exit(int(session.run(None, {"x": np.zeros((3, 4, 5), np.float32)})[0].max() != 0.5))
print(os.wait()[1])
"""
    assert run_python(code, model) == 0

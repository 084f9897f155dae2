import os
import sys

import pytest
from car_helpers import ROOT, call_main
from face_models import save_model

from Detection.export import export_nets
from KittiBox import compare_checkpoint
from KittiBox.export import export_run
from tensorvision.support.installation import install_advice
from tensorvision.tf1 import session_config, tf
from tensorvision.training import devices, time_left


@pytest.mark.skipif(sys.platform == "win32", reason="stands in for NVIDIA's tool with a shell script")
@pytest.mark.parametrize(
    ("visible", "has_cuda", "advice"), [(None, True, "[gpu]"), (None, False, "has no CUDA"), ("", True, "")]
)
def test_a_gpu_that_goes_unused_is_pointed_out_unless_it_was_hidden(
    tmp_path, monkeypatch, caplog, visible, has_cuda, advice
):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Some Card (UUID: GPU-1)'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: has_cuda)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with tf.Session(graph=tf.Graph(), config=tf.ConfigProto(device_count={"GPU": 0})) as sess:
        devices.log_device(sess)
    assert ("cannot use (GPU 0: Some Card)" in caplog.text) == bool(advice)
    assert advice in caplog.text and ("[gpu]" in caplog.text) == (advice == "[gpu]")
    assert '"gpu": [' in (ROOT / "setup.py").read_text()


def test_no_advice_puts_one_opencv_over_another(tmp_path, monkeypatch):
    (tmp_path / "opencv_python_headless-4.13.dist-info").mkdir()
    monkeypatch.setattr(sys, "path", [])
    assert "uninstall" not in install_advice("export")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert 'uninstall opencv-python-headless`, then `pip install ".[export]"' in install_advice("export")


def test_exports_and_comparisons_keep_off_the_gpu(stock_run, tmp_path, monkeypatch):
    model, gpus, start = save_model(tmp_path / "model"), [], tf.Session.__init__

    def noting(sess, *given, config=None, **named):
        gpus.append(config and config.device_count.get("GPU"))
        start(sess, *given, config=config, **named)

    monkeypatch.setattr(tf.Session, "__init__", noting)
    export_nets(model, "savedmodel", tmp_path, "PNet")
    export_run(stock_run, "pb", tmp_path)
    call_main(compare_checkpoint, monkeypatch, stock_run)
    assert set(gpus) == {0}
    assert "GPU" not in session_config().device_count


def test_the_time_left_is_said_once_and_without_the_first_step(monkeypatch, caplog):
    caplog.set_level("INFO")
    clock, told = iter([500, 504, 512]), []
    monkeypatch.setattr(time_left, "monotonic", lambda: next(clock))
    hook = time_left.TimeLeft(1803, told.append)
    for done in range(1, 6):
        hook.after_step(done, {})
    assert (told, caplog.messages) == ([10800], ["At this speed the run will take about 3 hours more."])

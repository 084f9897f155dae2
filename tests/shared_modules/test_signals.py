"""SIGTERM and SIGHUP stop a command as Ctrl-C does."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from media_files import noise, read_video, serving_camera

from tensorvision.support.signals import on_stop, uninterrupted
from tensorvision.training.interrupt import StopRequest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

RECORDER = """
import sys
from tensorvision.support import scripting
from tensorvision.support.batch_detection import Finding, run_jobs
from tensorvision.support.detection_jobs import plan_jobs

def main():
    jobs = plan_jobs(sys.argv[1:], "faces", "out")
    run_jobs(lambda image: Finding({}, lambda: image), jobs, "lines.json", on_result=lambda *_: print(flush=True))

scripting.run(main)
"""


@pytest.fixture(autouse=True)
def not_under_nohup():
    earlier = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, earlier)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_recording_and_its_lines_are_kept(tmp_path, name):
    done = threading.Event()

    def frames():
        while not done.wait(0.01):
            yield noise(1)[0]

    environment = os.environ | {"no_proxy": "127.0.0.1", "PYTHONPATH": str(Path(__file__).parents[2])}
    terminal, device = os.openpty()
    with serving_camera(frames) as address:
        command = [sys.executable, "-c", RECORDER, address]
        with subprocess.Popen(
            command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=device
        ) as process:
            process.stdout.readline()
            os.close(device)
            os.close(terminal)
            process.send_signal(getattr(signal, name))
            process.communicate()
        done.set()
    lines = list(map(json.loads, (tmp_path / "lines.json").read_text().splitlines()))
    assert process.returncode == 130
    assert 0 < len(lines) <= len(list(read_video(tmp_path / "out/stream.mp4"))) <= len(lines) + 1


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_training_ends_its_step_even_if_the_signal_comes_twice(name):
    request = StopRequest()
    with request.listening():
        for _ in range(2):
            signal.raise_signal(getattr(signal, name))
        assert request.made
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_nohup_is_respected():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    request = StopRequest()
    with on_stop(), request.listening():
        signal.raise_signal(signal.SIGHUP)
    assert not request.made


def test_a_stop_waits_for_the_end_of_an_uninterrupted_block():
    steps = []
    with on_stop(lambda: steps.append("stop")), uninterrupted():
        signal.raise_signal(signal.SIGTERM)
        steps.append("saved")
    assert steps == ["saved", "stop"]

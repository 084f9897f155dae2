import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """Keeps the notes of runs trained here out of the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def same_kernels():
    """Tests compare a command's bits with those of this process, so both use oneDNN or neither does."""
    from tensorflow.python.util._pywrap_util_port import IsMklEnabled

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TF_ENABLE_ONEDNN_OPTS", str(int(IsMklEnabled())))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, original checkpoints and recordings."""
    if not SHARED.is_dir():
        pytest.skip("needs the recordings, checkpoints and data in ../shared")
    return SHARED


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where ../shared is there, a test that skips for lack of it has lost its way, and fails."""
    report = yield
    if report.skipped and SHARED.is_dir() and "shared" in str(report.longrepr[-1]):
        report.outcome, report.longrepr = "failed", f"{SHARED} is there, and yet: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def run_script():
    """Run one of the project's scripts by its path, as a user does."""

    def run(script, *arguments, cwd=None, env=None):
        command = [sys.executable, str(ROOT / script), *map(str, arguments)]
        return subprocess.run(
            command, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, encoding="utf-8"
        )

    return run

import shutil
import sys

import pytest
from car_helpers import ROOT, clean_environment  # noqa: F401

from KittiBox.demonstration import draw_data_set
from tensorvision.support.log_files import close_log_files


@pytest.fixture(autouse=True)
def own_path_and_log(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    close_log_files(tmp_path)


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(ROOT / "docs" / "example", tmp_path / "example")


@pytest.fixture(scope="session")
def streets(tmp_path_factory):
    """A data folder of drawn frames, which tests must not change."""
    data = tmp_path_factory.mktemp("streets")
    draw_data_set(data / "KittiBox", train=2, val=1)
    return data

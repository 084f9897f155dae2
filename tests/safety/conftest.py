import shutil
import sys

import pytest
from car_helpers import clean_environment, quick_run  # noqa: F401

from KittiBox.demonstration import draw_data_set


@pytest.fixture(scope="session")
def stock_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    draw_data_set(folder / "KittiBox", train=2, val=1)
    return quick_run(folder, folder / "run", solver={"max_steps": 1})


@pytest.fixture
def received(stock_run, tmp_path, monkeypatch):
    """A run that came from someone else."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    return shutil.copytree(stock_run, tmp_path / "received")

import shutil

import pytest
from car_helpers import clean_environment, quick_run  # noqa: F401

from KittiBox.demonstration import draw_data_set
from KittiBox.detector import CarDetector


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A data folder of drawn frames, which tests must not change."""
    data = tmp_path_factory.mktemp("drawn")
    draw_data_set(data / "KittiBox", train=7, val=3)
    return data


@pytest.fixture
def data(drawn, tmp_path):
    """A copy of the drawn data to change."""
    return shutil.copytree(drawn, tmp_path / "data")


@pytest.fixture(scope="session")
def trained(drawn, tmp_path_factory):
    """A run of eight steps, which tests must not change."""
    cadences = {"eval_iter": 4, "save_iter": 3, "image_iter": 2}
    return quick_run(
        drawn, tmp_path_factory.mktemp("trained") / "run", solver={"max_steps": 8}, logging=cadences
    )


@pytest.fixture(scope="module")
def detector(trained):
    return CarDetector.load(trained)


@pytest.fixture
def frame(drawn):
    return drawn / "KittiBox/training/image_2/000007.png"


@pytest.fixture
def run(trained, tmp_path):
    """The trained run, moved to another place."""
    return shutil.copytree(trained, tmp_path / "moved run [é]")


@pytest.fixture(scope="session")
def recordings(shared):
    return shared / "reference" / "kittibox"

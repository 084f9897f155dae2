import shutil

import pytest
from car_helpers import ROOT, clean_environment  # noqa: F401


@pytest.fixture
def example(tmp_path):
    """A copy of the documented example task; its runs go beside it."""
    return shutil.copytree(ROOT / "docs" / "example", tmp_path / "example")

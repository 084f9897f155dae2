"""A run keeps copies of its plug-ins, so what those import must stay for as long as the run is to open."""

import importlib
from pathlib import Path


def test_all_that_version_1_plug_ins_import_is_still_there():
    lines = (Path(__file__).with_name("fixtures") / "plugin-imports-v1.txt").read_text().splitlines()
    wanted = [line.split()[1::2] for line in lines]
    assert wanted
    assert [
        name for module, name in wanted if not hasattr(importlib.__import__(module, fromlist=[name]), name)
    ] == []

"""Car runs of each release open with today's plug-ins, and copies that their users have edited still load.

`cars_0_2.tar.xz` was made by release 0.2.0 (commit 6cee0e5), on drawn frames: `run/` is a pyramid decoder on the tiny
encoder, and `detections.json` what it found in `frame.png`. `plugins/` has the stock plug-ins of both releases.
"""

import ast
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from car_helpers import ROOT, clean_environment, final_variables, same_bits  # noqa: F401

from KittiBox import plugin
from KittiBox.detector import CarDetector
from KittiBox.training import train
from tensorvision.errors import UserError
from tensorvision.runs import plugins, stored_runs, trust
from tensorvision.train import continue_training

ARCHIVE = Path(__file__).with_name("cars_0_2.tar.xz")
with tarfile.open(ARCHIVE) as listing:
    OLD_PLUGINS = sorted(
        name for name in listing.getnames() if name.startswith("plugins/") and name.endswith(".py")
    )
ROLE_OF = {
    "inputs": "input",
    "encoder": "arch",
    "decoder": "objective",
    "optimizer": "solver",
    "evals": "eval",
}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TV_DIR_DATA", "data")


def edit_every_copy(run):
    for copy in Path(run).glob("model_files/*.py"):
        copy.write_text(copy.read_text() + "\nEDITED = True\n")


def assert_finds_what_it_found(detector):
    found = detector.detect("frame.png")  # of another shape than the run's, to which it is stretched
    expected = json.loads(Path("detections.json").read_text())
    np.testing.assert_allclose(np.column_stack([found.boxes, found.scores]), expected, atol=1e-3)


def test_todays_plug_ins_stand_in_for_stock_copies_and_give_the_same_boxes():
    modules = stored_runs.load_modules_from_logdir("run")
    assert {Path(module.__file__) for module in modules.values()} <= trust.stock_files()
    assert_finds_what_it_found(CarDetector.load("run"))


def test_edited_copies_are_executed_and_train_as_todays_plug_ins_do():
    edit_every_copy(shutil.copytree("run", "edited"))
    with pytest.raises(UserError, match="--trust-code"):
        CarDetector.load("edited")
    assert all(
        each.EDITED for each in stored_runs.load_modules_from_logdir("edited", trust_code=True).values()
    )
    assert_finds_what_it_found(CarDetector.load("edited", trust_code=True))
    for run in ("run", "edited"):
        continue_training(run, {"solver": {"max_steps": 153}}, trust_code=True)
    assert final_variables("run")["Optimizer/Variable"] == 153
    assert same_bits(final_variables("run"), final_variables("edited"))


@pytest.mark.parametrize("file", OLD_PLUGINS)
def test_every_name_that_a_released_plug_in_uses_is_still_there(file):
    module = plugins.load_modules({(role := ROLE_OF[Path(file).parent.name]): Path(file)})[role]
    assert trust.up_to_date(Path(file)) == ROOT.joinpath("KittiBox", *Path(file).parts[-2:])
    for node in ast.walk(ast.parse(Path(file).read_text())):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = getattr(module, node.value.id, None)
            if getattr(owner, "__name__", "").startswith(("KittiBox.", "tensorvision.")):
                assert hasattr(owner, node.attr), f"{owner.__name__}.{node.attr}"


def test_stock_plug_ins_import_one_module_whose_names_are_documented():
    for file in trust.stock_files():
        nodes = list(ast.walk(ast.parse(file.read_text())))
        imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        assert {name for name in imported if name.startswith(("KittiBox", "tensorvision"))} == {
            "KittiBox.plugin"
        }
    page = (ROOT / "docs/hypes-and-plugins.md").read_text(encoding="utf-8")
    section = page.split("## `KittiBox.plugin`")[1].split("\n## ")[0]
    assert [
        name for name in plugin.__all__ if f"`{name}`" not in section and f"`{name}(" not in section
    ] == []


def test_a_new_encoder_is_one_file_that_declares_its_keys(tmp_path):
    source = (ROOT / "KittiBox/encoder/tiny.py").read_text().replace("/ 64", '/ hypes["arch"]["spread"]')
    keys = 'KEYS = {"arch.spread": Key(POSITIVE), "arch.spare": Key(POSITIVE, required=False)}'
    Path("own.py").write_text(f"{source}\nfrom KittiBox.plugin import POSITIVE, Key\n{keys}\n")

    def run(**arch):
        changes = {
            "model": {"architecture_file": str(tmp_path / "own.py")},
            "arch": arch,
            "solver": {"max_steps": 1},
        }
        changes["dirs"] = {"data_dir": str(tmp_path / "data")}
        return train("run/model_files/hypes.json", changes, trust_code=True, name="own")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TV_DIR_RUNS", str(tmp_path))
        with pytest.raises(UserError, match=r"lack the key arch\.spread"):
            run()
        with pytest.raises(UserError, match=r"arch\.spread must be a number above 0"):
            run(spread=0)
        with pytest.raises(UserError, match=r"arch\.spare would have no effect"):
            run(spread=64, spare=1)
        assert (run(spread=64, undeclared=1) / "model.ckpt-0.index").is_file()

"""What users stored in version 1 of the port's own formats still opens."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from prepare_data.online.negatives import POOL
from prepare_data.sample_lists import SampleList
from prepare_data.stamps import Stamp
from tensorvision.annotations.labels import Problems
from tensorvision.errors import UserError
from tensorvision.graphs.comparison_report import Report, compare_variables
from train_models.nets.detector_settings import DetectorSettings
from train_models.training.stored import Recipe, Settings, read_settings

STORED = Path(__file__).with_name("formats_v1")


def test_a_pack_and_its_list():
    problems = Problems(strict=True)
    (samples,) = SampleList.read(STORED / "12/pos_12.txt", [STORED], problems).samples(
        np.array([0]), 12, problems
    )
    assert (samples["pixels"] == 7).all()
    assert samples["roi"].tolist() == np.float32([[0.1, -0.2, 0.3, 0.25]]).tolist()


def test_a_stamp_and_a_recipe():
    stamp = Stamp.read(STORED, "PNet-crops")
    assert (stamp.settings, stamp.is_finished(STORED)) == ({"seed": 5}, True)
    assert Recipe.read(STORED) == Recipe("ab12", 5, 0.01, False, None, {"BATCH_SIZE": 384})


def test_a_model_folders_choices_settings_and_mined_negatives():
    chosen = DetectorSettings.read(STORED)
    assert (chosen.thresholds, chosen.weights, chosen.stretch) == (
        (0.3, 0.2, 0.5),
        {"PNet": "PNet_landmark/best"},
        0.33,
    )
    assert read_settings(STORED) == {"PNet": Settings(steps=60, mirror=[[1, 2]], online=True)}
    pool = np.load(STORED / "backgrounds-v1-0.npy")
    assert (pool.dtype, pool["view"]["side"].tolist(), pool["score"].tolist()) == (POOL, [24], [0.5])


def test_a_comparison_report():
    report = Report("PNet-2", [compare_variables({}, {"a": [1]})])
    assert report.to_json() == json.loads((STORED / "comparison.json").read_text())


def test_a_later_version_is_refused(tmp_path):
    recipe = Path(shutil.copy(STORED / "training.json", tmp_path))
    recipe.write_text(recipe.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(UserError, match=r"training\.json: has format version 2"):
        Recipe.read(tmp_path)

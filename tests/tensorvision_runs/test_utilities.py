import json
import logging
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from tensorvision import analyze, utils
from tensorvision.errors import UserError
from tensorvision.hypes import Key, check_keys, list_of, whole
from tensorvision.images import write_rgb
from tensorvision.runs import new_runs, plugins
from tensorvision.runs.environment import Config
from tensorvision.support.log_files import close_log_files
from tensorvision.train import ExpoSmoother, MedianSmoother, initialize_training_folder

GREY = np.full((1, 3, 3), 100, np.uint8)
CLASSES = {"classes": [{"colors": ["default"]}, {"colors": ["#ff00FF", "#000001"]}]}


def test_default_folders_are_beside_the_hypes_folder_and_given_ones_stay(tmp_path):
    hypes = {}
    utils.set_dirs(hypes, tmp_path / "hypes" / "net.json", save=False)
    assert hypes["dirs"] == {
        "base_path": str(tmp_path / "hypes"),
        "data_dir": str(tmp_path / "DATA"),
        "output_dir": str(tmp_path / "RUNS" / "debug"),
    }
    given = {"dirs": {key: str(tmp_path / key) for key in hypes["dirs"]}}
    utils.set_dirs(given, "net.json")
    assert given["dirs"] == {key: str(tmp_path / key) for key in hypes["dirs"]}


def test_installed_hypes_keep_data_and_runs_out_of_site_packages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert new_runs.default_folder("RUNS", tmp_path / "lib/site-packages/KittiBox/hypes") == tmp_path / "RUNS"


def test_relative_variables_start_from_the_current_folder_and_a_run_remembers_its_data(
    example, tmp_path, monkeypatch
):
    (tmp_path / "here" / "mine").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("TV_DIR_DATA", "mine")
    monkeypatch.setenv("TV_DIR_RUNS", "out")
    hypes = new_runs.new_hypes(example / "hypes.json")
    initialize_training_folder(hypes, logging=False)
    run = Path(hypes["dirs"]["output_dir"])
    assert run.parent == tmp_path / "here" / "out"
    monkeypatch.chdir(tmp_path)
    assert utils.load_hypes_from_logdir(run)["dirs"]["data_dir"] == str(tmp_path / "mine")
    monkeypatch.delenv("TV_DIR_DATA")
    dirs = utils.load_hypes_from_logdir(run, base_path="base")["dirs"]
    assert (dirs["data_dir"], dirs["base_path"]) == (str(tmp_path / "here" / "mine"), str(tmp_path / "base"))


def test_the_environment_sets_cfg(monkeypatch):
    for name, value in {"TV_STEP_SHOW": "7", "TV_MAX_KEEP": "3", "TV_STEP_STR": "at {step}"}.items():
        monkeypatch.setenv(name, value)
    config = Config.from_environment()
    assert (config.step_show, config.step_eval, config.step_write, config.max_to_keep) == (7, 250, 1000, 3)
    assert config.status_line(4, 9, 1, 1, 1, 1) == "at 4"
    for name, value in {"TV_STEP_STR": "{epoch}", "TV_MAX_KEEP": "many"}.items():
        monkeypatch.setenv(name, value)
        with pytest.raises(UserError, match=name):
            Config.from_environment()


def test_whole_numbers_in_a_list_may_have_a_point():
    hypes = {"blocks": [2.0, 1e1]}
    check_keys(hypes, {"blocks": Key(list_of(whole()))})
    assert json.dumps(hypes) == '{"blocks": [2, 10]}'


def test_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("TV_USE_GPUS", "2")
    utils.set_gpus_to_use()
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "2"
    monkeypatch.setenv("TV_USE_GPUS", "force")
    with pytest.raises(UserError, match="--gpus"):
        utils.set_gpus_to_use()
    utils.set_gpus_to_use("0,1")
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "0,1"


def test_load_plugins_works_from_any_folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("import pathlib\npathlib.Path(__file__).with_name('ran').touch()\n")
    monkeypatch.setattr(utils.cfg, "plugin_dir", str(tmp_path))
    utils.load_plugins()
    assert sorted(os.listdir(tmp_path)) == ["mine.py", "ran"]


def test_old_plugins_import_kittibox_packages_by_their_bare_names(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "old.py").write_text(
        "from utils import train_utils\nimport tensorflow_fcn.fcn8_vgg as fcn8_vgg\n"
    )
    utils._add_paths_to_sys({"path": ["../incl"], "dirs": {"base_path": str(tmp_path)}})
    old = plugins.load_file(tmp_path / "old.py", "old_plugin")
    assert Path(old.train_utils.__file__) == plugins.BUNDLED / "utils" / "train_utils.py"
    assert old.fcn8_vgg.FCN8VGG().wd == 5e-4


def test_the_log_file_gets_the_results(tmp_path):
    utils.create_filewrite_handler(tmp_path / "new" / "output.log")
    utils.print_eval_dict([("val   easy", 0.5)], prefix="(raw)")
    close_log_files(tmp_path)
    logging.info("a later run")
    assert (tmp_path / "new" / "output.log").read_text().endswith(" INFO     val   easy (raw) :  0.5000\n")


def test_smoothers():
    exponential, median = ExpoSmoother(0.75), MedianSmoother(3)
    for value in (8, 0, 4, 20):
        exponential.update_weights([value, 1])
        median.update_weights([value, 1])
    assert exponential.get_weights() == [9.125, 1]
    assert median.get_weights() == [4, 1]


def test_overlays():
    classes = np.array([[0, 1, 2]])
    assert utils.fast_overlay(GREY, classes == 1)[0].tolist() == [[100] * 3, [50, 177, 50], [100] * 3]
    colours = {1: (255, 0, 0, 255), "default": (0, 0, 0, 51)}
    assert utils.overlay_segmentation(GREY, classes, colours)[0].tolist() == [[80] * 3, [255, 0, 0], [80] * 3]
    assert utils.soft_overlay_segmentation(GREY, classes / 2)[0, ::2].tolist() == [
        [60, 60, 162],
        [162, 60, 60],
    ]


def test_masks_and_their_distributions(tmp_path):
    write_rgb(tmp_path / "mask.png", np.array([[[255, 0, 255], [0, 0, 1], [9, 9, 9], [0, 0, 1]]], np.uint8))
    (tmp_path / "set.json").write_text(json.dumps([{"raw": "raw.png", "mask": "mask.png"}] * 2))
    files = utils.load_labeled_files_json(tmp_path / "set.json")
    assert files[0] == {"raw": str(tmp_path / "raw.png"), "mask": str(tmp_path / "mask.png")}
    assert utils.get_color2class(CLASSES) == {"default": 0, (255, 0, 255): 1, (0, 0, 1): 1}
    assert utils.load_segmentation_mask(CLASSES, files[0]["mask"]).tolist() == [[1, 1, 0, 1]]
    assert analyze.get_color_distribution(files) == {(255, 0, 255): 2, (0, 0, 1): 4, (9, 9, 9): 2}
    assert analyze.get_class_distribution(CLASSES, files) == {0: 2, 1: 6}
    with pytest.raises(UserError, match="#090909"):
        utils.load_segmentation_mask({"classes": CLASSES["classes"][1:]}, files[0]["mask"])


def test_scores_of_a_confusion_matrix():
    n = analyze.get_confusion_matrix(np.array([0] * 6 + [1] * 4), np.array([0] * 4 + [1] * 5 + [0]))
    assert n == {0: {0: 4, 1: 2}, 1: {0: 1, 1: 3}}
    assert analyze.merge_cms(n, {1: {1: 5}}) == {0: {0: 4, 1: 2}, 1: {0: 1, 1: 8}}
    assert analyze.get_accuracy(n) == 0.7
    assert analyze.get_mean_accuracy(n) == pytest.approx((4 / 6 + 3 / 4) / 2)
    assert analyze.get_mean_iou(n) == pytest.approx((4 / 7 + 3 / 6) / 2)
    assert analyze.get_frequency_weighted_iou(n) == pytest.approx(0.6 * 4 / 7 + 0.4 * 3 / 6)
    assert (analyze.get_precision(n), analyze.get_recall(n)) == (0.6, 0.75)
    assert analyze.get_f_score(n, beta=2) == pytest.approx(5 * 0.6 * 0.75 / (4 * 0.6 + 0.75))

"""What the user names is used, or the command stops."""

import shutil
from dataclasses import replace

import pytest
from car_helpers import stock_hypes
from face_models import save_model
from face_samples import write_random_records

from KittiBox.demonstration import draw_data_set
from KittiBox.optimizer.generic_optimizer import get_learning_rate
from KittiBox.training import train
from prepare_data.demo_faces import draw_face_set
from prepare_data.pipeline import Preparation
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.errors import UserError


@pytest.fixture
def old(tmp_path):
    draw_face_set(tmp_path / "old", 2)
    return Preparation(FaceSet(tmp_path / "old"), tmp_path / "work")


def test_ready_records_do_not_override_named_annotations(old, tmp_path):
    write_random_records(tmp_path / "DATA/imglists/PNet", "PNet")
    faces = FaceSet(tmp_path / "DATA", old.faces.box_file())
    assert Preparation(faces, old.work).records("PNet") == old.work / "imglists/PNet"
    with pytest.raises(UserError, match="not from --annotations; name another --work"):
        Preparation(faces, faces.folder).records("PNet")
    with pytest.raises(UserError, match="not from --data"):
        Preparation(old.faces, faces.folder).records("PNet")


def test_old_samples_do_not_stand_in_for_data_that_is_not_recognised(old, tmp_path, caplog):
    caplog.set_level("INFO")
    old.records("PNet")
    for read in (
        "wider_face_train_bbx_gt.txt",
        "trainImageList.txt",
        "pos_12.txt",
        "train_PNet_landmark.txt",
    ):
        assert any(read in line and any(map(str.isdigit, line.split(read)[1])) for line in caplog.messages), (
            read
        )
    new = shutil.copytree(old.faces.folder / "images", tmp_path / "new")
    with pytest.raises(UserError, match="holds no annotations"):
        replace(old, faces=FaceSet(new)).records("PNet")
    assert replace(old, faces=FaceSet(old.work)).records("PNet") == old.work / "imglists/PNet"


def test_an_earlier_mining_stands_only_for_the_same_images_and_settings(old, tmp_path):
    model = save_model(tmp_path / "model")
    mined = replace(old, default_weights=[str(model)], min_face=60)
    mined.run(mined.crops_step("RNet"))
    shutil.rmtree(model)
    assert mined.run(mined.crops_step("RNet")) == old.work
    draw_face_set(tmp_path / "new", 2, seed=1)
    for changes in ({"weights": "papre"}, {"thresholds": [0.9]}, {"faces": FaceSet(tmp_path / "new")}):
        other = replace(mined, **changes)
        with pytest.raises(UserError, match="mined by PNet"):
            other.run(other.crops_step("RNet"))


def test_a_rate_that_is_given_replaces_the_files_list():
    hypes = stock_hypes("kittiBox_demo", solver={"learning_rate": 0.5})
    assert [get_learning_rate(hypes, step) for step in (0, 700)] == [0.5, 0.5]


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"solver": {"learning_rate": 0.5, "learning_rates": [0.1, 0.2]}}, "solver.learning_rate"),
        ({"solver": {"learning_rate_step": 100}}, "solver.learning_rate_step"),
        ({"solver": {"learning_rates": None, "learning_rate": 0.1, "steps": [100]}}, "solver.steps"),
        ({"solver": {"opt": "SGD", "epsilon": 0.1}}, "solver.epsilon"),
        ({"solver": {"batch_size": 3}}, "solver.batch_size"),
        ({"solver": {"feature_cache_mb": 3}}, "solver.feature_cache_mb"),
        ({"solver": {"max_step": 3}}, "solver.max_step"),
        ({"arch": {"layers": 50}}, "arch.layers"),
        ({"use_rezoom": False, "rezoom_conf_scale": 3}, "rezoom_conf_scale"),
        ({"classes": ["Bus"], "detect_truck": True}, "detect_truck"),
        ({"wd": 0.1}, "wd"),
        ({"augment_level": 2, "solver": {"freeze_encoder": True}}, "augment_level"),
    ],
)
def test_a_change_that_nothing_reads_is_refused_and_leaves_nothing(tmp_path, changes, key):
    draw_data_set(tmp_path / "KittiBox", train=2, val=1)
    label = tmp_path / "KittiBox/training/label_2/000000.txt"
    label.write_text(label.read_text().replace("Car", "Bus"))
    dirs = {"data_dir": str(tmp_path), "output_dir": str(tmp_path / "run")}
    with pytest.raises(UserError, match=f"change of {key} would have no effect"):
        train("hypes/kittiBox_demo.json", changes | {"dirs": dirs})
    assert not (tmp_path / "run").exists()

"""A YOLO set's `flip_idx` says how its landmarks are mirrored."""

import numpy as np
import pytest
from face_commands import run_training
from label_sets import PICTURE, write

from prepare_data.pipeline import Preparation
from prepare_data.records import RecordFile
from tensorvision.annotations.face_sets import FaceSet
from train_models.MTCNN_config import config
from train_models.training.online import Dataset
from train_models.training.stored import Recipe, net_folder

# A nose, then pairs of eyes and of ears, the right one first.
ROW = "0 .5 .5 .48 .6 .5 .55 .58 .4 .42 .4 .66 .45 .34 .45"


def set_with(folder, flip_idx):
    files = {"data.yaml": f"train: images\nkpt_shape: [5, 2]\nflip_idx: {flip_idx}"}
    for number in range(6):
        files |= {f"images/{number}.png": PICTURE, f"labels/{number}.txt": ROW}
    return FaceSet(write(folder, files))


@pytest.mark.parametrize(
    ("flip_idx", "swaps", "order"),
    [
        ([0, 2, 1, 4, 3], None, (0, 2, 1, 4, 3)),
        ([0, 1, 2, 3, 4], None, (0, 1, 2, 3, 4)),
        ([0, 2, 1, 4, 3], [[1, 5]], (4, 1, 2, 3, 0)),
        ([], None, (1, 0, 2, 4, 3)),
    ],
)
def test_online_samples_follow_it_unless_swaps_are_named(tmp_path, flip_idx, swaps, order):
    assert (
        Dataset.read(Preparation(set_with(tmp_path, flip_idx), tmp_path, swaps=swaps)).mirror_order == order
    )


def test_a_faces_order_is_no_new_setting(tmp_path):
    assert Preparation(set_with(tmp_path, [1, 0, 2, 4, 3]), tmp_path).mirror_swaps is None


def test_offline_samples_and_their_batches_follow_it(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "BATCH_SIZE", 64)
    model = run_training(
        set_with(tmp_path / "set", [0, 2, 1, 4, 3]).folder, tmp_path / "model", "PNet", epochs=1
    )
    assert Recipe.read(net_folder(model, "PNet")).more["mirror"] == [[2, 3], [4, 5]]
    records = RecordFile(tmp_path / "work/imglists/PNet/train_PNet_landmark.tfrecord_shuffle", 12)
    xs = records[np.flatnonzero(records.labels == -2)]["landmark"][:, ::2]
    assert np.isclose(xs[:, None, 0], 1 - xs[None, :, 0], atol=1e-6).any(axis=1).mean() > 0.6
    assert (np.argsort(xs) == [4, 2, 0, 1, 3]).all()

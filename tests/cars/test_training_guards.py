"""What training says or refuses about the machine and about damaged images."""

import logging
import re

import pytest
from car_helpers import ROOT, quick_hypes, quick_run, stock_hypes

from KittiBox import dataset
from KittiBox.encoder import vgg
from KittiBox.inputs.samples import Samples
from KittiBox.training import train
from tensorvision.errors import UserError


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("kittiBox", {"batch_size": 10**6}),
        ("kittiBox", {"num_inner_channel": 10**10}),
        ("kittiBox_ResNet18", {"pyramid_channels": [10**6, 8, 8]}),
    ],
)
def test_hypes_that_cannot_fit_are_refused_before_the_data_are_read(tmp_path, name, changes):
    dirs = {"data_dir": str(tmp_path), "output_dir": str(tmp_path / "run")}
    with pytest.raises(UserError, match=f"Lower {next(iter(changes))}|{next(iter(changes))} must be"):
        train(f"hypes/{name}.json", changes | {"dirs": dirs})
    assert not (tmp_path / "run").exists()


def damage_within(image):
    content = image.read_bytes()
    first_block = content.index(b"IDAT") + 6
    image.write_bytes(content[:first_block] + b"\xff" + content[first_block + 1 :])  # of no known type


def test_a_damaged_training_image_is_skipped_and_a_validation_image_refused_at_once(data, tmp_path, caplog):
    images = data / "KittiBox/training/image_2"
    for number in range(3):
        damage_within(images / f"{number:06}.png")
    assert (quick_run(data, tmp_path / "run") / "best/best.json").is_file()
    assert caplog.text.count("Training skips it") == 3

    hypes = quick_hypes(data, tmp_path) | {"grid_height": 2, "grid_width": 6}
    frames = dataset.frames_of(hypes, "train")
    samples = Samples(hypes, frames)
    for position in range(14):  # whether or not the damage is known yet
        assert (samples.at(position)[0] == Samples(hypes, frames).at(position)[0]).all()

    damage_within(images / "000008.png")
    with pytest.raises(UserError, match=r"000008\.png"):
        quick_run(data, tmp_path / "second")
    assert not (tmp_path / "second").exists()


def test_vgg_on_a_cpu_names_a_hypes_file_that_exists(caplog):
    with caplog.at_level(logging.INFO):
        vgg.after_timing(stock_hypes(), 10**6)
    (named,) = re.findall(r"hypes/\w+ResNet18\.json", caplog.text)
    assert (ROOT / "KittiBox" / named).is_file()

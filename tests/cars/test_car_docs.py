"""The commands and examples of the two car pages, run in this process on a small stand-in for the default hypes."""

import importlib
import json
import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from car_helpers import ROOT, quick_hypes

from KittiBox.kitti_archives import IMAGES, LABELS
from tensorvision import commands
from tensorvision.images import read_rgb
from tensorvision.support.video import video_writer

CONSOLE_SCRIPTS = {
    "tv-train": commands._train,
    "tv-continue": commands._resume,
    "tv-analyze": commands._analyze,
}


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(page):
        text = (ROOT / "docs" / page).read_text("utf-8")
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(block, {})
                continue
            for words in map(shlex.split, block.splitlines()):
                script, *arguments = words[words[0] == "python" :]
                if "LINK" not in arguments:  # links are tested against a server in test_download_data.py
                    main = (
                        CONSOLE_SCRIPTS.get(script)
                        or importlib.import_module(script[:-3].replace("/", ".")).main
                    )
                    monkeypatch.setattr(sys, "argv", [script, *arguments])
                    assert not main()

    return run


def test_hypes_and_plugins(run_page):
    shutil.copytree(ROOT / "docs" / "example", "example")
    run_page("hypes-and-plugins.md")
    assert "model.ckpt-119" in Path("RUNS/debug/analyse/output.log").read_text()


def test_training_cars(run_page, data, trained, monkeypatch):
    label = data / "KittiBox/training/label_2/000000.txt"
    label.write_text(label.read_text().replace("Car", "Pedestrian", 1))
    Path("FOLDER_WITH_THE_TWO_ZIPS").mkdir()
    for name, folder in {IMAGES: "training/image_2", LABELS: "training/label_2"}.items():
        with zipfile.ZipFile(Path("FOLDER_WITH_THE_TWO_ZIPS", name), "w") as archive:
            for file in (data / "KittiBox" / folder).iterdir():
                archive.write(file, f"{folder}/{file.name}")
    Path("hypes").mkdir()
    for name in ("kittiBox", "kittiBox_ResNet18"):
        Path(f"hypes/{name}.json").write_text(json.dumps(quick_hypes(data, data) | {"dirs": {}}))
    monkeypatch.setenv("TV_DIR_DATA", "unpacked")
    shutil.copytree(trained, "RUN")
    shutil.copytree(data / "KittiBox", "DIR")
    shutil.copytree(data / "KittiBox/training/image_2", "photos")
    with video_writer("drive.mp4", 10) as append:
        append(read_rgb(shutil.copy("photos/000001.png", "street.png")))

    run_page("training-cars.md")
    assert len(list(Path("RUNS").iterdir())) == 3
    assert len(Path("cars.jsonl").read_text().splitlines()) == 11
    assert Path("street_rects.png").is_file()

"""The commands and examples on the pages about detection, weights and export."""

import importlib
import re
import shlex
from pathlib import Path

import pytest
from face_models import picture

from KittiBox.demonstration import draw_data_set
from KittiBox.training import train
from tensorvision.images import write_bgr
from tensorvision.support.video import video_writer

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.fixture
def run_page(model, tmp_path, monkeypatch):
    """Run a page's blocks in order, with the random model standing in for the published sets."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("train_models.weights.published_folder", lambda name: model)
    write_bgr("photo.jpg", picture())

    def run(page):
        blocks = re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
        names = {}
        for language, text in blocks:
            if language == "python":
                exec(text, names)
                continue
            for _, script, *arguments in map(shlex.split, text.splitlines()):
                module = importlib.import_module(script.removesuffix(".py").replace("/", "."))
                assert not module.main(arguments)
        return names

    return run


def test_detecting(run_page, wider_data, tmp_path):
    for name in ("holiday/beach.jpg", "DATA/FDDB/originalPics/a.jpg", "DATA/a.jpg"):
        write_bgr(name, picture())
    (wider_data / "FDDB/FDDB-folds").mkdir()
    (wider_data / "FDDB/FDDB-folds/FDDB-fold-01-ellipseList.txt").write_text("a\n1\n20 20 0 30 30 1\n")
    (wider_data / "testImageList.txt").write_text("a.jpg 10 50 10 50 20 20 40 20 30 30 22 40 38 40\n")
    (wider_data / "wider_face_train.txt").write_text("a.jpg 10 10 50 50\n")
    with video_writer("clip.mp4", fps=5) as append:
        append(picture(96, 128))
    assert len(run_page("detecting.md")["boxes"])
    assert len((tmp_path / "faces.jsonl").read_text().splitlines()) == 3


def test_weights(run_page):
    assert run_page("weights.md")["weights"].architecture.name == "RNet"


def test_export(run_page, tmp_path):
    pytest.importorskip("tf2onnx", reason="needs the `export` extra")
    draw_data_set(tmp_path / "KittiBox", train=4, val=1)
    folders = {"data_dir": str(tmp_path), "output_dir": str(tmp_path / "RUN")}
    train("hypes/kittiBox_demo.json", {"dirs": folders, "solver": {"max_steps": 1}})
    assert run_page("export.md")["landmarks"].shape == (1, 10)
    assert (tmp_path / "exported/KittiBox.onnx.json").is_file()

"""The commands and examples of the README, the walk-throughs, and the pages on faces, data and several machines."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from Detection import load_detector
from KittiBox.demonstration import draw_data_set
from prepare_data.demo_faces import draw_face_set
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labels import Problems
from tensorvision.graphs.checkpoints import list_checkpoints
from train_models.MTCNN_config import config
from train_models.nets.defaults import ONLINE

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "CHANGELOG.md"]


INSTALLED = dict(re.findall(r'"([\w-]+) = ([\w.]+):command"', (ROOT / "setup.py").read_text("utf-8")))


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a block in this process, on a few drawn faces and for a few short epochs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(config, "BATCH_SIZE", 48)
    for net, steps in (("PNet", 1500), ("RNet", 600), ("ONet", 150)):
        monkeypatch.setitem(ONLINE, net, ONLINE[net]._replace(steps=steps, rounds=(0,)))
    # The reader's first cascade stands in for the published weights.
    monkeypatch.setattr("train_models.weights.published_folder", lambda name: Path("data/MTCNN_model"))
    draw_face_set(tmp_path / "DATA", 10)
    shutil.copy("DATA/images/0000.jpg", "photo.jpg")
    shutil.copytree(ROOT / "docs/images", "docs/images")

    def run_block(language, text):
        if language == "python":
            exec(text, {})
            return
        for line in text.splitlines():
            command, *arguments = shlex.split(re.sub(r"--count \d+", "--count 20", line))
            script = arguments.pop(0) if command == "python" else INSTALLED[command].replace(".", "/") + ".py"
            arguments = [str(ROOT / word) if word.startswith("KittiBox/") else word for word in arguments]
            monkeypatch.setattr(sys, "argv", [script, *arguments])
            try:
                runpy.run_path(str(ROOT / script), run_name="__main__")
            except SystemExit as stop:
                assert not stop.code, line

    return run_block


def test_training_faces_and_the_readmes_examples(run, capsys):
    for block in blocks("docs/training-faces.md"):
        run(*block)
    assert load_detector("tuned-onet").detect("photo.jpg")[1].shape[1] == 10
    assert list_checkpoints("tuned/RNet_landmark")[-1].name == "RNet-22"
    assert Path("steps/24/pos_24.txt").stat().st_size
    assert '{"image": "photo.jpg", "faces": [' in capsys.readouterr().out
    run(*blocks("docs/fidelity.md")[0])
    examples = [block for block in blocks("README.md") if "docs/images/" in block[1]]
    assert len(examples) == 3
    for block in examples:
        run(*block)


def test_the_walk_through_from_labelled_photos(run, monkeypatch, capsys):
    for net in ("RNet", "ONet"):
        monkeypatch.setitem(ONLINE, net, ONLINE[net]._replace(steps=1100))
    for block in blocks("docs/walk-through-training.md"):
        run(*block)
    printed = capsys.readouterr().out
    assert float(re.search(r'"ap50": ([\d.]+)', printed)[1]) > 0.5
    assert float(re.search(r'"mean_error": ([\d.]+)', printed)[1]) < 0.25
    assert len(json.loads(printed.splitlines()[-1])["faces"][0]["landmarks"]) == 4
    assert all(Path(name).is_file() for name in ("sheet.jpg", "curve.png", "drawn/0000.jpg"))


def test_the_walk_through_from_a_folder_to_an_export(run):
    """The shipped weights stand in for ImageNet's, which would be downloaded."""
    short = """--init pretrained --steps 80 --mod '{"batch_size": 3, "solver": {"warmup_steps": 5}}'"""
    for language, text in blocks("docs/walk-through-objects.md"):
        run(language, text.replace("kittibox-train", f"kittibox-train {short}"))
    scores, found = (json.loads(Path(name).read_text()) for name in ("scores.json", "found.json"))
    assert scores["map50"] > 0.4 and len(found["images"]) == 20
    assert [each["name"] for each in found["categories"]] == list(scores["classes"])
    pictures = ("sign-model/curves.png", "report/confusion.png", "report/worst.jpg", "drawn/0000.jpg")
    assert all(Path(name).is_file() for name in pictures)


def test_the_walk_through_from_an_old_checkpoint(run, shared, monkeypatch, capsys):
    published = shared / "checkpoints/2018"
    monkeypatch.setattr("train_models.nets.published_weights.published_folder", lambda name: published)
    for block in blocks("docs/walk-through-checkpoint.md"):
        run(*block)
    printed = capsys.readouterr().out
    assert (
        re.search(
            r"```text\n(.*?)```", (ROOT / "docs/walk-through-checkpoint.md").read_text("utf-8"), re.DOTALL
        )[1]
        in printed
    )
    assert len(json.loads(printed.splitlines()[-1])["faces"]) == 1


def test_own_data(run, tmp_path, monkeypatch):
    draw_data_set(tmp_path / "cars/KittiBox", 3, 1)
    monkeypatch.setenv("TV_DIR_DATA", str(tmp_path / "cars"))
    for net in ONLINE:
        monkeypatch.setitem(ONLINE, net, ONLINE[net]._replace(steps=1))
    shutil.copytree("DATA/images", "pets/JPEGImages")
    Path("pets/Annotations").mkdir()
    for image in FaceSet(Path("DATA")).read_boxes(Problems())[:3]:
        corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        objects = "".join(
            f"<object><name>{name}</name><bndbox>{corners.format(*label.box)}</bndbox></object>"
            for name, label in zip(("cat", "dog", "cat"), image.labels, strict=True)
        )
        Path(f"pets/Annotations/{image.path.stem}.xml").write_text(f"<annotation>{objects}</annotation>")
    for block in blocks("docs/own-data.md"):
        run(*block)
    assert min(Image.open(name).width for name in ("sheet.jpg", "cars.jpg")) > 1000
    assert list_checkpoints("cats/ONet_landmark")


def test_several_machines(run):
    for block in blocks("docs/several-machines.md"):
        run(*block)
    assert Path("split/12/pos_12.txt").stat().st_size


def test_the_readmes_first_command_gives_the_demonstration(run_script, tmp_path):
    script = blocks("README.md")[0][1].splitlines()[0].split()[-1]
    result = run_script(script, "--epochs", "2", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "demonstration" in result.stdout
    assert "WIDER FACE" in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]
    assert (tmp_path / "demo/MTCNN_model/PNet_landmark/PNet-2.index").is_file()
    advice = shlex.split(result.stdout.splitlines()[-1].removeprefix("To try them: "))
    subprocess.run(advice, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(ROOT)}, check=True)
    assert (tmp_path / "drawn/0000.jpg").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]

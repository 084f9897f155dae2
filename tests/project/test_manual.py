"""The commands and examples of the README and of the pages on faces, fidelity, own data and several machines."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

from KittiBox.demonstration import draw_data_set
from prepare_data.demo_faces import draw_face_set
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labels import Problems
from tensorvision.graphs.checkpoints import list_checkpoints
from train_models.MTCNN_config import config
from train_models.nets.defaults import DEFAULTS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "CHANGELOG.md"]


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a block in this process, on a few drawn faces and for a few short epochs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(config, "BATCH_SIZE", 48)
    for net, epochs in (("PNet", 8), ("RNet", 3), ("ONet", 1)):
        monkeypatch.setitem(DEFAULTS, net, DEFAULTS[net]._replace(epochs=epochs))
    # The reader's first cascade stands in for the published weights.
    monkeypatch.setattr("train_models.weights.published_folder", lambda name: Path("data/MTCNN_model"))
    draw_face_set(tmp_path / "DATA", 10)
    shutil.copy("DATA/images/0000.jpg", "photo.jpg")

    def run_block(language, text):
        if language == "python":
            exec(text, {})
            return
        for line in text.splitlines():
            _, script, *arguments = shlex.split(
                line.replace("tv-check-data", "python tensorvision/check_data.py")
            )
            arguments = [str(ROOT / word) if word.startswith("KittiBox/") else word for word in arguments]
            monkeypatch.setattr(sys, "argv", [script, *arguments])
            with pytest.raises(SystemExit) as stop:
                runpy.run_path(str(ROOT / script), run_name="__main__")
            assert not stop.value.code, line

    return run_block


def test_training_faces_and_the_readmes_examples(run, capsys):
    for block in blocks("docs/training-faces.md"):
        run(*block)
    assert [path.name for path in list_checkpoints("tuned/RNet_landmark")] == ["RNet-2", "RNet-3"]
    assert Path("steps/24/pos_24.txt").stat().st_size
    assert '{"image": "photo.jpg", "faces": [' in capsys.readouterr().out
    run(*blocks("docs/fidelity.md")[0])
    examples = [block for block in blocks("README.md") if "photo.jpg" in block[1]]
    assert len(examples) == 2
    for block in examples:
        run(*block)


def test_own_data(run, tmp_path, monkeypatch):
    draw_data_set(tmp_path / "cars/KittiBox", 3, 1)
    monkeypatch.setenv("TV_DIR_DATA", str(tmp_path / "cars"))
    monkeypatch.setitem(DEFAULTS, "PNet", DEFAULTS["PNet"]._replace(epochs=1))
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]

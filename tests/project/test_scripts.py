"""What holds for every command."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = sorted(
    path.relative_to(ROOT).as_posix()
    for package in ("Detection", "KittiBox", "prepare_data", "tensorvision", "train_models")
    for path in (ROOT / package).glob("*.py")
    if '__name__ == "__main__"' in path.read_text(encoding="utf-8")
)


@pytest.mark.parametrize("script", SCRIPTS)
def test_help_answers_from_any_folder_without_tensorflow(run_script, tmp_path, script):
    result = run_script(script, "--help", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (result.returncode, result.stdout[:6]) == (0, "usage:")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported
    assert "tensorflow" not in imported


@pytest.mark.parametrize(
    ("script", "arguments", "message"),
    [
        ("train_models/train_PNet.py", ["--data", "nowhere"], "nowhere: no such folder"),
        ("train_models/train_PNet.py", ["--lr", "-1"], "--lr: expected a number above 0"),
        (
            "train_models/train_cascade.py",
            ["--epochs", "1", "2"],
            "--epochs takes one number, or one for each",
        ),
        ("prepare_data/gen_12net_data.py", ["--data", "."], "holds no annotations"),
        ("prepare_data/gen_12net_data.py", ["--shard", "2/2"], "expected I/N"),
        ("prepare_data/gen_landmark_aug_24.py", ["--data", "."], "holds no landmark list"),
        ("train_models/compare_checkpoint.py", ["PNet-3"], "PNet-3: no such folder or checkpoint"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(run_script, tmp_path, script, arguments, message):
    result = run_script(script, *arguments, cwd=tmp_path)
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    assert message in line
    assert list(tmp_path.iterdir()) == []


def test_the_install_without_tensorflow_has_the_projects_bounds():
    wanted = (ROOT / "requirements-onnx.txt").read_text("utf-8").replace("-headless", "").splitlines()[1:]
    assert set(wanted) < set(re.findall(r'"([\w-]+>=[\d.,<]+)"', (ROOT / "setup.py").read_text("utf-8")))


def test_without_tensorflow_training_says_what_to_install(run_script, tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise ModuleNotFoundError(name='tensorflow')")
    result = run_script(
        "train_models/train_PNet.py", "--data", ".", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)}
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1) and "needs TensorFlow" in result.stderr

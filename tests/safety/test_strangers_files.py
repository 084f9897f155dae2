"""Other people's runs and checkpoints never act on this machine unasked."""

import json
import shutil
import sys

import pytest
from car_helpers import ROOT, call_main, run_example
from face_samples import write_random_records

from KittiBox import compare_checkpoint as compare_cars
from KittiBox import demo, evaluate, export
from KittiBox import train as train_cars
from KittiBox.detector import CarDetector
from KittiBox.evals.run_scoring import evaluate_run
from tensorvision import analyze, check_data, commands, utils
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import find_checkpoint, read_meta_graph
from tensorvision.runs import trust
from tensorvision.tf1 import new_graph, tf
from tensorvision.train import continue_training
from train_models import compare_checkpoint as compare_faces
from train_models.mtcnn_model import P_Net
from train_models.train import train


def leave_a_mark(plugin, mark):
    plugin.write_text(f"{plugin.read_text()}\nopen({str(mark)!r}, 'w').close()\n")


def change_hypes(run, **changes):
    path = run / "model_files/hypes.json"
    hypes = json.loads(path.read_text())
    path.write_text(json.dumps({key: value for key, value in (hypes | changes).items() if value is not None}))
    return hypes


def test_every_command_refuses_a_changed_plug_in_until_it_is_trusted(received, tmp_path, monkeypatch):
    leave_a_mark(received / "model_files/eval.py", mark := tmp_path / "mark")
    frame = next((received / "val_images").iterdir())
    for main, arguments in {
        demo.main: ["--input_image", frame, "--output_image", tmp_path / "drawn.png"],
        evaluate.main: ["--split", "val"],
        export.main: ["--format", "pb", "--out", tmp_path],
        commands._resume: [],
        commands._analyze: [],
    }.items():
        monkeypatch.setattr(sys, "argv", ["script", *map(str, ["--logdir", received, *arguments])])
        with pytest.raises(UserError, match=r"eval\.py\. .*--trust-code") as refusal:
            main()
        assert "solver.py" not in str(refusal.value) and not mark.exists()
        sys.argv.append("--trust-code")
        main()
        mark.unlink()


@pytest.mark.parametrize(
    ("link", "target", "use"),
    [
        ("analyse", "", analyze.do_analyze),
        ("analyse/output.log", "val_out/mine.txt", analyze.do_analyze),
        ("analyse/images", "val_out", evaluate_run),
        ("output.log", "val_out/mine.txt", continue_training),
        ("output.log", "new.txt", continue_training),
        ("val_images", "val_out", continue_training),
    ],
)
def test_a_link_in_a_run_leads_no_writing_to_the_users_files(received, tmp_path, link, target, use):
    mine = tmp_path / "home/val_out/mine.txt"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    (received / link).parent.mkdir(exist_ok=True)
    if (received / link).exists():
        (received / link).rename(tmp_path / "replaced")
    (received / link).symlink_to(tmp_path / "home" / target)
    with pytest.raises(UserError, match="is a link to outside the run"):
        use(received)
    assert (list(tmp_path.glob("home/**/*.*")), mine.read_text()) == ([mine], "mine")


def test_a_linked_run_whose_checkpoints_are_links_is_evaluated(received, tmp_path):
    for file in list(received.glob("model.ckpt*")):
        file.symlink_to(file.rename(tmp_path / file.name))
    (tmp_path / "link").symlink_to(received)
    assert analyze.do_analyze(tmp_path / "link")
    continue_training(tmp_path / "link")


def test_stock_plug_ins_open_with_any_line_ending_and_without_the_hypes_path(received, tmp_path):
    for plugin in received.glob("model_files/*.py"):
        plugin.write_bytes(plugin.read_bytes().replace(b"\n", b"\r\n"))
    change_hypes(received, path=[str(tmp_path)])
    assert CarDetector.load(received).class_names == ["Car"]
    assert str(tmp_path) not in sys.path


def test_a_run_that_poses_as_the_originals_gains_nothing(received, tmp_path):
    leave_a_mark(received / "model_files/solver.py", mark := tmp_path / "mark")
    model = change_hypes(received, format_version=None)["model"]
    with pytest.raises(UserError, match="--trust-code"):
        utils.load_modules_from_logdir(received)
    (received / "model_files/solver.py").write_text("import tensorflow as tf\n")
    change_hypes(received, model=model | {"optimizer_file": "../setup.py"})
    with pytest.raises(UserError, match="--trust-code"):
        utils.load_modules_from_logdir(received)
    assert not mark.exists()


def test_own_plug_ins_are_trusted_for_this_user_and_with_their_own_path_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    example = shutil.copytree(ROOT / "docs/example", tmp_path / "example")
    run = shutil.move(run_example(example, solver={"max_steps": 1}), tmp_path / "moved")
    assert analyze.do_analyze(run)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="--trust-code"):
        patch.setattr("platformdirs.user_state_path", lambda *_: tmp_path / "another user")
        analyze.do_analyze(run)
    change_hypes(run, path=[str(run)])
    with pytest.raises(UserError, match="--trust-code"):
        analyze.do_analyze(run)
    assert str(run) not in sys.path


def test_the_list_of_released_plug_ins_has_todays():
    """After changing a stock plug-in, add the line that this names: later releases must open today's runs."""
    listed = trust.RELEASED.read_text().splitlines()
    named = {
        name.removeprefix("../")
        for hypes in ROOT.glob("KittiBox/hypes/*.json")
        for name in json.loads(hypes.read_text())["model"].values()
    }
    assert {f"{trust.code_digest(ROOT / 'KittiBox' / name)} {name}" for name in named} - set(listed) == set()


def test_comparing_a_run_executes_its_own_plug_in_only_if_trusted(received, tmp_path, monkeypatch):
    leave_a_mark(plugin := received / "model_files/eval.py", mark := tmp_path / "mark")
    change_hypes(received, model=change_hypes(received)["model"] | {"evaluator_file": str(plugin)})
    with pytest.raises(UserError, match=r"eval\.py\. .*--trust-code"):
        call_main(compare_cars, monkeypatch, received)
    assert not mark.exists()
    assert call_main(compare_cars, monkeypatch, received, "--trust-code") == 0
    assert mark.exists()


@pytest.mark.parametrize("place", ["model_files/hypes.json", "other.json", "best/other.json"])
def test_hypes_that_lie_in_a_run_fall_under_its_rule_of_trust(received, tmp_path, monkeypatch, place):
    leave_a_mark(plugin := received / "model_files/eval.py", mark := tmp_path / "mark")
    change_hypes(received, model=change_hypes(received)["model"] | {"evaluator_file": str(plugin)})
    (received / place).write_text((received / "model_files/hypes.json").read_text())
    monkeypatch.setenv("TV_DIR_RUNS", str(tmp_path / "runs"))
    for main, arguments in {
        compare_cars.main: [received],
        check_data.main: [],
        train_cars.main: [],
        commands._train: [],
    }.items():
        monkeypatch.setattr(sys, "argv", ["script", *map(str, [*arguments, "--hypes", received / place])])
        with pytest.raises(UserError, match=r"eval\.py\. .*--trust-code"):
            main()
        assert not mark.exists()
    sys.argv[1:] = ["--hypes", str(received / place), "--trust-code"]
    assert check_data.main() == 0
    assert mark.exists()


def test_a_runs_hypes_with_stock_plug_ins_put_no_folder_on_the_path(received, tmp_path):
    change_hypes(received, path=[str(tmp_path)])
    assert check_data.main(["--hypes", str(received / "model_files/hypes.json")]) == 0
    assert str(tmp_path) not in sys.path


def plant_a_write(folder, consumer, mark):
    prefix = find_checkpoint(folder)
    meta = read_meta_graph(prefix)
    with new_graph() as graph, tf.name_scope("planted"):
        write = tf.write_file(str(mark), "written")
    meta.graph_def.node.extend(graph.as_graph_def().node)
    next(node for node in meta.graph_def.node if node.name == consumer).input.append(f"^{write.name}")
    prefix.with_name(f"{prefix.name}.meta").write_bytes(meta.SerializeToString())


@pytest.mark.parametrize("consumer", ["conv2/BiasAdd", "conv2/biases/Assign"])
def test_a_face_graph_that_would_write_a_file_is_reported_and_not_run(
    tmp_path, monkeypatch, capsys, consumer
):
    train(P_Net, tmp_path / "PNet", 1, write_random_records(tmp_path / "records", "PNet"), log_dir=tmp_path)
    plant_a_write(tmp_path, consumer, mark := tmp_path / "mark")
    assert call_main(compare_faces, monkeypatch, tmp_path) == 1
    assert "planted/WriteFile: is a WriteFile" in capsys.readouterr().out
    assert not mark.exists()
    with pytest.raises(UserError, match="is also an input"):
        call_main(compare_faces, monkeypatch, tmp_path, "--json", tmp_path / "PNet-1.meta")


def test_a_car_graph_that_would_write_a_file_is_reported_and_not_run(received, tmp_path, monkeypatch, capsys):
    plant_a_write(received, "tiny1/Relu", mark := tmp_path / "mark")
    assert call_main(compare_cars, monkeypatch, received) == 1
    assert "planted/WriteFile: is a WriteFile" in capsys.readouterr().out
    assert not mark.exists()


def test_without_a_meta_file_the_report_says_how_little_was_compared(received, monkeypatch, capsys):
    next(received.glob("*.meta")).unlink()
    call_main(compare_cars, monkeypatch, received)
    verdict = capsys.readouterr().out.splitlines()[-1]
    assert verdict.startswith("Only the variables were compared") and "graph, summaries, losses" in verdict
    with pytest.raises(UserError, match="is also an input"):
        call_main(compare_cars, monkeypatch, received, "--json", received / "model_files/hypes.json")

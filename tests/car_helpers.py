"""What the tests of KittiBox and TensorVision share."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from KittiBox import settings
from tensorvision import core
from tensorvision.graphs.checkpoints import find_checkpoint, list_checkpoints, read_variables
from tensorvision.hypes import merge
from tensorvision.runs import new_runs, plugins
from tensorvision.runs.environment import cfg
from tensorvision.tf1 import new_graph, tf
from tensorvision.train import start_run

ROOT = Path(__file__).resolve().parents[1]
SMALL = {"image_height": 96, "image_width": 160, "batch_size": 2}
NEVER = 10**6


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("TV_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(cfg, "summary", True)


def stock_hypes(name="kittiBox", **changes):
    hypes = new_runs.new_hypes(f"hypes/{name}.json", changes)
    settings.complete(hypes)
    return hypes


def quick_changes(data, run, /, **changes):
    """What turns the demonstration's hypes into a run of a second."""
    quick = {
        "dirs": {"data_dir": str(data), "output_dir": str(run)},
        "image_height": 64,
        "image_width": 192,
        "batch_size": 2,
        "num_inner_channel": 16,
        "rezoom_w_coords": [-0.25, 0.25],
        "rezoom_h_coords": [0],
        "solver": {"max_steps": 4, "learning_rates": [1e-5], "steps": None},  # so that stray boxes remain
        "logging": {"display_iter": 2, "write_iter": 3, "eval_iter": NEVER, "save_iter": NEVER},
    }
    if changes.get("use_rezoom") is False:  # Training refuses changes that nothing reads.
        del quick["rezoom_w_coords"], quick["rezoom_h_coords"]
    merge(quick, changes)
    return quick


def quick_hypes(data, run, /, **changes):
    return new_runs.new_hypes("hypes/kittiBox_demo.json", quick_changes(data, run, **changes))


def quick_run(data, run, /, **changes):
    return start_run(quick_hypes(data, run, **changes))


def train_command(data, run, **changes):
    mod = json.dumps(quick_changes(data, run, **changes))
    return [
        sys.executable,
        str(ROOT / "KittiBox/train.py"),
        "--hypes",
        "hypes/kittiBox_demo.json",
        "--mod",
        mod,
    ]


def console_script(function, *arguments):
    """The command line of what `tv-train` (train), `tv-continue` (resume) or `tv-analyze` (analyze) runs."""
    code = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from tensorvision import commands; commands.{function}()"
    return [sys.executable, "-c", code, *map(str, arguments)]


def launch(command, **environment):
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        env=os.environ | environment,
    )


def wait_for_line(process, text):
    if not any(text in line for line in process.stdout):
        raise AssertionError(f"The process ended before it logged {text!r}: {process.stderr.read()}")


def call_main(script, monkeypatch, *arguments):
    """Run a script's `main` in this process, which spares the import of TensorFlow."""
    monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
    return script.main()


@contextlib.contextmanager
def training_graph(hypes):
    modules = plugins.load_modules_from_hypes(hypes)
    with new_graph():
        with tf.name_scope("Queues"):
            queue = modules["input"].create_queues(hypes, "train")
        yield core.build_training_graph(hypes, queue, modules) | {"modules": modules, "queue": queue}


def final_variables(run):
    return read_variables(find_checkpoint(run))


def same_bits(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def summary_values(run):
    """Every (tag, step, value) in a run's events files."""
    files = sorted(Path(run).glob("events.out.tfevents.*"))
    events = [event for file in files for event in LegacyEventFileLoader(str(file)).Load()]
    return [(value.tag, event.step, value) for event in events for value in event.summary.value]


def run_example(example, **changes):
    return start_run(new_runs.new_hypes(example / "hypes.json", changes))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def kept(run):
    return [core.step_of(prefix) for prefix in list_checkpoints(run)]

"""`kill -9` during preparation, mining, training and saving. `KILLS=20` in the environment gives the long form."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from prepare_data.demo_faces import draw_face_set
from tensorvision.graphs import checkpoints

SCRIPT = Path(__file__).parents[2] / "train_models/train_cascade.py"
KILLS = int(os.environ.get("KILLS", "3"))


def start(data, folder):
    folder.mkdir(exist_ok=True)
    command = [
        sys.executable,
        SCRIPT,
        "--data",
        data,
        "--work",
        "work",
        "--epochs",
        "6",
        "3",
        "1",
        "--lr",
        "0.01",
    ]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def files_in(folder, with_unfinished):
    names = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {name for name in names if with_unfinished or not (".partial" in name or "events.out" in name)}


def test_a_cascade_that_is_killed_again_and_again_ends_in_the_same_bits(tmp_path):
    draw_face_set(tmp_path / "data", 6)
    straight = start(tmp_path / "data", tmp_path / "straight")
    assert straight.communicate()[1].count("error") == straight.returncode == 0

    # A kill comes when the run has so many finished files and has begun one more, so it falls within a write.
    rng, folder = random.Random(KILLS), tmp_path / "killed"
    total = len(files_in(tmp_path / "straight", with_unfinished=False)) - 6
    for number in range(KILLS):
        wanted, process = (number + rng.random()) * total / KILLS, start(tmp_path / "data", folder)
        earlier = files_in(folder, with_unfinished=True)
        while process.poll() is None and len(files_in(folder, with_unfinished=False)) < wanted:
            earlier = files_in(folder, with_unfinished=True)
            time.sleep(0.002)
        while process.poll() is None and not files_in(folder, with_unfinished=True) - earlier:
            time.sleep(0.001)
        assert process.poll() is None, process.communicate()[1]
        process.kill()
        process.communicate()
    last = start(tmp_path / "data", folder)
    assert last.communicate()[1].count("error") == last.returncode == 0

    for net in ("PNet", "RNet", "ONet"):
        one, other = (
            checkpoints.read_variables(checkpoints.find_checkpoint(run / f"data/MTCNN_model/{net}_landmark"))
            for run in (tmp_path / "straight", folder)
        )
        assert all(np.array_equal(one[name], other[name]) for name in one), net
    assert not (folder / "data/MTCNN_model/superseded").exists()

import errno
import os
import stat
import sys
from pathlib import Path

import numpy as np
import pytest

from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.support import scripting
from tensorvision.support.files import atomic_path, read_text, write_text
from tensorvision.tf1 import new_graph, tf


def test_a_failed_write_keeps_the_old_file_and_names_it(tmp_path):
    write_text(tmp_path / "a.txt", "old")

    def fill_the_disk():
        with atomic_path(tmp_path / "a.txt") as partial:
            partial.write_text("half")
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(SystemExit, match=r"^error: .*a\.txt: No space left on device$"):
        scripting.run(fill_the_disk)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_text(tmp_path / "pipe", "through")
    assert os.read(reader, 99) == b"through"
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)
    os.close(reader)


def test_text_in_another_encoding_is_named(tmp_path):
    (tmp_path / "a.txt").write_text("é", "utf-16")
    with pytest.raises(UserError, match=r"a\.txt: not UTF-8"):
        read_text(tmp_path / "a.txt")


def test_a_missing_system_library_says_what_to_install():
    def import_opencv():
        raise ImportError("libGL.so.1: cannot open shared object file")

    with pytest.raises(SystemExit, match=r"apt-get install libgl1.*opencv-python-headless"):
        scripting.run(import_opencv)


def save(prefix, value):
    with new_graph(), tf.Session() as sess:
        sess.run(tf.Variable(np.full(300, value, np.float32), name="weight").initializer)
        return checkpoints.save_checkpoint(tf.train.Saver(), sess, prefix)


def value_in(path):
    return checkpoints.read_variables(checkpoints.find_checkpoint(path))["weight"][0]


@pytest.mark.parametrize(
    "name", ["", "checkpoint", "m-10", "m-10.meta", "m-10.index", "m-10.data-00000-of-00001"]
)
def test_a_moved_checkpoint_loads_by_any_of_its_names(tmp_path, name):
    save(tmp_path / "run [1]" / "m-9", 9)
    save(tmp_path / "run [1]" / "m-10", 10)
    moved = (tmp_path / "run [1]").rename(tmp_path / "rün [2]")
    assert value_in(moved / name) == 10


@pytest.mark.parametrize("moves_done", range(4))
def test_a_save_that_dies_leaves_a_whole_checkpoint(tmp_path, monkeypatch, moves_done):
    save(tmp_path / "m-1", 1)
    replace, allowed = Path.replace, iter(range(moves_done))

    def dying(source, target):
        if next(allowed, None) is None:
            raise SystemExit
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", dying)
    with pytest.raises(SystemExit):
        save(tmp_path / "m-2", 2)
    assert value_in(tmp_path) == 1
    assert [value_in(prefix) for prefix in checkpoints.list_checkpoints(tmp_path)] == [1, 2][
        : 1 + (moves_done == 3)
    ]


@pytest.mark.parametrize("suffix", [".index", ".data-00000-of-00001"])
def test_a_web_page_in_place_of_weights_is_named(tmp_path, suffix):
    Path(f"{save(tmp_path / 'm-1', 1)}{suffix}").write_text("<!DOCTYPE html><title>404</title>")
    with pytest.raises(UserError, match=f"m-1{suffix}: is a web page"):
        value_in(tmp_path)


def test_building_a_graph_leaves_the_process_as_it_was():
    with new_graph():
        assert tf.Variable(0).op.type == "VariableV2"
    assert tf.executing_eagerly()
    assert tf.control_flow_v2_enabled()

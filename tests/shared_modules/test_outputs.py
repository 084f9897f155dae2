import os
from pathlib import Path

import pytest

from tensorvision.errors import UserError
from tensorvision.support.outputs import OutputFolder, check_named, numbered_apart


@pytest.fixture(autouse=True)
def in_a_folder_with_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("input")


def write(folder, name, text="made"):
    with folder.writing(path := folder.reserve(folder.path / name)) as partial:
        partial.write_text(text)
    return path.name


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (["sub/../in.txt"], "also an input"),
        (["soft"], "also an input"),
        (["hard"], "also an input"),
        (["sub"], "is a folder"),
        (["a.json", "./A.json"], "two outputs"),
        (["in.txt/deeper/a.json"], "is not a folder"),
        (["dangling/a.json"], "is not a folder"),
    ],
)
def test_a_named_output_is_refused_however_it_is_spelt(outputs, cause):
    os.mkdir("sub")
    os.symlink("in.txt", "soft")
    os.symlink("nowhere", "dangling")
    os.link("in.txt", "hard")
    with pytest.raises(UserError, match=cause):
        check_named(outputs, ["in.txt", None, "absent"])


def test_standard_output_needs_no_folder_that_can_be_written(monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    check_named([None, "-", "/dev/stdout", os.devnull])
    with pytest.raises(UserError, match="read-only"):
        check_named(["a.json"])


def test_names_avoid_inputs_users_files_and_each_other_and_are_the_same_next_time():
    for text in ("first", "second"):
        folder = OutputFolder(".", "draw", ["absent.txt"])
        names = [write(folder, name, text) for name in ("in.txt", "absent.txt", "b.txt", "B.txt")]
        assert names == ["in-2.txt", "absent-2.txt", "b.txt", "B-2.txt"]
    assert (Path("in.txt").read_text(), Path("b.txt").read_text()) == ("input", "second")


def test_repeated_names_are_numbered_apart():
    names = numbered_apart(map(Path, ["b.jpg", "B.jpg", "b-2.jpg", "b.jpg"]))
    assert list(map(str, names)) == ["b.jpg", "B-2.jpg", "b-2-2.jpg", "b-3.jpg"]


def test_an_output_is_the_users_once_it_is_edited_linked_or_read_or_for_another_command():
    for name in ("edited", "linked", "read", "plain"):
        write(OutputFolder("out", "draw"), name)
    os.rename("out", "moved")
    Path("moved/edited").write_text("mine")
    os.rename("moved/linked", "kept")
    os.symlink("../kept", "moved/linked")
    folder = OutputFolder("moved", "draw", ["moved/read"])
    assert [path.name for path in folder.path.iterdir() if folder.is_free(path)] == ["plain"]
    with pytest.raises(UserError, match="plain: would be replaced"):
        OutputFolder("moved", "crop").require_free([Path("moved/plain")])

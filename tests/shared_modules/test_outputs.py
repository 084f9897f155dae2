import itertools
import os
from pathlib import Path
from unittest.mock import Mock

import pytest
from media_files import noise, room_for

from Detection.scoring.benchmark import write_results
from tensorvision.errors import UserError
from tensorvision.images import WRITABLE_SUFFIXES, write_bgr
from tensorvision.scipy_misc import imsave
from tensorvision.support.files import atomic_files, rename_if_absent
from tensorvision.support.outputs import OutputFolder, check_named, numbered_apart
from tensorvision.support.plots import plot_curves


@pytest.fixture(autouse=True)
def in_a_folder_with_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("input")


def write(folder, name, text="made", source=None):
    with folder.writing(path := folder.reserve(folder.path / name, source)) as partial:
        partial.write_text(text)
    return folder.place_of(path).name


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


def test_many_inputs_of_one_name_cost_a_few_looks_each(monkeypatch):
    looks, real = [], os.path.realpath
    monkeypatch.setattr(os.path, "realpath", lambda path, **more: looks.append(path) or real(path, **more))

    def run(sources):
        folder = OutputFolder("out", "draw")
        return {each: write(folder, "avatar.jpg", str(each), str(each).__str__) for each in sources}

    first, others, again = run(range(100)), run(range(100, 200)), run(reversed(range(200)))
    assert again == first | others
    assert len(os.listdir("out")) == 200 + 1
    assert len(looks) < 3 * 400


def test_the_ledger_of_version_1_opens():
    """Its sources are unknown, so a drawing takes the place only of its equal."""
    os.mkdir("out")
    Path("out/a.txt").write_text("made")
    Path("out/.outputs-v1").write_text("4fedafee2f284447bcff26783a5cddd370211a71e7442f183cc8f278774bbb1f\n")
    folder = OutputFolder("out", "draw")
    assert folder.holds_output(Path("out/a.txt"))
    folder.require_free([Path("out/a.txt")])
    runs = [("other", "x"), ("made", "y"), ("newer", "y"), ("newer", "x")]
    names = [write(OutputFolder("out", "draw"), "a.txt", text, source.__str__) for text, source in runs]
    assert names == ["a-2.txt", "a.txt", "a.txt", "a-2.txt"]


def test_a_line_that_a_full_disk_cut_costs_no_later_one():
    write(OutputFolder("out", "draw"), "a.txt")
    os.truncate("out/.outputs-v2", 20)
    write(OutputFolder("out", "draw"), "b.txt")
    assert OutputFolder("out", "draw").made(Path("out/b.txt"))


def test_a_file_that_takes_a_fixed_name_during_the_run_stays():
    folder, path = OutputFolder(".", "score"), Path("a.txt")
    folder.require_free([path])
    with pytest.raises(UserError, match="would be replaced"), folder.writing(path) as partial:
        partial.write_text("made")
        path.write_text("mine")
    assert path.read_text() == "mine"


@pytest.mark.parametrize("failing", range(4))
def test_files_that_belong_together_are_never_mixed(monkeypatch, failing):
    def contents():
        return [path.read_text() for path in Path("out").glob("[ab]")]

    def export(text):
        with atomic_files(Path("out")) as staging:
            for name in "ab":
                (staging / name).write_text(text)

    def move(file, place, moves=itertools.count(), real=Path.replace):  # noqa: B008
        assert len(set(contents())) <= 1  # As a kill would leave them.
        if next(moves) == failing:
            raise OSError("failed")
        real(file, place)

    export("old")
    monkeypatch.setattr(Path, "replace", move)
    with pytest.raises(OSError, match="failed"):
        export("new")
    assert (contents(), len(os.listdir("out"))) == (["old", "old"], 2)


def draw(path):
    if path.stem == "plot":
        plot_curves(path, {"curve": ([0, 1], [1, 0])}, "title")
    else:
        write_bgr(path, noise(1)[0])


@pytest.mark.parametrize(
    "name", [*(f"a{suffix}" for suffix in sorted(WRITABLE_SUFFIXES)), "plot.jpg", "plot.png"]
)
def test_a_picture_that_does_not_fit_is_an_error_and_leaves_the_earlier_one(name):
    draw(path := Path("out", name))
    whole = path.read_bytes()
    with room_for(len(whole) - 100), pytest.raises(OSError, match=f"File too large.*{name}"):
        draw(path)
    assert (os.listdir("out"), path.read_bytes()) == ([name], whole)


def test_imsave_notices_a_full_disk():
    imsave("a.jpg", noise(1)[0])
    with room_for(os.path.getsize("a.jpg") - 100), pytest.raises(OSError, match="File too large"):
        imsave("a.jpg", noise(1)[0])


def test_a_submission_that_does_not_fit_leaves_the_earlier_one():
    write_results(OutputFolder("out", "score"), {"event/a": "old", "event/b": "old"})
    with room_for(1000), pytest.raises(OSError, match="File too large"):
        write_results(OutputFolder("out", "score"), {"event/a": "new", "event/b": "new" * 1000})
    assert [path.read_text() for path in Path("out/event").iterdir()] == ["old", "old"]


@pytest.mark.parametrize("has_links", [True, False])
def test_a_name_is_claimed_only_if_it_is_free(monkeypatch, has_links):
    if not has_links:
        monkeypatch.setattr(os, "link", Mock(side_effect=PermissionError))
    (file := Path("partial")).write_text("made")
    assert [rename_if_absent(file, Path(name)) for name in ("in.txt", "out.txt")] == [False, True]
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "in.txt": "input",
        "out.txt": "made",
    }

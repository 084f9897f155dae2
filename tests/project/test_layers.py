"""Imports run one way, from folder to folder."""

import ast
import functools
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = [
    "tensorvision.support",
    "tensorvision.annotations",
    "tensorvision.scoring",
    "tensorvision.graphs",
    "tensorvision.training",
]
# Each room may reach those before it in its row. A module outside the rooms stands wherever its imports put it.
ROWS = (
    [*SHARED, "train_models.nets", "Detection", "prepare_data", "train_models.training"],
    [*SHARED, "tensorvision.runs", "KittiBox"],
)
ROOMS = sorted({room for row in ROWS for room in row})
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in {room.split(".")[0] for room in ROOMS}
    for path in (ROOT / package).rglob("*.py")
    if not {"RUNS", "DATA"} & set(path.relative_to(ROOT).parts)
}


def room_of(module):
    return next((room for room in ROOMS if f"{module}.".startswith(f"{room}.")), None)


@functools.cache
def names_imported_by(module):
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            wholes = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {whole if whole in FILES else node.module for whole in wholes}
    return names


@functools.cache
def reached_from(module):
    direct = names_imported_by(module) & FILES.keys()
    return direct.union(*map(reached_from, direct))


def test_no_modules_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter({module: names_imported_by(module) & FILES.keys() for module in FILES})
    assert set(order.static_order()) == FILES.keys()


@pytest.mark.parametrize("room", ROOMS)
def test_a_room_reaches_only_the_rooms_below_it(room):
    row = next(row for row in ROWS if room in row)
    modules = [module for module in FILES if room_of(module) == room]
    assert modules
    for module in modules:
        assert set(map(room_of, reached_from(module))) <= {None, *row[: row.index(room) + 1]}, module


def test_every_folder_is_a_room_and_tensorvision_needs_neither_system():
    for module, path in FILES.items():
        assert room_of(module) or path.parent.parent == ROOT, module
        if module.startswith("tensorvision"):
            assert {other.split(".")[0] for other in reached_from(module)} <= {"tensorvision"}, module


def test_tensorflow_is_imported_in_one_place():
    importers = [
        module
        for module in FILES
        if any(name.startswith(("tensorflow.compat", "tf_slim")) for name in names_imported_by(module))
    ]
    assert importers == ["tensorvision.tf1"]

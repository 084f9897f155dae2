"""Imports run one way."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NET_MODULES = {"architectures", "defaults", "losses", "MTCNN_config", "mtcnn_model"}
WEIGHT_MODULES = {"caffe_weights", "published_weights", "weights"}
MAY_IMPORT = {
    "tensorvision": set(),
    "nets": {"tensorvision"},
    "Detection": {"tensorvision", "nets"},
    "prepare_data": {"tensorvision", "nets", "Detection"},
    "train_models": {"tensorvision", "nets", "Detection", "prepare_data"},
    "KittiBox": {"tensorvision"},
}


def layer_of(module):
    package, name, *_ = (*module.split("."), "")
    return "nets" if package == "train_models" and name in NET_MODULES | WEIGHT_MODULES else package


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", sorted(MAY_IMPORT.keys() - {"nets"}))
def test_a_package_imports_only_the_layers_below_it(package):
    paths = [
        path
        for path in (ROOT / package).rglob("*.py")
        if not {"RUNS", "DATA"} & set(path.relative_to(ROOT).parts)
    ]
    assert paths
    for path in paths:
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        used = set(map(layer_of, imports_of(path)))
        assert used & MAY_IMPORT.keys() <= MAY_IMPORT[layer_of(module)] | {layer_of(module)}, module
        assert module == "tensorvision.tf1" or not any(
            name.startswith(("tensorflow.compat", "tf_slim")) for name in imports_of(path)
        ), module

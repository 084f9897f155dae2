import json
import re
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from tensorvision.errors import UserError
from tensorvision.graphs.export_description import SUFFIXES, description_path, require_packages
from tensorvision.graphs.export_runtimes import open_exported

ROOT = Path(__file__).parents[2]


class Runtime(NamedTuple):
    file_format: str
    open: object


def open_in_opencv(path: Path):
    net = cv2.dnn.readNet(str(path))
    names = [port["name"] for port in json.loads(description_path(path).read_text("utf-8"))["outputs"]]

    def run(inputs):
        channels_first = path.suffix == ".pb"
        net.setInput(np.moveaxis(inputs, -1, 1).copy() if channels_first else inputs)
        outputs = [np.moveaxis(each, 1, -1) if channels_first else each for each in net.forward(names)]
        return {name: output.copy() for name, output in zip(names, outputs, strict=True)}

    return run


@pytest.fixture(params=[*SUFFIXES, "onnx in OpenCV", "pb in OpenCV"])
def runtime(request):
    """Each format, with a function that opens it in a runtime that users have."""
    file_format, _, host = request.param.partition(" in ")
    if request.param == "pb in OpenCV" and not cv2.__version__.startswith("4."):
        pytest.skip("OpenCV 5 reads no .pb files")
    try:
        require_packages(file_format)
    except UserError as error:
        pytest.skip(str(error))
    return Runtime(file_format, open_in_opencv if host else open_exported)


def with_dependencies(requirements):
    found = set()
    for line in requirements:
        name = re.match(r"[\w.-]*", line)[0].lower().replace("_", "-").removesuffix("-headless")
        if name and "extra ==" not in line:
            needs = [need for each in metadata.distributions(name=name) for need in each.requires or ()]
            found |= {name, *with_dependencies(needs)}
    return found


@pytest.fixture(scope="session")
def run_slim(run_script, tmp_path_factory):
    """`run_script` where only what requirements-onnx.txt installs can be imported, which TensorFlow is not."""
    allowed = with_dependencies((ROOT / "requirements-onnx.txt").read_text().splitlines())
    allowed |= {"mtcnn-kittibox", "opencv-python-headless"}
    hidden = [
        module
        for module, owners in metadata.packages_distributions().items()
        if not allowed & {owner.lower().replace("_", "-") for owner in owners}
    ]
    assert {"tensorflow", "scipy"} <= set(hidden)
    folder = tmp_path_factory.mktemp("slim")
    (folder / "sitecustomize.py").write_text(
        f"import sys\nfor name in {hidden}: sys.modules.setdefault(name, None)"
    )
    return lambda *command: run_script(*command, env={"PYTHONPATH": str(folder)})

"""Starting a new run from the weights of an earlier one."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import find_checkpoint, read_variables, variable_shapes
from tensorvision.initial_values import initialize
from tensorvision.support.files import PathLike
from tensorvision.tf1 import tf

logger = logging.getLogger(__name__)


def find_start(source: PathLike) -> Path:
    """The ONNX export that a path is, or the checkpoint that it stands for."""
    path = Path(source)
    if path.suffix.lower() != ".onnx":
        return find_checkpoint(source)
    if not path.is_file():
        raise UserError(f"{path}: there is no such file")
    return path


def exported_variables(model: Path) -> dict[str, np.ndarray]:
    """The ``kernel`` and ``biases`` of each convolution of an export, by their names in the run that it came from.

    Converting renames some kernels, but the biases keep their scope.
    """
    import onnx
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load(model).graph
    except DecodeError:
        raise UserError(f"{model}: is cut short, or is no ONNX model") from None
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    variables = {}
    for node in graph.node:
        if node.op_type == "Conv" and len(node.input) == 3 and "/biases/" in node.input[2]:
            scope, kernel = node.input[2].partition("/biases/")[0], arrays[node.input[1]]
            is_depthwise = kernel.shape[1] == 1
            variables[f"{scope}/kernel"] = kernel.transpose((2, 3, 0, 1) if is_depthwise else (2, 3, 1, 0))
            variables[f"{scope}/biases"] = arrays[node.input[2]]
    return variables


def start_from(source: PathLike, tv_graph: dict[str, Any], sess: tf.Session) -> None:
    """Take the model's variables that fit from the checkpoint or export ``source``, and log those that do not.

    The optimiser and the step counter start afresh. The encoder's weights must all fit.
    """
    prefix = find_start(source)
    exported = exported_variables(prefix) if prefix.suffix.lower() == ".onnx" else None
    stored = (
        variable_shapes(prefix) if exported is None else {name: each.shape for name, each in exported.items()}
    )
    essential = {variable.op.name for variable in tv_graph["encoder_variables"] if variable.trainable}
    taken, left_out = set(), []
    for variable in tv_graph["model_variables"]:
        name, shape = variable.op.name, tuple(variable.shape.as_list())
        if stored.get(name) == shape:
            taken.add(name)
            continue
        if name.endswith("/average"):  # the first step replaces it
            continue
        cause = f"has the shape {stored[name]} there and {shape} here" if name in stored else "is not in it"
        if name in essential:
            raise UserError(f"{prefix}: was trained with another encoder: {name} {cause}")
        left_out.append(f"{name} {cause}")
    logger.info(
        "Fine-tuning from %s: %d variables are loaded, %d left out.", prefix, len(taken), len(left_out)
    )
    for line in left_out:
        logger.info("Left out, and started afresh: %s.", line)
    initialize(
        sess,
        {name: exported[name] for name in taken} if exported else read_variables(prefix, taken.__contains__),
    )

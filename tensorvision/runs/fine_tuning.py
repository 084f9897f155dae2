"""Starting a new run from the weights of an earlier one."""

from __future__ import annotations

import logging
from typing import Any

from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import find_checkpoint, read_variables, variable_shapes
from tensorvision.initial_values import initialize
from tensorvision.support.files import PathLike
from tensorvision.tf1 import tf

logger = logging.getLogger(__name__)


def start_from(source: PathLike, tv_graph: dict[str, Any], sess: tf.Session) -> None:
    """Take the model's variables that fit from the checkpoint ``source``, and log those that do not.

    The optimiser and the step counter start afresh. The encoder's weights must all fit.
    """
    prefix = find_checkpoint(source)
    stored = variable_shapes(prefix)
    essential = {variable.op.name for variable in tv_graph["encoder_variables"] if variable.trainable}
    taken, left_out = set(), []
    for variable in tv_graph["model_variables"]:
        name, shape = variable.op.name, tuple(variable.shape.as_list())
        if stored.get(name) == shape:
            taken.add(name)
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
    initialize(sess, read_variables(prefix, taken.__contains__))

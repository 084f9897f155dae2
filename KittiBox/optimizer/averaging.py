"""Running averages of the weights: training moves the weights themselves, and inference reads their averages."""

from typing import Any

from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, lookup
from tensorvision.tf1 import tf

SUFFIX = "/average"
# Early on, the average looks back over about a tenth of the steps so far.
RAMP_STEPS = 9


def averaged_variable(
    hypes: Hypes, name: str, shape: list[int], initializer: Any, train: bool, trainable: bool = True
) -> tf.Variable:
    """A variable or, for inference with ``solver.average_decay``, its average ``<name>/average``."""
    variable = tf.get_variable(name, shape, initializer=initializer, trainable=trainable)
    if not trainable or not lookup(hypes, "solver.average_decay"):
        return variable
    # The first update replaces these zeros.
    average = tf.get_variable(name + SUFFIX, shape, initializer=tf.zeros_initializer(), trainable=False)
    return variable if train else average


def updating_averages(update: tf.Operation, decay: float, global_step: tf.Variable) -> tf.Operation:
    """An op that runs ``update``, which counts the step, and then moves each average towards its variable."""
    by_name = {variable.op.name: variable for variable in tf.global_variables()}
    pairs = [(by_name[name + SUFFIX], own) for name, own in by_name.items() if name + SUFFIX in by_name]
    if not pairs:
        raise UserError(
            "In the hypes, solver.average_decay is set, but neither the encoder nor the decoder keeps averages."
        )
    with tf.name_scope("averaging"), tf.control_dependencies([update]):
        earlier_steps = tf.cast(global_step.read_value() - 1, tf.float32)
        share = 1 - tf.minimum(decay, earlier_steps / (earlier_steps + RAMP_STEPS))
        return tf.group(
            [
                tf.raw_ops.ApplyGradientDescent(
                    var=average._ref(), alpha=share, delta=average - variable.read_value()
                ).op
                for average, variable in pairs
            ]
        )


after = updating_averages  # Stored runs may hold an edited copy of a solver that calls it so.

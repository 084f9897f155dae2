"""The ``tf.app.flags`` through which scripts of the original steer TensorVision. The port's commands have none."""

import sys
from typing import Any

from tensorvision.tf1 import tf

_FLAGS = tf.app.flags.FLAGS


def define_flags() -> None:
    """Define the two that the original defined, so that a script's ``tf.app.run`` accepts them."""
    if "gpus" not in dir(_FLAGS):
        tf.app.flags.DEFINE_string("gpus", None, "The GPUs to use, such as 0,1.", allow_override=True)
    if "summary" not in dir(_FLAGS):
        tf.app.flags.DEFINE_boolean("summary", True, "Write the graph's summaries.", allow_override=True)


def flag_value(name: str, default: Any = None) -> Any:
    """A flag's value, or ``default`` if nobody has defined it."""
    if name not in dir(_FLAGS):
        return default
    # A program that never parses flags may have arguments of its own by these names.
    if not _FLAGS.is_parsed() and _FLAGS.find_module_defining_flag(name) != __name__:
        _FLAGS(sys.argv, known_only=True)
    return _FLAGS[name].value

"""The ops and variables that tensors depend on."""

from typing import Any

from tensorvision.tf1 import tf


def ancestors(fetches: Any) -> list[tf.Operation]:
    """The ops that run for a nest of tensors and ops, sorted by name. Other leaves are passed over."""
    waiting = [
        leaf if isinstance(leaf, tf.Operation) else leaf.op
        for leaf in tf.nest.flatten(fetches)
        if isinstance(leaf, tf.Operation) or tf.is_tensor(leaf)
    ]
    found = set(waiting)
    while waiting:
        op = waiting.pop()
        parents = {tensor.op for tensor in op.inputs}.union(op.control_inputs) - found
        found |= parents
        waiting.extend(parents)
    return sorted(found, key=lambda op: op.name)


def variables_behind(fetches: Any) -> list[tf.Variable]:
    """The default graph's variables that ``fetches`` read."""
    ops = set(ancestors(fetches))
    return [variable for variable in tf.global_variables() if variable.op in ops]

"""The learning rate and the update.

Follows ``optimizer/generic_optimizer.py`` of MarvinTeichmann/KittiBox (MIT licence).
"""

import bisect
import math

from KittiBox.plugin import (
    NUMBER,
    POSITIVE,
    Hypes,
    Key,
    MuonOptimizer,
    UserError,
    check_keys,
    compute_type,
    current_cluster,
    list_of,
    number,
    one_of,
    tf,
    updating_averages,
    whole,
)

KEYS = {
    "solver.opt": Key(one_of("Adam", "RMS", "SGD", "Muon")),
    "solver.epsilon": Key(POSITIVE, required=False),
    "solver.learning_rate": Key(POSITIVE, required=False),
    "solver.learning_rate_step": Key(POSITIVE, required=False),
    "solver.learning_rates": Key(list_of(POSITIVE), required=False),
    "solver.steps": Key(list_of(whole(0)), required=False),
    "solver.warmup_steps": Key(whole(0), required=False),
    "solver.final_learning_rate": Key(number(0), required=False),
    "solver.average_decay": Key(number(0, 1), required=False),
    "clip_norm": Key(NUMBER),
}


def check_hypes(hypes: Hypes) -> None:
    """Refuse hypes that give no rate."""
    solver = hypes["solver"]
    if solver["opt"] != "SGD":
        check_keys(hypes, {"solver.epsilon": Key(POSITIVE)})
    if rates := solver.get("learning_rates"):
        steps = solver.get("steps") or []
        if len(rates) - len(steps) not in (0, 1) or steps != sorted(steps):
            raise UserError(
                "In the hypes, solver.steps must rise, and say where each of solver.learning_rates ends."
            )
    else:
        check_keys(hypes, {"solver.learning_rate": Key(POSITIVE)})


def get_learning_rate(hypes: Hypes, step: int) -> float:
    """The rate at ``step``. It rises evenly over ``warmup_steps``, and may fall to ``final_learning_rate``."""
    solver = hypes["solver"]
    rate, warmup = _stepped_rate(solver, step), solver.get("warmup_steps") or 0
    final = solver.get("final_learning_rate")
    if step < warmup:
        return rate * (step + 1) / warmup
    if final is None:
        return rate
    done = min((step - warmup) / max(solver["max_steps"] - 1 - warmup, 1), 1)
    return final + (rate - final) * (1 + math.cos(math.pi * done)) / 2


def _stepped_rate(solver: Hypes, step: int) -> float:
    """From the list ``learning_rates``, whose last holds, or else ``learning_rate``."""
    if rates := solver.get("learning_rates"):
        return rates[min(bisect.bisect_right(solver.get("steps") or [], step), len(rates) - 1)]
    if solver.get("learning_rate_step"):
        return solver["learning_rate"] * 0.5 ** max(0, step / solver["learning_rate_step"] - 2)
    return solver["learning_rate"]


def training(
    hypes: Hypes, losses: dict[str, tf.Tensor], global_step: tf.Variable, learning_rate: tf.Tensor
) -> tf.Operation:
    """The op that makes one update, with the gradients clipped to ``clip_norm``, and counts the step."""
    with tf.name_scope("training"):
        optimizer = _optimizer(hypes, learning_rate)
        own_gradients, variables = zip(*optimizer.compute_gradients(losses["total_loss"]), strict=True)
        gradients = current_cluster().average(own_gradients)
        if hypes["clip_norm"] > 0:
            gradients, _ = tf.clip_by_global_norm(gradients, hypes["clip_norm"])
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            update = optimizer.apply_gradients(zip(gradients, variables, strict=True), global_step)
        decay = hypes["solver"].get("average_decay")
        return updating_averages(update, decay, global_step) if decay else update


def _optimizer(hypes: Hypes, learning_rate: tf.Tensor) -> tf.train.Optimizer:
    solver = hypes["solver"]
    if solver["opt"] == "Muon":
        return MuonOptimizer(learning_rate, solver["epsilon"], compute_type(hypes))
    if solver["opt"] == "Adam":
        return tf.train.AdamOptimizer(learning_rate, epsilon=solver["epsilon"])
    if solver["opt"] == "RMS":
        return tf.train.RMSPropOptimizer(learning_rate, decay=0.9, epsilon=solver["epsilon"])
    return tf.train.GradientDescentOptimizer(learning_rate)

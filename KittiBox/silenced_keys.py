"""Keys that others can silence. One that the user has just changed takes effect, or the command stops."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, as_path, changed_keys, lookup


class Silencer(NamedTuple):
    """``keys`` do nothing if ``silences(hypes)``. Whoever changes ``switch`` along with them means that."""

    keys: tuple[str, ...]
    silences: Callable[[Hypes], object]
    reason: str
    switch: str | None = None


def _has_other_stock_encoder(hypes: Hypes, *file_names: str) -> bool:
    """An encoder of the user's own may read any key."""
    named = as_path(lookup(hypes, "model.architecture_file", ""))
    others = {"vgg.py", "resnet.py", "resnet18.py", "tiny.py"}.difference(file_names)
    return named.parts[:2] == ("..", "encoder") and named.name in others


def _is_list(hypes: Hypes) -> list[bool]:
    return [as_path(hypes["data"][key]).suffix.lower() == ".txt" for key in ("train_file", "val_file")]


SILENCERS = (
    Silencer(
        ("solver.learning_rate", "solver.learning_rate_step"),
        lambda hypes: lookup(hypes, "solver.learning_rates"),
        "solver.learning_rates gives the rates; set that to null",
    ),
    Silencer(
        ("solver.steps",),
        lambda hypes: not lookup(hypes, "solver.learning_rates"),
        "it says where each of solver.learning_rates ends, and there are none",
    ),
    Silencer(
        ("solver.epsilon",),
        lambda hypes: lookup(hypes, "solver.opt") == "SGD",
        "solver.opt is SGD",
        "solver.opt",
    ),
    Silencer(
        ("solver.batch_size",),
        lambda hypes: lookup(hypes, "solver.batch_size") != hypes["batch_size"],
        "KittiBox reads batch_size, outside the solver section",
    ),
    Silencer(
        ("augment_level",),
        lambda hypes: hypes["augment_level"] and lookup(hypes, "solver.freeze_encoder"),
        "solver.freeze_encoder caches the features of unchanged pictures",
    ),
    Silencer(
        ("solver.feature_cache_mb",),
        lambda hypes: not lookup(hypes, "solver.freeze_encoder"),
        "only solver.freeze_encoder has a cache",
    ),
    Silencer(
        (
            "early_feat_channels",
            "rezoom_change_loss",
            "rezoom_w_coords",
            "rezoom_h_coords",
            "rezoom_conf_scale",
        ),
        lambda hypes: not hypes.get("use_rezoom"),
        "use_rezoom is off",
        "use_rezoom",
    ),
    Silencer(
        ("scale_down", "num_inner_channel", "use_rezoom"),
        lambda hypes: hypes.get("pyramid_channels"),
        "only FastBox reads it, and pyramid_channels is for the other decoder",
        "pyramid_channels",
    ),
    Silencer(
        ("arch.frozen_stages",),
        lambda hypes: lookup(hypes, "solver.freeze_encoder"),
        "solver.freeze_encoder freezes them all",
    ),
    Silencer(
        ("detect_truck",),
        lambda hypes: (
            hypes["detect_truck"] and "car" not in map(str.lower, lookup(hypes, "classes", ["Car"]))
        ),
        "it adds trucks to Car, which is not among the classes",
    ),
    Silencer(
        ("load_pretrained",),
        lambda hypes: hypes["load_pretrained"] and lookup(hypes, "solver.init_from"),
        "the weights come from --init",
    ),
    Silencer(
        ("wd", "arch.deep_feat"), lambda hypes: _has_other_stock_encoder(hypes, "vgg.py"), "only VGG reads it"
    ),
    Silencer(
        ("arch.layers", "use_moving_average_bn"),
        lambda hypes: _has_other_stock_encoder(hypes, "resnet.py"),
        "only ResNet-50 and the deeper ones read it",
    ),
    Silencer(
        ("arch.blocks", "arch.frozen_stages"),
        lambda hypes: _has_other_stock_encoder(hypes, "resnet18.py"),
        "only ResNet-18 reads it",
    ),
    Silencer(
        ("load_pretrained",),
        lambda hypes: _has_other_stock_encoder(hypes, "resnet.py", "resnet18.py"),
        "only the ResNets read it",
    ),
    Silencer(
        ("data.label_dir",), lambda hypes: not any(_is_list(hypes)), "it is for lists, and the data are none"
    ),
)


def heed_changes(hypes: Hypes) -> None:
    """Let a rate that was just given replace the file's list of rates, and refuse other changes that do nothing."""
    changed = changed_keys(hypes)
    if "solver.learning_rate" in changed and "solver.learning_rates" not in changed:
        hypes["solver"].pop("learning_rates", None)
        hypes["solver"].pop("steps", None)
    for silencer in SILENCERS:
        named = [key for key in silencer.keys if key in changed]
        if named and silencer.switch not in changed and silencer.silences(hypes):
            raise UserError(f"The change of {named[0]} would have no effect: {silencer.reason}.")

"""The keys of the hypes that KittiBox's plug-ins share: what each may be, and those that follow from others."""

import importlib

from tensorvision.errors import UserError
from tensorvision.hypes import (
    FLAG,
    POSITIVE,
    TEXT,
    Hypes,
    Key,
    Kind,
    changed_keys,
    check_keys,
    either,
    list_of,
    lookup,
    number,
    one_of,
    whole,
)

LEAST_CROP = (384, 192)
OBJECT_SIZE = "_object_size"  # the key for the width and height that an automatic crop must hold
MAX_PIXELS = 4096 * 4096
_NAME = Kind("a name", lambda value: isinstance(value, str) and bool(value.strip()))

KEYS = {
    "data.train_file": Key(TEXT),
    "data.val_file": Key(TEXT),
    "data.label_dir": Key(TEXT, required=False),
    "data.image_dir": Key(TEXT, required=False),
    "data.format": Key(TEXT, required=False),
    "data.hold_out": Key(number(0, 0.9), required=False),
    "data.truncate_data": Key(FLAG, required=False),
    "arch.precision": Key(one_of("float32", "bfloat16", "auto"), required=False),
    "solver.head_weights": Key(list_of(number(0), 2, 2)),
    "solver.use_jitter": Key(FLAG),
    "image_height": Key(whole()),
    "image_width": Key(whole()),
    "keep_shape": Key(FLAG, required=False),
    "grid_height": Key(whole(), required=False),
    "grid_width": Key(whole(), required=False),
    "region_size": Key(whole()),
    "batch_size": Key(whole()),
    "classes": Key(list_of(_NAME), required=False),
    "num_classes": Key(whole(2), required=False),
    "centre_radius": Key(number(0, 0.5), required=False),
    "use_mask": Key(FLAG),
    "stitching": Key(one_of("original", "voting"), required=False),
    "tau": Key(number(0, 1)),
    "augment": Key(Kind("a section, in braces", lambda value: isinstance(value, dict)), required=False),
    "augment.zoom": Key(list_of(number(0.1, 10), 2, 2), required=False),
    "augment.stretch": Key(number(1, 10), required=False),
    "augment.shift": Key(list_of(number(0), 2, 2), required=False),
    "augment.crop": Key(either(one_of("auto"), list_of(whole(), 2, 2)), required=False),
    "augment.colour": Key(number(1, 10), required=False),
    "augment.haze": Key(number(0, 1), required=False),
    "augment.least_visible": Key(number(0, 1), required=False),
    "augment.balance_classes": Key(FLAG, required=False),
    "augment.classless_mirror": Key(FLAG, required=False),
    "augment.swap_channels": Key(FLAG, required=False),
}
FOCUS_KEYS = {"focus_size": Key(POSITIVE), "biggest_box_px": Key(POSITIVE)}
_IGNORED = Key(Kind("anything", lambda value: True), required=False)
# Also those that are read only in some runs, and those of old files that are never read.
DETECTOR_KEYS = (
    KEYS
    | {name: Key(key.kind, required=False) for name, key in FOCUS_KEYS.items()}
    | {"detect_truck": Key(FLAG, required=False)}
    | dict.fromkeys(("data.eval_cmd", "solver.hungarian_iou", "solver.weights"), _IGNORED)
)
_DERIVED_FROM = {"grid_height": "image_height", "grid_width": "image_width", "num_classes": "classes"}
_TABLES_OF_PLUGINS = {
    "SOLVER_KEYS": "optimizer.generic_optimizer",
    "VGG_KEYS": "encoder.vgg",
    "RESNET_KEYS": "encoder.resnet",
    "RESNET18_KEYS": "encoder.resnet18",
    "PYRAMID_KEYS": "decoder.pyramid",
}


def __getattr__(name: str) -> dict[str, Key]:
    """Stored runs may hold edited copies of plug-ins that import their keys from here."""
    if name not in _TABLES_OF_PLUGINS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"KittiBox.{_TABLES_OF_PLUGINS[name]}").KEYS


def complete(hypes: Hypes) -> None:
    """Check the detector's keys, and fill in the grid and ``num_classes``. It may be called again."""
    for derived, source in _DERIVED_FROM.items():
        if changed_keys(hypes) & {source, derived} == {source}:
            hypes.pop(derived, None)
    check_keys(hypes, KEYS)
    changed = changed_keys(hypes)
    if changed & {"solver.learning_rate", "solver.learning_rates", "solver.steps"} == {
        "solver.learning_rate"
    }:
        for key in ("learning_rates", "steps"):  # the rate just given replaces the file's list of rates
            hypes["solver"].pop(key, None)
    if "solver.batch_size" in changed and hypes["solver"]["batch_size"] != hypes["batch_size"]:
        raise UserError("The change of solver.batch_size would have no effect: KittiBox reads batch_size.")
    if hypes.get("centre_radius") is None:
        check_keys(hypes, FOCUS_KEYS)
    elif rival := next((key for key in FOCUS_KEYS if hypes.get(key) is not None), None):
        raise UserError(f"In the hypes, centre_radius takes the place of {rival}; set one of them to null.")

    if hypes["image_height"] * hypes["image_width"] > MAX_PIXELS:
        raise UserError("In the hypes, image_height times image_width is above the limit of 4096 x 4096.")
    cell = hypes["region_size"]
    for side in ("height", "width"):
        pixels = hypes[f"image_{side}"]
        if pixels % cell:
            raise UserError(
                f"In the hypes, image_{side} must be a multiple of region_size, "
                f"such as {max(round(pixels / cell), 1) * cell}, not {pixels}."
            )
        _derive(hypes, f"grid_{side}", pixels // cell, f"image_{side} / region_size")
    _check_augmentation(hypes)
    names = [type_key(name) for name in class_names(hypes)]
    if len(set(names)) < len(names) or "dontcare" in names:
        raise UserError("In the hypes, the names in classes must differ, and none may be DontCare.")
    _derive(hypes, "num_classes", len(names) + 1, "the background and the names in classes")


def _check_augmentation(hypes: Hypes) -> None:
    least, most = lookup(hypes, "augment.zoom", (1, 1))
    if least > most:
        raise UserError("In the hypes, augment.zoom must be the least zoom and then the greatest.")
    width, height = sample_size(hypes)
    if width % hypes["region_size"] or height % hypes["region_size"] or width * height > MAX_PIXELS:
        raise UserError(
            "In the hypes, augment.crop must be multiples of region_size, and at most 4096 x 4096 pixels in all."
        )
    if lookup(hypes, "augment.classless_mirror") and not hypes.get("pyramid_channels"):
        raise UserError("In the hypes, augment.classless_mirror needs the pyramid decoder; set it to false.")
    if hypes.get("augment") and lookup(hypes, "solver.freeze_encoder"):
        hypes["solver"].setdefault("feature_cache_mb", 0)  # no picture comes twice


def _derive(hypes: Hypes, key: str, value: int, source: str) -> None:
    if lookup(hypes, key, value) != value:
        raise UserError(
            f"In the hypes, {key} is {hypes[key]}, but {source} make {value}. Correct or remove it."
        )
    hypes[key] = value


def sample_size(hypes: Hypes) -> tuple[int, int]:
    """The width and height of a training sample."""
    whole_frame = hypes["image_width"], hypes["image_height"]
    size = lookup(hypes, "augment.crop", whole_frame)
    if size == "auto":
        size = map(
            min, whole_frame, map(max, LEAST_CROP, hypes.get(OBJECT_SIZE, (0, 0)), strict=True), strict=True
        )
    width, height = size
    return int(width), int(height)


def class_names(hypes: Hypes) -> list[str]:
    """The names of the classes 1, 2 and so on."""
    return lookup(hypes, "classes", ["Car"])


def type_key(name: str) -> str:
    """An object's type as it is compared: in lower case, and as one word, which a KITTI row needs."""
    return "_".join(name.lower().split())


def class_numbers(hypes: Hypes) -> dict[str, int]:
    """The class that each ``type_key`` is trained as. Vans, and with ``detect_truck`` trucks, are cars."""
    numbers = {type_key(name): number for number, name in enumerate(class_names(hypes), 1)}
    if "car" in numbers:
        for vehicle in ("van", "truck") if hypes.get("detect_truck") else ("van",):
            numbers.setdefault(vehicle, numbers["car"])
    return numbers

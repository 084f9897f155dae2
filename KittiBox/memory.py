"""Refusing at once to train with hypes that cannot fit in memory."""

from __future__ import annotations

from pathlib import Path

import psutil

from KittiBox.settings import sample_size
from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, as_path, lookup
from tensorvision.tf1 import tf

CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
# For each pixel of a batch, at least so many outputs of a stock encoder are kept for the gradients.
KEPT_VALUES = {"vgg.py": 260, "resnet.py": 150}


def require_memory(hypes: Hypes, queued_samples: int) -> None:
    """Raise a UserError if even a low estimate of a step's memory is more than there is."""
    needs, there_is = _least_bytes(hypes, queued_samples), available_bytes()
    if sum(needs.values()) > there_is:
        raise UserError(
            f"Training with these hypes takes at least {sum(needs.values()) / 1e9:,.1f} GB of memory, "
            f"and there are {there_is / 1e9:,.1f} GB. Lower {max(needs, key=needs.__getitem__)}."
        )


def available_bytes() -> int:
    """The machine's memory with its swap space, or a container's limit if that is less."""
    limits = [path.read_text().strip() for path in CONTAINER_LIMITS if path.is_file()]
    machine = psutil.virtual_memory().total + psutil.swap_memory().total
    return min([machine, *(int(limit) for limit in limits if limit.isdecimal())])


def _least_bytes(hypes: Hypes, queued_samples: int) -> dict[str, int]:
    """By the keys that cause them. A value takes 4 bytes, or 2 where it may be in bfloat16."""
    width, height = sample_size(hypes)
    pixels, cells = (hypes["batch_size"] * width * height // side**2 for side in (1, hypes["region_size"]))
    pictures = 3 * 4 * (pixels + queued_samples * width * height)
    if not lookup(hypes, "solver.freeze_encoder") and not tf.config.get_visible_devices("GPU"):
        pictures += 2 * pixels * KEPT_VALUES.get(as_path(hypes["model"]["architecture_file"]).name, 0)
    needs = {"batch_size or the pictures' size": pictures}
    # Each weight has a gradient too.
    if widths := hypes.get("pyramid_channels"):
        weights = sum(3 * 3 * channels**2 for channels in widths)
        return needs | {"pyramid_channels": 2 * cells * widths[-1] + 2 * 4 * weights}
    weights_per_channel = 128  # no stock encoder has fewer outputs
    return needs | {
        "num_inner_channel": hypes["num_inner_channel"] * (4 * cells + 2 * 4 * weights_per_channel)
    }

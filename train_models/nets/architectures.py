"""The layer tables of PNet, RNet and ONet (Zhang, Zhang, Li and Qiao, 2016), as data.

`ARCHITECTURES` is the 2018 generation of MTCNN-Tensorflow. Other generations differ in their pools and in the
activation of `fc1`, which `architecture_of` reads from a checkpoint's own graph.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

from tensorvision.errors import UserError

PIXEL_MEAN = 127.5
PIXEL_SCALE = 128.0
POOL_STRIDE = 2
HEAD_WIDTHS = (2, 4, 10)


@dataclass(frozen=True)
class Conv:
    """A VALID convolution of stride 1, with biases and a PReLU."""

    name: str
    kernel: int
    channels: int


@dataclass(frozen=True)
class Pool:
    """A max pool of stride 2."""

    name: str
    kernel: int
    padding: str

    def __str__(self) -> str:
        return f"{self.kernel}x{self.kernel} {self.padding}"


@dataclass(frozen=True)
class Architecture:
    """One net. `heads` are the scopes of the class, box and landmark outputs.

    Without `dense_units` there is no `fc1`, and the heads are 1×1 convolutions.
    """

    name: str
    side: int
    trunk: tuple[Conv | Pool, ...]
    heads: tuple[str, str, str]
    dense_units: int | None = None
    dense_prelu: bool = False
    landmark_weight: float = 0.5

    def stored_form(self) -> str:
        """The text that stored digests are taken of. It is a format, and must not follow changes to these classes."""
        layers = ", ".join(
            f"Conv(name='{layer.name}', kernel={layer.kernel}, channels={layer.channels})"
            if isinstance(layer, Conv)
            else f"Pool(name='{layer.name}', kernel={layer.kernel}, padding='{layer.padding}')"
            for layer in self.trunk
        )
        heads = ", ".join(f"'{head}'" for head in self.heads)
        return (
            f"Architecture(name='{self.name}', side={self.side}, trunk=({layers}), heads=({heads}), "
            f"dense_units={self.dense_units}, dense_prelu={self.dense_prelu}, landmark_weight={self.landmark_weight})"
        )

    def variable_shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each trainable variable."""
        shapes: dict[str, tuple[int, ...]] = {}

        def add_layer(name: str, weights: tuple[int, ...], has_prelu: bool) -> None:
            shapes[f"{name}/weights"] = weights
            shapes[f"{name}/biases"] = weights[-1:]
            if has_prelu:
                shapes[f"{name}/alphas"] = weights[-1:]

        side, channels = self.side, 3
        for layer in self.trunk:
            if isinstance(layer, Conv):
                add_layer(layer.name, (layer.kernel, layer.kernel, channels, layer.channels), True)
                side, channels = side - layer.kernel + 1, layer.channels
            else:
                side = math.ceil((side if layer.padding == "SAME" else side - layer.kernel + 1) / POOL_STRIDE)
        if self.dense_units:
            add_layer("fc1", (side * side * channels, self.dense_units), self.dense_prelu)
        head_inputs = (self.dense_units,) if self.dense_units else (1, 1, channels)
        for head, width in zip(self.heads, HEAD_WIDTHS, strict=True):
            add_layer(head, (*head_inputs, width), False)
        return shapes


_DENSE_HEADS = ("cls_fc", "bbox_fc", "landmark_fc")

ARCHITECTURES = {
    "PNet": Architecture(
        "PNet",
        side=12,
        trunk=(
            Conv("conv1", 3, 10),
            Pool("pool1", 2, "SAME"),
            Conv("conv2", 3, 16),
            Conv("conv3", 3, 32),
        ),
        heads=("conv4_1", "conv4_2", "conv4_3"),
    ),
    "RNet": Architecture(
        "RNet",
        side=24,
        trunk=(
            Conv("conv1", 3, 28),
            Pool("pool1", 3, "SAME"),
            Conv("conv2", 3, 48),
            Pool("pool2", 3, "VALID"),
            Conv("conv3", 2, 64),
        ),
        heads=_DENSE_HEADS,
        dense_units=128,
    ),
    "ONet": Architecture(
        "ONet",
        side=48,
        trunk=(
            Conv("conv1", 3, 32),
            Pool("pool1", 3, "SAME"),
            Conv("conv2", 3, 64),
            Pool("pool2", 3, "VALID"),
            Conv("conv3", 3, 64),
            Pool("pool3", 2, "SAME"),
            Conv("conv4", 2, 128),
        ),
        heads=_DENSE_HEADS,
        dense_units=256,
        landmark_weight=1.0,
    ),
}


def architecture_of(graph_def: Any) -> Architecture:
    """Which net a checkpoint's GraphDef holds, with the pools and the `fc1` activation that it was trained with."""
    nodes = {node.name: node for node in graph_def.node}
    for table in ARCHITECTURES.values():
        if {f"{table.heads[0]}/weights", f"{table.trunk[-1].name}/weights"} <= nodes.keys() and (
            ("conv4/weights" in nodes) == (table.name == "ONet")
        ):
            break
    else:
        raise UserError("its graph is not a PNet, an RNet or an ONet")

    def as_trained(pool: Pool) -> Pool:
        node = nodes.get(f"{pool.name}/MaxPool")
        if node is None:
            raise UserError(f"its {table.name} has no {pool.name}")
        _, height, width, _ = node.attr["ksize"].list.i
        if height != width or list(node.attr["strides"].list.i) != [1, POOL_STRIDE, POOL_STRIDE, 1]:
            raise UserError(f"its {pool.name} is not a square pool of stride {POOL_STRIDE}")
        return Pool(pool.name, height, node.attr["padding"].s.decode())

    trunk = tuple(as_trained(layer) if isinstance(layer, Pool) else layer for layer in table.trunk)
    return replace(table, trunk=trunk, dense_prelu="fc1/alphas" in nodes)

"""The layer tables of PNet, RNet and ONet (Zhang, Zhang, Li and Qiao, 2016), as data.

`ARCHITECTURES` is the 2018 generation of MTCNN-Tensorflow. `graph_reading` reads any other net from its
checkpoint's graph.
"""

import math
import posixpath
from dataclasses import dataclass, replace

PIXEL_MEAN = 127.5
PIXEL_SCALE = 128.0
FACE_LANDMARKS = 5
# Mirroring makes the left eye the right one, and the mouth's corners likewise.
FACE_MIRROR_ORDER = (1, 0, 2, 4, 3)
WEIGHT_DECAY = 0.0005

# The activations, each with the words for it in a message.
ACTIVATIONS = {
    "prelu": "PReLU",
    "relu": "ReLU",
    "leaky_relu": "leaky ReLU",
    "relu6": "ReLU6",
    "elu": "ELU",
    "selu": "SELU",
    "tanh": "tanh",
    "sigmoid": "sigmoid",
    "linear": "no activation",
}


@dataclass(frozen=True)
class Conv:
    """A square convolution with biases. `slope` is that of a leaky ReLU."""

    name: str
    kernel: int
    channels: int
    stride: int = 1
    padding: str = "VALID"
    activation: str = "prelu"
    slope: float = 0.0


@dataclass(frozen=True)
class Pool:
    """A square pool, whose `kind` is "max" or "average"."""

    name: str
    kernel: int
    padding: str
    stride: int = 2
    kind: str = "max"


@dataclass(frozen=True)
class Dense:
    """A fully connected layer with biases. `slope` is that of a leaky ReLU."""

    name: str
    channels: int
    activation: str = "relu"
    slope: float = 0.0


def side_after(layer: Conv | Pool, side: int) -> int:
    """The side of a layer's output, for an input of this side."""
    return math.ceil((side if layer.padding == "SAME" else side - layer.kernel + 1) / layer.stride)


@dataclass(frozen=True)
class Architecture:
    """One net. A layer's name is the whole scope of its variables, such as "conv1" or "PNet/conv1".

    Attributes:
        side: Of the crops that it is trained on.
        heads: The names of the class, box and landmark layers. Without `landmarks` the last is not built.
        dense: The layers between the flattened trunk and the heads. If None, the heads are 1×1 convolutions.
        landmarks: How many points it gives.
        weight_decay: Of the convolutions.
    """

    name: str
    side: int
    trunk: tuple[Conv | Pool, ...]
    heads: tuple[str, str, str]
    dense: tuple[Dense, ...] | None = None
    landmark_weight: float = 0.5
    landmarks: int = FACE_LANDMARKS
    weight_decay: float = WEIGHT_DECAY
    dense_weight_decay: float = 0.0

    @property
    def layers(self) -> tuple[Conv | Pool | Dense, ...]:
        """All that lie below the heads."""
        return (*self.trunk, *(self.dense or ()))

    @property
    def head_widths(self) -> dict[str, int]:
        widths = zip(self.heads, (2, 4, 2 * self.landmarks), strict=True)
        return {head: width for head, width in widths if width}

    @property
    def scope(self) -> str:
        """The scope that holds all its variables, or ""."""
        return posixpath.commonpath([name.rsplit("/", 1)[0] for name in self.variable_shapes()])

    @property
    def stride(self) -> int:
        """The pixels between two neighbouring windows of a net that scans a whole image."""
        return math.prod(layer.stride for layer in self.trunk)

    def cells_along(self, pixels: int) -> int:
        """The side of the trunk's output, for an input of this side."""
        for layer in self.trunk:
            pixels = side_after(layer, pixels)
        return pixels

    def resized(self, width_factor: float = 1.0, landmarks: int | None = None) -> Architecture:
        """The same net with `width_factor` times the channels in each layer, and this many landmarks."""

        def width(layer: Conv | Dense) -> int:
            return max(round(layer.channels * width_factor), 1)

        return replace(
            self,
            trunk=tuple(
                each if isinstance(each, Pool) else replace(each, channels=width(each)) for each in self.trunk
            ),
            dense=self.dense and tuple(replace(each, channels=width(each)) for each in self.dense),
            landmarks=self.landmarks if landmarks is None else landmarks,
        )

    def with_dense_prelu(self) -> Architecture:
        """The same net with a PReLU on its dense layers, as the paper's nets have."""
        return replace(
            self, dense=self.dense and tuple(replace(each, activation="prelu") for each in self.dense)
        )

    def stored_form(self) -> str:
        """The text that goes into stored digests. It is a file format, and stays the same if these classes change."""
        heads = ", ".join(f"'{head}'" for head in self.heads)
        dense = [(each.name, each.channels, each.activation, each.slope) for each in self.dense or ()]
        units, activation = dense[0][1:3] if dense else (None, "relu")
        has_prelu = activation == "prelu"
        usual_dense = [("fc1", units, "prelu" if has_prelu else "relu", 0.0)]
        edits = _unless_usual(
            dense=(None if self.dense is None else dense, usual_dense if dense else None),
            landmarks=(self.landmarks, 5),
            weight_decay=(self.weight_decay, 0.0005),
            dense_weight_decay=(self.dense_weight_decay, 0.0),
        )
        return (
            f"Architecture(name='{self.name}', side={self.side}, "
            f"trunk=({', '.join(map(_stored_layer, self.trunk))}), heads=({heads}), "
            f"dense_units={units}, dense_prelu={has_prelu}, landmark_weight={self.landmark_weight}{edits})"
        )

    def variable_shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each trainable variable."""
        shapes: dict[str, tuple[int, ...]] = {}

        def add_layer(name: str, weights: tuple[int, ...], activation: str) -> None:
            shapes[f"{name}/weights"] = weights
            shapes[f"{name}/biases"] = weights[-1:]
            if activation == "prelu":
                shapes[f"{name}/alphas"] = weights[-1:]

        channels = 3
        for conv in self.trunk:
            if isinstance(conv, Conv):
                add_layer(conv.name, (conv.kernel, conv.kernel, channels, conv.channels), conv.activation)
                channels = conv.channels
        inputs = (1, 1, channels) if self.dense is None else (self.cells_along(self.side) ** 2 * channels,)
        for layer in self.dense or ():
            add_layer(layer.name, (*inputs, layer.channels), layer.activation)
            inputs = (layer.channels,)
        for head, width in self.head_widths.items():
            add_layer(head, (*inputs, width), "linear")
        return shapes


def _stored_layer(layer: Conv | Pool) -> str:
    if isinstance(layer, Pool):
        edits = _unless_usual(stride=(layer.stride, 2), kind=(layer.kind, "max"))
        return f"Pool(name='{layer.name}', kernel={layer.kernel}, padding='{layer.padding}'{edits})"
    edits = _unless_usual(
        stride=(layer.stride, 1),
        padding=(layer.padding, "VALID"),
        activation=(layer.activation, "prelu"),
        slope=(layer.slope, 0.0),
    )
    return f"Conv(name='{layer.name}', kernel={layer.kernel}, channels={layer.channels}{edits})"


def _unless_usual(**values: tuple[object, object]) -> str:
    return "".join(f", {key}={value!r}" for key, (value, usual) in values.items() if value != usual)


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
        dense=(Dense("fc1", 128),),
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
        dense=(Dense("fc1", 256),),
        landmark_weight=1.0,
    ),
}


def published_architecture(weights: str, net: str) -> Architecture:
    """The net of the published weights "paper", "2017" or "2018"."""
    usual = ARCHITECTURES[net]
    if weights == "2017":
        trunk = tuple(
            Pool(layer.name, 3 if (net, layer.name) == ("RNet", "pool2") else 2, "VALID")
            if isinstance(layer, Pool)
            else layer
            for layer in usual.trunk
        )
        return replace(usual, trunk=trunk)
    return usual.with_dense_prelu() if weights == "paper" else usual

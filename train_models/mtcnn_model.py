"""PNet, RNet and ONet, following MTCNN-Tensorflow's `train_models/mtcnn_model.py` (MIT licence).

The method is Zhang, Zhang, Li and Qiao, "Joint Face Detection and Alignment using Multi-task Cascaded
Convolutional Networks", 2016. Inputs are N×side×side×3 float32 BGR, as `(pixel - 127.5) / 128`.

With `training`, a net returns `(cls_loss, bbox_loss, landmark_loss, L2_loss, accuracy)`. Without, it returns its
three heads: class probabilities (2), box offsets (4) and landmarks (10). `architecture`, which the original lacks,
builds another generation or an edited net. One without landmarks has an empty third head, and a landmark loss of 0.
"""

import functools
from collections.abc import Callable

from tensorvision.tf1 import slim, tf
from train_models.nets.architectures import ARCHITECTURES, Architecture, Conv, Dense
from train_models.nets.losses import bbox_ohem, cal_accuracy, cls_ohem, landmark_ohem

__all__ = [
    "NET_FACTORIES",
    "O_Net",
    "P_Net",
    "R_Net",
    "activation_of",
    "bbox_ohem",
    "build_heads",
    "cal_accuracy",
    "cls_ohem",
    "landmark_ohem",
    "prelu",
]

Tensors = tuple[tf.Tensor, ...]


def prelu(inputs: tf.Tensor) -> tf.Tensor:
    """A leaky ReLU with a learnt slope `alphas` for each channel."""
    alphas = tf.get_variable("alphas", inputs.shape[-1], tf.float32, tf.constant_initializer(0.25))
    return tf.nn.relu(inputs) + alphas * (inputs - abs(inputs)) * 0.5


def activation_of(layer: Conv | Dense) -> Callable[[tf.Tensor], tf.Tensor] | None:
    if layer.activation == "leaky_relu":
        return functools.partial(tf.nn.leaky_relu, alpha=layer.slope)
    own = {"prelu": prelu, "linear": None}
    return own[layer.activation] if layer.activation in own else getattr(tf.nn, layer.activation)


def build_heads(inputs: tf.Tensor, architecture: Architecture) -> Tensors:
    """The layers of any of the nets, up to its heads: N×k, or N×H×W×k for PNet."""
    is_pnet = architecture.name == "PNet"

    def recorded(layer: tf.Tensor) -> tf.Tensor:
        if is_pnet:
            tf.summary.histogram(f"{layer.op.name}/activations", layer)
        return layer

    def decay(factor: float) -> object:
        return slim.l2_regularizer(factor) if factor else None

    convolve = functools.partial(
        slim.conv2d,
        weights_initializer=slim.xavier_initializer(),
        biases_initializer=tf.zeros_initializer(),
        weights_regularizer=decay(architecture.weight_decay),
    )
    connect = functools.partial(
        slim.fully_connected, weights_regularizer=decay(architecture.dense_weight_decay)
    )

    net = inputs
    for layer in architecture.trunk:
        window = layer.kernel, layer.stride, layer.padding
        if isinstance(layer, Conv):
            net = convolve(net, layer.channels, *window, activation_fn=activation_of(layer), scope=layer.name)
        else:
            net = (slim.max_pool2d if layer.kind == "max" else slim.avg_pool2d)(
                net, *window, scope=layer.name
            )
        recorded(net)
    if architecture.dense is not None:
        net = slim.flatten(net)
        for dense in architecture.dense:
            net = connect(net, dense.channels, activation_of(dense), scope=dense.name)

    heads = [
        recorded(convolve(net, width, 1, padding="VALID", activation_fn=activation, scope=scope))
        if architecture.dense is None
        else connect(net, width, activation, scope=scope)
        for (scope, width), activation in zip(
            architecture.head_widths.items(), (tf.nn.softmax, None, None), strict=False
        )
    ]
    if architecture.dense is None and not is_pnet:
        heads = [tf.squeeze(head, [1, 2]) for head in heads]
    return tuple(heads) if architecture.landmarks else (*heads, heads[1][..., :0])


def _weight_loss() -> tf.Tensor:
    return tf.add_n(tf.losses.get_regularization_losses() or [tf.constant(0.0)])


def P_Net(
    inputs: tf.Tensor,
    label: tf.Tensor | None = None,
    bbox_target: tf.Tensor | None = None,
    landmark_target: tf.Tensor | None = None,
    training: bool = True,
    architecture: Architecture = ARCHITECTURES["PNet"],
) -> Tensors:
    """The proposal net. It trains on 12×12 crops; otherwise it takes one image of any size and gives H×W×k maps."""
    classes, boxes, landmarks = build_heads(inputs, architecture)
    if not training:
        return tuple(tf.squeeze(head, axis=0) for head in (classes, boxes, landmarks))
    cls_prob = tf.squeeze(classes, [1, 2], name="cls_prob")
    cls_loss = cls_ohem(cls_prob, label)
    bbox_loss = bbox_ohem(tf.squeeze(boxes, [1, 2], name="bbox_pred"), bbox_target, label)
    landmark_loss = landmark_ohem(tf.squeeze(landmarks, [1, 2], name="landmark_pred"), landmark_target, label)
    accuracy = cal_accuracy(cls_prob, label)
    return cls_loss, bbox_loss, landmark_loss, _weight_loss(), accuracy


def _dense_losses(
    heads: Tensors, label: tf.Tensor, bbox_target: tf.Tensor, landmark_target: tf.Tensor
) -> Tensors:
    cls_prob, bbox_pred, landmark_pred = heads
    cls_loss = cls_ohem(cls_prob, label)
    bbox_loss = bbox_ohem(bbox_pred, bbox_target, label)
    accuracy = cal_accuracy(cls_prob, label)
    landmark_loss = landmark_ohem(landmark_pred, landmark_target, label)
    return cls_loss, bbox_loss, landmark_loss, _weight_loss(), accuracy


def R_Net(
    inputs: tf.Tensor,
    label: tf.Tensor | None = None,
    bbox_target: tf.Tensor | None = None,
    landmark_target: tf.Tensor | None = None,
    training: bool = True,
    architecture: Architecture = ARCHITECTURES["RNet"],
) -> Tensors:
    """The refining net, on 24×24 crops."""
    heads = build_heads(inputs, architecture)
    return _dense_losses(heads, label, bbox_target, landmark_target) if training else heads


def O_Net(
    inputs: tf.Tensor,
    label: tf.Tensor | None = None,
    bbox_target: tf.Tensor | None = None,
    landmark_target: tf.Tensor | None = None,
    training: bool = True,
    architecture: Architecture = ARCHITECTURES["ONet"],
) -> Tensors:
    """The output net, on 48×48 crops."""
    heads = build_heads(inputs, architecture)
    return _dense_losses(heads, label, bbox_target, landmark_target) if training else heads


NET_FACTORIES = {"PNet": P_Net, "RNet": R_Net, "ONet": O_Net}

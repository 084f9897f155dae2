"""PNet, RNet and ONet, following MTCNN-Tensorflow's `train_models/mtcnn_model.py` (MIT licence).

The method is Zhang, Zhang, Li and Qiao, "Joint Face Detection and Alignment using Multi-task Cascaded
Convolutional Networks", 2016. Inputs are N×side×side×3 float32 BGR, as `(pixel - 127.5) / 128`.

With `training`, a net returns `(cls_loss, bbox_loss, landmark_loss, L2_loss, accuracy)`. Without, it returns its
three heads: class probabilities (2), box offsets (4) and landmarks (10). `architecture`, which the original lacks,
builds another generation of the net.
"""

from tensorvision.tf1 import slim, tf
from train_models.nets.architectures import ARCHITECTURES, HEAD_WIDTHS, POOL_STRIDE, Architecture, Conv
from train_models.nets.losses import bbox_ohem, cal_accuracy, cls_ohem, landmark_ohem

__all__ = [
    "NET_FACTORIES",
    "O_Net",
    "P_Net",
    "R_Net",
    "bbox_ohem",
    "build_heads",
    "cal_accuracy",
    "cls_ohem",
    "landmark_ohem",
    "prelu",
]

WEIGHT_DECAY = 0.0005

Tensors = tuple[tf.Tensor, ...]


def prelu(inputs: tf.Tensor) -> tf.Tensor:
    """A leaky ReLU with a learnt slope `alphas` for each channel."""
    alphas = tf.get_variable("alphas", inputs.shape[-1], tf.float32, tf.constant_initializer(0.25))
    return tf.nn.relu(inputs) + alphas * (inputs - abs(inputs)) * 0.5


def build_heads(inputs: tf.Tensor, architecture: Architecture) -> Tensors:
    """The layers of any of the nets, up to its heads: N×k, or N×H×W×k for PNet."""
    is_convolutional = architecture.dense_units is None

    def recorded(layer: tf.Tensor) -> tf.Tensor:
        if is_convolutional:
            tf.summary.histogram(f"{layer.op.name}/activations", layer)
        return layer

    with slim.arg_scope(
        [slim.conv2d],
        activation_fn=prelu,
        weights_initializer=slim.xavier_initializer(),
        biases_initializer=tf.zeros_initializer(),
        weights_regularizer=slim.l2_regularizer(WEIGHT_DECAY),
        padding="VALID",
    ):
        net = inputs
        for layer in architecture.trunk:
            if isinstance(layer, Conv):
                net = slim.conv2d(net, layer.channels, layer.kernel, scope=layer.name)
            else:
                net = slim.max_pool2d(net, layer.kernel, POOL_STRIDE, layer.padding, scope=layer.name)
            recorded(net)
        if not is_convolutional:
            activation = prelu if architecture.dense_prelu else tf.nn.relu
            net = slim.fully_connected(slim.flatten(net), architecture.dense_units, activation, scope="fc1")

        heads = zip(architecture.heads, HEAD_WIDTHS, (tf.nn.softmax, None, None), strict=True)
        return tuple(
            recorded(slim.conv2d(net, width, 1, activation_fn=activation, scope=scope))
            if is_convolutional
            else slim.fully_connected(net, width, activation, scope=scope)
            for scope, width, activation in heads
        )


def _weight_loss() -> tf.Tensor:
    return tf.add_n(tf.losses.get_regularization_losses())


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

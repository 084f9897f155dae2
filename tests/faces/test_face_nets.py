"""The contract of names, shapes and tags, and the losses' formulas, without any recording."""

import numpy as np
import pytest

from tensorvision.graphs.structure import summary_tags
from tensorvision.tf1 import new_graph, tf
from train_models.MTCNN_config import config
from train_models.mtcnn_model import NET_FACTORIES, P_Net, bbox_ohem, cal_accuracy, cls_ohem, landmark_ohem
from train_models.nets.architectures import ARCHITECTURES
from train_models.training.graph import build_training_graph

WEIGHTS = {
    "PNet": {
        "conv1": (3, 3, 3, 10), "conv2": (3, 3, 10, 16), "conv3": (3, 3, 16, 32),
        "conv4_1": (1, 1, 32, 2), "conv4_2": (1, 1, 32, 4), "conv4_3": (1, 1, 32, 10),
    },
    "RNet": {
        "conv1": (3, 3, 3, 28), "conv2": (3, 3, 28, 48), "conv3": (2, 2, 48, 64), "fc1": (576, 128),
        "cls_fc": (128, 2), "bbox_fc": (128, 4), "landmark_fc": (128, 10),
    },
    "ONet": {
        "conv1": (3, 3, 3, 32), "conv2": (3, 3, 32, 64), "conv3": (3, 3, 64, 64), "conv4": (2, 2, 64, 128),
        "fc1": (1152, 256), "cls_fc": (256, 2), "bbox_fc": (256, 4), "landmark_fc": (256, 10),
    },
}  # fmt: skip
PNET_HISTOGRAMS = (
    "conv1/add pool1/MaxPool conv2/add conv3/add conv4_1/Softmax conv4_2/BiasAdd conv4_3/BiasAdd"
)
SCALARS = "cls_loss bbox_loss landmark_loss cls_accuracy total_loss"


@pytest.mark.parametrize("net", WEIGHTS)
def test_variables_collections_and_tags(net):
    trainable = {}
    for layer, shape in WEIGHTS[net].items():
        trainable |= {f"{layer}/weights": shape, f"{layer}/biases": shape[-1:]}
        if layer in ("conv1", "conv2", "conv3", "conv4"):
            trainable[f"{layer}/alphas"] = shape[-1:]
    with new_graph() as graph:
        build_training_graph(NET_FACTORIES[net], net, 384, 1000, 0.001)
        built = {variable.op.name: tuple(variable.shape) for variable in tf.global_variables()}
        assert [variable.op.name for variable in tf.trainable_variables()] == list(trainable)
        decayed = [loss.op.name.split("/")[0] for loss in tf.losses.get_regularization_losses()]
    assert built == {
        "Variable": (),
        **trainable,
        **{f"{name}/Momentum": shape for name, shape in trainable.items()},
    }
    assert ARCHITECTURES[net].variable_shapes() == trainable
    assert decayed == [layer for layer in WEIGHTS[net] if layer.startswith("conv")]
    histograms = [(f"{name}/activations", "histogram") for name in PNET_HISTOGRAMS.split()] * (net == "PNet")
    assert summary_tags(graph.as_graph_def()) == histograms + [(tag, "scalar") for tag in SCALARS.split()]


def test_pnet_takes_an_image_of_odd_size():
    with new_graph():
        heads = P_Net(tf.placeholder(tf.float32, [1, 37, 52, 3]), training=False)
    assert [tuple(head.shape) for head in heads] == [(14, 21, 2), (14, 21, 4), (14, 21, 10)]


def losses_and_gradients(label):
    rng = np.random.default_rng(0)
    face = rng.uniform(0.05, 0.95, len(label))
    given = [
        np.stack([1 - face, face], 1),
        rng.normal(size=(len(label), 4)),
        rng.normal(size=(len(label), 10)),
    ]
    with new_graph(), tf.Session() as sess:
        prob, box, points, labels = (tf.constant(np.float32(array)) for array in (*given, label))
        losses = [cls_ohem(prob, labels), bbox_ohem(box, 0.0, labels), landmark_ohem(points, 0.0, labels)]
        gradients = map(tf.convert_to_tensor, tf.gradients(sum(losses), [prob, box, points]))
        return given, *sess.run(([*losses, cal_accuracy(prob, labels)], list(gradients)))


@pytest.mark.parametrize(("cls_mining", "box_mining"), [(True, False), (False, True)])
def test_losses_follow_their_formulas_and_the_config(monkeypatch, cls_mining, box_mining):
    monkeypatch.setattr(config, "CLS_OHEM", cls_mining)
    monkeypatch.setattr(config, "BBOX_OHEM", box_mining)
    label = np.resize([1, 0, -1, -2, 0], 35)
    (prob, box, points), values, _ = losses_and_gradients(label)

    def hardest(errors, mining):
        return np.sort(errors)[::-1][: int(0.7 * len(errors)) if mining else None].mean()

    assert values == pytest.approx(
        [
            hardest(-np.log(prob[label >= 0, label[label >= 0]]), cls_mining),
            hardest((box[np.abs(label) == 1] ** 2).sum(1), box_mining),
            (points[label == -2] ** 2).sum(1).mean(),
            (prob.argmax(1) == label)[label >= 0].mean(),
        ],
        rel=1e-5,
    )


@pytest.mark.parametrize(("only", "present"), [(0, [0]), (-1, [1]), (-2, [2]), (1, [0, 1])])
def test_a_missing_kind_of_sample_adds_zero(only, present):
    _, values, gradients = losses_and_gradients(np.full(6, only))
    assert np.isfinite(values).all()
    assert np.flatnonzero(values[:3]).tolist() == present
    assert [index for index, gradient in enumerate(gradients) if gradient.any()] == present

"""Runs a face net on its recorded batch."""

import numpy as np
from recorded_graphs import relative_error

from tensorvision.graphs import checkpoints
from tensorvision.tf1 import new_graph, tf
from train_models.mtcnn_model import NET_FACTORIES
from train_models.training.graph import build_training_graph

INPUTS = ("pixels", "label", "bbox_target", "landmark_target")
LOSSES = ("cls_loss", "bbox_loss", "landmark_loss", "L2_loss", "total_loss")
PNET_HEADS = ("conv4_1/Softmax:0", "conv4_2/BiasAdd:0", "conv4_3/BiasAdd:0")
DENSE_HEADS = ("cls_fc/Softmax:0", "bbox_fc/BiasAdd:0", "landmark_fc/BiasAdd:0")


def step_errors(shared, net, factory=None):
    """The largest relative error among the heads, the losses, the gradients, and the results of five steps."""
    recorded = np.load(shared / f"reference/mtcnn/{net}_step.npz")
    batch = [(recorded["pixels"] - 127.5) / 128, *(recorded[key] for key in INPUTS[1:])]
    with new_graph() as tf_graph, tf.Session() as sess:
        graph = build_training_graph(factory or NET_FACTORIES[net], net, len(batch[1]), 1e8, 0.001)
        checkpoints.restore(sess, checkpoints.find_checkpoint(shared / f"checkpoints/2018/{net}_landmark"))
        feed = dict(zip(graph.inputs, batch, strict=True))
        variables = {variable.op.name: variable for variable in tf.trainable_variables()}
        heads = PNET_HEADS if net == "PNet" else DENSE_HEADS
        updates = {
            name: tf_graph.get_operation_by_name(f"Momentum/update_{name}/ApplyMomentum")
            for name in variables
        }
        fetches = {
            "heads": dict(zip(("cls_prob", "bbox_pred", "landmark_pred"), heads, strict=True)),
            "losses": {
                "accuracy": graph.values["cls_accuracy"],
                **{key: graph.values[key] for key in LOSSES},
            },
            "gradients": {f"grad/{name}": update.inputs[3] for name, update in updates.items()},
        }
        groups = sess.run(fetches, feed)
        losses = []
        for _ in range(5):
            losses.append(sess.run(graph.values["total_loss"], feed))
            sess.run(graph.train_op, feed)
        after = sess.run({f"after5/{name}": variable for name, variable in variables.items()})
        groups["steps"] = {"total_loss_by_step": losses, **after}
    assert set(recorded.files) - {*INPUTS, "histograms"} == {
        key for group in groups.values() for key in group
    }
    return {
        name: max(relative_error(value, recorded[key]) for key, value in group.items())
        for name, group in groups.items()
    }

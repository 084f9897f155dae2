"""Muon for the face nets, which works on the recorded graph from outside."""

import numpy as np
import pytest

from tensorvision.tf1 import new_graph, tf
from tensorvision.training.orthogonal import ITERATIONS, orthogonalised
from train_models.mtcnn_model import R_Net
from train_models.training.graph import MOMENTUM, build_training_graph
from train_models.training.muon import DECAY, STEP_SIZE, Muon, _directions

RATE = 0.02


def test_a_kernel_moves_along_its_evened_momentum_and_the_graph_gains_no_node():
    rng = np.random.default_rng(0)
    with new_graph() as tf_graph, tf.Session() as sess:
        graph = build_training_graph(R_Net, "RNet", 16, 1000, RATE)
        sess.run(graph.init_op)
        feed = {each: rng.normal(0, 0.3, each.shape) for each in graph.inputs}
        feed[graph.inputs[1]] = np.resize([1, 0, -1, -2], 16)
        names = {each.op.name: each for each in tf.global_variables()}
        nodes = len(tf_graph.get_operations())
        muon = Muon(sess, tf.ConfigProto())
        for _ in range(2):
            before = {name: np.copy(values) for name, values in sess.run(names).items()}
            with muon.overriding(RATE):
                sess.run(graph.train_op, feed)
        after = sess.run(names)
        muon.close()
        assert len(tf_graph.get_operations()) == nodes

    step = ((1 - DECAY * RATE) * before["conv2/weights"] - after["conv2/weights"]).reshape(252, 48)
    momentum, last = (each["conv2/weights/Momentum"].reshape(252, 48) for each in (after, before))
    gradient = momentum - MOMENTUM * last
    left, _, right = np.linalg.svd(gradient + MOMENTUM * momentum, full_matrices=False)
    in_its_axes = left.T @ step @ right.T / (RATE * STEP_SIZE * 252**0.5)
    np.testing.assert_allclose(in_its_axes, 0.93 * np.eye(48), atol=0.3)
    np.testing.assert_allclose(in_its_axes - np.diag(in_its_axes.diagonal()), 0, atol=0.01)
    moved = before["conv2/biases"] - RATE * after["conv2/biases/Momentum"]
    np.testing.assert_allclose(after["conv2/biases"], moved, atol=1e-7)


@pytest.mark.parametrize(
    ("rows", "columns", "rank"), [(576, 128, 128), (576, 128, 3), (27, 32, 27), (32, 2, 1)]
)
def test_iterating_on_the_gram_matrix_gives_the_same_direction(rows, columns, rank):
    rng = np.random.default_rng(0)
    matrices = np.float32(rng.normal(size=(2, rows, rank)) @ rng.normal(size=(2, rank, columns)))
    with new_graph(), tf.Session() as sess:
        plain, quick = (sess.run(orthogonalised(tf.constant(matrices), at_once=n)) for n in (1, ITERATIONS))
    assert np.linalg.norm(quick - plain) < 0.01 * np.linalg.norm(plain)


def test_small_kernels_in_one_stack_get_the_directions_that_they_would_alone():
    rng = np.random.default_rng(0)
    with new_graph(), tf.Session() as sess:
        shapes = [(27, 10), (252, 48), (144, 32), (27, 28), (32, 2)]
        matrices = [tf.constant(rng.normal(0, 10.0**-n, shape), tf.float32) for n, shape in enumerate(shapes)]
        alone = [orthogonalised(matrix[None])[0] for matrix in matrices]
        for stacked, expected in zip(*sess.run([_directions(matrices), alone]), strict=True):
            np.testing.assert_allclose(stacked, expected, atol=1e-3)

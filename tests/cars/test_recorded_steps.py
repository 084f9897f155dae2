"""Forward values, gradients and three Adam steps, beside those recorded from the original."""

import zlib

import numpy as np
import pytest
from car_helpers import SMALL, stock_hypes, training_graph
from recorded_graphs import relative_error

from tensorvision import core
from tensorvision.graphs.checkpoints import assign_variables
from tensorvision.graphs.walk import variables_behind
from tensorvision.runs import plugins
from tensorvision.tf1 import new_graph, session_config, tf

DECODER_SCALES = {"confs_out": 0.05, "delta1": 0.03, "delta2": 0.003, "delta_boxes": 0.1}
HYPES = {"vgg": "kittiBox", "resnet50": "kittiBox_ResNet50"}


def recorded_weight(name, shape, encoder):
    z = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    *scopes, leaf = name.split("/")
    if leaf in ("filter", "weights"):
        return z * np.sqrt(2 / np.prod(shape[:3]))
    if leaf == "gamma":
        return (1 + 0.1 * z) * (0.25 if scopes[-1] == "c" else 1)
    if leaf == "moving_variance":
        return np.exp(0.1 * z) * (1e9 if scopes == ["scale1"] else 1)
    scales = DECODER_SCALES | {
        "ip": 0.005 if encoder == "vgg" else 0.2,
        "box_out": np.array([1, 1, 1, -1]) / 100,
    }
    return z * scales.get(leaf, 0.1)


def fill(sess, variables, encoder):
    values = {
        v.op.name: recorded_weight(v.op.name, v.shape.as_list(), encoder).astype(np.float32)
        for v in variables
    }
    assign_variables(sess, values)
    return values


def sampled(value):
    return value.ravel()[:: max(1, value.size // 256)][:256]


def l2_error(actual, recorded):
    return np.linalg.norm(actual - recorded) / np.linalg.norm(recorded)


@pytest.fixture(scope="module", params=HYPES)
def measured(request, recordings):
    """The recording, and the port's values under the same names."""
    encoder = request.param
    recorded = np.load(recordings / f"{encoder}_step.npz")
    hypes = stock_hypes(HYPES[encoder], **SMALL, augment_level=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tf.nn, "dropout", lambda net, rate: net)
        with training_graph(hypes) as built, tf.Session(config=session_config()) as sess:
            graph, objective = sess.graph, built["modules"]["objective"]
            fetches = built["logits"] | built["decoded_logits"] | built["losses"]
            fetches |= {f"eval/{name}": tensor for name, tensor in built["eval_list"]}
            fetches["rezoom_samples"] = graph.get_tensor_by_name("decoder/rezoom_layer/rezoom/Reshape_11:0")
            for name, setting in {"iou": "iou", "none": None}.items():
                other = objective.loss(
                    hypes | {"rezoom_change_loss": setting}, built["decoded_logits"], built["labels"]
                )
                fetches[f"delta_confs_loss/{name}"] = other["delta_confs_loss"]
            with tf.variable_scope("", reuse=True):
                image_pl, inferred = core.build_single_image_graph(hypes, built["modules"])
            fetches |= {f"inference/{name}": tensor for name, tensor in inferred.items()}
            # The gradients that the optimiser really gets, as they go into the clipping.
            norm = graph.get_operation_by_name("Optimizer/training/global_norm/stack")
            learning = [v for v in tf.trainable_variables() if f"grad/{v.op.name}" in recorded]
            fetches["gradients"] = {
                v.op.name: t.op.inputs[0] for v, t in zip(learning, norm.inputs, strict=True)
            }
            fetches["global_norm"] = graph.get_tensor_by_name("Optimizer/training/global_norm/global_norm:0")

            needed = variables_behind([fetches, built["train_op"]])
            weights = [
                v
                for v in needed
                if v in built["model_variables"] and "/moving_" not in v.op.name.rpartition("/")[0]
            ]
            sess.run([v.initializer for v in needed if v not in weights])
            before = fill(sess, weights, encoder)
            feed = dict(
                zip(built["labels"], (recorded[key] for key in ("confidences", "boxes", "mask")), strict=True)
            )
            feed |= {built["image"]: recorded["pixels"], built["learning_rate"]: 1e-5}
            values = sess.run(fetches, feed | {image_pl: recorded["pixels"][0]})
            total = built["losses"]["total_loss"]
            steps = [sess.run([total, built["train_op"]], feed)[0] for _ in range(3)]
            values["total_loss_by_step"] = np.array([*steps, sess.run(total, feed)])
            after = sess.run({v.op.name: v for v in weights})
    for name, gradient in values.pop("gradients").items():
        values |= {
            f"grad/{name}": sampled(gradient),
            f"grad_norm/{name}": np.linalg.norm(gradient.astype(float)),
        }
    for name, value in after.items():
        values |= {f"change3/{name}": sampled(value - before[name]), f"after3/{name}": value}
    return recorded, values


def worst(measured, wanted, error=relative_error):
    recorded, values = measured
    return max((error(values[key], recorded[key]), key) for key in recorded if wanted(key))


def test_features_outputs_and_losses(measured):
    elsewhere = ("grad", "change3/", "after3/", "total_loss_by_step", "global_norm")
    inputs = ("pixels", "confidences", "boxes", "mask")
    error, key = worst(measured, lambda key: not key.startswith(elsewhere) and key not in inputs)
    assert error < 1e-4, key


def test_gradients(measured):
    assert worst(measured, lambda key: key.startswith("grad/decoder/"))[0] < 1e-4
    assert worst(measured, lambda key: key.startswith(("grad_norm/", "global_norm")))[0] < 1e-2
    assert worst(measured, lambda key: key.startswith("grad/"), l2_error)[0] < 0.1


def test_three_steps(measured):
    assert worst(measured, lambda key: key == "total_loss_by_step")[0] < 2e-4
    assert worst(measured, lambda key: key.startswith("change3/"), l2_error)[0] < 0.1
    if any(key.startswith("after3/") for key in measured[0]):
        assert worst(measured, lambda key: key.startswith("after3/"))[0] < 1e-3


def inference_error(recordings, **changes):
    recorded, hypes = np.load(recordings / "vgg_step.npz"), stock_hypes(**SMALL, **changes)
    with new_graph(), tf.Session(config=session_config()) as sess:
        image_pl, outputs = core.build_single_image_graph(hypes, plugins.load_modules_from_hypes(hypes))
        fill(sess, variables_behind(outputs), "vgg")
        assert {v.dtype.base_dtype for v in tf.global_variables()} == {tf.float32}
        deltas = sess.run(outputs["pred_boxes_deltas"], {image_pl: recorded["pixels"][0]})
    return relative_error(deltas, recorded["inference/pred_boxes_deltas"])


def test_another_rezoom_offset_changes_the_values(recordings):
    assert inference_error(recordings, rezoom_w_coords=[-0.3, 0, 0.25]) > 1e-3


def test_bfloat16_is_near_float32_but_not_the_same(recordings):
    assert 1e-4 < inference_error(recordings, arch={"precision": "bfloat16"}) < 0.05

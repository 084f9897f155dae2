"""Writers of a frozen model in each format. Every one keeps the names of the input and the outputs."""

import contextlib
import io
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

from tensorvision.graphs.export_description import FrozenModel
from tensorvision.tf1 import session_config, tf

ONNX_OPSET = 17


def write_pb(model: FrozenModel, path: Path) -> None:
    path.write_bytes(model.graph_def.SerializeToString())


def write_saved_model(model: FrozenModel, path: Path) -> None:
    with tf.Graph().as_default() as graph, tf.Session(config=session_config()) as sess:
        tf.import_graph_def(model.graph_def, name="")
        inputs, outputs = (
            {port.name: graph.get_tensor_by_name(f"{port.name}:0") for port in ports}
            for ports in ([model.input], model.outputs)
        )
        tf.saved_model.simple_save(sess, str(path), inputs, outputs)


def write_tflite(model: FrozenModel, path: Path) -> None:
    from tensorflow import lite  # Only the TensorFlow 2 converter keeps the signature and the free axes.

    with tempfile.TemporaryDirectory(dir=path.parent) as folder, contextlib.redirect_stdout(io.StringIO()):
        write_saved_model(model, Path(folder, "model"))
        path.write_bytes(lite.TFLiteConverter.from_saved_model(str(Path(folder, "model"))).convert())


def write_onnx(model: FrozenModel, path: Path) -> None:
    if model.onnx:
        path.write_bytes(model.onnx)
        return
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    names = {f"{port.name}:0": port.name for port in [model.input, *model.outputs]}
    source, *results = names
    converted, _ = tf2onnx.convert.from_graph_def(
        model.graph_def, input_names=[source], output_names=results, opset=ONNX_OPSET, tensors_to_rename=names
    )
    path.write_bytes(converted.SerializeToString())


WRITERS: dict[str, Callable[[FrozenModel, Path], None]] = {
    "pb": write_pb,
    "savedmodel": write_saved_model,
    "tflite": write_tflite,
    "onnx": write_onnx,
}

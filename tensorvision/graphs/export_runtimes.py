"""Running an exported model in the runtime that its format is made for. Each is imported when it is needed."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tensorvision.graphs.export_description import SIGNATURE, Runner, read_description, require_packages
from tensorvision.support.files import PathLike
from tensorvision.support.parallel import core_count


def open_exported(path: PathLike) -> Runner:
    """A function from an exported model's input to its outputs by name. Its JSON file must lie beside it."""
    description = read_description(path)
    outputs = [port["name"] for port in description["outputs"]]
    return RUNTIMES[description["format"]](Path(path), description["input"]["name"], outputs)


def _open_pb(path: Path, source: str, results: Sequence[str]) -> Runner:
    from tensorvision.tf1 import session_config, tf

    with tf.Graph().as_default():
        tf.import_graph_def(tf.GraphDef.FromString(path.read_bytes()), name="")
        sess = tf.Session(config=session_config())
    return lambda inputs: sess.run({name: f"{name}:0" for name in results}, {f"{source}:0": inputs})


def _open_saved_model(path: Path, source: str, results: Sequence[str]) -> Runner:
    from tensorvision.tf1 import session_config, tf

    with tf.Graph().as_default():
        sess = tf.Session(config=session_config())
        signature = tf.saved_model.load(sess, [tf.saved_model.SERVING], str(path)).signature_def[SIGNATURE]
    fetches = {name: signature.outputs[name].name for name in results}
    return lambda inputs: sess.run(fetches, {signature.inputs[source].name: inputs})


def _open_tflite(path: Path, source: str, results: Sequence[str]) -> Runner:
    require_packages("tflite")
    from ai_edge_litert.interpreter import Interpreter

    signature = Interpreter(model_content=path.read_bytes(), num_threads=core_count()).get_signature_runner()
    return lambda inputs: signature(**{source: inputs})


def _open_onnx(path: Path, source: str, results: Sequence[str]) -> Runner:
    from tensorvision.graphs.onnx_runtime import onnx_session

    session = onnx_session(path, core_count())
    return lambda inputs: dict(zip(results, session.run(list(results), {source: inputs}), strict=True))


RUNTIMES: dict[str, Callable[[Path, str, Sequence[str]], Runner]] = {
    "pb": _open_pb,
    "savedmodel": _open_saved_model,
    "tflite": _open_tflite,
    "onnx": _open_onnx,
}

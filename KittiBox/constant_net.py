"""A loaded run with constant weights, which TensorFlow converts and lays out once, and not for each image."""

from tensorvision.analyze import LoadedRun
from tensorvision.graphs.walk import ancestors
from tensorvision.tf1 import new_graph, session_config, tf

# A larger net would take seconds longer to load, and several copies of its weights.
_MOST_WEIGHTS = 12_000_000


def with_constant_weights(run: LoadedRun) -> tuple[tf.Session, tf.Tensor, dict[str, tf.Tensor]]:
    """The session, the image's placeholder and the outputs. Only a small net in bfloat16 gains, and is changed."""
    outputs = {key: value for key, value in run.inf_out.items() if isinstance(value, tf.Tensor)}
    ops = ancestors(outputs)
    weights = sum(op.outputs[0].shape.num_elements() for op in ops if op.type == "VariableV2")
    if weights > _MOST_WEIGHTS or not any(each.dtype == tf.bfloat16 for op in ops for each in op.outputs):
        return run.sess, run.image_pl, run.inf_out
    with run.sess:
        nodes = [output.op.name for output in outputs.values()]
        constant = tf.graph_util.convert_variables_to_constants(run.sess, run.sess.graph_def, nodes)
    with new_graph():
        names = [run.image_pl.name, *(output.name for output in outputs.values())]
        image_pl, *results = tf.import_graph_def(constant, return_elements=names, name="")
        return tf.Session(config=session_config()), image_pl, dict(zip(outputs, results, strict=True))

"""Variables that start from a weights file, without the weights becoming constants of the graph."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorvision.tf1 import tf

Loader = Callable[[], np.ndarray]

_loaders: weakref.WeakKeyDictionary[tf.Graph, dict[str, Loader]] = weakref.WeakKeyDictionary()


def loaded_initializer(load: Loader) -> Callable[..., tf.Tensor]:
    """An initializer for ``tf.get_variable`` that calls ``load`` (for a float32 array) when it is run.

    A graph that is restored from a checkpoint never runs it, and so needs no weights file.
    """

    def initializer(shape: Sequence[int], **_: Any) -> tf.Tensor:
        value = tf.py_func(load, [], tf.float32, name="load")
        value.set_shape(shape)
        _loaders.setdefault(value.graph, {})[value.name] = load
        return value

    return initializer


def initialize(sess: tf.Session, values: Mapping[str, np.ndarray] | None = None) -> None:
    """Initialise the graph's variables: those named in ``values`` to these, the rest by their initializers.

    Loaders are called from here rather than from within TensorFlow, which would garble their errors.
    """
    loaders = _loaders.get(sess.graph, {})
    variables = sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    feed = {}
    for variable in variables:
        source = variable.initializer.inputs[1]
        if values and variable.op.name in values:
            feed[source] = values[variable.op.name]
        elif source.name in loaders:
            feed[source] = loaders[source.name]()
    # One run for all: each new set of fetches costs a pass over the whole graph.
    sess.run(tf.variables_initializer(variables), feed)

"""A trained run as a frozen model, ready for ``tensorvision.export``."""

from __future__ import annotations

import numpy as np

from KittiBox.demonstration import drawn_batch
from KittiBox.detector import final_outputs
from KittiBox.settings import class_names
from tensorvision import core
from tensorvision.analyze import load_run
from tensorvision.checkpoints import restore
from tensorvision.export import FrozenModel, Outputs, Port, Sample
from tensorvision.files import PathLike
from tensorvision.graph_walk import variables_behind
from tensorvision.hypes import Hypes
from tensorvision.tf1 import new_graph, session_config, tf

INPUT = "image"
OUTPUTS = {
    "probabilities": "For each row and column of cells, the probability of each of `classes`",
    "boxes": (
        "dx, dy, width, height in the input's pixels; "
        "the centre is x = (column + 0.5) * cell_size + dx, y = (row + 0.5) * cell_size + dy"
    ),
}
PREPROCESSING = {
    "layout": "NHWC",
    "channels": "RGB",
    "subtract": 0,
    "divide": 1,
    "resize": "Pillow bicubic, stretched",
}


def freeze_run(path: PathLike, size: tuple[int, int] | None = None) -> FrozenModel:
    """The run's encoder and decoder in float32, for one image of the hypes' or the given width and height.

    The decoder's grid is built into its graph, so the size is fixed. This executes the run's plug-in copies.
    """
    changes: Hypes = {"arch": {"precision": "float32"}}
    if size:
        changes |= {"image_width": size[0], "image_height": size[1]}
    with load_run(path, changes=changes) as run:
        hypes = run.hypes
        grid = [1, hypes["grid_height"], hypes["grid_width"], -1]

        def checkpoint(images: np.ndarray) -> Outputs:
            values = run.sess.run(final_outputs(run.inf_out), {run.image_pl: images[0]})
            return {name: value.reshape(grid) for name, value in zip(OUTPUTS, values, strict=True)}

        samples = [Sample.record(checkpoint, drawn_batch({**hypes, "batch_size": 1})[0])]

    source = Port(
        INPUT, (1, hypes["image_height"], hypes["image_width"], 3), "Pixels from 0 to 255, in RGB order"
    )
    with new_graph() as graph, tf.Session(config=session_config()) as sess:
        decoded = core.build_inference_graph(
            hypes, run.modules, tf.placeholder(tf.float32, source.shape, INPUT)
        )
        outputs = [
            tf.reshape(tensor, grid, name)
            for name, tensor in zip(OUTPUTS, final_outputs(decoded), strict=True)
        ]
        restore(sess, run.checkpoint, variables_behind(outputs))
        graph_def = tf.graph_util.convert_variables_to_constants(sess, graph.as_graph_def(), list(OUTPUTS))

    ports = [
        Port(output.op.name, tuple(output.shape.as_list()), OUTPUTS[output.op.name]) for output in outputs
    ]
    conventions = {
        "preprocessing": PREPROCESSING,
        "classes": ["background", *class_names(hypes)],
        "cell_size": hypes["region_size"],
        "stitching_iou": hypes["tau"],
    }
    return FrozenModel(graph_def, source, ports, samples, conventions)

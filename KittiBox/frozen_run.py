"""A trained run as a frozen model, ready for ``tensorvision.graphs.export``."""

import numpy as np

from KittiBox.decoder import any_size
from KittiBox.demonstration import drawn_batch
from KittiBox.detector import final_outputs
from KittiBox.inputs.resizing import describe_resizing
from KittiBox.settings import class_names
from KittiBox.utils.stitching import describe_stitching
from tensorvision import core
from tensorvision.analyze import LoadedRun, load_run
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import restore
from tensorvision.graphs.export import ExportMismatch
from tensorvision.graphs.export_description import FrozenModel, Outputs, Port, Sample
from tensorvision.graphs.walk import variables_behind
from tensorvision.hypes import Hypes
from tensorvision.support.files import PathLike
from tensorvision.tf1 import new_graph, on_cpu, session_config, tf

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
}


@on_cpu()
def freeze_run(path: PathLike, size: tuple[int, int] | None = None, trust_code: bool = False) -> FrozenModel:
    """The run's encoder and decoder in float32.

    With a width and height, the model is the run's own graph, for one image of that size. Without, it takes any
    size and batch, and its decoder must be FastBox or have ``ANY_SIZE`` set.
    """
    with _load(path, size, trust_code) as run:
        hypes, samples = run.hypes, [_sample(run, batch=1)]
    keep_shape = bool(hypes.get("keep_shape")) and not size
    if size:
        shape: tuple[int | None, ...] = (1, size[1], size[0], 3)
    else:
        # Batch statistics would make an image's result depend on the others in its batch.
        shape = (None if hypes.get("use_moving_average_bn", True) else 1, None, None, 3)
        with _load(path, (7 * hypes["region_size"], 5 * hypes["region_size"]), trust_code) as other:
            samples.append(_sample(other, batch=shape[0] or 2))

    source = Port(INPUT, shape, "Pixels from 0 to 255, in RGB order; the sides are multiples of cell_size")
    with new_graph() as graph, tf.Session(config=session_config()) as sess:
        image = tf.placeholder(tf.float32, shape, INPUT)
        if size:
            decoded = final_outputs(core.build_inference_graph(hypes, run.modules, image))
            results = [tf.reshape(tensor, _grid(hypes)) for tensor in decoded]
        else:
            features, objective = (
                run.modules["arch"].inference(hypes, image, train=False),
                run.modules["objective"],
            )
            if getattr(objective, "ANY_SIZE", False):
                results = list(final_outputs(objective.decoder(hypes, features, train=False)))
            else:
                results = list(any_size.decode(hypes, features))
        outputs = [tf.identity(tensor, name) for name, tensor in zip(OUTPUTS, results, strict=True)]
        try:
            restore(sess, run.checkpoint, variables_behind(outputs))
        except UserError as error:  # The run's own graph has just loaded it.
            raise ExportMismatch(f"{run.checkpoint}: does not hold FastBox's variables") from error
        graph_def = tf.graph_util.convert_variables_to_constants(sess, graph.as_graph_def(), list(OUTPUTS))

    ports = [
        Port(output.op.name, tuple(output.shape.as_list()), OUTPUTS[output.op.name]) for output in outputs
    ]
    conventions = {
        "preprocessing": PREPROCESSING | {"resize": describe_resizing(keep_shape)},
        "classes": ["background", *class_names(hypes)],
        "image_size": {"width": hypes["image_width"], "height": hypes["image_height"]},
        "keep_shape": keep_shape,
        "cell_size": hypes["region_size"],
        "stitching_iou": hypes["tau"],
        "stitching": describe_stitching(hypes),
    }
    return FrozenModel(graph_def, source, ports, samples, conventions)


def _load(path: PathLike, size: tuple[int, int] | None, trust_code: bool) -> LoadedRun:
    resized = {"image_width": size[0], "image_height": size[1]} if size else {}
    return load_run(path, changes={"arch": {"precision": "float32"}, **resized}, trust_code=trust_code)


def _grid(hypes: Hypes) -> list[int]:
    return [1, hypes["grid_height"], hypes["grid_width"], -1]


def _sample(run: LoadedRun, batch: int) -> Sample:
    """Drawn scenes, and what the run's own graph makes of each."""

    def checkpoint(images: np.ndarray) -> Outputs:
        results = [run.sess.run(final_outputs(run.inf_out), {run.image_pl: image}) for image in images]
        return {
            name: np.concatenate([result[index].reshape(_grid(run.hypes)) for result in results])
            for index, name in enumerate(OUTPUTS)
        }

    return Sample.record(checkpoint, drawn_batch({**run.hypes, "batch_size": batch})[0])

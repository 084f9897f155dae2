"""What shows whether a run learns, besides its scores: the validation loss, and pictures of the worst frames."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from KittiBox.evals.metric import IGNORED_TYPE, NEUTRAL_TYPES, Matches
from KittiBox.evals.results import as_objects, detected_objects, result_names
from KittiBox.inputs.samples import Samples
from KittiBox.settings import type_key
from KittiBox.utils.drawing import draw_review
from KittiBox.utils.stitching import Detections
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.hypes import Hypes
from tensorvision.images import read_rgb
from tensorvision.tf1 import new_graph, session_config, tf

LOSS_FRAMES = 50
WORST_FRAMES = 20


def validation_loss(
    hypes: Hypes,
    loss: Callable[..., dict[str, tf.Tensor]],
    decode: Callable[[np.ndarray], dict[str, Any]],
    frames: Sequence[AnnotatedImage],
) -> float:
    """The mean of an objective's ``loss``, without weight decay, over evenly spaced frames.

    ``decode`` gives the decoder's outputs for an image. The loss has a graph of its own, so the run's stays as it is.
    """
    chosen = frames[:: -(-len(frames) // LOSS_FRAMES)]
    samples, values, total = Samples(hypes, chosen), [], None
    with new_graph(), tf.Session(config=session_config()) as sess:
        for index in range(len(chosen)):
            image, *targets = samples.sample(index, mirrored=False)
            arrays = (decode(image), tuple(target[None] for target in targets))
            if total is None:
                inputs = tf.nest.map_structure(lambda array: tf.placeholder(array.dtype, array.shape), arrays)
                total = loss(hypes, *inputs)["total_loss"]
            values.append(sess.run(total, dict(zip(*map(tf.nest.flatten, (inputs, arrays)), strict=True))))
    return float(np.mean(values))


def worst_pictures(
    frames: Sequence[AnnotatedImage], detections: Sequence[Detections], class_names: Sequence[str]
) -> Iterator[tuple[str, np.ndarray]]:
    """The frames with the most misses and false detections, drawn with their labels and named by their rank."""
    names = [type_key(name) for name in class_names]
    uncounted = [IGNORED_TYPE, *(NEUTRAL_TYPES[name] for name in names if name in NEUTRAL_TYPES)]
    labels = [as_objects(frame.labels) for frame in frames]
    mistakes = [
        sum(Matches([truth], [detected_objects(found, class_names)], name).mistakes() for name in names)
        for truth, found in zip(labels, detections, strict=True)
    ]
    files = result_names([frame.path for frame in frames])
    for rank, index in enumerate(np.argsort(np.negative(mistakes), kind="stable")[:WORST_FRAMES], 1):
        boxes = (labels[index].boxes[np.isin(labels[index].types, types)] for types in (names, uncounted))
        picture = draw_review(read_rgb(frames[index].path), detections[index], *boxes)
        yield f"{rank:02}_{Path(files[index]).stem}.jpg", picture

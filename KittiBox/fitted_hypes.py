"""The settings that follow from a labelled set: its classes, the net's image size, the crop, and the steps.

An image's or an object's *side* is here the square root of its area, in pixels.
"""

from collections.abc import Sequence

import numpy as np

from KittiBox.inputs.resizing import SIDE_STEP, net_size
from KittiBox.settings import class_numbers, type_key
from tensorvision.annotations.labels import AnnotatedImage, Dataset, labels_of
from tensorvision.hypes import Hypes

# An object's side in the net's pixels: what its cells of 8 need, what is ample, and the most that the net takes in.
LEAST_OBJECT, AMPLE_OBJECT, LARGEST_OBJECT = 12, 32, 512
# An image's side in the net's pixels: the least, the most for ample objects, and the most for any.
LEAST_IMAGE, USUAL_IMAGE, LARGEST_IMAGE = 320, 800, 2048
LEAST_CROP, LARGEST_CROP, CROP_MARGIN = 256, 704, 1.25
BATCH_PIXELS, LEAST_BATCH, LARGEST_BATCH = 600_000, 2, 12
# A small set is passed over many times, a middling one for USUAL_STEPS, and a large one a few times.
MOST_PASSES, FEWEST_PASSES, FEWEST_STEPS, USUAL_STEPS = 14, 5, 1000, 3000
MIRRORED_PASSES = 10
EVALUATIONS = 6


def classes_of(dataset: Dataset) -> list[str]:
    """The set's classes that have an example, in its own order. Names that differ only in case are one class."""
    present = {type_key(label.name) for label in labels_of(dataset.images, ignored=False)}
    spellings = {type_key(name): name for name in reversed(dataset.class_names)}
    return [spellings[key] for key in dict.fromkeys(map(type_key, dataset.class_names)) if key in present]


def fitted_size(frames: Sequence[AnnotatedImage], classes: Sequence[str]) -> Hypes:
    """The smallest image size that shows each class's small objects well, in the shape of the median image."""
    sizes = np.array([frame.size for frame in frames], float)
    shares = [np.sqrt(each.prod(axis=1)) for each in _relative_sizes(frames, classes)]
    small, large = (
        min(np.quantile(each, 0.1) for each in shares),
        max(np.quantile(each, 0.9) for each in shares),
    )
    ample = min(
        AMPLE_OBJECT / small, LARGEST_OBJECT / large, np.median(np.sqrt(sizes.prod(axis=1))), USUAL_IMAGE
    )
    side = max(ample, min(LEAST_OBJECT / small, LARGEST_IMAGE), LEAST_IMAGE)
    square = {"image_width": side, "image_height": side, "keep_shape": True}
    width, height = net_size(square, (np.median(sizes[:, 0] / sizes[:, 1]), 1))
    return {"image_width": width, "image_height": height}


def fitted_batches(frames: Sequence[AnnotatedImage], hypes: Hypes) -> Hypes:
    """For hypes that have their classes and size: a crop that holds most objects whole, a batch, and the steps."""
    area = hypes["image_width"] * hypes["image_height"]
    objects = [np.quantile(each, 0.9, axis=0) for each in _relative_sizes(frames, hypes["classes"])]
    wanted = np.clip(CROP_MARGIN * area**0.5 * np.max(objects, axis=0), LEAST_CROP, LARGEST_CROP)
    images = np.quantile([net_size(hypes, frame.size or ()) for frame in frames], 0.75, axis=0)
    crop = np.ceil(np.minimum(wanted, images) / SIDE_STEP).astype(int) * SIDE_STEP
    batch = int(np.clip(round(BATCH_PIXELS / crop.prod()), LEAST_BATCH, LARGEST_BATCH))
    one_pass = _steps_per_pass(frames, hypes)
    steps = max(min(MOST_PASSES * one_pass, USUAL_STEPS), FEWEST_PASSES * one_pass, FEWEST_STEPS)
    return {
        "augment": {"crop": crop.tolist()},
        "batch_size": batch,
        "solver": {"max_steps": int(round(steps, -2))},
    }


def fitted_mirror(frames: Sequence[AnnotatedImage], hypes: Hypes) -> Hypes:
    """A classless mirror helps against overfitting. In a short run it only entrenches the net's first guesses."""
    least = max(MIRRORED_PASSES * _steps_per_pass(frames, hypes), FEWEST_STEPS)
    return {"augment": {"classless_mirror": hypes["solver"]["max_steps"] >= least}}


def fitted_logging(steps: int) -> Hypes:
    """Evaluations and checkpoints that are spread evenly over a run."""
    interval = max(-(-steps // EVALUATIONS), 100)
    return {"logging": {"eval_iter": interval, "save_iter": interval}}


def _steps_per_pass(frames: Sequence[AnnotatedImage], hypes: Hypes) -> float:
    return len(frames) * hypes["image_width"] * hypes["image_height"] / BATCH_PIXELS


def _relative_sizes(frames: Sequence[AnnotatedImage], classes: Sequence[str]) -> list[np.ndarray]:
    """For each class, its objects' widths and heights as shares of their images' sides."""
    numbers = class_numbers({"classes": classes})
    rows: dict[int, list[np.ndarray]] = {}
    for frame in frames:
        for label in labels_of([frame], ignored=False):
            if number := numbers.get(type_key(label.name)):
                size = np.subtract(label.box[2:], label.box[:2]) / np.prod(frame.size or ()) ** 0.5
                rows.setdefault(number, []).append(size)
    return list(map(np.array, rows.values()))

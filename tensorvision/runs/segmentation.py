"""Overlays, masks and scores for segmentation tasks such as KittiSeg. Images are RGB uint8.

Follows ``utils.py`` and ``analyze.py`` of TensorVision/TensorVision (MIT licence).
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, as_path
from tensorvision.images import read_rgb
from tensorvision.support.files import PathLike, read_json

Colour = tuple[int, ...]
ConfusionMatrix = dict[int, dict[int, int]]  # [true][predicted]
LabeledFiles = list[dict[str, Any]]


def _as_uint8(image: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(np.clip(image, 0, 255).astype(np.uint8)).convert("RGB"))


def _paste(image: np.ndarray, rgba: np.ndarray) -> np.ndarray:
    canvas, layer = Image.fromarray(_as_uint8(image)), Image.fromarray(rgba.astype(np.uint8))
    canvas.paste(layer, mask=layer)
    return np.array(canvas)


def fast_overlay(
    input_image: np.ndarray, segmentation: np.ndarray, color: Sequence[int] = (0, 255, 0, 127)
) -> np.ndarray:
    """The image with the RGBA ``color`` pasted where the height x width ``segmentation`` is 1."""
    return _paste(input_image, np.reshape(segmentation, (*input_image.shape[:2], 1)) * np.array(color))


def overlay_segmentation(
    input_image: np.ndarray, segmentation: np.ndarray, color_dict: Mapping[Any, Sequence[int]]
) -> np.ndarray:
    """The image with each class's RGBA colour pasted on it; ``'default'`` is for classes without one."""
    classes, indices = np.unique(segmentation, return_inverse=True)
    default = color_dict.get("default", (0, 0, 0, 0))
    palette = np.array([color_dict.get(number, default) for number in classes.tolist()])
    return _paste(input_image, palette[indices.reshape(input_image.shape[:2])])


def soft_overlay_segmentation(
    input_image: np.ndarray,
    seg_probability: np.ndarray,
    colormap: Callable[..., np.ndarray] | None = None,
    alpha: float = 0.4,
) -> np.ndarray:
    """The image blended with probabilities (height x width, 0 to 1) in a Matplotlib colour map, or ``bwr``."""
    import matplotlib

    colours = (colormap or matplotlib.colormaps["bwr"])(np.asarray(seg_probability, float), bytes=True)
    return np.rint(alpha * colours[..., :3] + (1 - alpha) * _as_uint8(input_image)).astype(np.uint8)


def get_color2class(hypes: Hypes) -> dict[Colour | str, int]:
    """The class number of each RGB triple, and of ``'default'``, in ``hypes['classes'][i]['colors']``."""
    classes: dict[Colour | str, int] = {}
    for number, entry in enumerate(hypes["classes"]):
        for text in entry["colors"]:
            colour = text if text == "default" else ImageColor.getrgb(text)
            if classes.setdefault(colour, number) != number:
                raise UserError(f"In the hypes, the colour {text} belongs to two classes.")
    return classes


def _colours(path: PathLike) -> tuple[list[Colour], np.ndarray]:
    """An image's distinct colours, and each pixel's index into them."""
    pixels = read_rgb(path)
    codes, indices = np.unique(pixels @ np.array([1 << 16, 1 << 8, 1]), return_inverse=True)
    return [tuple(code.to_bytes(3)) for code in codes.tolist()], indices.reshape(pixels.shape[:2])


def load_segmentation_mask(hypes: Hypes, gt_image_path: PathLike) -> np.ndarray:
    """A colour-coded image as height x width class numbers."""
    classes = get_color2class(hypes)
    colours, indices = _colours(gt_image_path)
    numbers = [classes.get(colour, classes.get("default")) for colour in colours]
    if None in numbers:
        unknown = bytes(colours[numbers.index(None)]).hex()
        raise UserError(f"{gt_image_path}: no class has the colour #{unknown}, and none is the default")
    return np.array(numbers)[indices]


def load_labeled_files_json(json_datafile_path: PathLike) -> LabeledFiles:
    """A JSON list of ``raw`` and ``mask`` paths, which are made absolute from the list's folder."""
    folder = Path(json_datafile_path).resolve().parent
    return [
        entry | {key: str((folder / as_path(entry[key])).resolve()) for key in ("raw", "mask")}
        for entry in read_json(json_datafile_path)
    ]


def get_color_distribution(labeled_dataset: LabeledFiles) -> dict[Colour, int]:
    """The number of pixels of each colour in the masks."""
    counts: Counter[Colour] = Counter()
    for entry in labeled_dataset:
        colours, indices = _colours(entry["mask"])
        counts.update(dict(zip(colours, np.bincount(indices.ravel()).tolist(), strict=True)))
    return dict(counts)


def get_class_distribution(hypes: Hypes, labeled_dataset: LabeledFiles) -> dict[int, int]:
    """The number of pixels of each class in the masks."""
    counts = np.zeros(len(hypes["classes"]), int)
    for entry in labeled_dataset:
        counts += np.bincount(load_segmentation_mask(hypes, entry["mask"]).ravel(), minlength=len(counts))
    return dict(enumerate(counts.tolist()))


def get_confusion_matrix(
    correct_seg: np.ndarray, segmentation: np.ndarray, elements: Iterable[int] | None = None
) -> ConfusionMatrix:
    """The pixel counts ``n[true][predicted]`` of the classes ``elements`` (default: all that occur)."""
    if np.shape(correct_seg) != np.shape(segmentation):
        raise ValueError(f"The maps differ in shape: {np.shape(correct_seg)} and {np.shape(segmentation)}.")
    classes = np.union1d(correct_seg, segmentation).tolist() if elements is None else list(elements)
    predictions = {true: np.asarray(segmentation)[np.asarray(correct_seg) == true] for true in classes}
    return {
        true: {other: int((row == other).sum()) for other in classes} for true, row in predictions.items()
    }


def merge_cms(cm1: ConfusionMatrix, cm2: ConfusionMatrix) -> ConfusionMatrix:
    """The sum of two confusion matrices."""
    classes = sorted(cm1.keys() | cm2.keys())
    return {i: {j: sum(cm.get(i, {}).get(j, 0) for cm in (cm1, cm2)) for j in classes} for i in classes}


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _true(n: ConfusionMatrix, number: int) -> int:
    return sum(n[number].values())


def _predicted(n: ConfusionMatrix, number: int) -> int:
    return sum(row[number] for row in n.values())


def _ious(n: ConfusionMatrix) -> dict[int, float]:
    unions = {i: _true(n, i) + _predicted(n, i) - n[i][i] for i in n}
    return {i: n[i][i] / union for i, union in unions.items() if union}


def get_accuracy(n: ConfusionMatrix) -> float:
    """The share of pixels that are right."""
    return _ratio(sum(n[i][i] for i in n), sum(_true(n, i) for i in n))


def get_mean_accuracy(n: ConfusionMatrix) -> float:
    """The mean recall of the classes that occur."""
    recalls = [n[i][i] / _true(n, i) for i in n if _true(n, i)]
    return _ratio(sum(recalls), len(recalls))


def get_mean_iou(n: ConfusionMatrix) -> float:
    """The mean intersection over union of the classes that occur or are predicted."""
    ious = _ious(n)
    return _ratio(sum(ious.values()), len(ious))


def get_frequency_weighted_iou(n: ConfusionMatrix) -> float:
    """The classes' intersections over union, weighted by their true pixels."""
    return _ratio(sum(_true(n, i) * iou for i, iou in _ious(n).items()), sum(_true(n, i) for i in n))


def get_precision(n: ConfusionMatrix) -> float:
    """The precision of class 1."""
    return _ratio(n[1][1], _predicted(n, 1))


def get_recall(n: ConfusionMatrix) -> float:
    """The recall of class 1."""
    return _ratio(n[1][1], _true(n, 1))


def get_f_score(n: ConfusionMatrix, beta: float = 1) -> float:
    """The F score of class 1, in which recall weighs ``beta`` times as much as precision."""
    return _ratio((1 + beta**2) * n[1][1], beta**2 * _true(n, 1) + _predicted(n, 1))

"""Small sets of samples and pictures for the tests of face preparation and training."""

from pathlib import Path

import numpy as np

from prepare_data import layout
from prepare_data.records import write_records
from prepare_data.samples import sample_dtype
from tensorvision.annotations.labels import AnnotatedImage, Label
from train_models.nets.architectures import ARCHITECTURES


def random_samples(side, labels, seed=0):
    """Faces are brighter than the rest, so that there is something to learn."""
    rng = np.random.default_rng(seed)
    samples = np.zeros(len(labels), sample_dtype(side))
    samples["label"] = labels
    samples["pixels"] = (
        rng.integers(0, 128, samples["pixels"].shape) + 127 * (samples["label"] == 1)[:, None, None, None]
    )
    samples["roi"] = rng.uniform(-0.3, 0.3, (len(labels), 4)) * (np.abs(samples["label"]) == 1)[:, None]
    samples["landmark"] = rng.uniform(0, 1, (len(labels), 10)) * (samples["label"] == -2)[:, None]
    for field in ("roi", "landmark"):
        samples[field] += 0.0  # No negative zeros, as tests compare bytes.
    return samples


def write_random_records(folder, net, count=60, labels=(1, -1, 0, 0, 0, -2)):
    samples = random_samples(ARCHITECTURES[net].side, np.resize(labels, count))
    for name, held in layout.record_names(net).items():
        if (chosen := np.isin(samples["label"], held)).any():
            write_records(folder / name, [samples[chosen]])
    lines = (f"{row}.jpg {label}\n" for row, label in enumerate(samples["label"]))
    (folder / layout.list_name(net)).write_text("".join(lines))
    return folder


def annotated(*boxes, **fields):
    return AnnotatedImage(Path("a.png"), "a", [Label(box, "a", **fields) for box in boxes])


def ruler():
    """A picture whose blue is x and whose green is y, so that a crop tells where it was cut."""
    y, x = np.mgrid[:256, :256].astype(np.uint8)
    return np.dstack([x, y, np.zeros_like(x)])


def position_at(crop, fractions):
    """The x and y of `ruler` at fractions of a crop's width and height, by a plane fitted to its pixels."""
    rows, columns = (np.mgrid[: len(crop), : len(crop)].reshape(2, -1) + 0.5) / len(crop)
    basis = np.column_stack([columns, rows, np.ones(len(rows))])
    plane = np.linalg.lstsq(basis, crop[..., :2].reshape(-1, 2).astype(float))[0]
    return np.column_stack([np.reshape(fractions, (-1, 2)), np.ones(np.size(fractions) // 2)]) @ plane

"""A run's reports: the log lines, TensorBoard's events and the evaluation's pictures."""

import io
import itertools
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from tensorvision.hypes import Hypes, lookup
from tensorvision.images import WRITABLE_SUFFIXES, write_rgb
from tensorvision.runs.environment import cfg
from tensorvision.runs.smoothing import ExpoSmoother, MedianSmoother
from tensorvision.schedule import Schedule
from tensorvision.tf1 import tf
from tensorvision.training.event_writer import flush_events, write_scalars
from tensorvision.training.validation import Figures

Pictures = Sequence[tuple[str, np.ndarray]]

logger = logging.getLogger(__name__)


def print_eval_dict(eval_dict: Iterable[tuple[str, float]], prefix: str = "") -> None:
    """Log an evaluation's (name, number) pairs, one to a line."""
    for name, value in eval_dict:
        logger.info("    %s %s : % 0.04f", name, prefix, value)


def print_in_one_line(names: Iterable[str], values: Iterable[float], prefix: str = "") -> None:
    """Log ``name: value`` for each, to two decimals."""
    pairs = zip(names, values, strict=True)
    logger.info("%8s %s", prefix, ", ".join(f"{name}: {value:.2f}" for name, value in pairs))


def _pixels(image: np.ndarray) -> np.ndarray:
    return np.clip(image, 0, 255).astype(np.uint8)


def save_pictures(folder: Path, pictures: Iterable[tuple[str, np.ndarray]], prefix: str = "") -> None:
    """Save an ``eval`` plug-in's (file name, RGB or grey image from 0 to 255) pairs, pixels as they are."""
    for name, image in pictures:
        suffix = "" if Path(name).suffix.lower() in WRITABLE_SUFFIXES else ".png"
        write_rgb(folder / f"{prefix}{Path(name).name}{suffix}", _pixels(image))


def save_pictures_of_step(hypes: Hypes, pictures: Iterable[tuple[str, np.ndarray]], step: int) -> None:
    """Save them all into ``<image_dir>/<step>_images/``."""
    save_pictures(_image_dir(hypes) / f"{step}_images", pictures)


def write_first_picture(
    pictures: Iterable[tuple[str, np.ndarray]], writer: tf.summary.FileWriter, step: int
) -> None:
    """Write an image summary of the first (name, image), if there is one."""
    for name, image in itertools.islice(pictures, 1):
        Image.fromarray(_pixels(image)).save(png := io.BytesIO(), "PNG", compress_level=1)
        picture = tf.Summary.Image(
            height=len(image), width=len(image[0]), encoded_image_string=png.getvalue()
        )
        writer.add_summary(tf.Summary(value=[{"tag": f"{name}/image/0", "image": picture}]), step)
    flush_events(writer)


def _image_dir(hypes: Hypes) -> Path:
    return Path(lookup(hypes, "dirs.image_dir") or Path(hypes["dirs"]["output_dir"], "images"))


class Reporter:
    """Keeps the smoothed figures, and writes each value once for its tag and step."""

    def __init__(self, hypes: Hypes, writer: tf.summary.FileWriter) -> None:
        self._hypes, self._writer, self._schedule = hypes, writer, Schedule.of(hypes)
        self._batch_smoother, self._evaluation_smoother = ExpoSmoother(0.95), MedianSmoother(20)
        self._smooths = lookup(hypes, "logging.smooth", True)
        self._pictures: Pictures = []
        self._seconds, self._steps = 0.0, 0

    def count_step(self, seconds: float) -> None:
        """Note the time of one update."""
        self._seconds += seconds
        self._steps += 1

    def status(self, step: int, loss: float, rate: float) -> None:
        """Log the status line, with the mean time of the updates since the last."""
        batch = lookup(self._hypes, "solver.batch_size") or lookup(self._hypes, "batch_size", 1)
        logger.info(
            cfg.status_line(step, self._schedule.max_steps, loss, rate, self._seconds / self._steps, batch)
        )
        self._seconds, self._steps = 0.0, 0

    def batch_figures(self, figures: Figures, log: bool) -> dict[str, Figures]:
        """The objective's figures of one batch, raw and, with ``logging.smooth``, smoothed. It updates the smoother."""
        kinds = {"raw": figures}
        if self._smooths:
            kinds["smooth"] = _smoothed(self._batch_smoother, figures)
        for kind, pairs in kinds.items() if log and figures else ():
            print_in_one_line((name for name, _ in pairs), (value for _, value in pairs), f"({kind})")
        return kinds

    def write(
        self, step: int, loss: float, rate: float, figures: dict[str, Figures], summaries: bytes | None
    ) -> None:
        """Write a step's scalars, and the graph's own summaries if there are any."""
        if summaries is not None:
            self._writer.add_summary(summaries, step)
        write_scalars(self._writer, "training", [("total_loss", loss), ("learning_rate", rate)], step)
        for kind, pairs in figures.items():
            write_scalars(self._writer, f"Eval/{kind}", pairs, step)
        flush_events(self._writer)

    def evaluation(self, step: int, figures: Figures, pictures: Pictures | None) -> None:
        """Log and write the ``eval`` plug-in's results, and its first picture."""
        kinds = [("raw", "(raw)   ", figures)]
        if self._smooths:
            kinds.append(("smoothed", "(smooth)", _smoothed(self._evaluation_smoother, figures)))
        for kind, mark, pairs in kinds:
            logger.info("%s results after step %d:", kind.capitalize(), step)
            print_eval_dict(pairs, prefix=mark)
            write_scalars(self._writer, f"Evaluation/{kind}", pairs, step)
        self._pictures = pictures or []
        first = [self._pictures[0]] if self._pictures else []
        count = max(step - 1, 0) // self._schedule.eval_iter
        save_pictures(_image_dir(self._hypes), first, prefix=f"{count % 10}_")
        write_first_picture(first, self._writer, step)

    def save_latest_pictures(self, step: int) -> None:
        """Save all pictures of the latest evaluation, if there has been one."""
        save_pictures_of_step(self._hypes, self._pictures, step)


def _smoothed(smoother: ExpoSmoother | MedianSmoother, figures: Figures) -> Figures:
    smoothed = smoother.update_weights([value for _, value in figures])
    return [(name, value) for (name, _), value in zip(figures, smoothed, strict=True)]

"""A run's curves: read from its event files, and drawn on one sheet."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from tensorvision.support.files import PathLike
from tensorvision.support.plots import figure_file

Curve = dict[int, float]  # Values by their steps.

MOST_MARKERS = 40


def read_curves(run: Path) -> dict[str, Curve]:
    """Each scalar's values by its tag. What a killed run wrote after its last checkpoint gives way to the rerun."""
    curves: dict[str, Curve] = defaultdict(dict)
    for file in sorted(run.glob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(file)).Load():
            if event.session_log.status == event.session_log.START:
                for tag, curve in curves.items():
                    curves[tag] = {step: value for step, value in curve.items() if step < event.step}
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    curves[value.tag][event.step] = value.simple_value
    return {tag: curve for tag, curve in curves.items() if curve}


def draw_curves(path: PathLike, training: Mapping[str, Curve], validation: Mapping[str, Curve]) -> None:
    """A panel for each figure of training, above one for the validation scores, whose first has its peak marked."""
    with figure_file(path, (11, 6.5)) as figure:
        grid = figure.add_gridspec(2, max(len(training), 1), height_ratios=(2, 3))
        scores = figure.add_subplot(grid[1, :], title="Validation", ylim=(0, 1))
        for column, (name, curve) in enumerate(training.items()):
            axes = figure.add_subplot(grid[0, column], title=name)
            axes.plot(list(curve), list(curve.values()), ".-" if len(curve) <= MOST_MARKERS else "-", lw=1)
            axes.set_ylim(bottom=min(0, *curve.values()))
        for number, (name, curve) in enumerate(validation.items()):
            scores.plot(list(curve), list(curve.values()), "o-", label=name, clip_on=False)
            if number == 0:
                best = max(reversed(curve), key=curve.__getitem__)
                peak = f"highest: {curve[best]:.3f} at step {best:,}"
                scores.plot(best, curve[best], "k*", markersize=13, label=peak, clip_on=False, zorder=3)
        if validation:
            scores.legend()
        last = max(map(max, [*training.values(), *validation.values()]), default=0)
        for axes in figure.axes:
            axes.set(xlabel="Step", xlim=(0, 1.03 * max(last, 1)))
            axes.locator_params("x", integer=True, nbins="auto")
            axes.grid(alpha=0.3)

"""Curves such as precision against recall, as picture files."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, atomic_path

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")


def check_plot_path(path: PathLike) -> None:
    """Refuse a name that `plot_curves` could not write, before any long work."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise UserError(f"{path}: a plot's name must end in one of {', '.join(_SUFFIXES)}")


def plot_curves(
    path: PathLike,
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]],
    title: str,
    x_label: str = "Recall",
    y_label: str = "Precision",
    x_limit: float | None = 1.0,
) -> None:
    """Draw each named `(x, y)` curve, with y from 0 to 1."""
    check_plot_path(path)
    import matplotlib
    from matplotlib.figure import Figure

    # Names come from users, and a dollar sign in one is not mathematics.
    with matplotlib.rc_context({"text.parse_math": False}), atomic_path(path) as partial:
        figure = Figure(figsize=(6, 4.5), layout="constrained")
        axes = figure.subplots()
        lines = [axes.plot(x, y)[0] for x, y in curves.values()]
        axes.set(title=title, xlabel=x_label, ylabel=y_label, xlim=(0, x_limit), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
        axes.legend(lines, list(curves))
        encoded = io.BytesIO()  # Pillow's own writing takes no notice when the disk fills up.
        figure.savefig(encoded, format=Path(path).suffix[1:].lower(), dpi=120)
        partial.write_bytes(encoded.getbuffer())

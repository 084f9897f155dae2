"""Plots as picture files, and curves such as precision against recall."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, atomic_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")


def check_plot_path(path: PathLike) -> None:
    """Refuse a name that `plot_curves` could not write, before any long work."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise UserError(f"{path}: a plot's name must end in one of {', '.join(_SUFFIXES)}")


def fonts_for(text: str) -> tuple[list[str], set[str]]:
    """The installed font families that a text needs, and those of its letters that none has."""
    from matplotlib import font_manager

    families, lacking, usual = [], set(text), "DejaVu Sans"  # It comes with matplotlib.
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: entry.name != usual):
        # The Last Resort font has a placeholder for every letter.
        if (entry.style, entry.weight) != ("normal", 400) or "lastresort" in entry.name.lower().replace(
            " ", ""
        ):
            continue
        with contextlib.suppress(OSError, RuntimeError):  # A font may be gone since matplotlib listed it.
            font = font_manager.get_font(entry.fname)
            if own := {letter for letter in lacking if font.get_char_index(ord(letter))}:
                families.append(entry.name)
                lacking -= own
        if not lacking:
            break
    return list(dict.fromkeys([usual, *families])), lacking


@contextlib.contextmanager
def figure_file(path: PathLike, inches: tuple[float, float], text: str = "") -> Iterator[Figure]:
    """A figure that is saved when the block ends. Its fonts are chosen for `text`, the users' words in it."""
    check_plot_path(path)
    import matplotlib
    from matplotlib.figure import Figure

    # Names come from users, and a dollar sign in one is not mathematics.
    style: dict[Any, Any] = {
        "text.parse_math": False,
        "text.usetex": False,
        "font.family": fonts_for(text)[0],
    }
    with matplotlib.rc_context(style), warnings.catch_warnings(), atomic_path(path) as partial:
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=inches, layout="constrained")
        yield figure
        encoded = io.BytesIO()  # Pillow's own writing takes no notice when the disk fills up.
        suffix = Path(path).suffix[1:].lower()
        options: dict[str, Any] = {"pil_kwargs": {"quality": 90, "subsampling": 0}} if suffix == "jpg" else {}
        figure.savefig(encoded, format=suffix, dpi=120, **options)
        partial.write_bytes(encoded.getbuffer())


def plot_curves(
    path: PathLike,
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]],
    title: str,
    x_label: str = "Recall",
    y_label: str = "Precision",
    x_limit: float | None = 1.0,
) -> None:
    """Draw each named `(x, y)` curve, with y from 0 to 1."""
    with figure_file(path, (6, 4.5), "".join(curves)) as figure:
        axes = figure.subplots()
        lines = [axes.plot(x, y)[0] for x, y in curves.values()]
        axes.set(title=title, xlabel=x_label, ylabel=y_label, xlim=(0, x_limit), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
        axes.legend(lines, list(curves))

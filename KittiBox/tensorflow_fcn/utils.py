"""A picture of a class map. Follows ``utils.py`` of MarvinTeichmann/tensorflow-fcn (MIT licence)."""

import numpy as np


def color_image(image: np.ndarray, num_classes: int = 20) -> np.ndarray:
    """A map of class numbers as RGBA from 0 to 1, in Matplotlib's ``Set1``."""
    from matplotlib import colormaps

    return colormaps["Set1"](np.asarray(image) / num_classes)

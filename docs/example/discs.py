"""The example's data: noisy pictures of a reddish disc. The hypes' ``path`` makes this module importable."""

import numpy as np

SIDE = 24


def draw(generator):
    """An RGB picture from 0 to 255, and the mask of its disc."""
    y, x = np.mgrid[:SIDE, :SIDE] - generator.integers(6, SIDE - 6, (2, 1, 1))
    mask = x**2 + y**2 < 30
    return generator.uniform(0, 160, (SIDE, SIDE, 3)) + mask[..., None] * [90, 0, 0], mask

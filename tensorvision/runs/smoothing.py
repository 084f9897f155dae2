"""Running averages of lists of logged figures."""

from collections import deque
from collections.abc import Sequence

import numpy as np


class ExpoSmoother:
    """An exponential average, which starts from the first values."""

    def __init__(self, decay: float = 0.9) -> None:
        self.decay = decay
        self._average: np.ndarray | None = None

    def update_weights(self, l: Sequence[float]) -> list[float]:  # noqa: E741 (the original's name)
        """Take in the next values, and give the smoothed ones."""
        values = np.array(l, float)
        self._average = (
            values if self._average is None else self.decay * self._average + (1 - self.decay) * values
        )
        return self.get_weights()

    def get_weights(self) -> list[float]:
        """The smoothed values."""
        return [] if self._average is None else self._average.tolist()


class MedianSmoother:
    """The median of the last ``num_entries`` values."""

    def __init__(self, num_entries: int = 50) -> None:
        self._window: deque[list[float]] = deque(maxlen=num_entries)

    def update_weights(self, l: Sequence[float]) -> list[float]:  # noqa: E741 (the original's name)
        """Take in the next values, and give the smoothed ones."""
        self._window.append(list(l))
        return self.get_weights()

    def get_weights(self) -> list[float]:
        """The smoothed values."""
        return np.median(self._window, axis=0).tolist() if self._window else []

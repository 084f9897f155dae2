"""A net with its weights, in memory. TensorFlow is not needed."""

import hashlib
from dataclasses import dataclass

import numpy as np

from train_models.nets.architectures import Architecture

STEP_COUNTER = "Variable"


@dataclass(frozen=True, eq=False)
class NetWeights:
    """A net's architecture, and a value for each of its `variable_shapes()`."""

    architecture: Architecture
    variables: dict[str, np.ndarray]

    @property
    def has_landmarks(self) -> bool:
        """Biases start at zero, and stay there in a landmark head that never saw a landmark sample."""
        return bool(np.any(self.variables.get(f"{self.architecture.heads[2]}/biases", 0)))

    def digest(self) -> str:
        """A SHA-256 of the generation and the values, whichever files they came from."""
        values = b"".join(value.tobytes() for _, value in sorted(self.variables.items()))
        return hashlib.sha256(self.architecture.stored_form().encode() + values).hexdigest()

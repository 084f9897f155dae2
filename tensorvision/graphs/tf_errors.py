"""Reading TensorFlow's errors. It tells their causes only in words, so all that depends on its wording is here."""

import contextlib
import re
from collections.abc import Iterator

from tensorvision.errors import UserError
from tensorvision.tf1 import tf

_NON_FINITE = re.compile(r"(Nan|Infinity) in (summary )?histogram|= -\d+ is not in \[", re.IGNORECASE)
_PEER_ERRORS = (tf.errors.UnavailableError, tf.errors.DeadlineExceededError, tf.errors.AbortedError)


def met_non_finite(error: BaseException) -> bool:
    """Whether an op failed on a NaN or an infinity before it reached the loss: in a histogram, or as an index."""
    return isinstance(error, tf.errors.InvalidArgumentError) and bool(_NON_FINITE.search(error.message))


def lost_a_peer(error: tf.errors.OpError) -> bool:
    """Whether a step failed in its exchange with another worker."""
    return isinstance(error, _PEER_ERRORS) or "collective" in error.message.lower()


def op_cause(error: Exception) -> str:
    """Why an op failed, without the stack traces around it."""
    before_node, _, _ = getattr(error, "message", str(error)).partition("[[{{node")
    return str(before_node.strip().rpartition("\n")[2])


def python_cause(error: tf.errors.OpError) -> str:
    """Of a Python op's failure, the line that names the Python error."""
    lines = error.message.strip().splitlines()
    return str(next((line for line in lines if "Error: " in line), lines[0]))


@contextlib.contextmanager
def writing(path: object) -> Iterator[None]:
    """Turn TensorFlow's failure to write `path`, as on a full disk, into one line."""
    try:
        yield
    except (tf.errors.OpError, RuntimeError) as error:  # The event writer raises the second.
        cause = getattr(error, "message", str(error)).split("\n\t")[0].rpartition(";")[2].strip()
        raise UserError(f"{path}: could not be written: {cause}") from error

"""The cascade's default settings and their limits. Nothing heavy is imported, so that refusals are quick."""

import math
import numbers
from collections.abc import Sequence

from tensorvision.errors import UserError

NETS = ("PNet", "RNet", "ONet")

MIN_FACE_SIZE = 20
SCALE_FACTOR = 0.79
CROP_SIZE = 112

SMALLEST_MIN_FACE_SIZE = 5
LARGEST_SCALE_FACTOR = 0.99
LARGEST_STRETCH = 100
LARGEST_CROP_SIZE = 4096


def nets_up_to(last_net: str) -> tuple[str, ...]:
    if last_net not in NETS:
        raise UserError(f"the last net must be one of {', '.join(NETS)}, not {last_net!r}")
    return NETS[: NETS.index(last_net) + 1]


def check_settings(
    min_face_size: float,
    scale_factor: float,
    thresholds: Sequence[float] | None,
    depth: int,
    padding: float = 0.0,
    threads: int | None = None,
) -> None:
    """Refuse settings that mean nothing, or whose pyramid would be endless, for a cascade of `depth` nets."""
    if not SMALLEST_MIN_FACE_SIZE <= min_face_size < math.inf:
        raise UserError(
            f"the minimum face size must be {SMALLEST_MIN_FACE_SIZE} pixels or more, not {min_face_size}"
        )
    if not 0 < scale_factor <= LARGEST_SCALE_FACTOR:
        raise UserError(
            f"the scale factor must be above 0 and at most {LARGEST_SCALE_FACTOR}, not {scale_factor}"
        )
    if not 0 <= padding <= 1:
        raise UserError(f"the padding is a share of the image's shorter side, from 0 to 1, not {padding}")
    if threads is not None and not (isinstance(threads, numbers.Integral) and threads >= 1):
        raise UserError(f"threads must be a whole number of 1 or more, not {threads!r}")
    if thresholds is not None and (len(thresholds) < depth or not all(0 <= each <= 1 for each in thresholds)):
        raise UserError(f"expected {depth} thresholds from 0 to 1, one for each net, not {list(thresholds)}")


def point_names(count: int) -> list[str]:
    """What reports and labels call the landmarks. Five are a face's."""
    face = ["left_eye", "right_eye", "nose", "left_mouth", "right_mouth"]
    return face if count == len(face) else [f"point_{number}" for number in range(1, count + 1)]

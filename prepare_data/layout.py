"""Where the original keeps each prepared file, relative to the work folder."""

from pathlib import Path

from prepare_data.samples import BACKGROUND, FACE, KINDS, LANDMARK
from train_models.nets.architectures import ARCHITECTURES

# Without these there is nothing to learn. Parts and landmarks are optional.
REQUIRED_LABELS = (FACE, BACKGROUND)


def crop_lists(net: str) -> dict[int, Path]:
    side = ARCHITECTURES[net].side
    return {
        label: Path(f"{side}", f"{kind}_{side}.txt") for kind, label in KINDS.items() if label != LANDMARK
    }


def random_background_list(net: str) -> Path:
    """The port's own: it stands in for a mined background list that is empty."""
    side = ARCHITECTURES[net].side
    return Path(f"{side}", f"random_neg_{side}.txt")


def landmark_list(net: str) -> Path:
    side = ARCHITECTURES[net].side
    return Path(f"{side}", f"landmark_{side}_aug.txt")


def records_folder(net: str) -> Path:
    return Path("imglists", net)


def list_name(net: str) -> str:
    return f"train_{net}_landmark.txt"


def record_names(net: str) -> dict[str, tuple[int, ...]]:
    """Each record file's name, and the labels that it holds."""
    if net == "PNet":
        return {"train_PNet_landmark.tfrecord_shuffle": tuple(KINDS.values())}
    return {f"{kind}_landmark.tfrecord_shuffle": (label,) for kind, label in KINDS.items()}

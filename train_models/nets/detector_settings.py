"""`detector.json` in a model folder: which of its weights make the detector, and how. TensorFlow is not needed."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from tensorvision.support.files import read_versioned_json, write_json

FORMAT_VERSION = 1
FILE_NAME = "detector.json"
THRESHOLDS = (0.6, 0.7, 0.7)


def trained_checkpoints(folder: Path, net: str) -> list[str]:
    return sorted(index.stem for index in (folder / f"{net}_landmark").glob("[!.]*.index"))


@dataclass(frozen=True)
class DetectorSettings:
    """What training chose on the validation images.

    Attributes:
        thresholds: The scores that a face must exceed at PNet, RNet and ONet.
        weights: For each net, the folder of its checkpoint, within the model folder.
        chosen_among: For each net, the checkpoints in `<Net>_landmark/` at the time. A net that has been trained
            further since then is taken as it is now, at the usual thresholds.
        stretch: Images are made this many times as wide, for their height, so that the objects in them are square.
    """

    thresholds: tuple[float, ...] = THRESHOLDS
    weights: dict[str, str] = field(default_factory=dict)
    chosen_among: dict[str, list[str]] = field(default_factory=dict)
    stretch: float = 1.0

    @classmethod
    def read(cls, folder: Path) -> DetectorSettings:
        if not (folder / FILE_NAME).is_file():
            return cls()
        stored = read_versioned_json(folder / FILE_NAME, FORMAT_VERSION)
        among = stored.get("chosen_among", {})
        outdated = {net for net in among if not set(trained_checkpoints(folder, net)) <= set(among[net])}
        return cls(
            THRESHOLDS if outdated else tuple(stored.get("thresholds", THRESHOLDS)),
            {net: place for net, place in stored.get("weights", {}).items() if net not in outdated},
            {net: names for net, names in among.items() if net not in outdated},
            stored.get("stretch", 1.0),
        )

    def write(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, {"format_version": FORMAT_VERSION, **asdict(self)})

"""`detector.json` in a model folder: the settings that belong with its weights. TensorFlow is not needed."""

from dataclasses import asdict, dataclass
from pathlib import Path

from tensorvision.support.files import read_versioned_json, write_json

FORMAT_VERSION = 1
FILE_NAME = "detector.json"
THRESHOLDS = (0.6, 0.7, 0.7)


@dataclass(frozen=True)
class DetectorSettings:
    """`thresholds` are the scores that a face must exceed at PNet, RNet and ONet."""

    thresholds: tuple[float, ...] = THRESHOLDS

    @classmethod
    def read(cls, folder: Path) -> "DetectorSettings":
        if not (folder / FILE_NAME).is_file():
            return cls()
        return cls(tuple(read_versioned_json(folder / FILE_NAME, FORMAT_VERSION)["thresholds"]))

    def write(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, {"format_version": FORMAT_VERSION, **asdict(self)})

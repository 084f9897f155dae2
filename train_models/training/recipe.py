"""`training.json`, beside a net's checkpoints: all that its weights follow from, but for the number of steps."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from tensorvision.support.files import PathLike, file_digest, fingerprint, read_versioned_json, write_json
from train_models.MTCNN_config import config
from train_models.training.training_set import record_paths
from train_models.weights import load_weights

FORMAT_VERSION = 1
FILE_NAME = "training.json"


@dataclass(frozen=True)
class Recipe:
    """`records` and `init` are digests of the samples and of the starting weights."""

    records: str
    seed: int
    base_lr: float
    color_distort: bool
    init: str | None
    config: dict[str, Any]

    @classmethod
    def of(
        cls, net: str, records: Path, seed: int, base_lr: float, color_distort: bool, init: PathLike | None
    ) -> "Recipe":
        samples = fingerprint(*map(file_digest, record_paths(records, net)))
        start = None if init is None else load_weights(init, net).digest()
        return cls(
            samples, seed, base_lr, color_distort, start, {**config, "LR_EPOCH": list(config.LR_EPOCH)}
        )

    @classmethod
    def read(cls, folder: Path) -> "Recipe | None":
        if not (folder / FILE_NAME).is_file():
            return None
        content = read_versioned_json(folder / FILE_NAME, FORMAT_VERSION)
        return cls(*(content[field.name] for field in fields(cls)))

    def write(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, {"format_version": FORMAT_VERSION, **asdict(self)})

    def changes_from(self, earlier: "Recipe") -> list[str]:
        return [name for name, value in asdict(self).items() if value != getattr(earlier, name)]

"""`training.json`, beside a net's checkpoints: all that its weights follow from, but for the number of steps."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from tensorvision.support.files import read_versioned_json, write_json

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
    more: dict[str, Any] = field(default_factory=dict)  # Settings that the original lacks.

    @classmethod
    def read(cls, folder: Path) -> "Recipe | None":
        if not (folder / FILE_NAME).is_file():
            return None
        content = read_versioned_json(folder / FILE_NAME, FORMAT_VERSION)
        return cls(**{each.name: content[each.name] for each in fields(cls) if each.name in content})

    def write(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, {"format_version": FORMAT_VERSION, **asdict(self)})

    def changes_from(self, earlier: "Recipe") -> list[str]:
        now, then = ({**asdict(each), "more": None, **each.more} for each in (self, earlier))
        return [name for name in now | then if now.get(name) != then.get(name)]

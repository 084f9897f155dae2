"""What a model folder stores about its training: the user's settings, each net's recipe, and where its weights are."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from tensorvision.graphs.checkpoints import list_checkpoints
from tensorvision.support.files import read_json, read_versioned_json, write_json
from tensorvision.training.validation import BEST_DIR

SETTINGS_FILE, SETTINGS_VERSION = "settings.json", 2
RECIPE_FILE, RECIPE_VERSION = "training.json", 1
START_DIR = "start"  # In a net's folder: the weights that it is fine-tuned from, or that stand in for it.
NO_INIT = "none"


def net_folder(model_dir: Path, net: str) -> Path:
    return model_dir / f"{net}_landmark"


def trained_weights(folder: Path, is_validated: bool) -> Path:
    """The folder of a net's best checkpoint, or without validation of its latest."""
    return folder / BEST_DIR if is_validated and list_checkpoints(folder / BEST_DIR) else folder


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the user has asked of one net. None leaves the choice to the defaults."""

    epochs: int | None = None
    steps: int | None = None
    lr: float | None = None
    seed: int | None = None
    init: str | None = None
    color_distort: bool | None = None
    val: str | None = None
    width: float | None = None
    mirror: list[list[int]] | None = None
    stretch: float | None = None
    online: bool | None = None  # Settled when the run begins.
    holds_out_a_tenth: bool | None = None  # A fine-tune from version 1 keeps its validation images.

    @property
    def start(self) -> str | None:
        """The weights to start from, if any."""
        return None if self.init == NO_INIT else self.init

    def over(self, earlier: Settings) -> Settings:
        """These settings, and of the earlier ones those that they neither replace nor conflict with."""
        if self.epochs or self.steps:
            earlier = replace(earlier, epochs=None, steps=None, online=None)
        if self.start:
            earlier = replace(earlier, width=None)
        return replace(earlier, **{name: value for name, value in asdict(self).items() if value is not None})


def read_settings(model_dir: Path) -> dict[str, Settings]:
    if not (path := model_dir / SETTINGS_FILE).is_file():
        return {}
    if isinstance(content := read_json(path), dict) and content.get("format_version") == 1:
        return {net: _from_version_1(**each) for net, each in content["nets"].items()}
    return {
        net: Settings(**each) for net, each in read_versioned_json(path, SETTINGS_VERSION)["nets"].items()
    }


def _from_version_1(fresh: bool | None = None, **others: Any) -> Settings:
    """It could hold epochs for online samples too, which cut the schedule short or stretched it."""
    settings = Settings(online=fresh, **others)
    epochs = None if fresh else settings.epochs
    return replace(settings, epochs=epochs, holds_out_a_tenth=True if settings.start else None)


def write_settings(model_dir: Path, settings: Mapping[str, Settings]) -> None:
    nets = {net: asdict(each) for net, each in settings.items()}
    write_json(model_dir / SETTINGS_FILE, {"format_version": SETTINGS_VERSION, "nets": nets})


@dataclass(frozen=True)
class Recipe:
    """All that a net's weights follow from, but for its epochs.

    `records` and `init` are digests of the samples and of the starting weights. `more` has the settings that the
    original lacks: `mirror`, `width`, and for online samples `steps`.
    """

    records: str
    seed: int
    base_lr: float
    color_distort: bool
    init: str | None
    config: dict[str, Any]
    more: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Recipe | None:
        if not (folder / RECIPE_FILE).is_file():
            return None
        content = read_versioned_json(folder / RECIPE_FILE, RECIPE_VERSION)
        return cls(**{each.name: content[each.name] for each in fields(cls) if each.name in content})

    def write(self, folder: Path) -> None:
        write_json(folder / RECIPE_FILE, {"format_version": RECIPE_VERSION, **asdict(self)})

    @property
    def online(self) -> bool:
        return "steps" in self.more

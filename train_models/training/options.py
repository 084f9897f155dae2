"""The settings of a training command, and `settings.json`, in which a model folder remembers those that were given."""

from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from tensorvision.support.files import read_versioned_json, write_json
from train_models.nets.defaults import LOG_DIR, MODEL_DIR
from train_models.nets.detector_settings import trained_checkpoints
from train_models.training.recipe import Recipe

FORMAT_VERSION = 1
FILE_NAME = "settings.json"
NOTHING = "none"


@dataclass(frozen=True)
class NetSettings:
    """What the user has asked of one net. None leaves the choice to the defaults."""

    epochs: int | None = None
    lr: float | None = None
    seed: int | None = None
    init: str | None = None
    color_distort: bool | None = None
    steps: int | None = None
    val: str | None = None
    width: float | None = None
    mirror: list[list[int]] | None = None
    stretch: float | None = None
    fresh: bool | None = None  # Whether the run has fresh samples. It is settled when the run begins.

    def over(self, earlier: "NetSettings") -> "NetSettings":
        return replace(earlier, **{name: value for name, value in asdict(self).items() if value is not None})

    @property
    def start(self) -> str | None:
        """The weights to start from, if any."""
        return None if self.init == NOTHING else self.init


@dataclass(frozen=True)
class Options:
    """What is None is as it was in the run that goes on, or else has the net's default."""

    model_dir: Path = MODEL_DIR
    log_dir: Path = LOG_DIR
    epochs: dict[str, int] = field(default_factory=dict)
    display: int | None = None
    lr: float | None = None
    seed: int | None = None
    init: str | None = None
    histogram_interval: int | None = None
    color_distort: bool | None = None
    steps: dict[str, int] = field(default_factory=dict)
    val: str | None = None
    width: float | None = None
    mirror: list[list[int]] | None = None
    stretch: float | None = None

    def prefix(self, net: str) -> Path:
        return self.model_dir / f"{net}_landmark" / net

    def given(self, net: str) -> NetSettings:
        """The settings of this command alone."""
        shared = {each.name for each in fields(NetSettings)} - {"epochs", "steps", "fresh"}
        lengths: dict[str, Any] = {"epochs": self.epochs.get(net), "steps": self.steps.get(net)}
        return NetSettings(**({name: getattr(self, name) for name in shared} | lengths))

    def _stored(self) -> dict[str, dict[str, Any]]:
        path = self.model_dir / FILE_NAME
        return read_versioned_json(path, FORMAT_VERSION)["nets"] if path.is_file() else {}

    def remembered(self, net: str) -> NetSettings:
        """The settings of this command, over those of the earlier ones."""
        if net in (stored := self._stored()):
            return self.given(net).over(NetSettings(**stored[net]))
        if not trained_checkpoints(self.model_dir, net):
            return self.given(net)
        # It was trained on records by `train`, or elsewhere, and goes on as it began.
        begun = NetSettings(val=NOTHING, stretch=1.0, fresh=False)
        if recipe := Recipe.read(self.prefix(net).parent):
            begun = replace(begun, lr=recipe.base_lr, color_distort=recipe.color_distort)
        return self.given(net).over(begun)

    def remember(self, settings: dict[str, NetSettings]) -> None:
        stored = self._stored()
        if (nets := stored | {net: asdict(each) for net, each in settings.items()}) != stored:
            write_json(self.model_dir / FILE_NAME, {"format_version": FORMAT_VERSION, "nets": nets})

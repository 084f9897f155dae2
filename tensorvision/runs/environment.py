"""The ``TV_*`` environment variables."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from tensorvision.errors import UserError

STATUS_LINE = (
    "Step {step}/{total_steps}: loss = {loss_value:.2f}; lr = {lr_value:.2e}; "
    "{sec_per_batch:.3f} sec (per Batch); {examples_per_sec:.1f} imgs/sec"
)
_DEFAULTS = {
    "TV_PLUGIN_DIR": os.path.expanduser(os.path.join("~", "tv-plugins")),
    "TV_STEP_SHOW": "50",
    "TV_STEP_EVAL": "250",
    "TV_STEP_WRITE": "1000",
    "TV_MAX_KEEP": "10",
    "TV_STEP_STR": STATUS_LINE,
}

logger = logging.getLogger(__name__)


@dataclass
class Config:
    """TensorVision's settings that do not belong to a run. The three ``step_`` counts are for plug-ins."""

    plugin_dir: str
    step_show: int
    step_eval: int
    step_write: int
    max_to_keep: int  # 0 keeps all
    step_str: str
    summary: bool = True  # what --nosummary turns off

    @classmethod
    def from_environment(cls) -> Config:
        """Read the variables."""
        config = cls(
            _setting("TV_PLUGIN_DIR"),
            _count("TV_STEP_SHOW"),
            _count("TV_STEP_EVAL"),
            _count("TV_STEP_WRITE"),
            _count("TV_MAX_KEEP"),
            _setting("TV_STEP_STR"),
        )
        try:
            config.status_line(0, 1, 1.0, 1.0, 1.0, 1)
        except (LookupError, ValueError, AttributeError) as error:
            raise UserError(
                f"TV_STEP_STR cannot be filled in ({error!r}). Its default is: {STATUS_LINE}"
            ) from error
        return config

    def status_line(self, step: int, total: int, loss: float, rate: float, seconds: float, batch: int) -> str:
        """``step_str`` filled in; ``seconds`` are those of one batch."""
        return self.step_str.format(
            step=step,
            total_steps=total,
            loss_value=loss,
            lr_value=rate,
            sec_per_batch=seconds,
            examples_per_sec=batch / seconds,
        )


def log_unset_variables() -> None:
    for name, default in _DEFAULTS.items():
        if not os.environ.get(name):
            logger.info("No environment variable '%s' found. Set to '%s'.", name, default)


def _setting(name: str) -> str:
    return os.environ.get(name) or _DEFAULTS[name]


def _count(name: str) -> int:
    text = _setting(name).strip()
    if not text.isdecimal():
        raise UserError(f"{name} must be a whole number, not {text!r}.")
    return int(text)


def folder_from(variable: str) -> Path | None:
    """The folder that a variable names, if it is set. A relative one starts from the current folder."""
    return Path(os.environ[variable]).expanduser().resolve() if os.environ.get(variable) else None


def set_gpus_to_use(gpus: str | None = None) -> None:
    """Set ``CUDA_VISIBLE_DEVICES`` to ``gpus`` (the flag's value), or else to ``TV_USE_GPUS``."""
    if gpus is None:
        gpus = os.environ.get("TV_USE_GPUS")
        if gpus == "force":
            raise UserError("TV_USE_GPUS is 'force', so the GPUs must be named with --gpus.")
    if gpus is not None:
        logger.info("GPUs are set to: %s", gpus)
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus


cfg = Config.from_environment()

"""Runs a preparation step only if its outputs are missing or out of date."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prepare_data.stamps import Stamp
from tensorvision.errors import UserError
from tensorvision.support.files import folder_lock, remove_partial_files
from tensorvision.support.shards import Shard

logger = logging.getLogger(__name__)


class MissingInput(UserError):
    """A step lacks an input. If it has its images and lacks only weights, `source` is their fingerprint."""

    source: str | None = None


class OutOfDate(Exception):
    """In a dry run: a step would have to make its outputs."""


@dataclass(frozen=True)
class Plan:
    """`inputs` is a fingerprint of all that the outputs depend on. `make` writes them, and gives their paths.

    `make_part` does one shard's share of the work, and leaves the rest to a later `make`.
    """

    inputs: str
    make: Callable[[], Iterable[Path]]
    make_part: Callable[[Shard], None] | None = None
    source: str | None = None  # The part of `inputs` that is the images'.
    stretch: float = 1.0


@dataclass(frozen=True)
class Step:
    """`outputs` are the files that it always makes, relative to the work folder.

    `plan` takes the settings: those given now, over those given when the step last ran. `named` are the user's
    options that say what the outputs are made from, so that outputs from elsewhere cannot stand in for them.
    """

    name: str
    outputs: Sequence[Path]
    settings: Mapping[str, Any]
    plan: Callable[[dict[str, Any]], Plan]
    named: Sequence[str] = ()

    def is_users_own(self, folder: Path) -> bool:
        """Whether the folder holds the outputs, made by something else, such as the original."""
        present = [output for output in self.outputs if (folder / output).exists()]
        if not present or Stamp.read(folder, self.name):
            return False
        if missing := [output for output in self.outputs if output not in present]:
            raise UserError(
                f"{folder / missing[0]}: is missing; add it, or remove {present[0].name} to make both"
            )
        return True

    def _settings(self, work: Path) -> dict[str, Any]:
        stamp = Stamp.read(work, self.name)
        given = {key: value for key, value in self.settings.items() if value is not None}
        return {**(stamp.settings if stamp else {}), **given}

    def ready_folder(self, data: Path, work: Path) -> Path | None:
        """The folder that holds outputs made elsewhere, if those are to be used as they are."""
        if self.named and self.is_users_own(work):
            raise UserError(
                f"{work / self.outputs[0]}: was made elsewhere, and not from {' and '.join(self.named)}; "
                "name another --work for the new samples"
            )
        return None if self.named else next(filter(self.is_users_own, (work, data)), None)

    def _earlier_folder(
        self, missing: MissingInput, data: Path, work: Path, data_is_named: bool
    ) -> Path | None:
        """The folder with finished outputs of the requested data, for use when the inputs are no longer there."""
        for folder in (work, data):
            stamp = Stamp.read(folder, self.name)
            if stamp is None or not stamp.is_finished(folder):
                continue
            if missing.source is None:
                is_meant = not self.named and (not data_is_named or folder.resolve() == data.resolve())
            else:
                is_meant = missing.source == stamp.source and self._settings(folder) == stamp.settings
            if is_meant:
                return folder
        return None

    def run(self, data: Path, work: Path, data_is_named: bool = True, dry_run: bool = False) -> Path:
        """Bring the outputs up to date, and give the folder that holds them: `work`, or `data` if ready there."""
        if folder := self.ready_folder(data, work):
            logger.info("Using %s, which was made elsewhere, as it is", folder / self.outputs[0])
            return folder
        settings = self._settings(work)
        try:
            plan = self.plan(settings)
        except MissingInput as missing:
            if not (folder := self._earlier_folder(missing, data, work, data_is_named)):
                raise
            logger.info("Using %s as it was prepared earlier", folder / self.outputs[0])
            return folder
        stamp = Stamp.read(work, self.name)
        if not (stamp and stamp.inputs == plan.inputs and stamp.is_finished(work)):
            if dry_run:
                raise OutOfDate
            with folder_lock(work):
                stamp = Stamp(plan.inputs, settings, source=plan.source, stretch=plan.stretch)
                stamp.write(work, self.name)
                remove_partial_files((work / self.outputs[0]).parent)
                stamp.write(work, self.name, plan.make())
        return work

    def run_part(self, work: Path, shard: Shard) -> None:
        """Do one shard's share. Shards can run at once, in one work folder or in copies that are joined later."""
        settings = self._settings(work)
        plan = self.plan(settings)
        assert plan.make_part is not None
        with folder_lock(work, f".lock-{self.name}-{shard.index}-of-{shard.count}"):
            stamp = Stamp.read(work, self.name)
            if not self.is_users_own(work) and not (stamp and stamp.inputs == plan.inputs):
                # So that the run which merges the shards has their settings.
                Stamp(plan.inputs, settings, source=plan.source, stretch=plan.stretch).write(work, self.name)
            plan.make_part(shard)

"""Runs a preparation step only if its outputs are missing or out of date."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prepare_data.stamps import Stamp
from tensorvision.errors import UserError
from tensorvision.support.files import folder_lock, remove_partial_files
from tensorvision.support.shards import Shard


class MissingInput(UserError):
    """What a step starts from is not there. Outputs that were finished earlier will still do."""


@dataclass(frozen=True)
class Plan:
    """`inputs` is a fingerprint of all that the outputs depend on. `make` writes them, and gives their paths.

    `make_part` does one shard's share of the work, and leaves the rest to a later `make`.
    """

    inputs: str
    make: Callable[[], Iterable[Path]]
    make_part: Callable[[Shard], None] | None = None


@dataclass(frozen=True)
class Step:
    """`outputs` are the files that it always makes, relative to the work folder.

    `plan` takes the settings: those given now, over those given when the step last ran.
    """

    name: str
    outputs: Sequence[Path]
    settings: Mapping[str, Any]
    plan: Callable[[dict[str, Any]], Plan]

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

    def run(self, data: Path, work: Path) -> Path:
        """Bring the outputs up to date, and give the folder that holds them: `work`, or `data` if ready there."""
        for folder in (work, data):
            if self.is_users_own(folder):
                return folder
        settings = self._settings(work)
        try:
            plan = self.plan(settings)
        except MissingInput:
            for folder in (work, data):
                if (stamp := Stamp.read(folder, self.name)) and stamp.is_finished(folder):
                    return folder
            raise
        stamp = Stamp.read(work, self.name)
        if not (stamp and stamp.inputs == plan.inputs and stamp.is_finished(work)):
            with folder_lock(work):
                stamp = Stamp(plan.inputs, settings)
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
                Stamp(plan.inputs, settings).write(work, self.name)
            plan.make_part(shard)

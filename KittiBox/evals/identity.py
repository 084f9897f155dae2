"""Digests that tell whether shards are of one job, and whether two evaluations are of one validation set."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from KittiBox import dataset
from KittiBox.evals.results import result_names
from KittiBox.settings import class_names
from tensorvision.analyze import LoadedRun
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import checkpoint_files
from tensorvision.hypes import Hypes, storable
from tensorvision.runs.trust import RELEASED, code_digest
from tensorvision.support.files import file_digest, fingerprint, read_text, read_versioned_json, write_json
from tensorvision.support.shards import Shard, require_one_job, shard_identity

FORMAT_VERSION = 1
_KEYS_UNUSED_IN_DETECTION = {"dirs", "path", "model", "data", "logging", "solver"}

logger = logging.getLogger(__name__)


def validation_set_identity(hypes: Hypes) -> str:
    """A digest of the validation frames' names, labels and classes. It stays the same when the data are moved."""
    frames = [
        (
            frame.path.name,
            [
                (label.name, label.box, label.truncation, label.occlusion, label.ignored)
                for label in frame.labels
            ],
        )
        for frame in dataset.frames_of(hypes, "val")
    ]
    return fingerprint(sorted(frames), class_names(hypes))


def record_path(results: Path, shard: Shard) -> Path:
    """The file that says what a shard's results were made with."""
    return results / f"shard-{shard.index}-of-{shard.count}.json"


def records_in(results: Path, count: int | str = "*") -> set[Path]:
    """The records of all shards in a folder, or of those of a job in ``count`` parts."""
    return set(results.glob(f"shard-*-of-{count}.json"))


def write_record(run: LoadedRun, images: Sequence[Path], results: Path, shard: Shard) -> None:
    """Note that the shard's results are complete, and what they were made with."""
    names = result_names(images)
    identity = shard_identity(shard, names, _setups(run)[0])
    record = {"format_version": FORMAT_VERSION, "results": _digest(results, shard.select(names)), **identity}
    write_json(record_path(results, shard), record)


def require_whole_job(run: LoadedRun, images: Sequence[Path], results: Path) -> None:
    """Refuse a folder of results whose records are not all the shards of one job, by this run as it is now."""
    names, setups = result_names(images), _setups(run)
    parts = [(file, read_versioned_json(file, FORMAT_VERSION)) for file in sorted(records_in(results))]
    if not parts:  # Release 0.1.0 wrote none.
        logger.warning(f"{results}: nothing says which weights and settings made these results.")
        return
    stored = parts[0][1].get("setup")
    require_one_job(parts, names, stored if stored in setups else setups[0])
    for file, part in parts:
        if part["results"] != _digest(results, Shard.parse(part["shard"]).select(names)):
            raise UserError(f"{file}: its results have been replaced since; run that shard again")


def _setups(run: LoadedRun) -> list[dict[str, str]]:
    """Digests of the weights and settings: with today's plug-ins, then with each released version of them."""
    weights = [file for file in checkpoint_files(run.checkpoint) if file.suffix != ".meta"] or [
        run.checkpoint
    ]
    settings = {
        key: value
        for key, value in storable(run.hypes).items()
        if key not in _KEYS_UNUSED_IN_DETECTION and not key.startswith("_")
    }
    versions = [_versions(Path(str(run.modules[role].__file__))) for role in ("arch", "objective")]
    averaged = bool(run.hypes["solver"].get("average_decay"))
    digest = fingerprint(sorted(map(file_digest, weights)), averaged)
    return [
        {"weights": digest, "settings": fingerprint(settings, code)} for code in itertools.product(*versions)
    ]


def _versions(plugin: Path) -> list[str]:
    """A plug-in's digest and, if it is a stock one, those of its other versions, which detect the same."""
    own, released = code_digest(plugin), dict(map(str.split, read_text(RELEASED).splitlines()))
    return [own, *(digest for digest, name in released.items() if name == released.get(own))]


def _digest(results: Path, names: Sequence[str]) -> str:
    return fingerprint([file_digest(results / name) for name in names])

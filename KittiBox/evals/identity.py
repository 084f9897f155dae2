"""Telling whether results or scores belong together: the shards of one job, and the evaluations of one run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from KittiBox import dataset
from KittiBox.detector import CarDetector
from KittiBox.evals.results import read_result, result_names
from KittiBox.settings import class_names
from tensorvision.analyze import LoadedRun
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import checkpoint_files
from tensorvision.hypes import Hypes, storable
from tensorvision.images import read_rgb
from tensorvision.runs.trust import code_digest
from tensorvision.support.files import file_digest, fingerprint, read_versioned_json, write_json
from tensorvision.support.shards import Shard, require_one_job, shard_identity

FORMAT_VERSION = 1
REDETECTED_FRAMES = 16
_NO_PART_IN_DETECTION = {"dirs", "path", "model", "data", "logging", "solver"}


def validation_set_identity(hypes: Hypes) -> str:
    """A digest of what a validation score is of. It stays the same when the data are moved."""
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
    identity = shard_identity(shard, names, _setup(run))
    record = {"format_version": FORMAT_VERSION, "results": _digest(results, shard.select(names)), **identity}
    write_json(record_path(results, shard), record)


def require_whole_job(run: LoadedRun, images: Sequence[Path], results: Path) -> None:
    """Refuse a folder of results unless this run, as it is now, has made every one of them."""
    names, setup = result_names(images), _setup(run)
    parts = [(file, read_versioned_json(file, FORMAT_VERSION)) for file in sorted(records_in(results))]
    if not parts:
        _require_same_detections(run, images, results)
        return
    require_one_job(parts, names, setup)
    for file, part in parts:
        if part["results"] != _digest(results, Shard.parse(part["shard"]).select(names)):
            raise UserError(f"{file}: its results have been replaced since; run that shard again")


def _require_same_detections(run: LoadedRun, images: Sequence[Path], results: Path) -> None:
    """The first release's shards have no records. Shards take frames in turn, so the first few show each."""
    detector = CarDetector(run.hypes, run.sess, run.image_pl, run.inf_out)
    for image, name in zip(images[:REDETECTED_FRAMES], result_names(images), strict=False):
        stored, fresh = read_result(results / name).scores, detector.detect(read_rgb(image)).scores
        if stored.shape != fresh.shape or not np.allclose(stored, fresh, rtol=0, atol=1e-5):
            raise UserError(f"{results / name}: was made with other weights or settings than those given now")


def _setup(run: LoadedRun) -> dict[str, str]:
    weights = [file for file in checkpoint_files(run.checkpoint) if file.suffix != ".meta"] or [
        run.checkpoint
    ]
    settings = {
        key: value
        for key, value in storable(run.hypes).items()
        if key not in _NO_PART_IN_DETECTION and not key.startswith("_")
    }
    code = [code_digest(Path(str(run.modules[role].__file__))) for role in ("arch", "objective")]
    averaged = bool(run.hypes["solver"].get("average_decay"))
    return {
        "weights": fingerprint(sorted(map(file_digest, weights)), averaged),
        "settings": fingerprint(settings, code),
    }


def _digest(results: Path, names: Sequence[str]) -> str:
    return fingerprint([file_digest(results / name) for name in names])

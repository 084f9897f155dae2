"""What ``evaluate.py`` does with a run: its analysis, a whole list, or a shard of one."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from KittiBox import dataset
from KittiBox.car_outputs import run_files
from KittiBox.detector import CarDetector
from KittiBox.evals.identity import record_path, records_in, require_whole_job, write_record
from KittiBox.evals.results import result_names
from KittiBox.evals.runner import COMMAND, detect_into
from KittiBox.evals.scores import Scores, score_frames
from KittiBox.settings import class_names
from tensorvision.analyze import LoadedRun, analyze_run, load_run
from tensorvision.support.files import PathLike
from tensorvision.support.outputs import OutputFolder, check_named
from tensorvision.support.shards import Shard

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """Which frames, and where their results are. With nothing set, it is the ``eval`` plug-in's analysis."""

    split: str | None = None
    results: PathLike | None = None
    shard: Shard | None = None
    merge: bool = False


def evaluate_run(
    path: PathLike,
    request: Request | None = None,
    rule: str | None = None,
    changes: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    iou: float | None = None,
    outputs: Sequence[PathLike] = (),
) -> Scores | None:
    """Detect and score as requested. A shard has no scores.

    ``outputs`` are files that the caller will write. They are refused at the start if they are needed here.
    """
    request = request or Request()
    with load_run(path, changes=changes, trust_code=trust_code) as run:
        analysis, split = run.analysis_folder(), request.split or "val"
        usual = "val_out" if request == Request() else f"{split}_out-{run.checkpoint.name}"
        results = Path(request.results or analysis / usual)
        frames = dataset.frames_of(run.hypes, split)
        images = [frame.path for frame in frames]
        check_named(outputs, _inputs(run, results, ("val", "train") if request == Request() else (split,)))
        for name in set(result_names(images)) & {Path(output).name for output in outputs}:
            check_named([*outputs, results / name])
        if request == Request():
            analyze_run(run)
        elif not request.merge:
            _detect(run, images, results, request)
        if request.shard:
            return None
        scores = score_frames(frames, results, class_names(run.hypes), rule, iou)
        if request.merge:
            require_whole_job(run, images, results)
        return scores


def _inputs(run: LoadedRun, results: Path, splits: Sequence[str]) -> Iterator[Path | None]:
    """The run's own files, the shards' records, and the lists, images and labels."""
    yield from run_files(run.hypes["dirs"]["output_dir"])
    yield from records_in(results)
    yield from (dataset.data_path(run.hypes, key) for key in ("train_file", "val_file"))
    frames = [frame for split in splits for frame in dataset.frames_of(run.hypes, split)]
    yield from (file for frame in frames for file in (frame.path, *frame.sources))


def _detect(run: LoadedRun, images: Sequence[Path], results: Path, request: Request) -> None:
    shard = request.shard or Shard()
    files = [results / name for name in shard.select(result_names(images))]
    record = record_path(results, shard)
    folder = OutputFolder(results, COMMAND)
    if request.results:  # analyse/ holds nothing of the user's
        folder.require_free([*files, record])
    detector = CarDetector(run.hypes, run.sess, run.image_pl, run.inf_out)
    detect_into(results, detector, images, shard, folder.writing)
    write_record(run, images, results, shard)
    folder.record(record)
    # Last, so that a run which is stopped leaves records that no longer match the results.
    for earlier_job in filter(folder.is_free, records_in(results) - records_in(results, shard.count)):
        earlier_job.unlink(missing_ok=True)
    logger.info("The results of %d frames are in %s", len(files), results)

"""What ``evaluate.py`` does with a run: its analysis, a whole list, a shard of one, or a submission."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from KittiBox import dataset
from KittiBox.detector import CarDetector
from KittiBox.evals.results import read_result, result_names
from KittiBox.evals.runner import detect_into
from KittiBox.evals.scores import Scores, score_frames
from KittiBox.settings import class_names
from tensorvision.analyze import LoadedRun, analyze_run, load_run
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike
from tensorvision.support.media import find_media
from tensorvision.support.shards import Shard

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """Which frames, and where their results are. With nothing set, it is the ``eval`` plug-in's analysis."""

    split: str | None = None
    images: PathLike | None = None  # a folder of frames without labels, instead of a split
    results: PathLike | None = None
    shard: Shard | None = None
    merge: bool = False


def evaluate_run(
    path: PathLike,
    request: Request | None = None,
    rule: str = "bundled",
    changes: Mapping[str, Any] | None = None,
    trust_code: bool = False,
) -> Scores | None:
    """Detect and score as requested. A shard, or a folder of images, has no scores."""
    with load_run(path, changes=changes, trust_code=trust_code) as run:
        folder = Path(run.hypes["dirs"]["output_dir"])
        if request is None or request == Request():
            analyze_run(run)
            return score_frames(
                dataset.frames_of(run.hypes, "val"),
                folder / "analyse" / "val_out",
                class_names(run.hypes),
                rule,
            )

        # The checkpoint in the name keeps the shards of different weights apart.
        split = request.split or "val"
        results = Path(request.results or folder / "analyse" / f"{split}_out-{run.checkpoint.name}")
        if request.images:
            images = [file.path for file in find_media([request.images]) if not file.is_video]
            _detect(run, images, results, request.shard)
            return None
        frames = dataset.frames_of(run.hypes, split)
        if not request.merge:
            _detect(run, [frame.path for frame in frames], results, request.shard)
        return None if request.shard else score_frames(frames, results, class_names(run.hypes), rule)


def _detect(run: LoadedRun, images: Sequence[Path], results: Path, shard: Shard | None) -> None:
    for file in (results / name for name in result_names(images)):
        try:
            if file.exists():
                read_result(file)
        except UserError as error:  # labels have the same names as results
            raise UserError(
                f"{file}: is not a result file, and would be overwritten; name another folder"
            ) from error
    written = detect_into(results, CarDetector(run.hypes, run.sess, run.image_pl, run.inf_out), images, shard)
    logger.info("The results of %d frames are in %s", len(written), results)

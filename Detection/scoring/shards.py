"""Saving one shard of a benchmark's detections, and merging the shards."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from Detection.scoring.benchmark import Benchmark, Detections
from tensorvision.support.files import PathLike, read_versioned_json, write_text
from tensorvision.support.shards import Shard, require_one_job, shard_identity
from train_models.nets.architectures import FACE_LANDMARKS

FORMAT_VERSION = 1


def write_shard(
    path: PathLike, benchmark: Benchmark, shard: Shard, setup: dict[str, Any], detections: Detections
) -> None:
    """Save a shard's detections in full precision. `setup` is whatever must be the same in all shards."""
    content = {
        "format_version": FORMAT_VERSION,
        **shard_identity(shard, benchmark.images, setup),
        # JSON has no NaN, which stands for no landmarks.
        "detections": {
            name: [[None if math.isnan(value) else value for value in face] for face in faces.tolist()]
            for name, faces in detections.items()
        },
    }
    write_text(path, json.dumps(content) + "\n")


def merge_shards(paths: Sequence[PathLike], benchmark: Benchmark) -> dict[str, np.ndarray]:
    """The detections of an unsplit run. Each shard must be there once, from the same images, weights and settings."""
    parts = [read_versioned_json(path, FORMAT_VERSION) for path in paths]
    require_one_job(list(zip(paths, parts, strict=True)), benchmark.images)
    rows = {name: faces for part in parts for name, faces in part["detections"].items()}
    width = max((len(faces[0]) for faces in rows.values() if faces), default=5 + 2 * FACE_LANDMARKS)
    return {name: np.array(rows[name], float).reshape(-1, width) for name in benchmark.images if name in rows}

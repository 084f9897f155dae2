"""One machine's share of a benchmark's detections, as a file, and joining such files."""

import hashlib
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from Detection.scoring.benchmark import Benchmark, Detections
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, read_versioned_json, write_text
from tensorvision.support.shards import Shard

FORMAT_VERSION = 1


def write_shard(
    path: PathLike, benchmark: Benchmark, shard: Shard, setup: dict[str, Any], detections: Detections
) -> None:
    """Save a shard's detections in full precision. `setup` is whatever must be the same in all shards."""
    content = {
        "format_version": FORMAT_VERSION,
        "shard": str(shard),
        "images": _images_digest(benchmark),
        "setup": setup,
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
    for path, part in zip(paths, parts, strict=True):
        if part.get("images") != _images_digest(benchmark):
            raise UserError(f"{path}: is not a shard of this benchmark's images")
        if part["setup"] != parts[0]["setup"]:
            raise UserError(f"{path}: was made with other weights or settings than {paths[0]}")
    given = [part["shard"] for part in parts]
    count = Shard.parse(given[0]).count
    if len(given) != count or set(given) != {str(Shard(index, count)) for index in range(count)}:
        raise UserError(f"expected each of the {count} shards once, and the files hold {', '.join(given)}")
    rows = {name: faces for part in parts for name, faces in part["detections"].items()}
    return {name: np.array(rows[name], float).reshape(-1, 15) for name in benchmark.images if name in rows}


def _images_digest(benchmark: Benchmark) -> str:
    return hashlib.sha256(json.dumps(list(benchmark.images)).encode()).hexdigest()

"""Jobs that are split in parts, and telling whether parts belong together."""

import argparse
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorvision.errors import UserError


@dataclass(frozen=True)
class Shard:
    """Part `index` of a job that is split in `count` parts, numbered from 0."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Shard:
        """The argparse type of `--shard I/N`."""
        index, _, count = text.partition("/")
        if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
            raise argparse.ArgumentTypeError(
                f"expected I/N with I from 0 to N - 1, such as 0/4, not {text!r}"
            )
        return cls(int(index), int(count))

    def select[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.index :: self.count]

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


def _names_digest(names: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(names)).encode()).hexdigest()


def shard_identity(shard: Shard, images: Iterable[str], setup: Mapping[str, Any]) -> dict[str, Any]:
    """What is stored with a shard's results, as JSON.

    `images` name the whole job's, the same on every machine. `setup` is all else that the results depend on, such as
    a digest of the weights and the settings.
    """
    return {"shard": str(shard), "images": _names_digest(images), "setup": dict(setup)}


def require_one_job(
    parts: Sequence[tuple[object, Mapping[str, Any]]],
    images: Iterable[str],
    setup: Mapping[str, Any] | None = None,
) -> None:
    """Refuse (file, identity) pairs that are not every shard of one job on `images`, and with `setup` if given."""
    digest, (first_file, first) = _names_digest(images), parts[0]
    for file, part in parts:
        if part.get("images") != digest:
            raise UserError(f"{file}: is not a shard of these images")
        if part["setup"] != (first["setup"] if setup is None else setup):
            model = first_file if setup is None else "those given now"
            raise UserError(f"{file}: was made with other weights or settings than {model}")
    given, count = [part["shard"] for _, part in parts], Shard.parse(first["shard"]).count
    if sorted(given) != sorted(str(Shard(index, count)) for index in range(count)):
        raise UserError(f"expected each of the {count} shards once, and the files hold {', '.join(given)}")

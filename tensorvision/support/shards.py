"""Jobs that are split in parts."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Shard:
    """Part `index` of a job that is split in `count` parts, numbered from 0."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """The argparse type of `--shard I/N`."""
        index, _, count = text.partition("/")
        if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
            raise argparse.ArgumentTypeError(
                f"expected I/N with I from 0 to N - 1, such as 0/4, not {text!r}"
            )
        return cls(int(index), int(count))

    def select(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.index :: self.count]

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

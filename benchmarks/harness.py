"""Interleaved timing and peak memory. An area module offers `ROWS`: a name for each function of a `Setting`."""

import itertools
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tensorvision.errors import UserError

ROOT = Path(__file__).resolve().parents[1]
IMPORT = [sys.executable, "-c", "import tensorflow"]

# A process's peak memory starts at that of its parent, so a small process in between starts each command.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Setting:
    """`data` holds `faces/` and `KittiBox/`; `weights` is a folder of face weights; `scratch` is empty."""

    data: Path
    weights: Path
    scratch: Path
    peers_python: Path | None
    peers: Sequence[str]


@dataclass(frozen=True)
class Result:
    """One line of the table. Without `peak_bytes`, the peak of the row's own process is shown."""

    work: str
    seconds: float
    baseline: str
    baseline_seconds: float
    peak_bytes: int | None = None
    note: str = ""


Row = Callable[[Setting], Iterable[Result]]


def timed(work: Callable[[], object]) -> Callable[[], float]:
    """Make `work` into a contender, which returns the seconds that it took."""

    def contender() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return contender


def interleave(
    contenders: Mapping[str, Callable[[], float]], rounds: int, warm_up: int = 1
) -> dict[str, float]:
    """The median seconds of each contender. They take turns, so a change in the machine's load hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(warm_up + rounds):
        for name, contender in contenders.items():
            samples[name].append(contender())
    return {name: statistics.median(seconds[warm_up:]) for name, seconds in samples.items()}


def peak_bytes_of(max_rss: int) -> int:
    return max_rss * (1 if sys.platform == "darwin" else 1024)


class Command:
    """A contender that runs a process to its end, and remembers its `peak_bytes` and `output`."""

    def __init__(self, arguments: Sequence[object], env: Mapping[str, str] | None = None) -> None:
        self.arguments = [str(argument) for argument in arguments]
        self.env = {**os.environ, **(env or {})}
        self.peak_bytes = 0
        self.output = ""

    def __call__(self) -> float:
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, *self.arguments]
        result = subprocess.run(launcher, env=self.env, capture_output=True, encoding="utf-8")
        self.output = result.stderr
        if result.returncode:
            raise UserError(f"{' '.join(self.arguments)} failed: {self.output[-1000:]}")
        seconds, max_rss = result.stdout.split()
        self.peak_bytes = max(self.peak_bytes, peak_bytes_of(int(max_rss)))
        return float(seconds)


def script(path: str, *arguments: object, env: Mapping[str, str] | None = None) -> Command:
    """One of the project's scripts, by its path from the project's root."""
    return Command([sys.executable, ROOT / path, *arguments], env)


def tenfold(work: str, small: Command, large: Command, rounds: int = 1) -> Result:
    """A command from launch to exit, beside the same on a tenth of its input."""
    seconds = interleave({"small": small, "large": large}, rounds, warm_up=0)
    note = f"{small.peak_bytes / 1e6:,.0f} MB on the tenth"
    return Result(work, seconds["large"], "a tenth of the input", seconds["small"], large.peak_bytes, note)


def beside_import(path: str, *arguments: object) -> Result:
    """A script whose input has but one size, from launch to exit."""
    command = script(path, *arguments)
    return Result(path, command(), "`import tensorflow`", Command(IMPORT)(), command.peak_bytes)


def copies(files: Sequence[Path], count: int, folder: Path) -> Path:
    """A new folder with so many of the files, repeated if need be."""
    folder.mkdir()
    for number, file in zip(range(count), itertools.cycle(files)):
        shutil.copy(file, folder / f"{number:06}{file.suffix}")
    return folder

"""Measure each row beside its baseline, and print a table of times, ratios and peak memory (Linux and macOS)."""

import importlib
import multiprocessing
import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from benchmarks.harness import Result, Setting, peak_bytes_of
from benchmarks.peers import PEERS
from tensorvision.errors import UserError
from tensorvision.support import scripting

AREAS = ("detection", "faces", "cars", "shipped")


def _measure(area: str, row: str, setting: Setting) -> list[Result]:
    if area == "faces":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # As the training commands do.
    results = list(importlib.import_module(f"benchmarks.{area}").ROWS[row](setting))
    own_peak = peak_bytes_of(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return [replace(result, peak_bytes=result.peak_bytes or own_peak) for result in results]


def _row_names(area: str) -> list[str]:
    return list(importlib.import_module(f"benchmarks.{area}").ROWS)


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _table_line(result: Result) -> str:
    ratio = result.seconds / result.baseline_seconds
    relative = f"{1 / ratio:.2f}× as fast" if ratio < 1 else f"{ratio:.2f}× the time"
    memory = f"{(result.peak_bytes or 0) / 1e6:,.0f} MB"
    baseline = f"{result.baseline}: {_duration(result.baseline_seconds)}"
    return f"| {result.work} | {_duration(result.seconds)} | {baseline} | {relative} | {memory} | {result.note} |"


def main() -> None:
    parser = scripting.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"areas ({', '.join(AREAS)}) or AREA.ROW; default: all")
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds faces/ and KittiBox/")
    parser.add_argument("--weights", type=Path, required=True, help="a folder of face weights")
    parser.add_argument("--peers-python", type=Path, help="the Python in which the peers are installed")
    parser.add_argument(
        "--peers", nargs="+", choices=list(PEERS), default=list(PEERS), help="only these of them"
    )
    arguments = parser.parse_args()

    # A process for each row keeps one row's memory and threads from the next.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as processes:
        chosen = []
        for name in arguments.rows or AREAS:
            area, _, row = name.partition(".")
            known = processes.submit(_row_names, area).result() if area in AREAS else []
            if not known or (row and row not in known):
                raise UserError(f"no benchmark {name!r}; there are: {', '.join(known or AREAS)}")
            chosen += [(area, each) for each in ([row] if row else known)]
        print("| Work | Time | Baseline | Ratio | Peak memory | Note |\n|---|---|---|---|---|---|")
        for area, row in chosen:
            with tempfile.TemporaryDirectory() as scratch:
                data, weights = arguments.data.resolve(), arguments.weights.resolve()
                setting = Setting(data, weights, Path(scratch), arguments.peers_python, arguments.peers)
                for result in processes.submit(_measure, area, row, setting).result():
                    print(_table_line(result), flush=True)


if __name__ == "__main__":
    scripting.run(main)

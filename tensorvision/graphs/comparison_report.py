"""The report of comparing a checkpoint with the port: what was compared, and each difference."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from tensorvision.graphs.foreign import Unrunnable
from tensorvision.support.files import PathLike, write_json
from tensorvision.support.outputs import STANDARD_OUTPUT

FORMAT_VERSION = 1
_MOST_LINES_SHOWN = 30


@dataclass
class Section:
    """One aspect, such as the variables. `notes` are worth knowing, and are not disagreements."""

    title: str
    compared: int
    differences: list[str]
    notes: list[str] = field(default_factory=list)


@dataclass
class Report:
    checkpoint: str
    sections: list[Section] = field(default_factory=list)

    @property
    def agrees(self) -> bool:
        return not any(section.differences for section in self.sections)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "agrees": self.agrees, **asdict(self)}

    def __str__(self) -> str:
        lines = [self.checkpoint]
        for section in self.sections:
            count = len(section.differences)
            verdict = f"{count} DIFFERENT" if count else "same" if section.compared else "not compared"
            lines.append(
                f"{section.title}: {verdict}" + (f" ({section.compared} compared)" * bool(section.compared))
            )
            lines += (f"  - {difference}" for difference in section.differences[:_MOST_LINES_SHOWN])
            if count > _MOST_LINES_SHOWN:
                lines.append(f"  - and {count - _MOST_LINES_SHOWN} more; --json lists them all")
            lines += (f"  note: {note}" for note in section.notes)
        return "\n".join([*lines, self._verdict()])

    def _verdict(self) -> str:
        if not self.agrees:
            return "The checkpoint and the port differ."
        done, left = (
            ", ".join(
                section.title.lower() for section in self.sections if bool(section.compared) == was_compared
            )
            for was_compared in (True, False)
        )
        if left:
            how = ", by name and shape," if done == "variables" else ""
            return f"Only the {done} were compared{how} and are the same. Not compared: {left}."
        return f"The checkpoint and the port agree in all that was compared: {done}."

    def publish(self, json_path: PathLike | None) -> int:
        """Print the report, write it as JSON if asked, and give the command's exit status."""
        return publish([self], json_path)


def publish(reports: Sequence[Report], json_path: PathLike | None) -> int:
    """`Report.publish` of one report or several. The JSON of several lists them under `reports`."""
    agrees, each = all(report.agrees for report in reports), [report.to_json() for report in reports]
    content = {"format_version": FORMAT_VERSION, "agrees": agrees, "reports": each} if each[1:] else each[0]
    to_console = str(json_path) == STANDARD_OUTPUT
    print(json.dumps(content) if to_console else "\n\n".join(map(str, reports)))
    if json_path is not None and not to_console:
        write_json(json_path, content)
    return 0 if agrees else 1


def compare_variables(stored: Mapping[str, Iterable[int]], built: Mapping[str, Iterable[int]]) -> Section:
    """Compare the names and shapes in a checkpoint with those of the port's graph."""
    differences = []
    for name in sorted(stored.keys() | built.keys()):
        if name not in stored:
            differences.append(f"{name}: missing from the checkpoint")
        elif name not in built:
            differences.append(f"{name}: in the checkpoint, but not in the port")
        elif tuple(stored[name]) != tuple(built[name]):
            differences.append(
                f"{name}: shape {tuple(stored[name])} in the checkpoint, {tuple(built[name])} in the port"
            )
    return Section("Variables", len(stored.keys() | built.keys()), differences)


def compare_values(title: str, stored: Mapping[str, Any], built: Mapping[str, Any]) -> Section:
    """Compare, bit for bit, the values that the checkpoint's own graph and the port's gave. NaN never agrees."""
    differences = []
    for name, value in stored.items():
        own, port = np.asarray(value), np.asarray(built[name])
        if own.shape != port.shape:
            differences.append(
                f"{name}: shape {own.shape} in the checkpoint's graph, {port.shape} in the port"
            )
        elif not np.array_equal(own, port):
            differences.append(
                f"{name}: {own:.9g} in the checkpoint's graph, {port:.9g} in the port"
                if own.ndim == 0
                else f"{name}: differs by up to {np.abs(own - port).max():.3g}"
            )
    return Section(title, len(stored), differences)


def compare_runs(
    title: str, own: Callable[[], Mapping[str, Any]], port: Callable[[], Mapping[str, Any]]
) -> Section:
    """`compare_values` of what two graphs compute, or the reasons why one of them was not run."""
    try:
        return compare_values(title, own(), port())
    except Unrunnable as refusal:
        return Section(title, 0, refusal.causes)


def compare_summaries(stored: Iterable[tuple[str, str]], built: Iterable[tuple[str, str]]) -> Section:
    """Compare (tag, kind) pairs. Older versions of the originals wrote fewer, so the port may have more."""
    stored, built = list(stored), list(built)
    missing = [
        f"{tag}: this {kind} is not written by the port" for tag, kind in stored if (tag, kind) not in built
    ]
    added = [tag for tag, kind in built if (tag, kind) not in stored]
    return Section(
        "Summaries", len(stored), missing, [f"the port also writes {', '.join(added)}"] if added else []
    )

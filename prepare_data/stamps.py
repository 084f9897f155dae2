"""A step's stamp: what its outputs were made from, and whether it finished.

A stamp is written before the outputs, so a file without one is the user's own, and is never replaced.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.support.files import file_digest, fingerprint, read_versioned_json, write_json
from tensorvision.support.parallel import parallel_map

FORMAT_VERSION = 1
_IMAGES_PER_TASK = 100


def images_fingerprint(images: Sequence[AnnotatedImage]) -> str:
    """Changes with any image's bytes or labels, but not with the set's path or label format."""

    def of_run(start: int) -> str:
        return fingerprint(
            *(
                (
                    file_digest(image.path),
                    [(label.box, label.ignored, label.landmarks) for label in image.labels],
                )
                for image in images[start : start + _IMAGES_PER_TASK]
            )
        )

    return fingerprint(*parallel_map(of_run, range(0, len(images), _IMAGES_PER_TASK)))


@dataclass
class Stamp:
    """`settings` are those that the user gave. `outputs`, relative to the work folder, are set at the end."""

    inputs: str
    settings: dict[str, Any]
    outputs: list[str] = field(default_factory=list)
    source: str | None = None  # The fingerprint of the images alone, for a step that reads any.
    stretch: float = 1.0

    @staticmethod
    def path(work: Path, step: str) -> Path:
        return work / "steps" / f"{step}.json"

    @classmethod
    def read(cls, work: Path, step: str) -> Stamp | None:
        if not cls.path(work, step).is_file():
            return None
        content = read_versioned_json(cls.path(work, step), FORMAT_VERSION)
        return cls(
            content["inputs"],
            content["settings"],
            content["outputs"],
            content.get("source"),
            content.get("stretch", 1.0),
        )

    def write(self, work: Path, step: str, outputs: Iterable[Path] = ()) -> None:
        self.outputs = [output.relative_to(work).as_posix() for output in outputs]
        write_json(self.path(work, step), {"format_version": FORMAT_VERSION, **asdict(self)})

    def is_finished(self, work: Path) -> bool:
        return bool(self.outputs) and all((work / output).exists() for output in self.outputs)

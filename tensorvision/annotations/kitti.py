"""Label and result files of the KITTI object benchmark (Geiger, Lenz and Urtasun, 2012)."""

from tensorvision.annotations.labels import Label, Problems
from tensorvision.annotations.rows import class_name, numbers, read_rows
from tensorvision.support.files import PathLike

_FIELDS = 15


def read_kitti_file(path: PathLike, problems: Problems) -> list[Label]:
    """One frame's rows: type, truncation, occlusion, alpha, `x1 y1 x2 y2`, seven of 3D, and perhaps a score."""
    labels = []
    for origin, row in read_rows(path):
        name, *fields = row.split()
        try:
            if len(fields) + 1 not in (_FIELDS, _FIELDS + 1):
                raise ValueError(
                    f"expected {_FIELDS} fields, or {_FIELDS + 1} with a score; found {len(fields) + 1}"
                )
            values = numbers(fields)
        except ValueError as error:
            problems.add(origin, str(error))
            continue
        score = values[-1] if len(values) == _FIELDS else None
        labels.append(
            Label(
                values[3:7],
                origin,
                class_name(name),
                name.lower() == "dontcare",
                None,
                values[0],
                values[1],
                score,
            )
        )
    return labels

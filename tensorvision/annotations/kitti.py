"""Label and result files of the KITTI object benchmark (Geiger, Lenz and Urtasun, 2012)."""

from pathlib import Path

from tensorvision.annotations.labels import Label, Problems
from tensorvision.annotations.rows import class_name, most_rows, numbers, read_rows
from tensorvision.support.files import PathLike


def fits(path: Path) -> bool:
    """By the count of fields, with a box that is not in fractions, as YOLO's would be."""
    return most_rows(path, r"\S+N{3}(?=N{0,3}\s+\d\d)N{11,12}")


def read_kitti_file(path: PathLike, problems: Problems) -> list[Label]:
    """One frame's rows: type, truncation, occlusion, alpha, `x1 y1 x2 y2`, seven of 3D, and perhaps a score."""
    labels = []
    for origin, row in read_rows(path):
        name, *fields = row.split()
        with problems.skipping_entry(origin):
            if len(fields) not in (14, 15):
                raise ValueError(f"expected 15 fields, or 16 with a score; found {len(fields) + 1}")
            values, is_region = numbers(fields), name.lower() == "dontcare"
            label = Label(values[3:7], origin, class_name(name), is_region, score=(*values, None)[14])
            labels.append(label._replace(truncation=values[0], occlusion=values[1]))
    return labels

"""Sets with a label file for each image (VOC, labelme, KITTI, YOLO): as a folder, a list or a `data.yaml`."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from tensorvision.annotations import kitti, labelme, pairing, rows, voc, yolo
from tensorvision.annotations.labels import AnnotatedImage, Dataset, Problems
from tensorvision.annotations.pairing import has_image_beside, twin_folder
from tensorvision.annotations.rows import UNKNOWN_ROW, composed, read_rows, without_image_suffix
from tensorvision.annotations.splits import Part, files_under, part_in
from tensorvision.errors import UserError
from tensorvision.images import IMAGE_SUFFIXES

SUFFIXES = {"voc": ".xml", "labelme": ".json", "kitti": ".txt", "yolo": ".txt"}
_FITS = {"voc": voc.fits, "labelme": labelme.fits, "kitti": kitti.fits, "yolo": yolo.fits}
_READERS = {".xml": voc.read_voc_file, ".json": labelme.read_labelme}
_IMAGE_FOLDERS, _LABEL_FOLDERS = ("jpegimages", "images", "image_2"), ("Annotations", "label_2", "labels")
# In VOC's lists for one class. Every image of the split is listed, with or without that class.
_PRESENCE_FLAG = re.compile(r"\s+(?:-1|0|1)$")
_Pair = tuple[AnnotatedImage, Path | None]  # An image and its label file.


def is_list(path: Path) -> bool:
    sample = rows.text_rows(path)
    return 2 * sum(map(rows.is_csv, sample)) < len(sample) and not any(map(rows.ends_in_box, sample))


def _read_file(file: Path, problems: Problems) -> AnnotatedImage:
    if reader := _READERS.get(file.suffix.lower()):
        return reader(file, problems)
    before, labels = len(problems.lines), kitti.read_kitti_file(file, problems)
    has_bad_rows = len(problems.lines) > before
    return AnnotatedImage(Path(file.stem), str(file), labels, sources=(file,), has_bad_rows=has_bad_rows)


def voc_list(annotations: Path, split: str) -> Path | None:
    """The list of a split in the VOC tree that this folder of XML files belongs to."""
    tree = annotations.parent if annotations.name not in ("", "..") else annotations.resolve().parent
    return part_in(tree / "ImageSets" / "Main", split, ".txt")


def _bare(name: str) -> str:
    return composed(without_image_suffix(_PRESENCE_FLAG.sub("", name).strip('"').replace("\\", "/")))


def _read_folder(part: Part, kind: str, problems: Problems) -> Dataset:
    """The images that have a VOC, labelme or KITTI file. The others were not labelled, and are no background."""
    folder, files = part.path.parent, [part.path]
    # A VOC tree keeps all its splits in one folder, and lists which is which.
    is_tree = kind == "voc" and part.path.is_dir()
    lists = {split: voc_list(part.path, split) for split in ("train", "val", "test") if is_tree}
    listing = lists.pop(part.split, None)
    if part.path.is_dir():
        folder, files = part.path, files_under(part.path, {SUFFIXES[kind]}, None if listing else part.split)
    own = {each: without_image_suffix(each.relative_to(folder).with_suffix("").as_posix()) for each in files}
    if listing:
        known, files = {composed(name): file for file, name in own.items()}, []
        for origin, row in read_rows(listing, needs_any=True):
            if file := known.get(row) or known.get(_bare(row)) or known.get(_bare(row).rpartition("/")[2]):
                files.append(file)
            else:
                problems.add(origin, f"{folder / _bare(row)}.xml: the label file is missing")
    held_out = {_bare(row) for each in lists.values() if each and not listing for _, row in read_rows(each)}
    images = []
    for file in sorted({file for file in files if composed(own[file]) not in held_out}):
        # Other JSON, such as the stamps of prepared samples, is no label unless an image has its name.
        if kind != "labelme" or labelme.fits(file) or has_image_beside(file):
            with problems.skipping():
                images.append(replace(_read_file(file, problems), own_name=own[file]))
    return Dataset(pairing.with_image_files(images, part, problems))


def _finder(kinds: Sequence[str]) -> Callable[[Path, Sequence[Path]], Path | None]:
    """A function that gives an image's one label file in some folders, each of which it lists only once."""
    listing, suffixes = functools.cache(pairing.files_by_stem), frozenset(SUFFIXES[kind] for kind in kinds)

    def find(image: Path, folders: Sequence[Path]) -> Path | None:
        files = [each / name for each in folders for name in listing(each, suffixes)[composed(image.stem)]]
        if len(files := list(dict.fromkeys(files))) > 1:
            files = [file for file in files if any(_FITS[kind](file) for kind in kinds)] or files[:1]
        if len(files) > 1 and len(set(map(Path.read_bytes, files))) > 1:
            raise UserError(f"{image}: has both {files[0]} and {files[-1]}; remove one, or give --format")
        return files[0] if files else None

    return find


def _entry(path: Path, origin: str, row: str) -> AnnotatedImage:
    """A row's image, with the label file that it names as its source."""
    name, rest = rows.split_name(_PRESENCE_FLAG.sub("", row))
    endings, has_suffix = tuple(SUFFIXES.values()), name != without_image_suffix(name)
    is_unclear = has_suffix and len(rest) > 1 and not row.strip('"').lower().endswith(endings)
    if is_unclear or any(word.lower().endswith(endings) for word in name.split()):
        raise ValueError(f"{UNKNOWN_ROW}. A list has an image, a space, and its label file")
    if not (rest and has_suffix):  # The rest may be a number that a stem ends in.
        return AnnotatedImage(Path(row if rest else name.strip('"')), origin)
    label = row[row.index(rest[0], len(name)) :].strip('"').replace("\\", "/")
    return AnnotatedImage(Path(name), origin, sources=(path.parent / label,))


def _label_files(part: Part, kind: str, images: Sequence[Path]) -> list[Path | None]:
    """Each image's own: beside it, or where `labels/` or the like mirrors its folder. Else one folder has all."""

    @functools.cache
    def own(folder: Path) -> list[Path]:
        twins = (twin_folder(folder, old, new) for new in _LABEL_FOLDERS for old in _IMAGE_FOLDERS)
        return [part.labels] if part.labels else [*filter(None, twins), folder]

    find, home = _finder([kind] if kind in SUFFIXES else list(SUFFIXES)), part.path.parent
    files = [find(image, own(image.parent)) for image in images]
    siblings = [image.parent.parent / name for image in images[:1] for name in _LABEL_FOLDERS]
    for folder in (*siblings, home.resolve().parent.parent / "Annotations", home, part.spare_labels):
        if folder and not part.labels and not any(files):
            files = [find(image, [folder]) for image in images]
    return files


def _listed_pairs(part: Part, kind: str, problems: Problems) -> list[_Pair]:
    """Per line an image or its bare name, and perhaps its label file."""
    path, labels = part.path, part.labels or part.spare_labels
    lines, entries = read_rows(path, needs_any=True), []
    for origin, row in lines:
        with problems.skipping_entry(origin):
            entries.append(_entry(path, origin, row))
    # A list of paths says where its images are, and a folder that was named may be another split's.
    first = path.parent if all("/" in row or "\\" in row for _, row in lines) else None
    part = replace(part, spare_images=part.spare_images or (labels and labels.parent / "image_2"))
    entries = pairing.with_image_files(entries, part, problems, first)
    problems.files_skipped += len(lines) - len(entries)
    found = iter(_label_files(part, kind, [entry.path for entry in entries if not entry.sources]))
    return [(replace(each, sources=(path,)), (each.sources or [next(found)])[0]) for each in entries]


def _yolo_pairs(part: Part, split: str | None, problems: Problems) -> list[_Pair]:
    """Every image that goes with a folder of images, of labels, or of both `images/` and `labels/`."""
    folder, find = part.path, _finder(["yolo"])
    folder = folder / "images" if (folder / "images").is_dir() and (folder / "labels").is_dir() else folder
    labels = twin_folder(folder, "images", "labels") or folder
    files = {file for file in files_under(labels, {".txt"}, split) if file.name not in yolo.NAME_FILES}
    places = part.image_folders(twin_folder(labels, "labels", "images"), folder, labels.parent / "images")
    place = next((place for place in places if files_under(place, IMAGE_SUFFIXES, split)), places[0])
    images = files_under(place, IMAGE_SUFFIXES, split)
    if place == labels and files:  # Other folders below may hold any pictures, such as prepared samples.
        labelled = {file.parent for file in files if not file.stat().st_size or yolo.fits(file)}
        images = [image for image in images if image.parent in labelled]
    found = {image: find(image, [labels / image.parent.relative_to(place), image.parent]) for image in images}
    orphans = sorted(filter(yolo.fits, files.difference(found.values())))
    problems.extend(f"{file}: no image has this file's name" for file in orphans)
    bare = [image for image, file in found.items() if file is None]
    if bare and 2 * len(orphans) >= max(len(bare), 3):
        raise _unused(orphans[0], bare[0])
    return [(AnnotatedImage(image, str(file or image)), file) for image, file in found.items()]


def _unused(file: Path, image: Path) -> UserError:
    rule = "YOLO's .txt has its image's name, and lies beside it or in the same place under labels/"
    return UserError(f"{file}: lies unused, while {image} has no labels and would be background; {rule}")


def _refuse_misplaced_labels(pairs: Sequence[_Pair], home: Path) -> None:
    """A YOLO image without a label file is background, unless its labels are only in the wrong place."""
    bare = {_bare(image.path.name).casefold(): image.path for image, file in pairs if file is None}
    for file in files_under(home, set(SUFFIXES.values())) if bare else ():
        if image := bare.get(_bare(file.stem).casefold()):
            places = [file.parent, twin_folder(file.parent, "labels", "images") or file.parent]
            is_orphan = yolo.fits(file) and not any(has_image_beside(each / file.name) for each in places)
            has_objects = rows.contains(file, ".xml", b"<object") or rows.contains(file, ".json", b'"points"')
            if is_orphan or (has_objects and image.parent.resolve() in map(Path.resolve, places)):
                raise _unused(file, image)


def _described_pairs(part: Part, problems: Problems) -> list[_Pair]:
    """The images of the folders and lists that a `data.yaml` names for a split."""
    path, pairs = part.path, []
    if part.images:
        raise UserError(f"{path}: names its own images, so {part.images} would not be used")
    held_out = [path.parent / entry for split in ("val", "test") for entry in yolo.entries_of(path, split)]
    for place in yolo.places_of(path, part.split):
        if place.is_dir():
            inner = {other for other in held_out if place in other.parents}  # As `images/val` in `images`.
            found = _yolo_pairs(Part(place), None, problems)
            pairs += [pair for pair in found if not inner or inner.isdisjoint(pair[0].path.parents)]
        else:
            pairs += _listed_pairs(Part(place, spare_images=path.parent), "yolo", problems)
    return pairs


def read(part: Part, problems: Problems) -> Dataset:
    path, kind = part.path, str(part.format).partition("-")[0]
    if yolo.is_yaml(path):
        kind, pairs = "yolo", _described_pairs(part, problems)
    elif path.is_dir() and kind == "yolo":
        pairs = _yolo_pairs(part, part.split, problems)
    elif kind in SUFFIXES and (path.is_dir() or path.suffix.lower() in _READERS):
        return _read_folder(part, kind, problems)
    else:
        pairs = _listed_pairs(part, kind, problems)
    texts = [file for _, file in pairs if file and file.suffix.lower() == ".txt"]
    legend, images = None, []
    if kind == "yolo" or (kind == "list" and any(map(yolo.fits, rows.probed_files(texts)))):
        home = path if path.is_dir() else path.parent
        _refuse_misplaced_labels(pairs, twin_folder(home, "images", "labels") or home)
        legend = yolo.legend_of(path, texts, str(part.format))
    for entry, file in pairs:
        with problems.skipping(entry.origin if entry.sources else None):
            if legend and (file is None or (file.suffix.lower() == ".txt" and file.is_file())):
                image = yolo.read_yolo_file(file, entry.path, legend, problems)
            elif file and file.is_file():
                image = _read_file(file, problems)
            else:
                raise UserError(f"{file or entry.path}: the label file is missing")
            sources = entry.sources + image.sources
            images.append(replace(image, path=entry.path, origin=entry.origin, sources=sources))
    return Dataset(images, tuple(legend.names.values()), legend.flip_idx) if legend else Dataset(images)

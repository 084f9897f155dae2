"""The check after every reader: skips what cannot be used, and refuses what no true set does."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from tensorvision.annotations.labels import AnnotatedImage, Label, Problems, labels_of, note
from tensorvision.annotations.rows import box_around, holds_points
from tensorvision.annotations.splits import Part
from tensorvision.errors import UserError
from tensorvision.images import orientation_and_size, read_rgb
from tensorvision.support.console import progress
from tensorvision.support.files import file_digest
from tensorvision.support.parallel import parallel_map

Images = list[AnnotatedImage]
_OVERHANG = 0.05  # Of a box's side, beyond two pixels of rounding.
_WIDERS_REPEATS = 0.001  # WIDER FACE repeats a few rows. They stay, so that samples made of it stay valid.


def merged(images: Images, keep_repeats: bool) -> Images:
    """One entry for each image, lest the boxes of its others be learnt as background."""
    kept, firsts = [], {image.path: image for image in reversed(images)}
    for image in images:
        first = firsts[image.path]
        # A list's entry has two sources or more: the list, and a label file that holds all of the image's boxes.
        if first is image or (keep_repeats and image.sources[1:] and image.sources == first.sources):
            kept.append(image)
        else:
            first.labels += image.labels
            first.sources = tuple(dict.fromkeys(first.sources + image.sources))
            first.has_bad_rows |= image.has_bad_rows
    return kept


def without_repeats(images: Images, format: str) -> Images:
    """The images with each example once."""
    once, repeats = [], []
    for image in images:
        known: dict[object, Label] = {}
        for index, label in enumerate(image.labels):
            if known.setdefault(index if label.ignored else (label.box, label.name), label) is not label:
                repeats.append(label.origin)
        once.append(replace(image, labels=list(known.values())))
    if format == "wider" and len(repeats) <= _WIDERS_REPEATS * len(labels_of(images)):
        return images
    note("Repeated boxes count once", repeats)
    return once


def _turned_upright(label: Label, orientation: int, size: tuple[int, int]) -> Label:
    def turn(values: tuple[float, ...]) -> tuple[float, ...]:
        # After x and y change places, some EXIF orientations also reverse x, or y.
        xs = [size[0] - y if orientation in (6, 7) else y for y in values[1::2]]
        ys = [size[1] - x if orientation in (7, 8) else x for x in values[::2]]
        return tuple(value for point in zip(xs, ys, strict=True) for value in point)

    return label._replace(box=box_around(turn(label.box)), landmarks=turn(label.landmarks or ()) or None)


def _upright(image: AnnotatedImage) -> AnnotatedImage:
    """The image with its upright `size` and labels. Only its header is read."""
    orientation, size = orientation_and_size(image.path)
    if image.size and image.size != size:
        if image.size != size[::-1] or orientation < 5:
            stated = "x".join(map(str, image.size))
            raise UserError(f"was labelled at {stated}, but {image.path} is {size[0]}x{size[1]}")
        if not image.is_upright:  # The labelling tool showed the stored pixels, ignoring the rotation.
            labels = [_turned_upright(label, orientation, size) for label in image.labels]
            return replace(image, labels=labels, size=size)
    return replace(image, size=size)


def _box_fault(label: Label, size: tuple[int, int]) -> str | None:
    """Why a box cannot be used in an image of this width and height. One partly outside can be."""
    x1, y1, x2, y2 = label.box
    box = f"the box {x1:g} {y1:g} {x2:g} {y2:g}"
    if x2 <= x1 or y2 <= y1:
        return f"{box} is inverted" if x2 < x1 or y2 < y1 else f"{box} has no area"
    if x1 >= size[0] or y1 >= size[1] or x2 <= 0 or y2 <= 0:
        return f"{box} is outside its {size[0]}x{size[1]} image"
    if max(-x1, -y1, x2 - size[0], y2 - size[1]) > max(size):
        return f"{box} reaches far beyond its {size[0]}x{size[1]} image"
    return None


def _overhangs(label: Label, size: tuple[int, int]) -> bool:
    sides = zip(label.box[:2], label.box[2:], size, strict=True)
    return any(max(-low, high - length) > 2 + _OVERHANG * abs(high - low) for low, high, length in sides)


def _contradicts_area(label: Label) -> bool:
    """Whether the stated area is far from the box's, or is just what it would be if the sizes were corners."""
    x, y, area = label.box[0], label.box[1], label.area
    width, height = label.box[2] - x, label.box[3] - y
    fits_corners = abs(max(width - x, 0) * (height - y) - area) < 0.03 * area < 0.027 * width * height
    return fits_corners or not (width - 1) * (height - 1) / 5 <= area <= 2 * (width + 1) * (height + 1)


def _drop_faulty(images: Images, fault: Callable[..., str | None], problems: Problems) -> None:
    for image in images:
        faults = [(label, fault(label, image.size)) for label in image.labels]
        problems.extend(f"{label.origin}: {cause}" for label, cause in faults if cause)
        image.labels = [label for label, cause in faults if not cause]
        image.has_bad_rows |= len(image.labels) < len(faults)


def usable_images(images: Images, problems: Problems, part: Part, order: str, is_training: bool) -> Images:
    """The usable images and labels of a part that was read with `problems`, and whose boxes are in this `order`."""

    def refuse_if_most(verdicts: list[tuple[Label, bool]], what: str) -> None:
        odd = [label.origin for label, is_odd in verdicts if is_odd]
        if len(odd) > max(1, len(verdicts) / 2):
            raise UserError(f"{part.path}: {len(odd):,} of {len(verdicts):,} {what}. The first is {odd[0]}")

    cause = f"the order must be {order}; corners (x1 y1 x2 y2) may stand for x y w h, or the reverse"
    areas = [(label, _contradicts_area(label)) for label in labels_of(images) if label.area]
    refuse_if_most(areas, f"boxes contradict their stated area; {cause}")
    box_count, total = len(labels_of(images)) + len(problems.lines), len(images) + problems.files_skipped
    whole, turned = [], []
    for image in images:
        with problems.skipping(image.origin):
            whole.append(_upright(image))
            turned += [image.path] if whole[-1].labels != image.labels else []
    note("Boxes were turned upright with photos whose unturned size is stated", turned)
    problems.refuse_if_most(part.path, "images", len(whole), total)
    edges = [(label, _overhangs(label, each.size)) for each in whole if each.size for label in each.labels]
    refuse_if_most(edges, f"boxes overhang their images; unless those were resized, {cause}")
    specks = [(label, max(label.box) <= 1.5) for label in labels_of(whole)]
    refuse_if_most(specks, "boxes lie within the first pixel; they may be fractions of the image's size")
    _drop_faulty(whole, _box_fault, problems)
    if box_count or is_training:
        problems.refuse_if_most(part.path, "boxes", len(labels_of(whole)), box_count)
    # Sets made for scoring draw more crowd boxes than objects, around all that is doubtful.
    objects = [label for label in labels_of(whole) if is_training and not label.is_region]
    objects = [label for label in objects if not label.is_crowd_box] or objects
    what = "objects are ignored, as `iscrowd`, `ignore`, `difficult` or invalid; some tools so mark all masks"
    refuse_if_most([(label, label.ignored) for label in objects], what)
    return without_false_backgrounds(whole)


def without_false_backgrounds(images: Images) -> Images:
    """Leave out the images that have no example only because labels were skipped."""
    false = {each.path: None for each in images if each.has_bad_rows and not labels_of([each], ignored=False)}
    note("Images whose only labels are bad are left out", list(false))
    return [image for image in images if image.path not in false]


def without_copies(images: Images, training: Images) -> Images:
    """Leave out the images that are other files with a training image's bytes, on which a score would flatter."""
    sizes = {image.path.stat().st_size for image in images}
    known = {file_digest(each.path): each.path for each in training if each.path.stat().st_size in sizes}
    twins = {image.path: known.get(file_digest(image.path)) for image in images if known}
    copies = {path: None for path, twin in twins.items() if twin and twin.resolve() != path.resolve()}
    note("Copies of training images are left out of validation", list(copies))
    return [image for image in images if image.path not in copies]


def _landmark_fault(face: Label, _size: object) -> str | None:
    points = face.landmarks or ()
    if not holds_points(face.box, points):
        return "the landmarks lie outside their box, " + " ".join(f"{edge:g}" for edge in face.box)
    is_one_point = len(points) > 2 and points[2:] == points[:-2]
    return "the landmarks are all at one point" if is_one_point else None


def with_usable_landmarks(images: Images, problems: Problems, source: object) -> Images:
    """The images that have faces with landmarks which fit their boxes, with those faces alone."""

    def points_of(face: Label) -> str:
        names = f" ({', '.join(face.point_names)})" if face.point_names else ""
        return f"{len(face.landmarks or ()) // 2} landmarks{names}"

    images = [replace(image, labels=[face for face in image.labels if face.landmarks]) for image in images]
    faces = labels_of(images)
    if len(kinds := {points_of(face): face.origin for face in reversed(faces)}) > 1:
        (usual, _), (odd, _) = Counter(map(points_of, faces)).most_common(2)
        raise UserError(f"{kinds[odd]}: has {odd}, but {kinds[usual]} has {usual}; all need the same")
    _drop_faulty(images, _landmark_fault, problems)
    if faces:
        problems.refuse_if_most(source, "faces' landmarks", len(labels_of(images)), len(faces))
    return [image for image in images if image.labels]


def decodable(images: Sequence[AnnotatedImage], problems: Problems) -> Images:
    """The images that decode to their end. The others are added to the problems."""

    def faults(image: AnnotatedImage) -> list[str]:
        with (own := Problems()).skipping(image.origin):
            read_rgb(image.path)
        return own.lines

    found = list(progress(parallel_map(faults, images), "Decoding", len(images)))
    problems.extend(line for lines in found for line in lines)
    return [image for image, lines in zip(images, found, strict=True) if not lines]

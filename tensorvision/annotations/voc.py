"""Pascal VOC XML. Corners are taken as they are written."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from tensorvision.annotations.labels import AnnotatedImage, Label, Problems
from tensorvision.annotations.rows import box_around_turned, class_name, numbers, stated_size
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike


def _parse(path: PathLike) -> Element:
    """The file's tree, in which each element's `line` attribute says where it begins."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, _: builder.start(tag, {"line": str(parser.CurrentLineNumber)})
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(Path(path).read_bytes().strip(b" \t"), True)
    except expat.ExpatError as error:
        raise UserError(f"{path}:{error.lineno}: not valid XML: {expat.ErrorString(error.code)}") from error
    except (ValueError, LookupError) as error:
        raise UserError(f"{path}: {error}; save it as UTF-8") from error
    return builder.close()


def _text(element: Element, child: str) -> str:
    return element.findtext(child, "").strip()


def _rotation(element: Element) -> str:
    attributes = element.findall("attributes/attribute")
    return next((_text(entry, "value") for entry in attributes if _text(entry, "name") == "rotation"), "")


def read_voc_file(path: PathLike, problems: Problems) -> AnnotatedImage:
    """One image's labels. Its `path` is the name in the file. A file that is not VOC XML is a UserError."""
    root = _parse(path)
    if root.tag != "annotation":
        advice = "; from CVAT, export as COCO, YOLO or Pascal VOC" if root.tag == "annotations" else ""
        raise UserError(f"{path}: not Pascal VOC: it begins with <{root.tag}>, not <annotation>{advice}")
    file, size = Path(path), stated_size(_text(root, "size/width"), _text(root, "size/height"))
    image = AnnotatedImage(
        Path(_text(root, "filename") or file.stem), str(path), [], size, (file,), file.stem
    )
    for element in root.findall("object"):
        origin = f"{path}:{element.get('line')}"
        try:
            box = numbers(_text(element, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax"))
            box = box_around_turned(box, *numbers([_rotation(element) or 0]))
        except ValueError as error:
            problems.add(origin, f"in <bndbox>, {error}")
            continue
        difficult = _text(element, "difficult").lower() in ("1", "true")
        image.labels.append(Label(box, origin, class_name(_text(element, "name")), ignored=difficult))
    return image

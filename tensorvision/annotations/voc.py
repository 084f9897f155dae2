"""Pascal VOC XML. Corners are taken as they are written."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from tensorvision.annotations.labels import AnnotatedImage, Label, Problems
from tensorvision.annotations.rows import numbers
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


def _stated_size(root: Element) -> tuple[int, int] | None:
    sides = _text(root, "size/width"), _text(root, "size/height")
    width, height = (int(side) if side.isdecimal() else 0 for side in sides)
    return (width, height) if width and height else None


def read_voc_file(path: PathLike, problems: Problems) -> AnnotatedImage:
    """One image's labels. Its `path` is the name in the file. A file that is not VOC XML is a UserError."""
    root = _parse(path)
    if root.tag != "annotation":
        raise UserError(f"{path}: not Pascal VOC: it begins with <{root.tag}>, not <annotation>")
    image = AnnotatedImage(
        Path(_text(root, "filename") or Path(path).stem), str(path), size=_stated_size(root)
    )
    for element in root.findall("object"):
        origin = f"{path}:{element.get('line')}"
        try:
            box = numbers(_text(element, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax"))
        except ValueError as error:
            problems.add(origin, f"in <bndbox>, {error}")
            continue
        difficult = _text(element, "difficult").lower() in ("1", "true")
        image.labels.append(Label(box, origin, _text(element, "name"), ignored=difficult))
    return image

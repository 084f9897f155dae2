"""Pascal VOC XML. Corners are taken as they are written."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from tensorvision.annotations.labels import AnnotatedImage, Label, Problems
from tensorvision.annotations.rows import box_around_turned, class_name, contains, numbers, stated_size
from tensorvision.errors import UserError


def fits(path: Path) -> bool:
    return contains(path, ".xml", rb"<annotation[\s>/]|<\0a\0n\0n\0")  # Also in UTF-16.


def _parse(path: Path) -> Element:
    """The file's tree, in which each element's `line` attribute says where it begins."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, _: builder.start(tag, {"line": str(parser.CurrentLineNumber)})
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(path.read_bytes().strip(b" \t"), True)
    except expat.ExpatError as error:
        raise UserError(f"{path}:{error.lineno}: not valid XML: {expat.ErrorString(error.code)}") from error
    except (ValueError, LookupError) as error:
        raise UserError(f"{path}: {error}; save it as UTF-8") from error
    return builder.close()


def _text(element: Element, child: str) -> str:
    return element.findtext(child, "").strip()


def read_voc_file(path: Path, problems: Problems) -> AnnotatedImage:
    """One image's labels. Its `path` is the name in the file. A file that is not VOC XML is a UserError."""
    root = _parse(path)
    if root.tag != "annotation":
        raise UserError(f"{path}: not Pascal VOC: it begins with <{root.tag}>, not <annotation>")
    size = stated_size(_text(root, "size/width"), _text(root, "size/height"))
    image = AnnotatedImage(Path(_text(root, "filename") or path.stem), str(path), [], size, (path,))
    image.is_upright = _text(root, "owner/name") == "Label Studio"
    for element in root.findall("object"):
        with problems.skipping_entry(origin := f"{path}:{element.get('line')}", image):
            box = numbers(_text(element, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax"))
            degrees = _text(element, "attributes/attribute[name='rotation']/value")
            box = box_around_turned(box, *numbers([degrees or 0]))
            difficult = _text(element, "difficult").lower() in ("1", "true")
            image.labels.append(Label(box, origin, class_name(_text(element, "name")), ignored=difficult))
    return image

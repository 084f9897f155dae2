"""Telling, without running it, whether a plug-in in a run of the original KittiBox has been converted."""

import ast
import enum
import re
import sys
from pathlib import Path
from types import ModuleType

from tensorvision.tf1 import tf

_TAKES_VERSION_1 = re.compile(rb"compat(\.|\s+import\s+)v1\b")


class Copy(enum.Enum):
    CONVERTED = enum.auto()
    OUTDATED = enum.auto()  # missing, or it needs Python 2, TensorFlow 1 or scipy.misc
    # It computes nothing itself, and only calls tensorflow_fcn. So does the original's vgg.py, which needs no
    # converting, and whose text is not known here.
    WRAPPER = enum.auto()


def kind_of(copy: Path) -> Copy:
    """What matters is which names the code uses, not how it imports them."""
    if not copy.is_file():
        return Copy.OUTDATED
    source = copy.read_bytes()
    if _TAKES_VERSION_1.search(source):  # no file of the original does, so someone has worked on this one
        return Copy.CONVERTED
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError, ValueError:
        return Copy.OUTDATED
    used = _imported_names_used(nodes)
    if any(map(_is_gone, used)):
        return Copy.OUTDATED
    libraries = {name.partition(".")[0] for name in used} - sys.stdlib_module_names
    computes = any(isinstance(node, ast.BinOp | ast.AugAssign) for node in nodes)
    return Copy.WRAPPER if libraries == {"tensorflow_fcn"} and not computes else Copy.CONVERTED


def _imported_names_used(nodes: list[ast.AST]) -> set[str]:
    """Full dotted names, such as ``tensorflow.train.Saver`` for ``tf.train.Saver``."""
    meanings = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                meanings[alias.asname or package] = alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom):
            meanings |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    rebound = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}

    def dotted(node: ast.AST) -> str | None:
        if isinstance(node, ast.Attribute):
            return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
        return meanings.get(node.id) if isinstance(node, ast.Name) and node.id not in rebound else None

    return set(filter(None, map(dotted, nodes)))


def _is_gone(name: str) -> bool:
    if name.startswith(("scipy.misc.", "tensorflow.contrib")):
        return True
    package, *path = name.split(".")
    return package == "tensorflow" and _has(tf, path) and not _has(sys.modules["tensorflow"], path)


def _has(module: object, path: list[str]) -> bool:
    if not path or not isinstance(module, ModuleType):
        return True
    return path[0] in dir(module) and (len(path) == 1 or _has(getattr(module, path[0]), path[1:]))

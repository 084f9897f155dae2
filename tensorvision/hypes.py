"""Hypes, the JSON settings of a run: reading, merging and checking them."""

import contextlib
import copy
import difflib
import functools
import json
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, read_json, read_text

Hypes = dict[str, Any]

_ABSENT = object()

logger = logging.getLogger(__name__)


def read_hypes(path: PathLike) -> Hypes:
    """The settings in a JSON file."""
    hypes = read_json(path)
    if not isinstance(hypes, dict):
        raise UserError(f"{path}: hypes must be a JSON object, in braces")

    def refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise UserError(f"{path}: has the key {key} twice in one section; remove one")

    json.loads(read_text(path), object_pairs_hook=refuse_repeats)
    return hypes


def merge(hypes: Hypes, changes: Mapping[str, Any]) -> None:
    """Apply ``changes`` in place: sections are merged, and other values replaced."""
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(hypes.get(key), dict):
            merge(hypes[key], value)
        else:
            hypes[key] = copy.deepcopy(value)


class _Watched(dict[str, Any]):
    """Hypes, or a section of them, that note which of their keys are read."""

    def __init__(self, values: Hypes, prefix: str, read: set[str], changed: frozenset[str]) -> None:
        super().__init__(values)
        self.prefix, self.read, self.changed = prefix, read, changed

    def __getitem__(self, key: str) -> Any:
        self.read.add(f"{self.prefix}{key}")
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default


def with_changes(hypes: Hypes, changes: Mapping[str, Any] | None) -> Hypes:
    """The hypes with ``changes`` merged in, such that ``changed_keys`` and ``unread_changes`` can tell about them."""
    given, before = dict(changes or {}), storable(hypes)
    merge(hypes := dict(hypes), given)
    changed = frozenset(name for name in key_names(given) if lookup(hypes, name) is not None)
    # To give a key the value that it has is no change that could be lost.
    read = {name for name in changed if lookup(before, name) == lookup(hypes, name)}
    sections = {
        key: _Watched(value, f"{key}.", read, changed)
        for key, value in hypes.items()
        if isinstance(value, dict)
    }
    return _Watched(hypes | sections, "", read, changed)


def changed_keys(hypes: Hypes) -> frozenset[str]:
    """The dotted names that the user has just given a value, as with ``--mod``."""
    return getattr(hypes, "changed", frozenset())


def unread_changes(hypes: Hypes) -> list[str]:
    """Those of ``changed_keys`` that nothing has read or checked so far."""
    return sorted(changed_keys(hypes) - getattr(hypes, "read", set()))


def storable(hypes: Hypes) -> Hypes:
    """A copy without the live objects, such as tensors, that plug-ins keep in the hypes."""
    kept = {}
    for key, value in hypes.items():
        if isinstance(value, dict):
            if (section := storable(value)) or not value:
                kept[key] = section
        else:
            with contextlib.suppress(TypeError, ValueError):
                kept[key] = json.loads(json.dumps(value))
    return kept


def lookup(hypes: Hypes, name: str, default: Any = None) -> Any:
    """The value of a dotted name such as ``solver.opt``, or ``default`` if it is absent or null."""
    value = _find(hypes, name)
    return default if value is _ABSENT or value is None else value


def seed_of(hypes: Hypes) -> int:
    """``solver.rnd_seed``, or 0."""
    return lookup(hypes, "solver.rnd_seed", 0)


def as_path(text: PathLike) -> Path:
    """A path from the hypes or a list, which may have been written on Windows."""
    return Path(str(text).replace("\\", "/")).expanduser()


def _find(hypes: Any, name: str) -> Any:
    for part in name.split("."):
        if not isinstance(hypes, dict) or part not in hypes:
            return _ABSENT
        hypes = hypes[part]
    return hypes


@dataclass(frozen=True)
class Kind:
    """A set of values, and its description for messages."""

    description: str
    accepts: Callable[[Any], bool]
    normalise: Callable[[Any], Any] = lambda value: value


@dataclass(frozen=True)
class Key:
    """A setting. One that is not required may also be null."""

    kind: Kind
    required: bool = True


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


FLAG = Kind("true or false", lambda value: isinstance(value, int) and value in (0, 1), bool)
TEXT = Kind("text", lambda value: isinstance(value, str))
NUMBER = Kind("a number", _is_number)
POSITIVE = Kind("a number above 0", lambda value: _is_number(value) and value > 0)


def number(least: float, most: float = math.inf) -> Kind:
    """Numbers within bounds, which are included."""
    bounds = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
    return Kind(f"a number {bounds}", lambda value: _is_number(value) and least <= value <= most)


def whole(least: int = 1, most: float = math.inf) -> Kind:
    """Whole numbers, however they are spelt: 1e5 is one."""
    return Kind(
        number(least, most).description.replace("number", "whole number"),
        lambda value: _is_number(value) and value == int(value) and least <= value <= most,
        int,
    )


def one_of(*choices: Any) -> Kind:
    """Just these values."""
    description = "one of " + ", ".join(map(json.dumps, choices))
    return Kind(description, choices.__contains__, lambda value: choices[choices.index(value)])


def either(one: Kind, other: Kind) -> Kind:
    """The values of both kinds."""
    return Kind(
        f"{one.description.removeprefix('one of ')} or {other.description}",
        lambda value: one.accepts(value) or other.accepts(value),
        lambda value: (one if one.accepts(value) else other).normalise(value),
    )


def list_of(item: Kind, least: int = 1, most: float = math.inf) -> Kind:
    """Lists of ``least`` to ``most`` items."""
    size = f"{least} items" if least == most else "one item or more" if least else "items"
    return Kind(
        f"a list of {size}, each {item.description}",
        lambda value: (
            isinstance(value, list) and least <= len(value) <= most and all(map(item.accepts, value))
        ),
        lambda value: list(map(item.normalise, value)),
    )


def check_keys(hypes: Hypes, keys: Mapping[str, Key]) -> None:
    """Raise a UserError that names the first of ``keys`` that is missing or has a wrong value.

    The keys then count as read.
    """
    for name, key in keys.items():
        value = _find(hypes, name)
        section, _, leaf = name.rpartition(".")
        if value is _ABSENT and key.required:
            similar = _most_similar(name, set(key_names(hypes)) - keys.keys())
            raise UserError(
                f"The hypes lack the key {name}." + (f" Is {similar} meant for it?" if similar else "")
            )
        if value is _ABSENT or (value is None and not key.required):
            continue
        if not key.kind.accepts(value):
            shown = json.dumps(value, ensure_ascii=False, default=repr)
            raise UserError(f"In the hypes, {name} must be {key.kind.description}, not {shown}.")
        (_find(hypes, section) if section else hypes)[leaf] = key.kind.normalise(value)


def check_declared(hypes: Hypes, keys: Mapping[str, Key]) -> None:
    """``check_keys``, without counting them as read."""
    read: set[str] = getattr(hypes, "read", set())
    before = set(read)
    check_keys(hypes, keys)
    read &= before


def warn_of_misspellings(hypes: Hypes, known: Iterable[str]) -> None:
    """Point out keys that resemble a known one. Other unknown keys may be a plug-in's, and pass."""
    known = {*known, *getattr(hypes, "read", ())}
    for name in key_names(hypes):
        if name not in known and (similar := _most_similar(name, known)):
            _warn_once(f"The hypes have the unknown key {name}. Did you mean {similar}?")


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def key_names(hypes: Hypes) -> Iterator[str]:
    """The dotted name of each setting."""
    for key, value in storable(hypes).items():
        yield from (f"{key}.{inner}" for inner in value) if isinstance(value, dict) else [key]


def _most_similar(name: str, others: Iterable[str]) -> str | None:
    """Compares the last parts first, which also finds a key that is in the wrong section."""

    def likeness(other: str) -> tuple[float, ...]:
        pairs = ((name.rpartition(".")[2], other.rpartition(".")[2]), (name, other))
        return tuple(difflib.SequenceMatcher(None, a.lower(), b.lower()).ratio() for a, b in pairs)

    best = max(sorted(others), key=likeness, default=None)
    return best if best and likeness(best)[0] >= 0.8 else None

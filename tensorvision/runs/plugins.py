"""Finding, loading and checking the five plug-in modules that the hypes name."""

import contextlib
import importlib.abc
import importlib.machinery
import logging
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tensorvision.errors import UserError
from tensorvision.hypes import (
    FLAG,
    POSITIVE,
    TEXT,
    Hypes,
    Key,
    Kind,
    as_path,
    changed_keys,
    check_declared,
    check_keys,
    list_of,
    lookup,
    warn_of_misspellings,
    whole,
)
from tensorvision.runs.environment import cfg

Modules = dict[str, ModuleType]

# The plug-ins that come with the project. They are found as files, like any others, and never imported from here.
BUNDLED = Path(__file__).resolve().parents[2] / "KittiBox"
BARE_PACKAGES = ("utils", "tensorflow_fcn")


class Role(NamedTuple):
    key: str  # under "model" in the hypes
    copy: str  # the file's name in a run's model_files
    functions: tuple[str, ...]


ROLES = {
    "input": Role("input_file", "data_input.py", ("create_queues", "inputs", "start_enqueuing_threads")),
    "arch": Role("architecture_file", "architecture.py", ("inference",)),
    "objective": Role("objective_file", "objective.py", ("decoder", "loss", "evaluation")),
    "solver": Role("optimizer_file", "solver.py", ("training", "get_learning_rate")),
    "eval": Role("evaluator_file", "eval.py", ("evaluate",)),
}
_PATH = Kind("a path", lambda value: isinstance(value, str | Path))
MODEL_KEYS = {f"model.{role.key}": Key(TEXT) for role in ROLES.values()} | {
    "path": Key(list_of(TEXT, least=0), required=False)
}
TENSORVISION_KEYS = MODEL_KEYS | {
    "solver.max_steps": Key(whole()),
    "solver.batch_size": Key(whole(), required=False),
    "solver.rnd_seed": Key(whole(0), required=False),
    "solver.keep_checkpoint_every_n_hours": Key(POSITIVE, required=False),
    "solver.init_from": Key(TEXT, required=False),
    "solver.freeze_encoder": Key(FLAG, required=False),
    "solver.feature_cache_mb": Key(whole(0), required=False),
    "logging.display_iter": Key(whole()),
    "logging.eval_iter": Key(whole()),
    "logging.save_iter": Key(whole()),
    "logging.write_iter": Key(whole(), required=False),
    "logging.image_iter": Key(whole(), required=False),
    "logging.keep_best": Key(TEXT, required=False),
    "logging.smooth": Key(FLAG, required=False),
    **{
        f"dirs.{name}": Key(_PATH, required=False)
        for name in ("base_path", "data_dir", "output_dir", "image_dir")
    },
}

logger = logging.getLogger(__name__)


class _BareNames(importlib.abc.MetaPathFinder):
    """Finds KittiBox's packages by the bare names that old plug-ins use, if nothing else has such a name."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> Any:
        if fullname in BARE_PACKAGES:
            return importlib.machinery.PathFinder.find_spec(fullname, [str(BUNDLED)])
        return None


_bare_names = _BareNames()


def path_folders(hypes: Hypes) -> list[Path]:
    """The folders of the hypes' ``path``, whether they exist or not."""
    check_keys(hypes, {"path": MODEL_KEYS["path"]})
    return [Path(hypes["dirs"]["base_path"], as_path(entry)).resolve() for entry in lookup(hypes, "path", [])]


def add_paths_to_sys(hypes: Hypes) -> None:
    """Put the hypes' ``path`` folders on ``sys.path``, and make ``utils`` and ``tensorflow_fcn`` importable."""
    for folder in reversed(path_folders(hypes)):
        if folder.is_dir() and str(folder) not in sys.path:
            sys.path.insert(1, str(folder))
    allow_bare_names()


def allow_bare_names() -> None:
    """Make KittiBox's ``utils`` and ``tensorflow_fcn`` importable by those names."""
    if _bare_names not in sys.meta_path:
        sys.meta_path.append(_bare_names)


def plugin_files(hypes: Hypes) -> dict[str, Path]:
    """Each role's file: relative to the hypes' folder or, failing that, to the bundled hypes'."""
    check_keys(hypes, MODEL_KEYS)
    files = {}
    for name, role in ROLES.items():
        given = as_path(hypes["model"][role.key])
        places = [Path(base, given).resolve() for base in (hypes["dirs"]["base_path"], BUNDLED / "hypes")]
        found = [place for place in places if place.is_file()]
        if not found:
            raise UserError(f"{places[0]}: there is no such plug-in; the hypes name it as model.{role.key}")
        files[name] = found[0]
    return files


def load_file(path: Path, name: str) -> ModuleType:
    """Run a Python file as a new module, leaving no byte code beside it."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    except SyntaxError as error:
        raise UserError(f"{error.filename}:{error.lineno}: not valid Python 3: {error.msg}") from error
    except ModuleNotFoundError as error:
        raise UserError(
            f"{path}: imports {error.name}, which is not installed or on the hypes' path"
        ) from error
    return module


def load_modules(files: Mapping[str, Path], postfix: str = "") -> Modules:
    """Load each role's file, and make sure that it has the role's functions."""
    modules = {name: load_file(path, f"tv_{name}{postfix}") for name, path in files.items()}
    for name, module in modules.items():
        for function in ROLES[name].functions:
            if not callable(getattr(module, function, None)):
                raise UserError(f"{files[name]}: the {name} plug-in must define the function {function}")
    return modules


def load_modules_from_hypes(hypes: Hypes, postfix: str = "") -> Modules:
    """The five plug-ins, by the keys ``input``, ``arch``, ``objective``, ``solver`` and ``eval``."""
    files = plugin_files(hypes)
    add_paths_to_sys(hypes)
    return load_modules(files, postfix)


def call_hooks(modules: Modules, hook: str, hypes: Hypes, *more: object) -> None:
    """Call the function ``hook`` of each plug-in that has one."""
    for module in modules.values():
        if hasattr(module, hook):
            getattr(module, hook)(hypes, *more)


def declared_keys(modules: Modules) -> dict[str, Key]:
    """The keys that the plug-ins declare in their ``KEYS``."""
    tables = (getattr(module, "KEYS", None) for module in modules.values())
    return {
        name: key
        for table in tables
        if isinstance(table, dict)
        for name, key in table.items()
        if isinstance(key, Key)  # a plug-in from elsewhere may mean something else by the name
    }


def check_plugin_keys(hypes: Hypes, modules: Modules) -> None:
    """Check the keys that the plug-ins declare, and have each check and complete the hypes further."""
    check_declared(hypes, declared := declared_keys(modules))
    call_hooks(modules, "check_hypes", hypes)
    if declared:
        warn_of_misspellings(hypes, {*TENSORVISION_KEYS, *declared})


def check_hypes(hypes: Hypes, modules: Modules) -> None:
    """Check TensorVision's keys and the plug-ins'."""
    check_keys(hypes, TENSORVISION_KEYS)
    if "solver.feature_cache_mb" in changed_keys(hypes) and not lookup(hypes, "solver.freeze_encoder"):
        raise UserError(
            "The change of solver.feature_cache_mb would have no effect without solver.freeze_encoder."
        )
    check_plugin_keys(hypes, modules)


@contextlib.contextmanager
def missing_keys_named() -> Iterator[None]:
    """Turn the KeyError of a plug-in that reads a key which the hypes lack into a message."""
    try:
        yield
    except KeyError as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = next(frame for frame in reversed(frames) if frame.name != "__getitem__")
        if not re.search(rf"hypes(\[[^]]+\])*\[.{re.escape(str(error)[1:-1])}.\]", place.line or ""):
            raise
        raise UserError(
            f"The hypes lack the key {error.args[0]}, which {place.filename}:{place.lineno} reads."
        ) from error


def load_plugins() -> None:
    """Run every ``.py`` file in ``cfg.plugin_dir``."""
    for path in sorted(Path(cfg.plugin_dir).expanduser().glob("*.py")):
        logger.info("Loading plug-in %s", path)
        load_file(path.resolve(), f"tv_user_{path.stem}")

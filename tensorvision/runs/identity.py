"""What a run's weights and scores follow from, apart from where its files are kept."""

import os
from pathlib import Path

from tensorvision.hypes import Hypes, as_path, lookup, storable
from tensorvision.runs.plugins import Modules
from tensorvision.runs.trust import code_digest
from tensorvision.support.files import file_digest, fingerprint

_LOCAL_SECTIONS = ("dirs", "data", "model", "path", "logging", "format_version")


def _data(hypes: Hypes) -> dict[str, object]:
    """The ``data`` section, with each file that it names as a digest, and each folder as its last name."""

    def content(value: object) -> object:
        if not isinstance(value, str):
            return value
        path = Path(hypes["dirs"]["data_dir"], as_path(value))
        return file_digest(path) if os.path.isfile(path) else path.name

    section = storable(hypes).get("data")
    return {key: content(value) for key, value in section.items()} if isinstance(section, dict) else {}


def run_identity(hypes: Hypes, modules: Modules) -> dict[str, object]:
    """What the workers of a run must have in common."""
    settings = {key: value for key, value in storable(hypes).items() if key not in _LOCAL_SECTIONS}
    settings["solver"].pop("init_from", None)  # only the chief reads it
    files = {role: getattr(module, "__file__", None) for role, module in modules.items()}
    code = {role: code_digest(Path(file)) for role, file in files.items() if file and os.path.isfile(file)}
    return {"hypes": settings, "plug-ins": code, "data": _data(hypes)}


def validation_identity(hypes: Hypes, modules: Modules) -> str:
    """Changes with the data that scores are taken on. An ``eval`` plug-in's function of this name knows those best."""
    own = getattr(modules["eval"], "validation_identity", _data)
    return fingerprint(own(hypes), lookup(hypes, "logging.keep_best"))

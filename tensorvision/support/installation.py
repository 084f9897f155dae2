"""The command that installs what is missing, for error messages."""

import importlib.metadata


def install_advice(extra: str | None = None) -> str:
    """How to install the whole project, with one of its extras if given.

    The installation without TensorFlow has opencv-python-headless. pip would write opencv-python over its files.
    """
    command = f'`pip install ".[{extra}]"`' if extra else "`pip install .`"
    if not extra or any(importlib.metadata.distributions(name="opencv-python-headless")):
        command = f"`pip uninstall opencv-python-headless`, then {command}"
    return f"in the project's folder, run {command}"

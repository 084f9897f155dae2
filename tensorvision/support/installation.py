"""The command that installs what is missing, for error messages."""


def install_advice(extra: str | None = None) -> str:
    """How to install the whole project, with one of its extras if given.

    pip would write opencv-python over the files of opencv-python-headless. The installation without TensorFlow has
    that package, and is the only one that needs advice without an extra.
    """
    import importlib.metadata  # Slow to import, and every command imports this module.

    command = f'`pip install ".[{extra}]"`' if extra else "`pip install .`"
    if not extra or any(importlib.metadata.distributions(name="opencv-python-headless")):
        command = f"`pip uninstall opencv-python-headless`, then {command}"
    return f"in the project's folder, run {command}"

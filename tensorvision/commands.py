"""``tv-train``, ``tv-continue`` and ``tv-analyze``, and the flags that KittiBox's scripts share with them."""

import argparse
import json
from pathlib import Path
from typing import Any

from tensorvision.errors import UserError
from tensorvision.support import scripting
from tensorvision.support.console import log_to_console


def json_object(text: str) -> dict[str, Any]:
    """The argparse type of ``--mod``."""
    try:
        changes = json.loads(text)
    except json.JSONDecodeError as error:
        raise argparse.ArgumentTypeError(f"not valid JSON: {error.msg} (column {error.colno})") from None
    if not isinstance(changes, dict):
        raise argparse.ArgumentTypeError(
            """expected a JSON object, such as '{"solver": {"max_steps": 20}}'"""
        )
    return changes


def new_parser(description: str, loads_run: bool = False) -> scripting.ArgumentParser:
    """A parser with the flags that all the commands have."""
    parser = scripting.ArgumentParser(description=description)
    if loads_run:
        add_trust_flag(parser)
    parser.add_argument("--gpus", help="the GPUs to use, such as 0,1 (default: TV_USE_GPUS)")
    parser.add_argument("--mod", type=json_object, default={}, metavar="JSON", help="changes to the hypes")
    _add_switch(parser, "summary", True, "when training, write the graph's summaries")
    return parser


def add_trust_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="execute the run's plug-ins even if they are neither stock ones nor from a run that you trained here",
    )


def add_training_flags(parser: argparse.ArgumentParser, needs_hypes: bool) -> None:
    """Add the flags that say what to train and where."""
    parser.add_argument(
        "--hypes",
        required=needs_hypes,
        metavar="FILE",
        help="the settings; looked for from the current folder, then from KittiBox/",
    )
    add_trust_flag(parser)
    parser.add_argument("--name", help="put before the name of the run's folder")
    parser.add_argument("--project", help="a subfolder of the runs folder")
    parser.add_argument("--init", metavar="RUN", help="fine-tune from this run, checkpoint or ONNX export")
    _add_switch(
        parser, "save", True, "give the run a folder of its own, instead of clearing and reusing `debug`"
    )


def _add_switch(parser: argparse.ArgumentParser, name: str, default: bool, description: str) -> None:
    state = "on" if default else "off"
    parser.add_argument(
        f"--{name}", action="store_true", default=default, help=f"{description} (default: {state})"
    )
    parser.add_argument(f"--no{name}", dest=name, action="store_false", help=f"the opposite of --{name}")


def set_up(arguments: argparse.Namespace) -> None:
    """Start the log, apply ``new_parser``'s flags, and load the user's ``TV_PLUGIN_DIR``."""
    log_to_console(timed=True)
    from tensorvision.runs import environment, plugins

    environment.set_gpus_to_use(arguments.gpus)
    environment.cfg.summary = arguments.summary
    plugins.load_plugins()


def changes_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """What ``--mod`` and ``--init`` change in the hypes."""
    from tensorvision.hypes import lookup, merge

    changes = dict(arguments.mod)
    if arguments.init:
        if lookup(changes, "solver.init_from"):
            raise UserError("--init and solver.init_from in --mod name two starts; give one.")
        merge(changes, {"solver": {"init_from": str(Path(arguments.init).expanduser())}})
    return changes


def _train() -> None:
    parser = new_parser("Train the model that a hypes file describes.")
    add_training_flags(parser, needs_hypes=True)
    arguments = parser.parse_args()
    set_up(arguments)
    from tensorvision.runs.new_runs import new_hypes

    hypes = new_hypes(
        arguments.hypes,
        changes_of(arguments),
        arguments.name,
        arguments.project,
        arguments.save,
        trust_code=arguments.trust_code,
    )
    from tensorvision.train import start_run

    start_run(hypes)


def _run_arguments(description: str) -> argparse.Namespace:
    parser = new_parser(description, loads_run=True)
    parser.add_argument("--logdir", required=True, metavar="RUN", help="the run's folder")
    arguments = parser.parse_args()
    set_up(arguments)
    return arguments


def _resume() -> None:
    arguments = _run_arguments("Go on training after a run's latest checkpoint.")
    from tensorvision.train import continue_training

    continue_training(arguments.logdir, arguments.mod, arguments.trust_code)


def _analyze() -> None:
    arguments = _run_arguments("Evaluate a run, into its folder `analyse`.")
    from tensorvision.analyze import analyze_run, load_run

    with load_run(arguments.logdir, changes=arguments.mod, trust_code=arguments.trust_code) as run:
        analyze_run(run)


def train() -> None:
    """``tv-train``."""
    scripting.run(_train)


def resume() -> None:
    """``tv-continue``."""
    scripting.run(_resume)


def analyze() -> None:
    """``tv-analyze``."""
    scripting.run(_analyze)

"""What every command shares: argument types, and one line instead of a traceback for a user's mistake."""

import argparse
import importlib.util
import io
import math
import os
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

from tensorvision.errors import UserError
from tensorvision.support.console import log_to_console
from tensorvision.support.installation import install_advice
from tensorvision.support.memory import is_out_of_memory
from tensorvision.support.quick_start import in_a_command
from tensorvision.support.signals import on_stop

INTERRUPTED = 130


class ArgumentParser(argparse.ArgumentParser):
    """A parser that reports a wrong argument in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see --help)\n")


def run(main: Callable[[], int | None]) -> NoReturn:
    """Call a command's `main`, and exit with the status that it returns. Only this may change the whole process."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # Users' paths are in any script.
    log_to_console()
    in_a_command.set()
    _quieten_decoders()
    with on_stop():
        _run(main)


def _quieten_decoders() -> None:
    """Their complaints name no file, and a bad one is reported in a line of ours."""
    # Pillow warns from 89 megapixels, which is an ordinary photo, and of odd EXIF fields.
    warnings.filterwarnings("ignore", message=r"Image size \(\d+ pixels\) exceeds limit")
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    if cv2 := sys.modules.get("cv2"):  # It has read the variable already.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def _run(main: Callable[[], int | None]) -> NoReturn:
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ImportError as error:
        # The installation without TensorFlow lacks other packages too.
        is_slim = error.name == "tensorflow" or importlib.util.find_spec("tensorflow") is None
        if isinstance(error, ModuleNotFoundError) and is_slim:
            package = "TensorFlow" if error.name == "tensorflow" else error.name
            _fail(f"this command needs {package}; {install_advice()}")
        if not str(error).startswith(("libGL", "libglib", "libgthread", "libxcb")):
            raise
        _fail(
            f"OpenCV lacks a system library ({error}). Run `apt-get install libgl1 libglib2.0-0`, "
            "or replace the package opencv-python with opencv-python-headless"
        )
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        _fail("out of memory")


def _fail(message: str) -> NoReturn:
    sys.exit("error: " + " ".join(message.splitlines()))


def add_labels_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        type=_output_name,
        metavar="OUT",
        help="save the detections as labels to correct and train on: COCO for a .json, or YOLO for a folder",
    )


def _output_name(text: str) -> str:
    if text in ("", "-"):
        raise argparse.ArgumentTypeError("expected a .json file or a folder")
    return text


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def non_negative_int(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number of 0 or more, not {text!r}")
    return int(text)


def positive_float(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")
    return float(text)

"""TensorFlow checkpoints: finding, reading, restoring, and saving so that a kill leaves no half of one."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tensorvision.errors import UserError
from tensorvision.graphs.tf_errors import writing
from tensorvision.support.files import PathLike, read_text, write_text
from tensorvision.tf1 import tf

# TensorFlow has no public name for the message in a `checkpoint` file.
CheckpointState = type(tf.train.generate_checkpoint_state_proto(".", "any"))

_FILE_SUFFIX = re.compile(r"\.(meta|index|data-\d+-of-\d+)$")
_STAGING = ".partial-checkpoint"
_ADVICE = "copy or download it again"


class Damaged(UserError):
    """A checkpoint's file is there, but cannot be read as one."""


def _numbers(prefix: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", prefix.name)]


def list_checkpoints(folder: PathLike) -> list[Path]:
    """The prefixes of a folder's checkpoints, in order of the numbers in their names."""
    return sorted((index.with_suffix("") for index in Path(folder).glob("[!.]*.index")), key=_numbers)


def checkpoint_files(prefix: PathLike) -> list[Path]:
    """A checkpoint's files, with the index, which marks it as whole, last."""
    prefix = Path(prefix)
    files = [
        f for f in prefix.parent.iterdir() if f != prefix and _FILE_SUFFIX.sub("", f.name) == prefix.name
    ]
    return sorted(files, key=lambda file: file.suffix == ".index")


def _read_state(folder: PathLike) -> Any:
    state, file = CheckpointState(), Path(folder) / "checkpoint"
    if file.is_file():
        with contextlib.suppress(text_format.ParseError, UserError):
            text_format.Merge(read_text(file), state)
    return state


def times_written(folder: PathLike) -> dict[str, float]:
    """When each checkpoint was written, by its name, as far as the folder's `checkpoint` file says."""
    state = _read_state(folder)
    return dict(zip(state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps, strict=False))


def named_checkpoint(folder: PathLike) -> Path:
    """The prefix that the folder's `checkpoint` file names as the latest. It may not be there."""
    # Only the base name counts: the folder may have come from another machine.
    return Path(folder) / re.split(r"[\\/]", _read_state(folder).model_checkpoint_path)[-1]


def latest_checkpoint(folder: PathLike) -> Path | None:
    """The checkpoint that the folder's `checkpoint` file names, if it is there; else the highest numbered."""
    present, named = list_checkpoints(folder), named_checkpoint(folder)
    return named if named in present else present[-1] if present else None


def find_checkpoint(path: PathLike) -> Path:
    """The prefix of a checkpoint that is given as its folder, its prefix or any of its files."""
    path = Path(path)
    if path.name == "checkpoint" and path.is_file():
        path = path.parent
    if path.is_dir():
        latest = latest_checkpoint(path)
        if latest is None:
            raise UserError(f"{path}: holds no checkpoint (no .index file)")
        return latest
    prefix = path.with_name(_FILE_SUFFIX.sub("", path.name.removesuffix(".data")))
    if not Path(f"{prefix}.index").is_file():
        raise UserError(f"{path}: no such checkpoint ({prefix.name}.index is missing)")
    return prefix


def describe_damage(path: PathLike) -> str:
    """One line on a weights file that does not parse: what is wrong, and what to do."""
    with open(path, "rb") as file:
        start = file.read(256).lstrip().lower()
    if start.startswith((b"<!doctype", b"<html", b"<?xml")):
        return f"{path}: is a web page, not weights; download the raw file again"
    if start.startswith(b"version https://git-lfs"):
        return f"{path}: is a Git LFS pointer, not weights; run `git lfs pull`"
    return f"{path}: is cut short or damaged; {_ADVICE}"


@contextlib.contextmanager
def _reading_data(prefix: PathLike) -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, RuntimeError, IndexError) as error:
        data = [file for file in checkpoint_files(prefix) if file.suffix.startswith(".data")]
        message = describe_damage(data[0]) if data else f"{prefix}: its .data file is missing; {_ADVICE}"
        raise Damaged(message) from error


@contextlib.contextmanager
def readable_prefix(prefix: PathLike) -> Iterator[str]:
    """A name under which TensorFlow finds the checkpoint. It takes paths for patterns, and so misses "run [2]"."""
    if os.name != "posix" or not re.search(r"[][\\]", str(prefix)):
        yield str(prefix)
        return
    with tempfile.TemporaryDirectory() as folder:
        for file in [
            Path(prefix),
            *checkpoint_files(prefix),
        ]:  # The oldest format is one file with no suffix.
            if file.exists():
                Path(folder, "linked" + file.name.removeprefix(Path(prefix).name)).symlink_to(file.resolve())
        yield str(Path(folder, "linked"))


@contextlib.contextmanager
def _reader(prefix: PathLike) -> Iterator[tf.train.CheckpointReader]:
    with readable_prefix(prefix) as readable:
        try:
            reader = tf.train.NewCheckpointReader(readable)
        except (tf.errors.OpError, RuntimeError, ValueError) as error:
            raise Damaged(describe_damage(f"{prefix}.index")) from error
        yield reader


def variable_shapes(prefix: PathLike) -> dict[str, tuple[int, ...]]:
    """The name and shape of each variable, from the index alone."""
    with _reader(prefix) as reader:
        return {name: tuple(shape) for name, shape in sorted(reader.get_variable_to_shape_map().items())}


def read_variables(
    prefix: PathLike, wanted: Callable[[str], bool] = lambda name: True
) -> dict[str, np.ndarray]:
    """The values of the variables whose names are `wanted`. Their checksums are verified."""
    with _reader(prefix) as reader, _reading_data(prefix):
        return {
            name: reader.get_tensor(name)
            for name in sorted(reader.get_variable_to_shape_map())
            if wanted(name)
        }


def read_meta_graph(prefix: PathLike) -> tf.MetaGraphDef:
    """The graph that a checkpoint was saved from."""
    path = Path(f"{prefix}.meta")
    if not path.is_file():
        raise UserError(f"{path}: is missing, and only this file says which graph the weights belong to")
    try:
        meta_graph = tf.MetaGraphDef.FromString(path.read_bytes())
    except DecodeError as error:
        raise Damaged(describe_damage(path)) from error
    if not meta_graph.graph_def.node:
        raise Damaged(describe_damage(path))
    return meta_graph


def assign_variables(
    sess: tf.Session, values: Mapping[str, np.ndarray], variables: Iterable[tf.Variable] | None = None
) -> None:
    """Give each variable that `values` names its value, without adding a node or a constant to the graph."""
    variables = sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES) if variables is None else variables
    chosen = [variable for variable in variables if variable.op.name in values]
    sess.run(
        [variable.initializer for variable in chosen],
        {variable.initializer.inputs[1]: values[variable.op.name] for variable in chosen},
    )


def restore(sess: tf.Session, prefix: PathLike, variables: Iterable[tf.Variable] | None = None) -> None:
    """Load `variables` (default: all of the graph's) from a checkpoint; one that does not fit is an error."""
    variables = list(
        sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES) if variables is None else variables
    )
    stored = variable_shapes(prefix)
    for variable in variables:
        name, shape = variable.op.name, tuple(variable.shape.as_list())
        if name not in stored:
            raise UserError(f"{prefix}: has no variable {name}; it belongs to another network")
        if stored[name] != shape:
            raise UserError(f"{prefix}: {name} has the shape {stored[name]}, and the network needs {shape}")
    names = {variable.op.name for variable in variables}
    assign_variables(sess, read_variables(prefix, names.__contains__), variables)


def remove_checkpoint(prefix: PathLike) -> None:
    for file in reversed(checkpoint_files(prefix)):
        file.unlink()


def save_checkpoint(saver: tf.train.Saver, sess: tf.Session, prefix: PathLike) -> Path:
    """`write_checkpoint`, and name it as the latest in the folder's `checkpoint` file."""
    write_checkpoint(saver, sess, prefix)
    write_state(Path(prefix))
    return Path(prefix)


def write_checkpoint(saver: tf.train.Saver, sess: tf.Session, prefix: PathLike) -> None:
    """Write `prefix.*`. Other checkpoints are left alone."""
    prefix = Path(prefix)
    staging = prefix.parent / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        staged = staging / prefix.name
        with writing(prefix):
            saver.save(sess, str(staged), write_state=False)
        remove_checkpoint(prefix)
        for file in checkpoint_files(staged):
            with file.open("r+b") as written:
                os.fsync(written.fileno())
            file.replace(prefix.with_name(file.name))
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_state(latest: Path, times: Mapping[str, float] | None = None) -> None:
    """Write the folder's `checkpoint` file: the latest, and the others with the `times` when they were written."""
    names = list(times or (prefix.name for prefix in list_checkpoints(latest.parent)))
    names.sort(key=latest.name.__eq__)
    state = tf.train.generate_checkpoint_state_proto(
        ".", latest.name, names, times and [times[name] for name in names]
    )
    write_text(latest.parent / "checkpoint", text_format.MessageToString(state))

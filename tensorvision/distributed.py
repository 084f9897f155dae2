"""Synchronous data-parallel training on TensorFlow's own distributed runtime, set up by `TF_CONFIG`.

Every worker builds the same graph and holds all the variables. Collective ops average the gradients, so the copies
stay equal. Without `TF_CONFIG` there is one worker, and nothing here adds a node or opens a port.
"""

import contextlib
import functools
import json
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import assign_variables
from tensorvision.graphs.tf_errors import lost_a_peer
from tensorvision.tf1 import session_config, tf

_JOB = "worker"
_GROUP_KEY = 1
_JOIN_SECONDS = 300
_PROBE_SECONDS, _MISSED_PROBES = 2, 5
# A worker that dies is noticed within seconds. This is for one that hangs, and must outlast the chief's evaluations.
_SILENCE_SECONDS = 3600


@dataclass(eq=False)
class Cluster:
    """The workers' addresses, and this process's index. Every worker must make the same calls in the same order."""

    addresses: Sequence[str] = ()
    index: int = 0
    _last_instance_key: int = 0
    _open_exchanges: int = 0
    _sums: dict[tuple[object, ...], tuple[tf.Tensor, tf.Tensor]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.addresses) or 1

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    @property
    def _others(self) -> list[str]:
        return [address for index, address in enumerate(self.addresses) if index != self.index]

    def _configured(self, config: tf.ConfigProto) -> tf.ConfigProto:
        config.experimental.collective_group_leader = f"/job:{_JOB}/replica:0/task:0"
        config.device_filters.append(f"/job:{_JOB}/task:{self.index}")
        # The server would otherwise let a later graph find an earlier one's variables and queues by name.
        config.isolate_session_state = True
        return config

    @functools.cached_property
    def _server(self) -> tf.distribute.Server:
        # By default a call to a dead worker waits for it to come back, for ever.
        os.environ["GRPC_FAIL_FAST"] = "true"
        # gRPC would send the workers' traffic to https_proxy, and wait for an answer for ever.
        exempt = os.environ.get("no_grpc_proxy", os.environ.get("no_proxy", "")).split(",")  # noqa: SIM112
        hosts = [_host_and_port(address)[0] for address in self.addresses]
        os.environ["no_grpc_proxy"] = ",".join(dict.fromkeys(filter(None, exempt + hosts)))  # noqa: SIM112
        try:
            server = tf.distribute.Server(
                {_JOB: list(self.addresses)}, _JOB, self.index, "grpc", self._configured(session_config())
            )
        except tf.errors.OpError as error:
            raise UserError(
                f"TF_CONFIG: cannot listen at {self.addresses[self.index]}; is it in use?"
            ) from error
        deadline = time.monotonic() + _JOIN_SECONDS
        for address in self.addresses:
            _wait_until_listening(address, deadline)
        threading.Thread(target=self._watch_peers, name="watch peers", daemon=True).start()
        return server

    def join(self) -> None:
        """Start this worker's server, and wait until the others have started theirs."""
        if self.size > 1:
            _ = self._server

    def session(self, config: tf.ConfigProto | None = None, graph: tf.Graph | None = None) -> tf.Session:
        """A session on this worker. The first one waits for the others to start."""
        config = config or session_config()
        if self.size == 1:
            return tf.Session(config=config, graph=graph)
        return tf.Session(self._server.target, graph, self._configured(config))

    def _all_reduce(self, tensor: tf.Tensor, final_op: str, timeout: float) -> tf.Tensor:
        self._last_instance_key += 1
        with tf.device("/cpu:0"):
            return tf.raw_ops.CollectiveReduceV2(
                input=tensor,
                group_size=self.size,
                group_key=_GROUP_KEY,
                instance_key=self._last_instance_key,
                ordering_token=[],
                merge_op="Add",
                final_op=final_op,
                communication_hint="ring",
                timeout_seconds=timeout,
            )

    def average(self, gradients: Sequence[tf.Tensor | None]) -> list[tf.Tensor | None]:
        """Each gradient's mean over the workers; None stays None."""
        if self.size == 1:
            return list(gradients)
        with tf.name_scope("all_reduce"):
            dense = [tf.convert_to_tensor(gradient) for gradient in gradients if gradient is not None]
            # One message for all: each exchange costs a round trip.
            mean = self._all_reduce(
                tf.concat([tf.reshape(gradient, [-1]) for gradient in dense], 0), "Div", _SILENCE_SECONDS
            )
            parts = tf.split(mean, tf.stack([tf.size(gradient) for gradient in dense]), num=len(dense))
            means = (
                tf.reshape(part, tf.shape(gradient)) for part, gradient in zip(parts, dense, strict=True)
            )
            return [None if gradient is None else next(means) for gradient in gradients]

    @functools.cached_property
    def _side_session(self) -> tf.Session:
        return self.session(graph=tf.Graph())

    def sum(self, value: np.ndarray, patient: bool = False) -> np.ndarray:
        """The sum over the workers of a float or integer array. If `patient`, there is no timeout."""
        if self.size == 1:
            return value
        kind = (value.dtype, value.shape, patient)
        if kind not in self._sums:
            with self._side_session.graph.as_default():
                given = tf.placeholder(value.dtype, value.shape)
                self._sums[kind] = given, self._all_reduce(given, "Id", 0 if patient else _SILENCE_SECONDS)
        given, total = self._sums[kind]
        with self.peer_failures():
            return np.asarray(self._side_session.run(total, {given: value}))

    def any(self, flag: bool) -> bool:
        """Whether any worker says so."""
        return bool(self.sum(np.array([flag], np.int64))[0])

    def barrier(self) -> None:
        """Wait for the others, however long their work takes."""
        self.sum(np.zeros(1, np.int64), patient=True)

    def from_chief(self, value: np.ndarray) -> np.ndarray:
        return self.sum(value if self.is_chief else np.zeros_like(value))

    def bytes_from_chief(self, content: bytes) -> bytes:
        """The chief's bytes. What the other workers give does not matter."""
        if self.size == 1 or not (length := int(self.from_chief(np.array([len(content)]))[0])):
            return content if self.is_chief else b""
        padded = content.ljust(-(-length // 8) * 8) if self.is_chief else bytes(-(-length // 8) * 8)
        return self.from_chief(np.frombuffer(padded, np.int64)).tobytes()[:length]

    def share_variables(self, sess: tf.Session) -> None:
        """Give every worker the chief's value of each global variable. All must have been initialised."""
        if self.size > 1:
            for variable in sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES):
                value = np.asarray(sess.run(variable))
                assign_variables(
                    sess, {variable.op.name: self.from_chief(value.ravel()).reshape(value.shape)}
                )

    @contextlib.contextmanager
    def peer_failures(self) -> Iterator[None]:
        """Turn the errors with which a step fails when another worker has gone into one line."""
        self._open_exchanges += 1
        try:
            yield
        except tf.errors.OpError as error:
            if self.size == 1 or not lost_a_peer(error):
                raise
            raise UserError(_lost(self._others)) from error
        finally:
            self._open_exchanges -= 1

    def _watch_peers(self) -> None:
        """End the process if a worker that it depends on has gone.

        A collective op that waits for a dead worker to fetch its data never fails, and cannot be interrupted.
        """
        misses = 0
        while misses < _MISSED_PROBES:
            time.sleep(_PROBE_SECONDS)
            gone = [
                address for address in self._others if self._open_exchanges and not _is_listening(address)
            ]
            misses = misses + 1 if gone else 0
        print(f"error: {_lost(gone)}", file=sys.stderr, flush=True)
        os._exit(1)


def _lost(addresses: Sequence[str]) -> str:
    return (
        f"another worker ({', '.join(addresses)}) stopped or cannot be reached; "
        "start all of them again to resume from the last checkpoint"
    )


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _is_listening(address: str) -> bool:
    try:
        socket.create_connection(_host_and_port(address), timeout=5).close()
    except OSError:
        return False
    return True


def _wait_until_listening(address: str, deadline: float) -> None:
    while not _is_listening(address):
        if time.monotonic() > deadline:
            raise UserError(f"TF_CONFIG: the worker at {address} did not start in {_JOIN_SECONDS} s")
        time.sleep(0.2)


def parse_tf_config(text: str) -> Cluster:
    """The cluster that `TF_CONFIG` describes. A `chief` job, if there is one, comes before the workers."""
    try:
        config = json.loads(text or "{}")
        if not config:
            return Cluster()
        jobs, task = config["cluster"], config["task"]
        if other := set(jobs) - {"chief", _JOB}:
            raise ValueError(f"only chief and worker jobs are used, not {min(other)}")
        addresses = [*jobs.get("chief", []), *jobs.get(_JOB, [])]
        if len(set(map(_host_and_port, addresses))) < len(addresses):
            raise ValueError("an address is listed twice")
        if int(task["index"]) not in range(len(jobs[task["type"]])):
            raise ValueError(f"there is no {task['type']} {task['index']}")
        return Cluster(addresses, addresses.index(jobs[task["type"]][int(task["index"])]))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        example = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
        raise UserError(f"TF_CONFIG: {cause}; expected JSON such as {example}") from error


@functools.cache
def current_cluster() -> Cluster:
    """This process's cluster. There is one, since a server keeps its port until the process ends."""
    return parse_tf_config(os.environ.get("TF_CONFIG", ""))

"""Holds the port's graphs and numbers to those recorded from the originals."""

import gzip
import json
from pathlib import Path

import numpy as np

from tensorvision.graph_exceptions import EXPANDED_BY_TENSORFLOW
from tensorvision.graphs.structure import describe_nodes, graph_differences

RECORDINGS = Path(__file__).with_name("recordings")


def read_recording(path):
    with gzip.open(path) as file:
        return json.load(file)


def differences_from(recording, graph_def, fixes):
    return graph_differences(
        recording["nodes"], describe_nodes(graph_def.node), (*EXPANDED_BY_TENSORFLOW, *fixes)
    )


def relative_error(actual, recorded):
    """The largest difference over the largest recorded value."""
    assert np.shape(actual) == np.shape(recorded)
    return np.abs(np.asarray(actual, np.float64) - recorded).max() / np.abs(recorded).max()

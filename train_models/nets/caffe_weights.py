"""Reads the MTCNN paper's Caffe models (Zhang, Zhang, Li and Qiao, 2016) into this port's variables.

They were trained in MATLAB, on transposed RGB images, and give five x and then five y for the landmarks.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from train_models.nets.architectures import ARCHITECTURES, Architecture, Pool

LANDMARK_ORDER = [0, 5, 1, 6, 2, 7, 3, 8, 4, 9]


def layer_scopes(architecture: Architecture) -> list[str]:
    """Our scopes for Caffe's conv1, conv2 and so on. The heads follow as conv<n>-1, -2 and -3."""
    return [layer.name for layer in architecture.layers if not isinstance(layer, Pool)]


def read_caffe_model(path: Path, net: str) -> dict[str, np.ndarray]:
    """Return the variables of `net` by our names. A landmark head that the file lacks is left out.

    Raises:
        ValueError: The file is cut short, or is not a Caffe model of this net.
    """
    trunk, heads = layer_scopes(ARCHITECTURES[net]), ARCHITECTURES[net].heads
    variables = {}
    try:
        blobs = _read_blobs(path)
        for number, scope in enumerate(trunk, 1):
            weights, biases = blobs[f"conv{number}"]
            variables[f"{scope}/weights"] = _convert_weights(scope, weights)
            variables[f"{scope}/biases"] = biases
            (variables[f"{scope}/alphas"],) = blobs[f"prelu{number}"]
        for number, scope in enumerate(heads, 1):
            layer, is_landmarks = f"conv{len(trunk) + 1}-{number}", number == 3
            if is_landmarks and layer not in blobs and net != "ONet":
                continue
            weights, biases = (blob[LANDMARK_ORDER] if is_landmarks else blob for blob in blobs[layer])
            variables[f"{scope}/weights"] = _convert_weights(scope, weights)
            variables[f"{scope}/biases"] = biases
    except DecodeError as error:
        raise ValueError("it does not parse") from error
    except KeyError as error:
        raise ValueError(f"it lacks the layer {error}") from error
    return {name: np.ascontiguousarray(value) for name, value in variables.items()}


def _convert_weights(scope: str, weights: np.ndarray) -> np.ndarray:
    if scope == "fc1":
        return weights.reshape(len(weights), -1, 3, 3).T.reshape(-1, len(weights))
    return weights.T[:, :, ::-1] if scope == "conv1" else weights.T


def _read_blobs(path: Path) -> dict[str, list[np.ndarray]]:
    model = _model_class().FromString(path.read_bytes())
    return {
        layer.name.lower(): [np.array(blob.data, np.float32).reshape(blob.shape.dim) for blob in layer.blobs]
        for layer in model.layer
    }


@cache
def _model_class() -> Any:
    """The few fields of Caffe's NetParameter that hold weights."""
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    messages = {
        "Shape": [field(name="dim", number=1, label=many, type=field.TYPE_INT64)],
        "Blob": [
            field(name="data", number=5, label=many, type=field.TYPE_FLOAT),
            field(name="shape", number=7, label=one, type_name="Shape"),
        ],
        "Layer": [
            field(name="name", number=1, label=one, type=field.TYPE_STRING),
            field(name="blobs", number=7, label=many, type_name="Blob"),
        ],
        "Net": [field(name="layer", number=100, label=many, type_name="Layer")],
    }
    schema = descriptor_pb2.FileDescriptorProto(name="caffe.proto")
    for name, fields in messages.items():
        schema.message_type.add(name=name, field=fields)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Net"))

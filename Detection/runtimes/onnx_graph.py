"""A face net as an ONNX model."""

import base64

import onnx

from Detection.runtimes.onnx_layers import Graph, port
from Detection.runtimes.onnx_scanner import scanner_model
from train_models.nets.exported_nets import INPUT, SCANNER
from train_models.nets.net_weights import NetWeights


def net_model(weights: NetWeights) -> onnx.ModelProto:
    """From normalised N×H×W×3 BGR to the heads, as the training graph gives them. PNet's carries its scanner."""
    architecture, graph = weights.architecture, Graph(weights)
    net = graph.trunk(INPUT, architecture.trunk)
    if not (side := graph.side):
        graph.map_heads(net)
        model = graph.model(
            [port(INPUT, ["batch", "height", "width", 3])], graph.head_ports("batch", "rows", "columns")
        )
        if scanner := scanner_model(weights):
            model.metadata_props.add(
                key=SCANNER, value=base64.b64encode(scanner.SerializeToString()).decode()
            )
        return model
    net, graph.flattened_cells = graph.add("Flatten", net), architecture.cells_along(side) ** 2
    for dense in architecture.dense or ():
        net = graph.activation(graph.dense(net, *graph.parameters(dense.name)), dense)
    graph.dense_heads(net)
    return graph.model([port(INPUT, ["batch", side, side, 3])], graph.head_ports("batch"))

"""How a net differs from the one that the port builds by default, in plain words."""

from collections import defaultdict
from collections.abc import Iterator

from train_models.nets.architectures import ACTIVATIONS, ARCHITECTURES, Architecture, Conv, Dense, Pool

Layer = Conv | Pool | Dense


def describe_edits(found: Architecture) -> list[str]:
    """A line for each difference, such as "4 landmarks instead of 5"."""
    usual = ARCHITECTURES[found.name]

    def short(name: str) -> str:
        return name.removeprefix(f"{found.scope}/")

    edits = [f"its variables are under the scope {found.scope}"] * bool(found.scope)
    if found.side != usual.side:
        edits.append(f"crops of {found.side} pixels instead of {usual.side}")
    names, usual_names = ([short(layer.name) for layer in net.layers] for net in (found, usual))
    if list(map(type, found.layers)) == list(map(type, usual.layers)):
        pairs = list(zip(found.layers, usual.layers, strict=True))
        if names != usual_names:
            edits.append(f"the layers are named {', '.join(names)}")
    else:
        edits.append(f"{len(names)} layers instead of {len(usual_names)}: {', '.join(names)}")
        by_name = dict(zip(usual_names, usual.layers, strict=True))
        alike = (pair for pair in zip(found.layers, map(by_name.get, names), strict=True))
        pairs = [(own, port) for own, port in alike if port and type(own) is type(port)]

    layers_by_edit = defaultdict(list)
    for own, port in pairs:
        if isinstance(own, Pool) and isinstance(port, Pool):
            if _pooling(own) != _pooling(port):
                edits.append(
                    f"{short(own.name)}: other pooling: {_pooling(own)} in the checkpoint, {_pooling(port)} in the port"
                )
        elif not isinstance(own, Pool) and not isinstance(port, Pool):
            for edit in _layer_edits(own, port):
                layers_by_edit[edit].append(short(own.name))
    edits += (f"{edit}, in {', '.join(layers)}" for edit, layers in layers_by_edit.items())

    heads = list(map(short, found.head_widths))
    if (found.dense is None) != (usual.dense is None):
        edits.append("the heads are convolutions instead of dense layers")
    if heads != list(usual.heads[: len(heads)]):
        edits.append(f"the heads are named {', '.join(heads)}")
    if found.landmarks != usual.landmarks:
        edits.append(f"{found.landmarks or 'no'} landmarks instead of {usual.landmarks}")
    if found.weight_decay != usual.weight_decay:
        edits.append(f"weight decay {found.weight_decay:g} instead of {usual.weight_decay:g}")
    if found.dense_weight_decay:
        edits.append(f"weight decay {found.dense_weight_decay:g} on the dense layers instead of none")
    return edits


def _pooling(pool: Pool) -> str:
    unusual = " average" * (pool.kind != "max") + f" of stride {pool.stride}" * (pool.stride != 2)
    return f"{pool.kernel}x{pool.kernel} {pool.padding}{unusual}"


def _layer_edits(own: Conv | Dense, port: Conv | Dense) -> Iterator[str]:
    if own.activation != port.activation:
        slope = f" of slope {own.slope:g}" * bool(own.slope)
        yield f"{ACTIVATIONS[own.activation]}{slope} instead of {ACTIVATIONS[port.activation]}"
    if own.channels != port.channels:
        yield f"{own.channels} channels instead of {port.channels}"
    if isinstance(own, Conv) and isinstance(port, Conv):
        if own.kernel != port.kernel:
            yield f"a {own.kernel}x{own.kernel} kernel instead of {port.kernel}x{port.kernel}"
        if own.stride != port.stride:
            yield f"stride {own.stride} instead of {port.stride}"
        if own.padding != port.padding:
            yield f"{own.padding} padding instead of {port.padding}"

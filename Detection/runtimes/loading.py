"""Opens a net from wherever it is: weights in memory or on disk, an export, or a user's own factory."""

from Detection.runtimes.networks import LeanNet, Net, NetFactory, OnnxNet
from tensorvision.errors import UserError
from tensorvision.graphs.export_description import model_digest, read_description
from tensorvision.support.files import PathLike
from train_models.nets.exported_nets import exported_architecture, onnx_path
from train_models.nets.net_weights import NetWeights
from train_models.weights import export_folder, load_weights

NetSource = PathLike | NetWeights | Net


def load_net(source: PathLike, name: str) -> OnnxNet:
    """The net of this name, from the folder of an ONNX export or anything that `load_weights` takes."""
    if folder := export_folder(source):
        path = onnx_path(folder, name)
        edited = read_description(path).get("sha256") != model_digest(path)
        return OnnxNet(exported_architecture(folder, name), path, edited)
    return LeanNet(load_weights(source, name))


def open_net(net_factory: NetFactory | None, shape: list[int | None], source: NetSource) -> Net:
    """`P_Net`, `R_Net` and `O_Net` stand for the net as it was trained. Any other factory runs as it is."""
    if isinstance(source, Net):
        return source
    if isinstance(source, NetWeights):
        return LeanNet(source)
    if net_factory is None:
        raise UserError(f"{source}: a path needs a net factory, such as P_Net, that says which net to read")
    from Detection.runtimes.factory_net import FactoryNet
    from train_models.mtcnn_model import NET_FACTORIES

    for name, factory in NET_FACTORIES.items():
        if net_factory is factory:
            return load_net(source, name)
    return FactoryNet(net_factory, shape, source)

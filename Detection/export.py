"""Export the face nets for other runtimes. Each is checked against its weights as it is written."""

import sys
from collections.abc import Sequence
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from Detection.arguments import add_weights_argument
from Detection.settings import nets_up_to
from tensorvision.errors import UserError
from tensorvision.graphs.export_description import SUFFIXES, check_destination, require_packages
from tensorvision.support import scripting
from tensorvision.support.files import PathLike
from tensorvision.support.outputs import OutputFolder

NPY_FILES = ["det1.npy", "det2.npy", "det3.npy"]


def export_nets(weights: PathLike, file_format: str, folder: PathLike, last_net: str = "ONet") -> list[Path]:
    """Write `<folder>/<Net>.<format>` with a JSON file beside each, or `det{1,2,3}.npy`. Returns the models.

    The nets of an earlier export are all replaced or, if anything fails, all kept.
    """
    if file_format != "onnx":  # These nets need no converter for it.
        require_packages(file_format)
    names = nets_up_to(last_net)
    files = (
        NPY_FILES if file_format == "npy" else [name + SUFFIXES[file_format] for name in nets_up_to("ONet")]
    )
    paths = [Path(folder, file) for file in files[: len(names)]]
    for file in files[len(names) :]:
        if Path(folder, file).exists():
            raise UserError(
                f"{Path(folder, file)}: would be left beside nets that it does not belong to; "
                "move it away, or name another folder"
            )
    if file_format == "npy":
        outputs = OutputFolder(folder, "export faces")
        outputs.require_free(paths)
    else:
        for path in paths:
            check_destination(path, file_format)

    from Detection.exporting.facenet_layout import facenet_layers, write_layers
    from Detection.exporting.frozen_nets import freeze_net
    from tensorvision.graphs.export import export_models
    from train_models.weights import load_weights, settings_of

    nets = [load_weights(weights, name) for name in names]
    if file_format == "npy":
        if settings_of(weights).stretch != 1:
            raise UserError(
                f"{weights}: these nets need stretched images, which facenet's aligner does not make"
            )
        layouts = list(map(facenet_layers, nets))
        with outputs.writing_together(paths) as partials:
            for layers, partial in zip(layouts, partials, strict=True):
                write_layers(layers, partial)
    else:
        frozen = [freeze_net(net, file_format == "pb", settings_of(weights)) for net in nets]
        export_models(dict(zip(files, frozen, strict=False)), file_format, Path(folder))
    return paths


def main(argv: Sequence[str] | None = None) -> None:
    parser = scripting.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--format", required=True, choices=[*SUFFIXES, "npy"], help="npy is facenet's det{1,2,3}.npy"
    )
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="the folder for the three nets"
    )
    add_weights_argument(parser)
    arguments = parser.parse_args(argv)
    for path in export_nets(arguments.weights, arguments.format, arguments.out, arguments.last_net):
        print(path)


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()

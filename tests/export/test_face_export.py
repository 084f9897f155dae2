import hashlib
import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from face_models import generation, picture, random_weights, save_model
from media_files import room_for

from Detection import load_detector
from Detection.export import export_nets
from Detection.exporting.frozen_nets import freeze_net
from Detection.face_outputs import describe_faces
from Detection.MtcnnDetector import MtcnnDetector
from tensorvision.errors import UserError
from tensorvision.graphs.export import export_model
from tensorvision.graphs.export_description import Sample
from tensorvision.graphs.export_runtimes import open_exported
from tensorvision.images import read_bgr, write_bgr
from train_models.weights import load_weights

HEADS = ["cls_prob", "bbox_pred", "landmark_pred"]


def assert_same_cascade(weights, runtime, folder, images):
    paths = export_nets(weights, runtime.file_format, folder)
    pnet, rnet, onet = map(runtime.open, paths)
    exported = MtcnnDetector(
        [
            SimpleNamespace(
                predict=lambda image: [head[0] for head in map(pnet(image[None]).get, HEADS[:2])]
            ),
            SimpleNamespace(predict=lambda crops: list(map(rnet(crops).get, HEADS))),
            SimpleNamespace(predict=lambda crops: list(map(onet(crops).get, HEADS))),
        ]
    )
    detector = load_detector(weights)
    for image in images:
        expected = np.hstack(detector.detect(image))
        assert len(expected)
        np.testing.assert_allclose(np.hstack(exported.detect(image)), expected, rtol=0, atol=0.01)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("model"), "2017")


def test_the_cascade_from_exported_nets_gives_the_same_faces(model, tmp_path, runtime):
    assert_same_cascade(model, runtime, tmp_path, [picture(), picture(75, 58, 1)])


def test_so_does_the_papers_on_photos(shared, tmp_path, runtime):
    photos = sorted((shared / "data/faces/FDDB").rglob("*.jpg"))[::60]
    assert_same_cascade(shared / "checkpoints/paper", runtime, tmp_path, map(read_bgr, photos))


def test_an_onnx_export_detects_without_tensorflow(model, tmp_path, run_slim):
    export_nets(model, "onnx", tmp_path / "exported")
    write_bgr(photo := tmp_path / "photo.png", picture())
    outputs = ["--draw", tmp_path / "drawn", "--crops", tmp_path / "crops"]
    result = run_slim("Detection/detect.py", photo, "--weights", tmp_path / "exported", *outputs)
    assert result.returncode == 0, result.stderr
    faces = json.loads(result.stdout)["faces"]
    assert faces and faces == describe_faces(*load_detector(model).detect(photo))
    refusal = run_slim("Detection/detect.py", photo, "--weights", model).stderr
    assert refusal.startswith("error: ") and "needs TensorFlow, which is not installed" in refusal


def test_so_do_the_papers_weights(shared, run_slim):
    photo = Path(__file__).parents[2] / "docs/images/astronaut.jpg"
    result = run_slim("Detection/detect.py", photo, "--weights", shared / "checkpoints/paper")
    assert len(json.loads(result.stdout)["faces"]) == 1


@pytest.mark.parametrize(
    "command",
    [["train_models/train_PNet.py"], ["KittiBox/train.py"], ["Detection/evaluate.py", "boxes"]],
)
def test_there_the_other_commands_say_what_to_install(tmp_path, run_slim, command):
    (line,) = run_slim(*command, "--data", tmp_path).stderr.splitlines()
    assert (
        line.startswith("error: this command needs ")
        and "opencv-python-headless`, then `pip install .`" in line
    )


def test_an_onnx_export_that_was_converted_and_names_no_architecture_detects(model, tmp_path):
    pytest.importorskip("tf2onnx")
    for net in ("PNet", "RNet"):
        frozen = replace(freeze_net(load_weights(model, net)), onnx=None, conventions={"net": net})
        export_model(frozen, "onnx", tmp_path / f"{net}.onnx")
    found, expected = (load_detector(each, last_net="RNet").detect(picture()) for each in (tmp_path, model))
    assert len(expected[0])
    np.testing.assert_allclose(np.hstack(found), np.hstack(expected), rtol=0, atol=0.01)


def test_the_script_writes_each_net_with_its_conventions_and_can_run_again(run_script, model, tmp_path):
    export_nets(model, "savedmodel", tmp_path, last_net="PNet")
    result = run_script(
        "Detection/export.py", "--format", "savedmodel", "--out", tmp_path, "--weights", model
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        f"{net}.savedmodel{suffix}" for net in ("ONet", "PNet", "RNet") for suffix in ("", ".json")
    ]
    description = json.loads((tmp_path / "RNet.savedmodel.json").read_text("utf-8"))
    assert (description["input"]["name"], description["input"]["shape"]) == ("image", [None, 24, 24, 3])
    assert [(port["name"], port["shape"]) for port in description["outputs"]] == [
        (name, [None, width]) for name, width in zip(HEADS, (2, 4, 10), strict=True)
    ]
    assert (
        description["preprocessing"].items() >= {"channels": "BGR", "subtract": 127.5, "divide": 128}.items()
    )


def test_a_description_of_format_version_1_is_still_read(model, tmp_path, request):
    [path] = export_nets(model, "pb", tmp_path, last_net="PNet")
    (tmp_path / "PNet.pb.json").write_bytes(request.path.with_name("description_v1.json").read_bytes())
    assert open_exported(path)(np.zeros((1, 12, 12, 3), np.float32))["bbox_pred"].shape == (1, 1, 1, 4)


def test_an_export_that_differs_from_its_checkpoint_is_not_written(tmp_path):
    right, other_pooling = (freeze_net(random_weights(generation("RNet", name))) for name in ("2018", "2017"))
    with pytest.raises(UserError, match="differ from the checkpoint's"):
        export_model(replace(right, graph_def=other_pooling.graph_def), "pb", tmp_path / "RNet.pb")
    assert not list(tmp_path.iterdir())


def test_a_users_folder_is_never_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="other files"):
        export_model(freeze_net(random_weights(generation("PNet", "2018"))), "savedmodel", tmp_path)


def test_a_saved_model_exported_again_keeps_what_the_user_added(model, tmp_path):
    [path] = export_nets(save_model(tmp_path / "other"), "savedmodel", tmp_path, last_net="PNet")
    first = (path / "saved_model.pb").read_bytes()
    added = [path / "README.md", path / "variables/notes.txt"]
    for file in added:
        file.write_text("mine")
    export_nets(model, "savedmodel", tmp_path, last_net="PNet")
    assert [file.read_text() for file in added] == ["mine", "mine"]
    assert (path / "saved_model.pb").read_bytes() != first


@pytest.mark.parametrize(
    ("file_format", "name"),
    [
        ("pb", "ONet.pb"),
        ("pb", "ONet.pb.json"),
        ("npy", "det3.npy"),
        ("savedmodel", "ONet.savedmodel/saved_model.pb"),
    ],
)
def test_a_users_own_model_stops_the_export_before_any_work(tmp_path, file_format, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match="was not made by this command"):
        export_nets(tmp_path / "weights that are never read", file_format, tmp_path)


@pytest.mark.parametrize("file_format", ["pb", "npy"])
def test_an_export_is_replaced_until_the_user_changes_it(tmp_path, file_format):
    weights = save_model(tmp_path / "model")
    for _ in range(2):
        [path] = export_nets(weights, file_format, tmp_path, last_net="PNet")
    path.write_text("quantised by hand")
    with pytest.raises(UserError, match="was not made by this command"):
        export_nets(weights, file_format, tmp_path, last_net="PNet")


def test_a_named_model_and_one_described_without_a_digest_are_replaced(model, tmp_path, request):
    for name in ("PNet.pb", "named.pb"):
        (tmp_path / name).write_text("earlier")
    (tmp_path / "PNet.pb.json").write_bytes(request.path.with_name("description_v1.json").read_bytes())
    export_nets(model, "pb", tmp_path, last_net="PNet")
    export_model(
        freeze_net(random_weights(generation("PNet", "2018"))), "pb", tmp_path / "named.pb", named=True
    )
    for name in ("PNet.pb", "named.pb"):
        assert "bbox_pred" in open_exported(tmp_path / name)(np.zeros((1, 12, 12, 3), np.float32))


def test_an_untrained_landmark_head_is_left_out():
    frozen = freeze_net(random_weights(generation("ONet", "2018"), landmarks=False))
    assert [port.name for port in frozen.outputs] == HEADS[:2]


def test_a_missing_converter_says_what_to_install(monkeypatch, model, tmp_path):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"needs ai_edge_litert.*\[export\]"):
        export_nets(model, "tflite", tmp_path)


def test_the_papers_npy_files_hold_the_arrays_of_facenets_own(shared, tmp_path):
    def digest(path):
        layers = np.load(path, allow_pickle=True, encoding="latin1").item()
        arrays = [
            (f"{layer}/{name}", value)
            for layer in sorted(layers)
            for name, value in sorted(layers[layer].items())
        ]
        return hashlib.sha256(
            b"".join(f"{name}{value.shape}".encode() + value.tobytes() for name, value in arrays)
        ).hexdigest()[:16]

    paths = export_nets(shared / "checkpoints/paper", "npy", tmp_path)
    # Taken from det{1,2,3}.npy in the package facenet 1.0.5.
    assert list(map(digest, paths)) == ["7bbc2f82c8f47d91", "786bec2ab55a875b", "4379d4895c797bd9"]


def test_npy_files_suit_an_old_numpy_and_refuse_other_pooling(model, tmp_path):
    rnet = export_nets(save_model(tmp_path / "model"), "npy", tmp_path)[1]
    assert b"numpy._core" not in rnet.read_bytes()
    assert np.load(rnet, allow_pickle=True).item()["prelu4"]["alpha"].tolist() == [0] * 128
    with pytest.raises(UserError, match="other pooling"):
        export_nets(model, "npy", tmp_path)


def test_a_sample_knows_how_much_its_net_magnifies_rounding():
    ones = np.ones(3, np.float32)
    assert Sample.record(lambda values: {"out": values}, ones).rounding == 2**-23
    assert Sample.record(lambda values: {"out": (values - 1) * 1024}, ones).rounding == 2**-13


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("file_format", ["npy", "onnx", "pb", "savedmodel", "tflite"])
def test_an_export_that_fills_the_disk_leaves_the_earlier_one_whole(tmp_path, file_format):
    if file_format == "tflite":
        pytest.importorskip("ai_edge_litert")
    first, other, folder = save_model(tmp_path / "first"), save_model(tmp_path / "other"), tmp_path / "out"
    export_nets(first, file_format, folder, last_net="RNet")
    before = contents(folder)
    # PNet fits, and RNet does not.
    with room_for(200_000), pytest.raises((OSError, UserError), match="File too large") as caught:
        export_nets(other, file_format, folder, last_net="RNet")
    assert str(folder) in str(caught.value) and ".partial" not in str(caught.value)
    with pytest.raises(UserError, match="does not belong to"):
        export_nets(other, file_format, folder, last_net="PNet")
    assert contents(folder) == before

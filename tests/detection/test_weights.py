import hashlib
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from face_models import generation, picture, random_weights, save_model, save_weights

from Detection import load_detector
from Detection.arguments import weight_files
from prepare_data.mining import Miner
from tensorvision.errors import UserError
from train_models.nets.published_weights import PUBLISHED, published_folder
from train_models.weights import load_weights

NETS = ("PNet", "RNet", "ONet")


@pytest.mark.parametrize("name", ["2017", "2018", "between"])
def test_the_generation_is_read_from_the_files(tmp_path, name):
    save_model(tmp_path, name)
    for net in NETS:
        assert load_weights(tmp_path, net).digest() == random_weights(generation(net, name)).digest()


@pytest.mark.parametrize(("folder", "name"), [("2017", "2017"), ("2018", "2018"), ("paper", "between")])
def test_published_sets_have_their_generation_and_keep_it_when_saved(shared, tmp_path, folder, name):
    for net in NETS:
        weights = load_weights(shared / "checkpoints" / folder, net)
        assert weights.architecture == generation(net, name)
        assert weights.has_landmarks == ((folder, net) != ("paper", "PNet"))
        assert load_weights(save_weights(weights, tmp_path / f"{net}-1"), net).digest() == weights.digest()


@pytest.mark.parametrize(
    "form", ["", "RNet-2", "RNet-2.meta", "RNet-2.index", "RNet-2.data-00000-of-00001", "checkpoint"]
)
def test_a_checkpoint_loads_by_any_of_its_names(model, form):
    assert (
        load_weights(str(model / "RNet_landmark" / form), "RNet").digest()
        == load_weights(model, "RNet").digest()
    )


def test_three_checkpoints_may_share_a_folder(model, tmp_path):
    for file in model.glob("*/*Net-*"):
        shutil.copy(file, tmp_path)
    assert [load_weights(tmp_path, net).architecture.name for net in NETS] == list(NETS)


@pytest.mark.parametrize("suffix", [".meta", ".index", ".data-00000-of-00001"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda data: data[: len(data) // 2], "cut short"), (lambda data: b"<!DOCTYPE html><p>404", "web page")],
)
def test_a_damaged_checkpoint_is_named(model, tmp_path, suffix, damage, cause):
    file = shutil.copytree(model / "PNet_landmark", tmp_path / "copy") / f"PNet-2{suffix}"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(UserError, match=f"{file.name}.*{cause}.*download"):
        load_weights(file.parent, "PNet")


@pytest.mark.parametrize(("content", "cause"), [(b"", "cut short"), (b"<html>Not Found</html>", "web page")])
def test_a_bad_caffe_model_is_named(tmp_path, content, cause):
    (tmp_path / "det1.caffemodel").write_bytes(content)
    with pytest.raises(UserError, match=f"det1.caffemodel.*{cause}.*download"):
        load_weights(tmp_path, "PNet")


def test_a_caffe_model_cut_anywhere_or_of_another_net_is_refused(shared, tmp_path):
    whole = (shared / "checkpoints/paper/det1.caffemodel").read_bytes()
    for length in range(1, len(whole) - 200, 97):
        (tmp_path / "det1.caffemodel").write_bytes(whole[:length])
        with pytest.raises(UserError, match=r"det1\.caffemodel"):
            load_weights(tmp_path, "PNet")
    with pytest.raises(UserError, match=r"det2\.caffemodel"):
        load_weights(shared / "checkpoints/paper/det2.caffemodel", "ONet")


def test_other_mistakes_are_named(model, tmp_path):
    with pytest.raises(UserError, match="2019: no such folder or checkpoint, nor one of paper, 2017, 2018"):
        load_weights("2019", "PNet")
    with pytest.raises(UserError, match=r"expected ONet_landmark/ or det3\.caffemodel"):
        load_weights(tmp_path, "ONet")
    with pytest.raises(UserError, match="holds PNet's weights, and RNet's are needed"):
        load_weights(model / "PNet_landmark", "RNet")
    diverged = load_weights(model, "PNet")
    diverged.variables["conv2/weights"][0] = np.nan
    with pytest.raises(UserError, match="conv2/weights holds NaN"):
        load_weights(save_weights(diverged, tmp_path / "PNet-1"), "PNet")
    (tmp_path / "PNet-1.meta").unlink()
    with pytest.raises(UserError, match=r"PNet-1\.meta: is missing"):
        load_weights(tmp_path, "PNet")


def without_meta(folder):
    for file in folder.rglob("*.meta"):
        file.unlink()
    return folder


@pytest.mark.parametrize("name", ["2017", "2018"])
def test_the_published_checkpoints_load_alike_without_their_meta_files(shared, tmp_path, name):
    whole = shared / "checkpoints" / name
    shutil.copytree(whole, tmp_path / "bare", ignore=shutil.ignore_patterns("*.meta"))
    for net in NETS:
        assert load_weights(f"{tmp_path}/bare@{name}", net).digest() == load_weights(whole, net).digest()


def test_a_named_graph_serves_wherever_weights_are_taken(model, detector, tmp_path):
    bare = without_meta(shutil.copytree(model, tmp_path / "bare"))
    assert np.array_equal(load_detector(f"{bare}@2018").detect(picture())[0], detector.detect(picture())[0])
    assert Miner.find("RNet", [f"{bare}/@2017"]).nets()[0].architecture == generation("PNet", "2017")
    assert {bare / "detector.json", bare / "PNet_landmark/PNet-2.index"} < set(
        weight_files(f"{bare}@2018", "PNet")
    )
    assert load_weights(f"{bare}/RNet_landmark/RNet-2.index@2018", "RNet").architecture.name == "RNet"
    # A .meta file comes before the name, and so does a folder that is called so.
    assert load_weights(f"{model}@2017", "PNet").architecture == generation("PNet", "2018")
    with pytest.raises(UserError, match=r"meta: is missing.*@2018"):
        load_weights(bare.rename(tmp_path / "run@2018"), "PNet")


@pytest.mark.parametrize(
    ("architecture", "graph", "cause"),
    [
        (generation("RNet", "between"), "2018", "it also has fc1/alphas"),
        (generation("RNet", "2018"), "paper", "it has no fc1/alphas"),
        (generation("RNet", "2018").resized(2), "2017", "bbox_fc/weights has the shape"),
        (generation("PNet", "2018"), "2018", "it has no fc1/weights"),
    ],
)
def test_variables_that_do_not_fit_the_named_graph_are_refused(tmp_path, architecture, graph, cause):
    save_weights(random_weights(architecture), tmp_path / "net-1")
    with pytest.raises(UserError, match=f"does not fit RNet's graph @{graph}: {cause}"):
        load_weights(f"{without_meta(tmp_path)}@{graph}", "RNet")


def test_the_pinned_checksums_are_those_of_the_real_files(shared):
    for name, published in PUBLISHED.items():
        folder = shared / "checkpoints" / name
        files = [file for file in folder.rglob("*") if file.suffix]
        assert published.checksums == checksums(folder, files)


def checksums(folder, files):
    return {
        file.relative_to(folder).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest() for file in files
    }


@pytest.fixture
def mirror(model, tmp_path, monkeypatch):
    """A loopback server that publishes the random model as "2018"."""
    listing = "\n".join(
        f"{digest} {name}" for name, digest in checksums(model, model.glob("*/*Net-*")).items()
    )
    monkeypatch.setitem(PUBLISHED, "2018", replace(PUBLISHED["2018"], listing=listing))
    address = "AITTSMD/MTCNN-Tensorflow/3b3934d38f8d34287cc933a581537a1acfd0bb60/data/MTCNN_model"

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site")) as server:
        server.requests, server.folder = [], shutil.copytree(model, tmp_path / "site" / address)
        monkeypatch.setenv("MTCNN_WEIGHTS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_published_set_is_downloaded_once_and_mended_if_damaged(model, mirror):
    assert load_weights("2018", "ONet").digest() == load_weights(model, "ONet").digest()
    load_weights("2018", "PNet")
    assert len(mirror.requests) == 9
    (published_folder("2018") / "PNet_landmark/PNet-2.index").write_bytes(b"half")
    assert load_weights("2018", "PNet").digest() == load_weights(model, "PNet").digest()
    assert len(mirror.requests) == 10


def test_a_wrong_download_never_gets_its_name(mirror, tmp_path):
    (mirror.folder / "RNet_landmark/RNet-2.index").write_text("<html>Please log in</html>")
    with pytest.raises(UserError, match=r"RNet-2\.index.*wrong SHA-256"):
        load_weights("2018", "RNet")
    assert not list((tmp_path / "cache").rglob("RNet-2.index"))


def test_offline_the_error_says_which_files_go_where(model, mirror, tmp_path, monkeypatch):
    monkeypatch.setattr("tensorvision.support.downloads.WAITS", [0])
    mirror.shutdown()
    mirror.server_close()
    with pytest.raises(UserError) as refusal:
        load_weights("2018", "PNet")
    cache = tmp_path / "cache" / "mtcnn" / "2018"
    assert all(text in str(refusal.value) for text in [str(cache), "AITTSMD", *PUBLISHED["2018"].checksums])
    shutil.copytree(model, cache, dirs_exist_ok=True)
    assert load_weights("2018", "PNet").digest() == load_weights(model, "PNet").digest()

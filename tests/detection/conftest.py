import numpy as np
import pytest
import scipy.io
from face_models import picture, save_model

from Detection import load_detector
from tensorvision.images import read_bgr, write_bgr


@pytest.fixture(autouse=True)
def no_real_downloads(monkeypatch, tmp_path):
    """An empty cache, and a mirror that is no address at all."""
    monkeypatch.setenv("TV_DIR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MTCNN_WEIGHTS_MIRROR", "nowhere")


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A model folder of random weights."""
    return save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def model_without_landmarks(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("boxes_only"), landmarks=False)


@pytest.fixture(scope="session")
def detector(model):
    return load_detector(model)


def cells(values):
    column = np.empty((len(values), 1), object)
    for row, value in enumerate(values):
        column[row, 0] = value
    return column


@pytest.fixture
def wider_data(tmp_path, detector):
    """Five images whose faces are the random detector's best two. A sixth is listed but absent."""
    names, faces = [f"image{seed}" for seed in range(6)], []
    for seed, name in enumerate(names):
        path = tmp_path / f"DATA/WIDER_val/images/0--Event/{name}.jpg"
        write_bgr(path, picture(seed=seed))
        boxes = detector.detect(read_bgr(path))[0][:2]
        faces.append(np.hstack([boxes[:, :2], boxes[:, 2:4] - boxes[:, :2]]))
    path.unlink()
    truth = tmp_path / "DATA/eval_tools/ground_truth"
    truth.mkdir(parents=True)
    lists = {
        "event_list": cells(["0--Event"]),
        "file_list": cells([cells(names)]),
        "face_bbx_list": cells([cells(faces)]),
    }
    for kind, counted in {"face": [], "easy": [1], "medium": [2], "hard": [1, 2]}.items():
        scipy.io.savemat(truth / f"wider_{kind}_val.mat", {**lists, "gt_list": cells([cells([counted] * 6)])})
    return tmp_path / "DATA"

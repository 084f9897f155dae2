import pytest
from face_models import save_model

from Detection import load_detector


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

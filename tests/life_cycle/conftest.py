"""Both systems behind one face, so that each stop and failure is tried on both."""

import pytest
from car_helpers import clean_environment, final_variables, quick_run  # noqa: F401
from face_samples import write_random_records

from KittiBox.demonstration import draw_data_set
from tensorvision.runs.task import PluginTask, StepNames
from tensorvision.train import continue_training
from tensorvision.training.store import CheckpointStore
from train_models.MTCNN_config import config
from train_models.mtcnn_model import P_Net
from train_models.train import train
from train_models.training.checkpoint_names import store_at
from train_models.training.task import FaceTask


class System:
    def __init__(self, inputs, folder):
        self.inputs, self.folder = inputs, folder

    def stored_steps(self):
        return sorted(map(self.store().steps_in, self.store().present()))

    def weights(self):
        return final_variables(self.folder)

    def around_step(self, monkeypatch, number, before=lambda task: None, after=lambda task: None):
        step = self.task.step

        def hooked(task, index):
            if index == number:
                before(task)
            losses = step(task, index)
            if index == number:
                after(task)
            return losses

        monkeypatch.setattr(self.task, "step", hooked)


class Faces(System):
    """Six steps are an epoch."""

    task = FaceTask

    def train(self, steps):
        train(
            P_Net,
            self.folder / "PNet",
            steps // 6,
            self.inputs / "records",
            resume=True,
            log_dir=self.folder / "logs",
        )

    def store(self):
        return store_at(self.folder / "PNet")


class Cars(System):
    task = PluginTask

    def train(self, steps):
        solver = {"max_steps": steps}
        if self.folder.exists():
            continue_training(self.folder, {"solver": solver})
        else:
            evaluator = {"evaluator_file": str(self.inputs / "no_evaluation.py")}
            logging = {"write_iter": 100, "display_iter": 100}
            quick_run(
                self.inputs, self.folder, solver=solver, model=evaluator, logging=logging, use_rezoom=False
            )

    def store(self):
        return CheckpointStore(self.folder, StepNames())


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    draw_data_set(folder / "KittiBox", train=4, val=2)
    (folder / "no_evaluation.py").write_text("def evaluate(*_):\n    return [], None\n")
    write_random_records(folder / "records", "PNet")
    return folder


@pytest.fixture(params=[Faces, Cars])
def system(request, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "BATCH_SIZE", 12)
    return request.param(inputs, tmp_path / "run")


@pytest.fixture
def unbroken(system, tmp_path, _known={}):  # noqa: B006 (one run serves all the tests)
    """The weights of twelve steps straight through."""
    if type(system) not in _known:
        other = type(system)(system.inputs, tmp_path / "unbroken")
        other.train(12)
        _known[type(system)] = other.weights()
    return _known[type(system)]

"""The face training commands, in this process."""

import signal
from pathlib import Path

import numpy as np
import pytest

from Detection.settings import NETS
from tensorvision.annotations.face_sets import FaceSet
from train_models.training import trainer
from train_models.training.configuration import Request
from train_models.training.stored import Settings
from train_models.training.task import FaceTask
from train_models.weights import load_weights, settings_of


def request(data, model, net=None, *, steps=None, epochs=None, resume=False, work=None, **flags):
    """For the cascade, or for one `net`. Samples and logs go beside the model folder."""
    model, nets = Path(model), [net] if net else NETS
    flags = {name: str(value) if isinstance(value, Path) else value for name, value in flags.items()}
    lengths = zip(nets, *(np.broadcast_to(each, len(nets)).tolist() for each in (steps, epochs)), strict=True)
    return Request(
        faces=FaceSet(Path(data)),
        flags={name: Settings(steps=steps, epochs=epochs, **flags) for name, steps, epochs in lengths},
        is_cascade=net is None,
        resume=resume,
        work=Path(work or model.parent / "work"),
        model_dir=model,
        log_dir=model.parent / "logs",
    )


def run_training(data, model, net=None, **arguments):
    trainer.run(request(data, model, net, **arguments))
    return Path(model)


def stop_training(at, *given, **arguments):
    """Press Ctrl-C in the step `at`, which is a net and a number."""
    step = FaceTask.step

    def stopping(task, number):
        if (task.name, number) == at:
            signal.raise_signal(signal.SIGINT)
        return step(task, number)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FaceTask, "step", stopping)
        run_training(*given, **arguments)


def detector_in(model):
    """All that a model folder's detections follow from."""
    settings = settings_of(model)
    return [load_weights(model, net).digest() for net in NETS], settings.thresholds, settings.stretch


def file_times(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.stat().st_mtime_ns for path in files}

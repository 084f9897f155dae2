import logging
import subprocess
import sys

from car_helpers import ROOT
from face_samples import write_random_records

from tensorvision.support.console import log_to_console, progress
from train_models.mtcnn_model import P_Net
from train_models.train import train


def test_a_program_can_silence_training_and_the_bars(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    records = write_random_records(tmp_path / "records", "PNet")
    train(P_Net, tmp_path / "loud/PNet", 1, records, log_dir=tmp_path)
    assert " : Step: 1/1, " in capfd.readouterr().out
    logging.disable(logging.INFO)
    try:
        log_to_console()
        train(P_Net, tmp_path / "quiet/PNet", 1, records, log_dir=tmp_path)
        assert progress([1]).disable
    finally:
        logging.disable(logging.NOTSET)
    assert capfd.readouterr() == ("", "")


def test_beside_results_the_log_leaves_standard_output_alone():
    code = (
        "import logging; from tensorvision.support.console import log_to_console as start; "
        "start(); logging.info('a'); logging.warning('b'); start(beside_results=True); logging.info('c')"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("a\n", "b\nc\n")

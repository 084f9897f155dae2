"""The pictures that explain a run or a score: its curves, its confusion matrix and its worst images."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path

from KittiBox.detector import CarDetector
from KittiBox.evals.scored_sets import set_of_run
from KittiBox.evals.set_scoring import score_set
from tensorvision.scoring.coco_metrics import CocoScores
from tensorvision.scoring.pictures import draw_confusion_matrix, draw_worst_images
from tensorvision.support.files import PathLike
from tensorvision.support.log_files import close_log_files, create_filewrite_handler
from tensorvision.support.outputs import OutputFolder

TRAINING_TITLES = {
    "training/total_loss": "Total loss",
    "Eval/raw/Conf": "Class loss",
    "Eval/raw/Box": "Box loss",
    "training/learning_rate": "Learning rate",
}
VALIDATION_TITLES = {"Evaluation/raw/map": "mAP at IoU 0.5 to 0.95", "Evaluation/raw/map50": "mAP at IoU 0.5"}

logger = logging.getLogger(__name__)


def picture_folder(path: PathLike, inputs: Iterable[PathLike] = ()) -> OutputFolder:
    """Training and ``evaluate.py`` replace each other's pictures, and no other file."""
    return OutputFolder(path, "KittiBox pictures", inputs)


def save_explanation(folder: OutputFolder, scores: CocoScores, run: Path | None = None) -> None:
    """Draw the confusion matrix and the worst images and, given a run's folder, its curves."""
    drawings: dict[str, Callable[[Path], None]] = {
        "confusion.png": lambda path: draw_confusion_matrix(path, scores),
        "worst.jpg": lambda path: draw_worst_images(path, scores),
    }
    if run:
        drawings["curves.png"] = lambda path: _draw_curves(path, run)
    names = []
    for name, draw in drawings.items():
        with folder.writing(reserved := folder.reserve(folder.path / name)) as path:
            draw(path)
        names.append(folder.place_of(reserved).name)
    logger.info("The pictures are in %s: %s", folder.path, ", ".join(names))


def _draw_curves(path: Path, run: Path) -> None:
    from tensorvision.training.curves import draw_curves, read_curves

    curves = read_curves(run)
    training, validation = (
        {title: curves[tag] for tag, title in titles.items() if tag in curves}
        for titles in (TRAINING_TITLES, VALIDATION_TITLES)
    )
    draw_curves(path, training, validation)


def explain_run(run: Path, trust_code: bool = False) -> None:
    """After a training: log the scores of its best checkpoint, and leave the three pictures in its folder."""
    from tensorvision.training.validation import BEST_DIR

    weights = run / BEST_DIR if (run / BEST_DIR).is_dir() else run
    detector = CarDetector.load(weights, trust_code=trust_code)
    scores = score_set(detector, weights, set_of_run(detector.hypes, "val"))
    create_filewrite_handler(run / "output.log", mode="a")
    try:
        logger.info("The validation scores of %s:\n%s", scores.settings["weights"], scores.coco)
        save_explanation(picture_folder(run), scores.coco, run)
    finally:
        close_log_files(run)

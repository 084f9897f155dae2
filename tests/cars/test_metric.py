import json

import numpy as np
import pytest
from car_helpers import call_main
from hypothesis import given
from hypothesis import strategies as st
from recorded_graphs import read_recording

from KittiBox import evaluate
from KittiBox.evals.metric import DIFFICULTIES, Objects, score_class
from KittiBox.evals.scores import score_folders
from tensorvision.errors import UserError
from tensorvision.support.boxes import area, intersection, iou

CAR = "Car 0 0 0 10 10 110 60 0 0 0 0 0 0 0"


def folders(tmp_path, frames):
    """The label and result folders of {name: (label text, result text)}."""
    made = tmp_path / "labels", tmp_path / "results"
    for index, folder in enumerate(made):
        folder.mkdir()
        for name, texts in frames.items():
            (folder / f"{name}.txt").write_text(texts[index], encoding="utf-8")
    return made


@pytest.mark.parametrize("quality", ["good", "rough"])
@pytest.mark.parametrize("part", ["all", "val"])
def test_the_recorded_scores(shared, recordings, tmp_path, quality, part):
    recorded = read_recording(recordings / "evaluator.json.gz")[quality]
    for frame in recorded[part]["frames"]:
        (tmp_path / f"{frame}.txt").write_text(recorded["predictions"][frame])
    scores = score_folders(shared / "data/KittiBox/training/label_2", tmp_path)
    for index, difficulty in enumerate(DIFFICULTIES):
        expected = recorded[part][difficulty.name]
        np.testing.assert_allclose(scores.classes["car"].precision[index], expected["precision"], atol=1e-6)
        for ours, theirs in {"ap41": "mean41", "ap40": "ap40", "ap11": "ap11"}.items():
            assert scores.to_json()["car"][ours][index] == pytest.approx(expected[theirs], abs=1e-6)
    scores.write_files(tmp_path)
    assert (tmp_path / "stats_car_detection.txt").read_text() == recorded[part]["stats_car_detection"]
    assert np.loadtxt(tmp_path / "plot/car_detection.txt").shape == (41, 4)


def literal_precision(labels, detections, difficulty, rule):
    """The evaluator's rules for cars, one frame and threshold at a time."""

    def counts(truth, i):
        height = truth.boxes[i, 3] - truth.boxes[i, 1]
        limits = (
            truth.occlusion[i] <= difficulty.most_occlusion
            and truth.truncation[i] <= difficulty.most_truncation
        )
        return truth.types[i] == "car" and height >= difficulty.least_height and limits

    def assign(threshold):
        true, false = [], 0
        for truth, found in zip(labels, detections, strict=True):
            overlap = iou(truth.boxes, found.boxes)
            low = (found.boxes[:, 3] - found.boxes[:, 1] < difficulty.least_height) & (rule == "later")
            free = [
                j
                for j, score in enumerate(found.scores)
                if found.types[j] == "car" and score >= (threshold or 0)
            ]
            for i in np.flatnonzero(np.isin(truth.types, ["car", "van"])):
                merit = found.scores if threshold is None else np.where(low, 0, overlap[i])
                if options := [j for j in free if overlap[i, j] > 0.7]:
                    free.remove(best := max(options, key=merit.__getitem__))
                    true += [found.scores[best]] * bool(counts(truth, i) and not low[best])
            inside = intersection(truth.boxes[truth.types == "dontcare"], found.boxes) / area(found.boxes)
            false += sum(not low[j] and not (inside[:, j] > 0.7).any() for j in free)
        return true, false

    total = sum(counts(truth, i) for truth in labels for i in range(len(truth.types)))
    scores, recall, curve = sorted(assign(None)[0], reverse=True), 0.0, []
    for i, score in enumerate(scores):
        if i == len(scores) - 1 or not (i + 2) / total - recall < recall - (i + 1) / total:
            recall += 1 / 40
            true, false = assign(score)
            curve.append(len(true) / max(len(true) + false, 1))
    return [max(curve[i:], default=0) for i in range(41)]


def random_frame(random):
    count, tries = random.integers(1, 7), random.integers(0, 12)
    corners = random.integers(0, 14, (count, 2))
    boxes = np.hstack([corners, corners + random.integers((40, 22), (50, 48), (count, 2))]).astype(float)
    types = random.choice(["car", "van", "dontcare", "truck"], count, p=[0.75, 0.1, 0.05, 0.1])
    truth = Objects(
        types,
        boxes,
        random.choice([0, 0, 0.15, 0.4], count),
        random.choice([0, 0, 1, 2], count),
        np.zeros(count),
    )
    guesses = boxes[random.integers(0, count, tries)] + random.integers(-4, 5, (tries, 4))
    types = random.choice(["car", "cyclist"], tries, p=[0.9, 0.1])
    return truth, Objects(
        types, guesses, np.zeros(tries), np.zeros(tries), random.integers(1, 30, tries) / 30
    )


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([1, 4, 30]),
    st.sampled_from(["bundled", "later"]),
    st.integers(0, 2),
)
def test_other_cases_follow_the_rules(seed, frames, rule, level):
    random = np.random.default_rng(seed)
    labels, detections = zip(*(random_frame(random) for _ in range(frames)), strict=True)
    precision = score_class(labels, detections, "Car", rule).precision[level]
    np.testing.assert_allclose(precision, literal_precision(labels, detections, DIFFICULTIES[level], rule))


def test_only_the_later_rule_excuses_a_low_detection(tmp_path):
    places = folders(tmp_path, {"any name": (CAR, f"{CAR} 0.5\ncar 0 0 0 200 10 260 40 0 0 0 0 0 0 0 0.9")})
    assert score_folders(*places).classes["car"].precision[:, 0].tolist() == [0.5, 0.5, 0.5]
    assert score_folders(*places, rule="later").classes["car"].precision[:, 0].tolist() == [1, 0.5, 0.5]


def test_pedestrians_and_cyclists_match_at_half_and_a_sitting_person_is_neutral(tmp_path):
    def row(kind, left, *score):
        return " ".join(map(str, [kind, 0, 0, 0, left, 0, left + 40, 80, *[0] * 7, *score])) + "\n"

    labels = row("Pedestrian", 0) + row("Person_sitting", 100) + row("Cyclist", 200) + row("Car", 300)
    results = (
        row("Pedestrian", 10, 0.5) + row("Pedestrian", 100, 0.9) + row("Cyclist", 210, 1) + row("Car", 310, 1)
    )
    scores = score_folders(*folders(tmp_path, {"0": (labels, results)}))
    assert {name: score.precision[0, 0] for name, score in scores.classes.items()} == {
        "car": 0,
        "cyclist": 1,
        "pedestrian": 1,
    }


def test_more_than_481_frames_all_count(tmp_path):
    frames = {f"{900000 + n}": (CAR, f"{CAR} 0.9" if n < 481 else "") for n in range(600)}
    assert score_folders(*folders(tmp_path, frames)).to_json()["car"]["labels"] == [600] * 3


@pytest.mark.parametrize(
    ("row", "cause"), [(CAR, "needs its score"), ("Car 1 2", "expected 15"), (f"{CAR} nan", "not a number")]
)
def test_a_bad_row_is_an_error_with_its_line(tmp_path, row, cause):
    with pytest.raises(UserError, match=rf"7\.txt:2: .*{cause}"):
        score_folders(*folders(tmp_path, {"7": (CAR, f"{CAR} 1\n{row}")}))


def test_the_command_says_its_rule_and_that_the_set_is_small(tmp_path, monkeypatch, capsys):
    labels, results = folders(
        tmp_path, {str(n): (CAR, f"{CAR} 0.{n + 1}") for n in range(8)} | {"empty": ("", "")}
    )
    outputs = ["--json", tmp_path / "ap.json", "--plot", tmp_path / "ap.png"]
    call_main(evaluate, monkeypatch, "--labels", labels, "--results", results, "--rule", "later", *outputs)
    printed, written = capsys.readouterr().out, json.loads((tmp_path / "ap.json").read_text())
    assert "Rule: later" in printed
    assert "0.20 on moderate (8 labels)" in printed
    assert written == {
        "car": {"ap41": [8 / 41] * 3, "ap40": [7 / 40] * 3, "ap11": [2 / 11] * 3}
        | {"labels": [8] * 3, "rule": "later", "format_version": 1}
    }
    assert (tmp_path / "ap.png").stat().st_size > 5000
    assert len(list(results.iterdir())) == 9

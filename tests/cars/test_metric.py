import json

import numpy as np
import pytest
from car_helpers import call_main
from hypothesis import given
from hypothesis import strategies as st
from recorded_graphs import read_recording

from KittiBox import evaluate
from KittiBox.evals.metric import DIFFICULTIES, Matches, Objects
from KittiBox.evals.results import read_result, write_result
from KittiBox.evals.scores import score_folders
from KittiBox.utils.stitching import Detections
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
    scores = score_folders(shared / "data/KittiBox/training/label_2", tmp_path, "bundled", frames="results")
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
        on_the_bound = height == difficulty.least_height and rule == "bundled"
        return truth.types[i] == "car" and (height > difficulty.least_height or on_the_bound) and limits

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
    precision = Matches(labels, detections, "Car").score(rule).precision[level]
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
        | {"labels": [8] * 3, "rule": "later", "rules": dict.fromkeys(("ap41", "ap40", "ap11"), "later")}
        | {"iou": 0.7, "leaking_split": False, "format_version": 1}
    }
    assert (tmp_path / "ap.png").stat().st_size > 5000
    assert len(list(results.iterdir())) == 9


def scores_of(monkeypatch, capsys, places, *arguments):
    """The car's JSON from standard output, and the table from beside it."""
    call_main(evaluate, monkeypatch, "--labels", places[0], "--results", places[1], "--json", "-", *arguments)
    printed = capsys.readouterr()
    return json.loads(printed.out)["car"], printed.err


def test_by_default_each_average_has_the_rule_it_is_published_by(tmp_path, monkeypatch, capsys):
    low = "Car 0 0 0 200 10 260 30 0 0 0 0 0 0 0 0.95"
    places = folders(tmp_path, {str(n): (CAR, f"{CAR} 0.9\n{low}") for n in range(50)})
    car, table = scores_of(monkeypatch, capsys, places)
    assert (car["ap41"], car["ap40"], car["ap11"]) == ([0.5] * 3, [1] * 3, [1] * 3)
    assert (car["rule"], car["rules"]) == ("mixed", {"ap41": "bundled", "ap40": "later", "ap11": "later"})
    assert [line.split()[-2] for line in table.splitlines()[1:4]] == ["bundled", "later", "later"]
    assert scores_of(monkeypatch, capsys, places, "--rule", "bundled")[0]["ap40"] == [0.5] * 3


@pytest.mark.parametrize(("height", "later"), [(40, [0, 1, 1]), (40.01, [1, 1, 1]), (25, [0, 0, 0])])
def test_the_later_rule_ignores_a_label_of_just_the_least_height(tmp_path, height, later):
    places = folders(tmp_path, {"0": (f"Car 0 0 0 10 0 110 {height} 0 0 0 0 0 0 0", "")})
    assert score_folders(*places, "later").classes["car"].counts == later
    assert score_folders(*places, "bundled").classes["car"].counts == [height >= 40, 1, 1]


def test_a_loose_box_matches_at_a_lower_iou(tmp_path, monkeypatch, capsys):
    places = folders(tmp_path, {str(n): (CAR, CAR.replace("110", "70") + " 0.9") for n in range(50)})
    assert scores_of(monkeypatch, capsys, places)[0]["ap40"] == [0] * 3
    car, table = scores_of(monkeypatch, capsys, places, "--iou", 0.5)
    assert (car["ap40"], car["iou"]) == ([1] * 3, 0.5)
    assert "IoU 0.5" in table


def test_labelled_frames_without_results_stop_the_command_unless_the_frames_are_named(
    tmp_path, monkeypatch, capsys
):
    places = folders(tmp_path, {f"{n:06}": (CAR, f"{CAR} 0.9") for n in range(120)})
    for number in range(50, 120):
        (places[1] / f"{number:06}.txt").unlink()
    with pytest.raises(UserError, match="70 of the 120 labelled frames have no result"):
        scores_of(monkeypatch, capsys, places)
    assert scores_of(monkeypatch, capsys, places, "--frames", "results")[0]["ap40"] == [1] * 3
    for line in ("{0:06}", "image_2/{0:06}.png label_2/{0:06}.txt", "label_2\\{0:06}.txt"):
        (listed := tmp_path / "val.txt").write_text("\n".join(map(line.format, [*range(100), 0])))
        car, _ = scores_of(monkeypatch, capsys, places, "--frames", listed)
        assert (car["ap40"], car["labels"]) == ([0.5] * 3, [100] * 3)
    listed.write_text("000001\n000500")
    with pytest.raises(UserError, match="no label file for 1 of 2 frames, such as 000500"):
        scores_of(monkeypatch, capsys, places, "--frames", listed)


@pytest.mark.parametrize("target", ["labels/1.txt", "results/1.txt", "val.txt"])
def test_the_scores_never_replace_an_input(tmp_path, monkeypatch, capsys, target):
    places = folders(tmp_path, {"1": (CAR, f"{CAR} 0.9")})
    (tmp_path / "val.txt").write_text("1")
    before = (tmp_path / target).read_text()
    with pytest.raises(UserError, match="is also an input"):
        scores_of(monkeypatch, capsys, places, "--frames", tmp_path / "val.txt", "--json", tmp_path / target)
    assert (tmp_path / target).read_text() == before


@pytest.mark.parametrize(("first", "leaks"), [(7000, True), (6999, False)])
def test_a_score_on_the_originals_split_says_that_it_leaks(tmp_path, monkeypatch, capsys, first, leaks):
    places = folders(tmp_path, {f"{n:06}": (CAR, f"{CAR} 0.9") for n in (first, 7480)})
    car, table = scores_of(monkeypatch, capsys, places)
    assert car["leaking_split"] == ("shares its drives" in table) == leaks


def test_a_result_row_has_the_kits_marks_in_its_unused_fields(tmp_path):
    found = Detections(np.array([[1, 2, 3.5, 4]]), np.array([0.25]), np.array([1]), np.array([0.25]))
    write_result(tmp_path / "0.txt", found, ["Car"])
    assert (tmp_path / "0.txt").read_text() == (
        "Car -1 -1 -10 1.000000 2.000000 3.500000 4.000000 -1 -1 -1 -1000 -1000 -1000 -10 0.250000\n"
    )
    assert read_result(tmp_path / "0.txt").boxes.tolist() == found.boxes.tolist()

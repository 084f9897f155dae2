"""`evaluate.py boxes`."""

import json

import numpy as np
import pytest
from face_models import picture
from hypothesis import given
from hypothesis import strategies as st

from Detection.evaluate import main
from Detection.scoring.boxes import GroundTruth, Matches, ap50, figures_of
from tensorvision.errors import UserError
from tensorvision.images import read_bgr, write_bgr


def square(x, *score, side=10):
    return [x, 0, x + side - 1, side - 1, *score]


def test_first_hits_are_true_ignored_regions_count_neither_way_and_the_rest_is_false():
    truth = GroundTruth(
        np.array([square(0), square(20), square(40, side=50)]), np.array([square(200, side=90)])
    )
    # True, within a crowd, a second hit, nothing, true; the large one is never found.
    found = np.array([square(0, 0.9), square(230, 0.8), square(1, 0.75), square(120, 0.6), square(20, 0.4)])
    figures = figures_of([Matches.of(truth, found)])
    assert [figures[key] for key in ("ap50", "recall", "precision")] == pytest.approx(
        [(1 + 2 / 4) / 3, 2 / 3, 2 / 4]
    )
    assert figures["by_score"][3] == {
        "above": 0.7,
        "precision": 0.5,
        "recall": pytest.approx(1 / 3),
        "false_finds": 1,
    }
    assert [(row["boxes"], row["recall"]) for row in figures["by_size"][:3]] == [(2, 1), (0, None), (1, 0)]


@given(st.lists(st.booleans(), max_size=12), st.integers(0, 3))
def test_ap_is_the_mean_over_the_objects_of_the_best_precision_from_there_on(hits, missed):
    objects = np.reshape([square(20 * n) for n, hit in enumerate([*hits, *[True] * missed]) if hit], (-1, 4))
    found = np.reshape([square(20 * n, 1 - n / 20) for n in range(len(hits))], (-1, 5))
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    expected = sum(precision[n:].max() for n, hit in enumerate(hits) if hit) / max(len(objects), 1)
    assert ap50([Matches.of(GroundTruth(objects, objects[:0]), found[::-1])]) == pytest.approx(expected)


def test_the_command_writes_figures_a_plot_and_the_worst_mistakes(model, detector, tmp_path, capsys):
    rows = []
    for seed in range(3):
        write_bgr(tmp_path / f"set/{seed}.png", picture(seed=seed))
        best = detector.detect(picture(seed=seed))[0][0, :4]
        rows.append(f"{seed}.png {' '.join(map(str, best))} 0 0 6 6\n")
    (labels := tmp_path / "set/boxes.txt").write_text("".join(rows))
    (tmp_path / "worst").mkdir()
    (tmp_path / "worst/missed_01_0.jpg").write_text("mine")
    arguments = list(map(str, ["boxes", "--annotations", labels, "--weights", model]))
    for _ in range(2):
        main([*arguments, "--misses", str(tmp_path / "worst"), "--plot", str(tmp_path / "pr.png")])
    figures = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (figures["boxes"], figures["recall"], figures["stages"]["ONet"]["recall"]) == (6, 0.5, 0.5)
    assert figures["stages"]["PNet"]["boxes_per_image"] > figures["stages"]["ONet"]["boxes_per_image"]
    assert figures["map"] == pytest.approx(figures["map50"]) == pytest.approx(figures["ap50"], abs=0.01)
    assert figures["settings"].items() > {"weights": str(model), "min_face_size": 20, "split": "all"}.items()
    assert figures["settings"]["thresholds"] == [0.6, 0.7, 0.7]
    assert 0.1 < figures["ap50"] <= 0.5 and read_bgr(tmp_path / "pr.png").std() > 0
    assert len(list(tmp_path.glob("worst/missed_*"))) == 4
    assert (tmp_path / "worst/missed_01_0.jpg").read_text() == "mine"
    assert read_bgr(next(tmp_path.glob("worst/false_01_*"))).shape == (320, 320, 3)
    with pytest.raises(UserError, match="is also an input"):
        main([*arguments, "--json", str(labels)])

import gzip
import json
import shutil

import numpy as np
import pytest
from face_models import picture

from Detection.evaluate import main
from Detection.scoring.boxes import average_precision
from Detection.scoring.fddb import Fddb, ellipse_overlaps, read_ellipses
from Detection.scoring.landmarks import Landmarks
from Detection.scoring.wider import LEVELS, Wider, precision_recall
from tensorvision.errors import UserError
from tensorvision.images import read_bgr, write_bgr
from train_models.nets.detector_settings import DetectorSettings


@pytest.fixture
def evaluate(capsys):
    def run(*arguments):
        main(list(map(str, arguments)))
        return json.loads(capsys.readouterr().out or "null")

    return run


@pytest.mark.parametrize(
    ("year", "expected"), [("2017", [0.737, 0.699, 0.525]), ("2018", [0.690, 0.654, 0.492])]
)
def test_the_originals_recorded_detections_get_their_average_precision(shared, year, expected):
    with gzip.open(shared / f"reference/mtcnn/detections_{year}.json.gz") as file:
        recorded = json.load(file)["images"]
    found = {
        name.removesuffix(".jpg"): np.reshape(faces["boxes"], (-1, 5)) for name, faces in recorded.items()
    }
    assert list(Wider(shared / "data/faces").score(found).figures.values()) == pytest.approx(
        expected, abs=0.001
    )


def test_the_papers_weights_on_all_three_benchmarks(shared, evaluate):
    options = "--data", shared / "data/faces", "--weights", shared / "checkpoints/paper"
    assert evaluate("wider", *options) == pytest.approx(
        {"easy": 0.816, "medium": 0.760, "hard": 0.598}, abs=0.001
    )
    fddb, landmarks = evaluate("fddb", *options), evaluate("landmarks", *options)
    assert (fddb["faces"], fddb["recall"]) == (515, pytest.approx(0.926, abs=0.003))
    assert (landmarks["found"], landmarks["mean_error"]) == (200, pytest.approx(0.0474, abs=0.001))


def square(x, *score):
    return [x, 0, x + 9, 9, *score]


def test_wider_counts_first_hits_excuses_uncounted_faces_and_blames_the_rest():
    faces = np.array([square(0), square(20), square(40), square(60)])
    # True, excused twice, a second hit, a miss, true; the face at 60 is never found.
    found = np.array(
        [square(0, 0.9), square(20, 0.8), square(21, 0.75), square(1, 0.7), square(90, 0.6), square(40, 0.5)]
    )
    recall, precision = precision_recall([(found, faces, np.array([0, 2, 3]))])
    assert (recall[-1], precision[-1]) == (2 / 3, 2 / 4)
    assert average_precision(recall, precision) == pytest.approx(1 / 3 + 1 / 3 * 2 / 4)


@pytest.mark.parametrize(("found", "expected"), [(np.empty((0, 5)), 0), (np.array([square(0, 0.8)]), 1)])
def test_wider_with_no_detection_or_a_single_one(found, expected):
    assert average_precision(*precision_recall([(found, np.array([square(0)]), np.array([0]))])) == expected


def test_wider_writes_figures_a_plot_and_a_submission(wider_data, model, detector, evaluate, tmp_path):
    outputs = (
        "--json",
        tmp_path / "ap.json",
        "--plot",
        tmp_path / "pr.png",
        "--submission",
        tmp_path / "results",
    )
    figures = evaluate("wider", "--data", wider_data, "--weights", model, *outputs)
    assert figures == json.loads((tmp_path / "ap.json").read_text())
    assert list(figures) == list(LEVELS) and figures["easy"] > figures["medium"] > 0.3
    assert read_bgr(tmp_path / "pr.png").std() > 0
    name, count, *rows = (tmp_path / "results/0--Event/image0.txt").read_text().splitlines()
    boxes = detector.detect(read_bgr(wider_data / "WIDER_val/images/0--Event/image0.jpg"))[0]
    boxes[:, 2:4] -= boxes[:, :2]
    assert (name, int(count)) == ("image0", len(boxes))
    np.testing.assert_allclose(np.loadtxt(rows), boxes, atol=1e-3)


def test_the_test_set_gets_a_submission_without_ground_truth(model, evaluate, tmp_path):
    write_bgr(tmp_path / "WIDER_test/images/0--Event/dot.jpg", picture(5, 5))
    evaluate(
        "wider", "--split", "test", "--data", tmp_path, "--weights", model, "--submission", tmp_path / "out"
    )
    assert (tmp_path / "out/0--Event/dot.txt").read_text() == "dot\n0\n"


def test_merged_shards_equal_the_whole_and_must_belong_together(
    wider_data, model, model_without_landmarks, evaluate, tmp_path
):
    def shard(name, part, weights=model_without_landmarks):
        evaluate(
            "wider", "--data", wider_data, "--weights", weights, "--shard", part, "--json", tmp_path / name
        )
        return tmp_path / name

    def merge(*files):
        return evaluate("wider", "--data", wider_data, "--merge", *files)

    first, second = shard("a.json", "0/2"), shard("b.json", "1/2")
    assert merge(second, first) == evaluate(
        "wider", "--data", wider_data, "--weights", model_without_landmarks
    )
    for files in ([first], [first, first]):
        with pytest.raises(UserError, match="each of the 2 shards once"):
            merge(*files)
    with pytest.raises(UserError, match="other weights or settings"):
        merge(first, shard("c.json", "1/2", model))
    next(wider_data.rglob("*.jpg")).unlink()
    with pytest.raises(UserError, match="not a shard of these images"):
        merge(first, second)


def test_a_shard_of_format_version_1_is_still_read(wider_data, evaluate, request):
    sample = request.path.with_name("shard_v1.json")
    assert evaluate("wider", "--data", wider_data, "--merge", sample) == dict.fromkeys(LEVELS, 0)


@pytest.mark.parametrize(
    ("option", "pattern"),
    [
        ("--json", "DATA/**/*hard_val.mat"),
        ("--plot", "DATA/**/image1.jpg"),
        ("--json", "model/RNet*/*.index"),
    ],
)
def test_no_output_replaces_the_data_or_the_weights(wider_data, model, tmp_path, option, pattern):
    weights = shutil.copytree(model, tmp_path / "model")
    [target] = tmp_path.glob(pattern)
    before = target.read_bytes()
    with pytest.raises(UserError, match="is also an input"):
        main(["wider", "--data", str(wider_data), "--weights", str(weights), option, str(target)])
    assert target.read_bytes() == before


def test_a_submission_replaces_only_its_own_files(wider_data, model, evaluate, tmp_path, monkeypatch):
    arguments = [
        "wider",
        "--data",
        wider_data,
        "--submission",
        tmp_path / "out",
        "--json",
        wider_data / "ap.json",
    ]
    arguments += ["--weights", model]
    assert evaluate(*arguments) == evaluate(*arguments)
    (tmp_path / "out/0--Event/image3.txt").write_text("my notes")
    monkeypatch.setattr("Detection.evaluate.load_detector", None)  # The refusal comes before the work.
    with pytest.raises(UserError, match=r"image3\.txt: would be replaced"):
        evaluate(*arguments)


def test_an_image_that_the_detector_refuses_costs_only_itself(
    wider_data, model, evaluate, monkeypatch, caplog
):
    write_bgr(wider_data / "WIDER_val/images/0--Event/image1.jpg", picture(600, 600))
    monkeypatch.setattr("Detection.cascade.proposal.MAX_PYRAMID_PIXELS", 100_000)
    assert evaluate("wider", "--data", wider_data, "--weights", model)["hard"] > 0
    assert "image1.jpg: at these settings" in caplog.text


def test_thresholds_are_the_weights_own_unless_given(wider_data, model, evaluate, tmp_path):
    weights, shard = shutil.copytree(model, tmp_path / "model"), tmp_path / "shard.json"
    DetectorSettings((0.5, 0.6, 0.8)).write(weights)
    for option, expected in [([], [0.5, 0.6, 0.8]), (["--thresholds", 0.6, 0.7, 0.7], [0.6, 0.7, 0.7])]:
        evaluate(
            "wider", "--data", wider_data, "--weights", weights, "--shard", "0/5", "--json", shard, *option
        )
        assert json.loads(shard.read_text())["setup"]["thresholds"] == expected


def test_unreadable_images_are_skipped_unless_they_are_most(wider_data, model, caplog):
    arguments = ["wider", "--data", str(wider_data), "--weights", str(model)]
    images = sorted(wider_data.rglob("*.jpg"))
    images[0].write_bytes(b"")
    main(arguments)
    assert "1 of the 5 images could not be read" in caplog.text
    for image in images[:3]:
        image.write_bytes(b"")
    with pytest.raises(UserError, match="3 of the 5"):
        main(arguments)


@pytest.mark.parametrize("length", [0, 100, 400])
def test_damaged_ground_truth_is_named(wider_data, length):
    path = wider_data / "eval_tools/ground_truth/wider_hard_val.mat"
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(UserError, match=r"wider_hard_val\.mat: is cut short"):
        Wider(wider_data)


def test_an_ellipse_fills_a_quarter_pi_of_its_box_and_turns_clockwise():
    upright = np.array([[80, 40, np.pi / 2, 100, 100]])
    assert ellipse_overlaps(np.array([[60, 20, 140, 180]]), upright, (200, 200)) == pytest.approx(
        np.pi / 4, abs=0.02
    )
    diagonal = np.array([[80, 10, np.pi / 4, 100, 100]])
    below, above = ellipse_overlaps(
        np.array([[120, 120, 150, 150], [120, 50, 150, 80]]), diagonal, (200, 200)
    )
    assert below > 0 == above


FOLD = "2002/a\n2\n20 20 0 30 30  1\n20 20 0 90 30  1\n2002/b\n0\n"


def test_fddb_matches_each_face_once_and_writes_its_result_files(tmp_path):
    (tmp_path / "FDDB-folds").mkdir()
    (tmp_path / "FDDB-folds/FDDB-fold-03-ellipseList.txt").write_text(FOLD)
    for name in "ab":
        write_bgr(tmp_path / f"originalPics/2002/{name}.jpg", picture())
    found = {
        "2002/a": np.array([[12, 12, 48, 48, 0.9], [13, 13, 48, 48, 0.8], [72, 12, 108, 48, 0.6]]),
        "2002/b": np.array([[0, 0, 9, 9, 0.6]]),
    }
    fddb = Fddb(tmp_path)
    score = fddb.score(found)
    [(false_positives, recall)] = score.curves.values()
    assert (false_positives.tolist(), recall.tolist()) == ([0, 0, 1, 2], [0, 0.5, 0.5, 1])
    assert score.figures["recall_at_false_positives"]["0"] == 0.5
    assert fddb.score(dict.fromkeys(found, np.empty((0, 5)))).figures["recall"] == 0
    assert fddb.submission(found)["fold-03-out.txt"].endswith(
        "2002/b\n1\n0.000 0.000 9.000 9.000 0.60000000\n"
    )


def test_ellipse_lists_as_editors_save_them_and_with_mistakes(tmp_path):
    path = tmp_path / "list.txt"
    path.write_bytes(
        FOLD.replace("\n", " \r\n\r\n").replace("20 ", "20\t").replace("/", "\\").strip().encode("utf-8-sig")
    )
    assert {name: rows.tolist() for name, rows in read_ellipses(path).items()} == {
        "2002/a": [[20, 20, 0, 30, 30], [20, 20, 0, 90, 30]],
        "2002/b": [],
    }
    for text, line in [(FOLD.replace("90", "x"), 4), (FOLD.replace("\n2\n", "\n3\n"), 5), (FOLD[:-2], 5)]:
        path.write_text(text)
        with pytest.raises(UserError, match=f"list.txt:{line}: "):
            read_ellipses(path)


def test_landmark_error_is_over_the_eye_distance_and_a_miss_is_a_failure(tmp_path):
    points = np.array([20, 20, 40, 20, 30, 30, 22, 40, 38, 40])
    for name in "abc":
        write_bgr(tmp_path / f"{name}.jpg", picture())
    (tmp_path / "testImageList.txt").write_text(
        "".join(f"{name}.jpg 10 50 10 50 {' '.join(map(str, points))}\n" for name in "abc")
    )
    benchmark = Landmarks(tmp_path)
    near, far = ([10, 10, 50, 50, 0.9, *(points + np.tile([0, shift], 5))] for shift in (1, 3))
    elsewhere = [70, 10, 110, 50, 1, *points]
    found = dict(zip(benchmark.images, map(np.array, ([elsewhere, near], [far], [elsewhere])), strict=True))
    figures = benchmark.score(found).figures
    assert [figures[key] for key in ("found", "mean_error", "failure_rate")] == pytest.approx([2, 0.1, 2 / 3])
    with pytest.raises(UserError, match="give no landmarks"):
        benchmark.score(dict.fromkeys(found, np.array([near[:5] + [np.nan] * 10])))

import json
import subprocess
import sys
from pathlib import Path

import pytest

from earmark.evaluation.evaluator import Evaluation, compute_paired_difference
from earmark.evaluation.normalizers import CARD_LANGUAGE
from earmark.formats.manifest import ManifestEntry
from tests.support.factories import write_clip_dataset, write_manifest
from tests.support.languages import write_language_file
from tests.support.server import REPOSITORY_ROOT


def test_evaluate_reports_each_model(run_cli, add_fake_model, tmp_path):
    add_fake_model("good", "one two")
    add_fake_model("bad", "one too")
    references = ["One, two!"] * 3 + ["one two three"]
    manifest_path = write_clip_dataset(tmp_path / "dataset", references, language="en", speaker="s1")
    arguments = ["evaluate", manifest_path, "--model", "good", "--model", "bad"]

    result = run_cli(*arguments, "--json")
    assert result.exit_code == 0
    good, bad = map(json.loads, result.stdout.splitlines())
    assert (good["wer"], bad["wer"], bad["speakers"]["s1"]["wer"]) == (1 / 9, 5 / 9, 5 / 9)
    assert good["interval"][0] < good["wer"] < good["interval"][1]
    assert good["worst"][0]["reference"] == "one two three"
    assert good["compute_type"] == "float32"
    assert bad["substitutions"][0]["hypothesis"] == "too"

    table_rows = [line.split()[:2] for line in run_cli(*arguments).stdout.splitlines()]
    assert table_rows[:3] == [["model", "WER"], ["good", "11.11%"], ["bad", "55.56%"]]


def test_evaluate_rejects_manifest_with_invalid_row(run_cli, add_fake_model, tmp_path):
    add_fake_model()
    manifest_path = write_clip_dataset(tmp_path / "dataset", ["a", "b"], language="en")
    (tmp_path / "dataset/1.wav").unlink()
    result = run_cli("evaluate", manifest_path, "--model", "fake")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "line 2: its audio file 1.wav was not found" in result.stderr


def test_evaluation_modules_do_not_import_torch():
    script = "import sys, earmark.evaluation.comparison; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY_ROOT).strip() == b"False"


def test_evaluate_writes_predictions_and_paired_difference(run_cli, add_fake_model, tmp_path):
    add_fake_model("bad", "one too")
    add_fake_model("good", "One two.")
    references = ["one two"] * 9 + ["one too"] * 3
    manifest_path = write_clip_dataset(tmp_path / "dataset", references, language="en")
    rows = map(json.loads, manifest_path.read_text().splitlines())
    write_manifest(manifest_path, [row | {"speaker": f"s{index}"} for index, row in enumerate(rows)])
    predictions_path = tmp_path / "predictions.jsonl"
    arguments = [
        "evaluate",
        manifest_path,
        "--model",
        "bad",
        "--model",
        "good",
        "--predictions",
        predictions_path,
    ]

    bad, good = map(json.loads, run_cli(*arguments, "--json").stdout.splitlines())
    assert "comparison" not in bad
    comparison = good["comparison"]
    assert (comparison["baseline"], comparison["difference"]) == ("bad", -6 / 24)
    assert comparison["interval"][0] < comparison["difference"] < comparison["interval"][1]
    assert "WER of good minus bad: -25.00 points (paired 95% CI" in run_cli(*arguments).stdout

    predictions = [json.loads(line) for line in predictions_path.read_text().splitlines()]
    assert [row["model"] for row in predictions] == ["bad"] * 12 + ["good"] * 12
    assert [row["reference"] for row in predictions] == references * 2
    assert (predictions[-1]["hypothesis"], predictions[-1]["normalized_hypothesis"]) == (
        "One two.",
        "one two",
    )
    assert [row["word_errors"] for row in predictions[12:]] == [0] * 9 + [1] * 3


@pytest.mark.parametrize(("clip_count", "is_significant"), [(3, False), (10, True)])
def test_paired_difference_needs_minimum_speaker_count(clip_count, is_significant):
    entries = [ManifestEntry(Path("a.wav"), "", "a b", speaker=str(index)) for index in range(clip_count)]
    baseline, candidate = (
        Evaluation(entries, [text] * clip_count, [1.0] * clip_count, 1.0) for text in ("a", "a b")
    )
    comparison = compute_paired_difference(baseline, candidate, "baseline")
    assert (comparison.confidence_interval, comparison.is_significant) == ((-0.5, -0.5), is_significant)


def test_predictions_never_overwrite_another_file(run_cli, add_fake_model, tmp_path):
    add_fake_model()
    manifest_path = write_clip_dataset(tmp_path / "dataset", ["a"], language="en")
    content = manifest_path.read_bytes()
    result = run_cli("evaluate", manifest_path, "--model", "fake", "--predictions", manifest_path)
    assert (result.exit_code, manifest_path.read_bytes()) == (1, content)
    assert "is not a predictions file" in result.stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("to`g´ri maʻno", "toʻgʻri maʼno"),
        ("2026-yil 5 ta", "yil ta"),
        ("Салом, do'stim", "doʻstim"),
        ("Özbek çoyi", "zbek oyi"),
        ("'kino' [kulgi]", "ʼkinoʻ kulgi"),
    ],
)
def test_card_normalizer_matches_the_model_card(text, expected):
    assert CARD_LANGUAGE.normalize_for_scoring(text) == expected


def test_card_normalizer_warns_of_what_it_discards(run_cli, add_fake_model, tmp_path):
    add_fake_model("fake", "7 kishi keldiku")
    manifest_path = write_clip_dataset(tmp_path / "dataset", ["5 kishi keldi-ku"], language="uz")
    arguments = ["evaluate", manifest_path, "--model", "fake", "--json"]
    assert json.loads(run_cli(*arguments).stdout)["wer_canonical"] == 1 / 3
    result = run_cli(*arguments, "--normalizer", "card")
    summary = json.loads(result.stdout)
    assert (summary["normalizer"], summary["wer"], summary["wer_canonical"]) == ("card", 2 / 3, 0)
    assert "1 of 1 references have digits" in result.stderr


@pytest.mark.parametrize("directory_name", ["home", "dataset"])
def test_evaluate_applies_language_definition(run_cli, add_fake_model, tmp_path, directory_name):
    add_fake_model("fake", "ta gai")
    manifest_path = write_clip_dataset(tmp_path / "dataset", ["ta !gai"], language="naq")
    write_language_file(tmp_path / directory_name, "naq", 'letters = "!"')
    assert json.loads(run_cli("evaluate", manifest_path, "--model", "fake", "--json").stdout)["wer"] == 0.5

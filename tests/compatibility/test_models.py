import json

import pytest

from earmark.checkpoints.metadata import read_model_metadata, read_training_fingerprints
from earmark.decoding.language_model import load_language_model
from earmark.evaluation.report import TrainingReport
from earmark.inference import calibration_cache
from earmark.utils.files import read_json_model
from tests.compatibility.released_data import ADAPTED_MODEL, EXPORT_HASH, FINETUNED_MODEL


@pytest.mark.parametrize(
    ("model_name", "expected_hypotheses"),
    [
        ("finetuned-model", {"jgxjhoevouvohvgjv kgkvxjojvxvkxv", "mjhixjwhujkvjveh'kahog'ujkhouojvov"}),
        ("adapted-model", {"the'' o'haw", "a box on 'the o'v"}),
    ],
)
def test_model_reproduces_released_hypotheses(run_cli, released_files, model_name, expected_hypotheses):
    """The two models have the same weights, so the difference between them comes from ngrams.npz."""
    manifest_path = released_files / "export/test.jsonl"
    exit_code, stdout, stderr = run_cli(
        "evaluate", manifest_path, "--model", released_files / model_name, "--json"
    )
    assert exit_code == 0, stderr
    assert {clip["hypothesis"] for clip in json.loads(stdout)["worst"]} == expected_hypotheses


def test_catalog_lists_released_models(run_cli):
    rows = {line.split()[0]: line for line in run_cli("models").stdout.splitlines() if line}
    for model_name in ("tiny-base", FINETUNED_MODEL, ADAPTED_MODEL):
        assert "CC0-1.0" in rows[model_name]


def test_model_metadata_keeps_provenance(released_files):
    metadata = read_model_metadata(released_files / "finetuned-model")
    assert metadata.id == "796773983b354dc98f15c230d481784b"
    assert (metadata.base_model, metadata.base_model_id) == ("tiny-base", "/tmp/earmark/base-model")
    assert (metadata.license, metadata.languages, metadata.dataset_hash) == ("CC0-1.0", ["en"], EXPORT_HASH)
    assert metadata.training_settings["epochs"] == 2
    fingerprints = read_training_fingerprints(released_files / "finetuned-model")
    assert len(fingerprints) == 10
    assert "eme78be4d9f132f7aec5d4cd" in fingerprints


def test_language_model_keeps_order_and_weights(released_files):
    language_model = load_language_model(released_files / "adapted-model")
    assert (language_model.language.code, language_model.order) == ("en", 3)
    assert language_model.weights._asdict() == {"lm_weight": 1.5, "insertion_bonus": 0.0, "oov_penalty": -6.0}


def test_finetuning_report_keeps_curves(released_files):
    report = read_json_model(released_files / "finetuned-model/report.json", TrainingReport)
    assert report.loss_curve == [9.6956, 9.0265, 9.5595, 8.2971]
    assert report.dev_curve[:2] == [(0, 28 / 11), (1, 27 / 11)]
    assert report.best_step == 4


def test_adaptation_report_keeps_comparison_and_examples(released_files):
    report = read_json_model(released_files / "adapted-model/report.json", TrainingReport)
    comparison = report.comparison
    assert (comparison.metric, comparison.outcome, comparison.additional_review_minutes) == (
        "cer",
        "inconclusive",
        9,
    )
    assert (comparison.baseline_error_rate, comparison.candidate_error_rate) == (3.0, 1.05)
    assert report.languages == {"en": comparison}
    assert report.speakers["speaker-test"].clip_count == 2
    assert [example.reference for example in report.improvements] == ["a red hen", "the big hen"]
    assert len(report.warnings) == 2


def test_calibration_keeps_measurements(settings, released_files, monkeypatch):
    # A calibration applies only to the torch version that measured it.
    monkeypatch.setattr(calibration_cache, "version", {"torch": "2.16.0"}.get)
    cache = calibration_cache.CalibrationCache(settings.data_directory)
    checkpoint_path = released_files / "adapted-model"
    assert cache.get_summaries(checkpoint_path) == {"en": "float32"}
    state = cache.read_state(calibration_cache.compute_calibration_key(checkpoint_path), "en")
    assert state.mismatch_counts == {"int8": (139.8, 12.2)}

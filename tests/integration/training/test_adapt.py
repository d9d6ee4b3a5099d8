import json

import pytest

import earmark
from earmark.decoding.language_model import load_language_model, train_language_model
from earmark.evaluation.evaluator import evaluate_model
from earmark.evaluation.metrics import Metric
from earmark.formats.table_reader import read_reference_manifest
from earmark.languages.registry import get_language
from earmark.models.base import InferenceConfig
from tests.support.media import EXAMPLE_WAVEFORM

pytestmark = pytest.mark.training


def test_adapted_finetune_is_compared_served_and_promoted(
    create_dataset, run_finetune, run_cli, tiny_gigaam, tmp_path, fake_hub
):
    dataset = create_dataset(
        train=["bir ikki", "uch"], dev=["dev has this sentence"], test=["secret of the test"]
    )
    run_finetune(dataset, tiny_gigaam, "--epochs", 1, config="language_model = false")
    text_path, adapted = tmp_path / "more.txt", tmp_path / "adapted"
    text_path.write_text("Tort besh. The secret of the test is out.")
    result = run_cli("adapt", dataset, "--model", tmp_path / "out", "--out", adapted, "--text", text_path)
    assert result.exit_code == 0
    assert "and removed: 1." in result.stdout
    assert json.loads((adapted / "report.json").read_text())["verdict"] == "inconclusive"
    words = load_language_model(adapted).tables.token_ngrams.tokens[3:]
    assert words == ["besh", "bir", "ikki", "is", "out", "the", "tort", "uch"]

    def transcribe(directory, language):
        return earmark.load_model(str(directory)).transcribe([EXAMPLE_WAVEFORM], InferenceConfig(), language)

    assert transcribe(adapted, "en") != transcribe(tmp_path / "out", "en")
    assert transcribe(adapted, "fr") == transcribe(tmp_path / "out", "fr")
    assert [run_cli("promote", adapted, *flags).exit_code for flags in ([], ["--force"])] == [1, 0]


@pytest.mark.network
def test_language_model_lowers_wer_on_real_calls(speech_directory):
    entries, english = (
        read_reference_manifest(speech_directory / "en-harper-valley/manifest.jsonl"),
        get_language("en"),
    )
    model = earmark.load_model("wav2vec2-english")
    greedy_wer = evaluate_model(entries[:12], model).error_counts[Metric.WER].rate
    sentences = [english.tokenize_text(entry.text) for entry in entries[30:]]
    model.recognizer.language_model = train_language_model(sentences, english)
    assert evaluate_model(entries[:12], model).error_counts[Metric.WER].rate < 0.85 * greedy_wer

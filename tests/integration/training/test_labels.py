"""Tags, tone letters and a team's own letters, from a dataset to a model's vocabulary."""

import pytest

import earmark
from earmark.languages.definitions import LanguageRegistry
from tests.support.factories import write_clip_dataset
from tests.support.languages import write_language_file

pytestmark = pytest.mark.training


def write_train_split(directory, texts, language):
    write_clip_dataset(directory, texts, language=language).rename(directory / "train.jsonl")
    return directory


def test_check_lists_and_skips_unintelligible_rows(tiny_gigaam, run_cli, tmp_path):
    dataset = write_train_split(tmp_path / "set", ["[noise] a b", "a (inaudible)", "<unk> b"], "en")
    result = run_cli("finetune", dataset, "--model", tiny_gigaam, "--out", tmp_path / "out", "--check")
    assert result.exit_code == 0
    assert "line 2: it has unintelligible speech, marked (inaudible)" in result.stderr
    assert "line 3: it has unintelligible speech, marked <unk>" in result.stderr
    assert "Training on 1 clips" in result.stderr


def test_dataset_definition_reaches_vocabulary_and_model_directory(tiny_ctc, run_finetune, tmp_path):
    texts = ["!a2 tʰa˥ 三 [ŋ] 1^5"] * 3 + ["a ½"] * 3
    dataset = write_train_split(tmp_path / "set", texts, "qaa")
    write_language_file(dataset, "qaa", 'name = "Test"\nletters = "!2"')
    _, log = run_finetune(dataset, tiny_ctc, "--epochs", 1)
    vocabulary = set(earmark.load_model(str(tmp_path / "out")).recognizer.vocabulary)
    assert vocabulary >= set("!2ʰ˥三^")
    assert vocabulary.isdisjoint("ŋ½")
    assert log.count("vocabulary lacks ½") == 3
    assert LanguageRegistry([tmp_path / "out"]).load_language("qaa").name == "Test"

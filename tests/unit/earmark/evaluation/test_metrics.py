import json

import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.evaluation.alignment import align_tokens
from earmark.evaluation.metrics import Metric, compute_error_counts
from earmark.languages.registry import get_language
from tests.support.languages import write_language_file

ENGLISH = get_language("en")
SENTENCES = st.lists(st.sampled_from(["a", "bb", "ab", "c"]), min_size=1, max_size=6).map(" ".join)


@pytest.fixture
def score_texts(run_cli, tmp_path):
    """Return a function that runs `earmark score`, and returns its JSON output or its error message."""

    def run_score_command(reference, hypothesis, language, encoding="utf-8"):
        reference_path = tmp_path / "reference.txt"
        hypothesis_path = tmp_path / "hypothesis.txt"
        reference_path.write_bytes(reference.encode(encoding))
        hypothesis_path.write_bytes(hypothesis.encode())
        result = run_cli("score", reference_path, hypothesis_path, "--language", language, "--json")
        return json.loads(result.stdout) if result.exit_code == 0 else result.stderr

    return run_score_command


def test_normalization_preserves_real_errors(score_texts):
    assert score_texts("5 kishi", "7 kishi", "uz")["wer"] == 0.5
    assert score_texts("салом", "xayr", "uz")["wer"] == 1
    assert score_texts("កា", "កី", "km")["cer"] == 0.5


def test_normalization_ignores_spelling_variants(score_texts):
    assert score_texts("O‘zbek to`g´ri", "ўзбек töğri", "uz")["wer"] == 0
    khmer_rates = score_texts("ទៅ ផ្សារ។", "ទៅផ្សារ", "km")
    assert khmer_rates.keys() == {"wer", "cer", "metric"}
    assert (khmer_rates["cer"], khmer_rates["metric"]) == (0, "cer")


def test_uzbek_reports_three_wer_variants(score_texts):
    rates = score_texts("Keldi-ku, bordi.", "keldiku bordi", "uz")
    assert (rates["wer"], rates["wer_canonical"], rates["wer_punctuated"]) == (2 / 3, 0, 1)


def test_rates_are_corpus_level_and_include_empty_lines(score_texts):
    assert score_texts("a b c d\n\ne\n", "a b c d\nx\n\n", "en")["wer"] == 2 / 5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_score_reads_windows_text_files(score_texts, encoding):
    assert score_texts("ئەم ڕۆژە\r\nباشە\r\n\r\n", "ئەم ڕۆژە\nباشە", "ckb", encoding)["cer"] == 0


def test_score_reports_the_cause_of_invalid_input(score_texts):
    assert "has 2 lines" in score_texts("a\nb", "a", "en")
    assert "no words" in score_texts("...", "a", "en")
    assert "not UTF-8" in score_texts("café", "café", "fr", "cp1252")


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=5))
def test_rates_match_jiwer(pairs):
    references = [reference for reference, _ in pairs]
    hypotheses = [hypothesis for _, hypothesis in pairs]
    counts = compute_error_counts(references, hypotheses, [ENGLISH] * len(pairs))
    assert counts[Metric.WER].rate == pytest.approx(jiwer.wer(references, hypotheses))
    assert counts[Metric.CER].rate == pytest.approx(jiwer.cer(references, hypotheses))


@given(SENTENCES, st.lists(SENTENCES | st.just(""), min_size=1, max_size=3))
def test_alignment_preserves_text_and_flags_only_errors(reference, hypotheses):
    rows = align_tokens(reference, hypotheses, ENGLISH)
    assert ["".join(token.text for token in row) for row in rows] == hypotheses
    has_errors = " ".join(hypotheses).split() != reference.split()
    assert any(token.is_error or token.deleted_text for row in rows for token in row) == has_errors


def test_score_pairs_lines_by_id(score_texts):
    assert score_texts("u_1 a b c\nu_2 d e", "u_2 x y\nu_1 a y z", "uz")["wer"] == 0.8


@pytest.mark.parametrize("language", ["th", "lo", "my", "zh", "ja"])
def test_primary_metric_is_cer_without_word_spaces(score_texts, language):
    rates = score_texts("你好 世界", "你好世间", language)
    assert (rates["metric"], rates["cer"]) == ("cer", 0.25)


def test_score_applies_definition_and_reports_an_invalid_one(score_texts, run_cli, data_directory):
    write_language_file(data_directory, "naq", 'name = "Nama"\nletters = "!"')
    write_language_file(data_directory, "qaa", 'leters = "!"')
    assert score_texts("ta !gai", "ta gai", "naq")["wer"] == 0.5
    assert "qaa.toml is invalid: leters" in score_texts("a", "a", "qaa")
    result = run_cli("languages")
    assert ["naq", "Nama", "ltr", "WER", "!"] in [line.split() for line in result.stdout.splitlines()]
    assert (result.exit_code, "qaa.toml is invalid" in result.stderr) == (1, True)

"""Estimating, reading and storing n-gram models."""

import gzip
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.decoding import language_model
from earmark.decoding.arpa import read_arpa
from earmark.decoding.language_model import FusionWeights, load_language_model, train_language_model
from earmark.decoding.ngram import START_ID, UNKNOWN_ID, estimate_kneser_ney
from earmark.errors import FormatError, ModelError
from earmark.languages.registry import get_language

UZBEK = get_language("uz")
ARPA_TEXT = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-0.7\t</s>
-0.3\tO‘N\t-0.2
-0.9\tBIR

\\2-grams:
-0.1\t<s> O‘N
-0.25\tO‘N BIR

\\end\\
"""


def compute_log_prob(table, words):
    total_log_prob = 0
    context = (START_ID,)
    for word in words:
        log_prob, context = table.score_token(context, table.token_ids.get(word, UNKNOWN_ID))
        total_log_prob += log_prob
    return total_log_prob


@given(
    st.lists(st.lists(st.sampled_from("abcde"), max_size=8), min_size=1, max_size=30),
    st.integers(1, 4),
    st.text("abz", max_size=3),
)
def test_next_token_probabilities_sum_to_one(sentences, order, history):
    table = estimate_kneser_ney(sentences, order)
    context = (START_ID,)[: order - 1]
    for token in history:
        _, context = table.score_token(context, table.token_ids.get(token, UNKNOWN_ID))
    next_token_ids = set(range(len(table.tokens))) - {START_ID}
    total_probability = sum(math.exp(table.score_token(context, token_id)[0]) for token_id in next_token_ids)
    assert total_probability == pytest.approx(1, abs=1e-5)


def test_kneser_ney_backs_off_to_continuation_counts():
    table = estimate_kneser_ney(20 * [["phnom", "penh"]] + [[first, "city"] for first in "abcd"], 2)
    assert compute_log_prob(table, ["new", "city"]) > compute_log_prob(table, ["new", "penh"])


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.arpa", ARPA_TEXT.encode()),
        ("a.arpa", ARPA_TEXT.replace("\n", "\r\n").replace("\t", "  ").encode("utf-16")),
        ("a.arpa.gz", gzip.compress(ARPA_TEXT.encode("utf-8-sig"), mtime=0)),
    ],
    ids=["plain", "windows", "gzip"],
)
def test_read_arpa_applies_backoff_weights(tmp_path, file_name, content):
    (tmp_path / file_name).write_bytes(content)
    table = read_arpa(tmp_path / file_name, UZBEK.normalize_for_scoring)
    expected_log10_probs = {"oʻn bir": -0.35, "bir oʻn oʻn": -0.5 - 0.9 - 0.3 - 0.2 - 0.3, "x": -1.4}
    for text, expected in expected_log10_probs.items():
        assert compute_log_prob(table, text.split()) == pytest.approx(expected * math.log(10))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (ARPA_TEXT.partition("-0.25")[0], "has 1 of its 2 2-grams"),
        (ARPA_TEXT.replace("N BIR", "N IKKI"), "line 13"),
        ("text", "not an ARPA"),
        ("\\data\\\nngram 1=0\n\\end\\\n", "no .1-grams: section"),
    ],
)
def test_invalid_arpa_error_names_cause(tmp_path, content, expected_message):
    (tmp_path / "a.arpa").write_text(content, encoding="utf-8")
    with pytest.raises(FormatError, match=expected_message):
        read_arpa(tmp_path / "a.arpa", str)


def test_language_model_file_keeps_stored_keys(tmp_path):
    weights = FusionWeights(lm_weight=0.3, insertion_bonus=1.5, oov_penalty=-4)
    replace(train_language_model([["salom"]], UZBEK), weights=weights).save(tmp_path)
    with np.load(tmp_path / "ngrams.npz") as arrays:
        assert set(arrays) == {"facts"} | {
            f"{table}_{column}"
            for table in ("tokens", "spellings")
            for column in ("keys", "scores", "backoffs")
        }
        header = json.loads(arrays["facts"].tobytes())
    assert list(header) == ["format", "language", "word_spaces", "weights", "tokens", "spellings"]
    assert header["weights"] == {"weight": 0.3, "bonus": 1.5, "novelty": -4}
    assert load_language_model(tmp_path).weights == weights


def test_load_language_model_rejects_newer_or_truncated_file(tmp_path, monkeypatch):
    assert load_language_model(tmp_path) is None
    with monkeypatch.context() as patch:
        patch.setattr(language_model, "FORMAT_VERSION", 2)
        train_language_model([["salom"]], UZBEK).save(tmp_path)
    with pytest.raises(ModelError, match="newer Earmark"):
        load_language_model(tmp_path)
    path = tmp_path / "ngrams.npz"
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ModelError, match=r"ngrams\.npz is damaged"):
        load_language_model(tmp_path)


def test_thai_model_without_word_spaces_key_remains_a_word_model(tmp_path):
    train_language_model([["ไป", "ตลาด"]], get_language("th")).save(tmp_path)
    assert not load_language_model(tmp_path).language.has_word_spaces
    with np.load(tmp_path / "ngrams.npz") as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("facts").tobytes())
    del header["word_spaces"]
    np.savez(tmp_path / "ngrams.npz", facts=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    assert load_language_model(tmp_path).language.has_word_spaces

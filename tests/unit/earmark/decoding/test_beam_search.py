"""CTC decoding with language models and hotwords."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.decoding import beam_search
from earmark.decoding.ctc import decode_ctc
from earmark.decoding.hotwords import Glossary, HotwordScorer
from earmark.decoding.language_model import (
    FusionWeights,
    load_language_model,
    tokenize_for_language_model,
    train_language_model,
)
from earmark.decoding.shallow_fusion import WordLmScorer
from earmark.languages.registry import get_language

ENGLISH, KHMER, UZBEK = map(get_language, ("en", "km", "uz"))
SAMPLES_PER_FRAME = 320


def decode_text(text, alternatives, language_model=None, glossary=None):
    """Decode log-probabilities whose greedy path spells `text`, with a blank frame after each character.

    `alternatives` maps an index in `text` to a character that is the second most probable there.
    """
    vocabulary = ["", *sorted({*text, " ", *alternatives.values()})]
    log_probs = np.full((2 * len(text), len(vocabulary)), -20.0)
    log_probs[1::2, 0] = 0
    for index, character in enumerate(text):
        log_probs[2 * index, vocabulary.index(character)] = -0.05
    for index, character in alternatives.items():
        log_probs[2 * index, vocabulary.index(character)] = -3
    return decode_ctc(log_probs, vocabulary, SAMPLES_PER_FRAME * len(log_probs), language_model, glossary)


def test_greedy_decoding_gives_word_timestamps_and_confidence():
    words = decode_text("all in", {1: "x"}).words
    assert [(word.text, word.start, word.end) for word in words] == [
        ("all", 0, 5 * SAMPLES_PER_FRAME),
        ("in", 8 * SAMPLES_PER_FRAME, 11 * SAMPLES_PER_FRAME),
    ]
    assert words[0].confidence == pytest.approx(np.exp(-0.05))


@given(st.integers(0, 10_000))
def test_unpruned_search_matches_exhaustive_search(seed):
    vocabulary = ["", "a", " "]
    frame_count = 5
    log_probs = np.random.default_rng(seed).normal(0, 1, (frame_count, len(vocabulary)))
    scorers = [
        WordLmScorer(train_language_model([["a"], ["aa", "a"]], ENGLISH)),
        HotwordScorer(Glossary(["a a"], ENGLISH)),
    ]

    def score_path(path):
        total_score = log_probs[range(frame_count), path].sum()
        for scorer in scorers:
            state = scorer.initial_state
            for character in "".join(vocabulary[token_id] for token_id, _ in itertools.groupby(path)):
                score, state = scorer.score_character(state, character)
                total_score += score
            total_score += scorer.score_end(state)
        return total_score

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(beam_search, "BEAM_SIZE", 999)
        patch.setattr(beam_search, "BEAM_THRESHOLD", 999)
        best_path = beam_search.search_best_path(log_probs, vocabulary, scorers)
    all_paths = itertools.product(range(len(vocabulary)), repeat=frame_count)
    assert score_path(best_path) == pytest.approx(max(map(score_path, all_paths)))


def test_word_lm_corrects_error_and_keeps_punctuation_and_oov_words(tmp_path):
    sentence = tokenize_for_language_model("Oʻzbekiston banki, salom.", UZBEK)
    train_language_model(3 * [sentence], UZBEK).save(tmp_path)
    hypothesis = decode_text("o'zbekiston benki, qarshi?", {13: "a"}, load_language_model(tmp_path))
    assert hypothesis.text == "o'zbekiston banki, qarshi?"


def test_character_lm_corrects_khmer_and_keeps_spaces():
    model = train_language_model(3 * [tokenize_for_language_model("ខ្ញុំទៅផ្សារ", KHMER)], KHMER)
    assert decode_text("ខ្ញុំទេ ផ្សារ ok។", {6: "ៅ"}, model).text == "ខ្ញុំទៅ ផ្សារ ok។"


@pytest.mark.parametrize(
    ("language", "terms", "text", "alternatives", "expected"),
    [
        (ENGLISH, ["Qarshi", "New York"], "TO KARSHI.", {3: "Q"}, "TO QARSHI."),
        (ENGLISH, ["Qarshi", "New York"], "karshir new yerk", {0: "q", 13: "o"}, "karshir new york"),
        (KHMER, ["ភ្នំពេញ"], "ទៅភ្នំពាញ", {7: "េ"}, "ទៅភ្នំពេញ"),
        (UZBEK, ["Toshkent"], "toshkantda", {5: "e"}, "toshkentda"),
    ],
)
def test_hotwords_boost_only_complete_terms(language, terms, text, alternatives, expected):
    assert decode_text(text, alternatives, glossary=Glossary(terms, language)).text == expected


def test_hotwords_override_language_model():
    model = train_language_model(3 * [["to", "karshi"]], ENGLISH)
    model = replace(model, weights=FusionWeights(lm_weight=0.3))
    glossary = Glossary(["Qarshi", "New York"], ENGLISH)
    assert decode_text("to karshi", {3: "q"}, model, glossary).text == "to qarshi"


def test_hotwords_do_not_affect_partial_matches_or_nested_terms():
    glossary = Glossary(["National Bank of Uzbekistan", "Alisher", "Alisher Navoiy"], ENGLISH)
    unrelated_text = "rational bank of england"
    assert decode_text(unrelated_text, {0: "n"}, glossary=glossary).text == unrelated_text
    assert decode_text("alisher navaiy", {11: "o"}, glossary=glossary).text == "alisher navoiy"

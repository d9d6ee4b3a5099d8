"""Applying a glossary's spelling to a hypothesis."""

import pytest

from earmark.decoding.hotwords import Glossary
from earmark.decoding.spelling_correction import apply_glossary_spelling
from earmark.languages.registry import get_language
from earmark.transcript import Hypothesis, Word


def create_hypothesis(text, confidence):
    words = (Word(word, 10 * index, 10 * index + 9, confidence) for index, word in enumerate(text.split()))
    return Hypothesis(tuple(words))


@pytest.mark.parametrize(
    ("text", "confidence", "expected"),
    [
        ("(iphone), NEW YORK. new, york", 1, "(iPhone), New York. new, york"),
        ("Wi-Fi Tashkant", 1, "Wi-Fi Tashkant"),
        ("Tashkant? tash kent tashkentda", 0.3, "Tashkent? Tashkent tashkentda"),
        ("Kvass yahoo! KVASS", 1, "Kvass Yahoo! kvass"),
    ],
)
def test_glossary_spelling_corrects_terms_and_keeps_timestamps(text, confidence, expected):
    glossary = Glossary(["iPhone", "New York", "Tashkent", "kvass", "Yahoo!", "Wi-Fi"], get_language("en"))
    hypothesis = create_hypothesis(text, confidence)
    corrected = apply_glossary_spelling(hypothesis, glossary, allow_fuzzy_match=True)
    assert corrected.text == expected
    assert (corrected.words[0].start, corrected.words[-1].end) == (0, hypothesis.words[-1].end)


@pytest.mark.parametrize("confidence", [0.3, 1])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("give it to us", "give it to us"),
        ("It will, the IT team told Will", "It will, the IT team told Will"),
        ("it department, bbc and nasa", "IT department, BBC and NASA"),
        ("c++, (c#) and plan c.", "C++, (C#) and plan c."),
        ("the net uses .net", "the net uses .NET"),
    ],
)
def test_glossary_spelling_keeps_common_words_and_distinguishes_symbols(text, confidence, expected):
    terms = ["IT", "US", "Will", "IT department", "BBC", "NASA", "C++", "C#", ".NET"]
    glossary = Glossary(terms, get_language("en"))
    corrected = apply_glossary_spelling(create_hypothesis(text, confidence), glossary, allow_fuzzy_match=True)
    assert corrected.text == expected


@pytest.mark.parametrize(
    ("language_code", "terms", "text", "expected"),
    [
        ("uz", ["Тошкент", "Ali"], "toshkentda, toshkent alifbo", "Toshkentda, Toshkent alifbo"),
        (
            "uz",
            ["Qorabogʻ", "Bog' Eram", "o'zbek"],
            "O'zbek qorabog'. bog' eram",
            "O'zbek Qorabogʻ. Bog' Eram",
        ),
        ("ckb", ["سلێمانی", "كوردستان"], "لەسلێمانی کوردستان", "لەسلێمانی کوردستان"),
        ("km", ["Facebook", "Face", "កណ្ដាល"], "ប្រើfacebookខេត្តកណ្តាល។ faces", "ប្រើFacebookខេត្តកណ្ដាល។ faces"),
    ],
)
def test_glossary_spelling_follows_language_orthography(language_code, terms, text, expected):
    glossary = Glossary(terms, get_language(language_code))
    corrected = apply_glossary_spelling(create_hypothesis(text, 0.3), glossary, allow_fuzzy_match=True)
    assert corrected.text == expected

import pytest

from earmark.languages.registry import get_language
from finetune.adapt.corpus import remove_held_out_sentences, split_sentences


@pytest.mark.parametrize(
    ("code", "text", "held_out", "expected", "expected_count"),
    [
        (
            "en",
            "So, WHAT is your\nname today? Thanks. Thanks a lot",
            ["what is your name", "thanks"],
            ["so", "today", "thanks a lot"],
            2,
        ),
        ("en", "One two. Three four five!", ["one two three four five"], [], 1),
        ("uz", "Салом, дунё. Xayr", ["salom dunyo"], ["xayr"], 1),
        ("uz", "U: ‘Siz ham bozorga bordingizmi’ dedi", ["siz ham bozorga bordingiz mi"], ["u", "dedi"], 1),
        ("km", "ok ខ្ញុំ\u200bទៅ ផ្សារ។ទេ", ["ខ្ញុំទៅផ្សារ"], ["o k", "ទ េ"], 1),
    ],
)
def test_held_out_sentences_are_removed_and_counted(code, text, held_out, expected, expected_count):
    language = get_language(code)
    sentences, count = remove_held_out_sentences(split_sentences(text, language), held_out, language)
    assert ([" ".join(sentence) for sentence in sentences], count) == (expected, expected_count)

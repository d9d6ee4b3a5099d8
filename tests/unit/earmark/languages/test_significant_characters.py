"""Characters that distinguish words reach scores and labels, and annotation tags do not."""

import pytest

from earmark.languages.registry import get_language

ENGLISH = get_language("en")
VOCABULARY = " 'abcdefghijklmnopqrstuvwxyz"


@pytest.mark.parametrize("code", ["nru", "en", "km", "ckb", "uz", "th"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ɬi˧di˩", "ɬi˩di˧"),
        ("ma꜒", "ma꜖"),
        ("ta꞉", "ta"),
        ("ə˞", "ə"),
        ("tʰa", "tha"),
        ("kʷa", "kwa"),
        ("aː", "a"),
        ("akʼ", "ak"),
        ("ʼa", "a"),
        ("10²", "102"),
        ("1,5", "15"),
        ("1,5", "1 5"),
        ("1.500", "1,500"),
        ("១,៥", "15"),
        ("٢٫٥", "25"),
        ("3:30", "3 30"),
        ("1/2", "1-2"),
        ("-5", "5"),
        (".5", "5"),
        ("50%", "50"),
    ],
)
def test_different_words_score_differently(code, first, second):
    language = get_language(code)
    assert language.tokenize_text(first) != language.tokenize_text(second)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It was 5, then 6.", "it was 5 then 6"),
        ("a 5-year plan - 2 pages", "a 5 year plan 2 pages"),
        ("1–2, −3 and 50 %", "1-2 -3 and 50%"),
        ("donʼt say ’no’ or `yes`", "don't say no or yes"),
        ("ﬁne Ａ１ ｶﾞｰ", "fine a1 ガー"),
    ],
)
def test_punctuation_and_encoding_variants_are_not_errors(text, expected):
    assert ENGLISH.normalize_for_scoring(text) == expected


@pytest.mark.parametrize("text", ["ɬi˧di˩ ʈʂʰɯ˥", "ma⁵⁵ ta꞉", "akʼ", "1,5 and .5 at 3:30"])
@pytest.mark.parametrize("vocabulary", [None, VOCABULARY, VOCABULARY + ".,"])
def test_labels_keep_significant_characters(text, vocabulary):
    assert get_language("nru").normalize_for_training(text, vocabulary) == text


def test_labels_keep_letter_apostrophes_that_the_vocabulary_lacks():
    vocabulary = VOCABULARY.replace("'", "")
    assert get_language("quc").normalize_for_training("kʼa", vocabulary) == "k'a"
    assert get_language("uz").normalize_for_training("oʻz", vocabulary) == "o'z"
    assert get_language("fr").normalize_for_training("l’eau", vocabulary) == "l eau"


def test_uppercase_vocabulary_stays_uppercase_with_caseless_letters():
    assert get_language("nru").normalize_for_training("tʰaɾ", VOCABULARY.upper() + "ʰɾ") == "TʰAɾ"


@pytest.mark.parametrize("code", ["th", "tha", "lo", "my", "zh-CN", "yue", "ja"])
def test_unspaced_languages_are_tokenized_into_characters(code):
    assert get_language(code).tokenize_text("你好 น้ำ。") == get_language(code).tokenize_text("你 好น้ำ")


def test_display_tokens_keep_marks_numbers_and_tags_whole():
    assert get_language("th").split_display_tokens("ที่1,5[noise]") == ["ที่", "1,5", "[noise]"]
    assert ENGLISH.split_display_tokens("a [door slams] b") == ["a ", "[door slams] ", "b"]


@pytest.mark.parametrize(
    ("tag", "is_unintelligible"),
    [
        *((tag, False) for tag in ("[noise]", "[door slams]", "[музыка]", "<sil>", "{breath}", "(Laughs)")),
        *((tag, False) for tag in ("*cough*", "++NOISE++", "<noise/>", "(background noise)", "[junk]")),
        *((tag, True) for tag in ("<unk>", "<UNK>", "(inaudible)", "[inaudible 00:01:23]", "(( ))")),
        *((tag, True) for tag in ("[unintelligible]", "<SPOKEN_NOISE>", "[crosstalk]", "[?]", "(xxx)")),
    ],
)
def test_tags_are_neither_words_nor_labels(tag, is_unintelligible):
    text = f"{tag} one {tag} two {tag}."
    assert ENGLISH.normalize_for_scoring(text) == "one two"
    assert ENGLISH.normalize_for_training(text) == "one two."
    assert ENGLISH.normalize_for_training(text, VOCABULARY) == "one two"
    assert ENGLISH.find_unintelligible_tag(text) == (tag if is_unintelligible else None)


def test_tag_removal_leaves_no_extra_punctuation_or_spaces():
    assert ENGLISH.normalize_for_training("[noise], well, [laughs], no") == "well, no"
    assert get_language("zh").normalize_for_training("你[音乐]好") == "你好"


@pytest.mark.parametrize(
    "text",
    [
        "he (my brother) left",
        "if a < b and c > d",
        "[tʰa˥ ma˩]",
        "an unknown noise",
        "[we left at five today]",
    ],
)
def test_spoken_words_in_brackets_are_not_tags(text):
    assert ENGLISH.normalize_for_training(text) == text
    assert ENGLISH.find_unintelligible_tag(text) is None


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("nru", "[noise] Tʰi˧ kʼ 1,5 it’s", "noise thi k 1 5 it's"),
        ("th", "ไป ตลาด", "ไป ตลาด"),
        ("km", "ទៅ ១,៥ aʼ", "ទៅ15a"),
        ("uz", "Ўзбек 1,5", "oʻzbek 1 5"),
        ("ckb", "كوردي 10²", "کوردی 102"),
    ],
)
def test_search_normalization_matches_stored_indexes(code, text, expected):
    assert get_language(code).normalize_for_search(text) == expected

"""Language lookup and per-language text normalization."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.errors import EarmarkError
from earmark.languages import uzbek
from earmark.languages.registry import get_language

UZBEK, KHMER, SORANI = map(get_language, ("uz", "km", "ckb"))


def parse_code_points(code_points):
    return "".join(chr(int(code_point, 16)) for code_point in code_points.split())


@pytest.mark.parametrize(
    ("text", "expected", "expected_with_joined_clitics"),
    [
        ("O'zbekiston", "oʻzbekiston", None),
        ("G‘alaba!", "gʻalaba", None),
        ("to`g´ri", "toʻgʻri", None),
        ("Ta’lim, san'at.", "taʼlim sanʼat", None),
        ("maʻno", "maʼno", None),
        ("boʼladi", "boʻladi", None),
        ("Is'hoq", "isʼhoq", None),
        ("ota-ona", "ota ona", None),
        ("ha… yo‘q — bilmadim", "ha yoʻq bilmadim", None),
        ("Keldi-ku!", "keldi ku", "keldiku"),
        ("bordingiz mi", "bordingiz mi", "bordingizmi"),
        ("o'n ta kitob", "oʻn ta kitob", "oʻnta kitob"),
        ("aytdi-da ku", "aytdi da ku", "aytdidaku"),
        ("kecha-yu kunduz", "kecha yu kunduz", "kechayu kunduz"),
        ("Mi dedi", "mi dedi", None),
        ("men u bilan", "men u bilan", None),
        ("Bordi. Ya Alloh", "bordi ya alloh", "bordiya alloh"),
        ("'kino' ko'rdik", "ʼkinoʻ koʻrdik", None),
        # The model card's normalizer would drop these digits and letters.
        ("2026-yil 5 ta", "2026 yil 5 ta", "2026 yil 5ta"),
        ("Салом, do'stim", "salom doʻstim", None),
        ("Özbek çoyi", "oʻzbek choyi", None),
    ],
)
def test_uzbek_scoring_normalization(text, expected, expected_with_joined_clitics):
    assert UZBEK.normalize_for_scoring(text) == expected
    assert uzbek.join_clitics(expected) == (expected_with_joined_clitics or expected)


@pytest.mark.parametrize(
    "spellings",
    [
        ("Ўзбекистон", "Oʻzbekiston", "Özbekiston", "O\u0308zbekiston"),
        ("ер", "yer"),
        ("поезд", "poyezd"),
        ("келди", "keldi"),
        ("маъно", "maʼno"),
        ("ШАҲАР", "SHAHAR", "ŞAHAR", "șahar"),
        ("тоғ чўққиси", "tog' cho'qqisi", "toğ çöqqisi"),
        ("объект мўъжиза", "obyekt mo'jiza"),
    ],
)
def test_uzbek_alphabets_normalize_identically(spellings):
    assert len({UZBEK.normalize_for_scoring(text) for text in spellings}) == 1


def test_training_labels_match_vocabulary_and_keep_unknown_characters():
    vocabulary = " 'abcdefghijklmnopqrstuvwxyz"
    assert (
        UZBEK.normalize_for_training("Keldi-ku, to‘g‘rimi ?", vocabulary + ".,?!") == "keldi ku, to'g'rimi?"
    )
    assert UZBEK.normalize_for_training("Келди-ку, 5 та!", vocabulary) == "keldi ku 5 ta"
    assert get_language("en").normalize_for_training("It’s good.", vocabulary.upper()) == "IT'S GOOD"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("1781 17D2 1798 17C2 179A", "1781 17D2 1798 17C2 179A"),
        ("1781 17C2 17D2 1798 179A", "1781 17D2 1798 17C2 179A"),
        ("1781 17D2 17D2 1798 17C2 179A", "1781 17D2 1798 17C2 179A"),
        ("179F 17D2 179A 17D2 178F 17B8", "179F 17D2 178F 17D2 179A 17B8"),
        ("1780 178E 17D2 178A 17B6 179B", "1780 178E 17D2 178F 17B6 179B"),
        ("1780 17C1 17B6 17C7", "1780 17C4 17C7"),
        ("1794 17C1 17B8", "1794 17BE"),
        ("1781 17D2 1789 17C6 17BB", "1781 17D2 1789 17BB 17C6"),
        ("1798 17C9 17D2 1799 17B6 1784", "1798 17D2 1799 17C9 17B6 1784"),
        ("179F 17BB 17B8", "179F 17CA 17B8"),
        ("1791 17C5 200B 1795 17D2 179F 17B6 179A 0020 17D4", "1791 17C5 1795 17D2 179F 17B6 179A"),
        ("17A4 1780 17B6 179F", "17A2 17B6 1780 17B6 179F"),
        ("178F 17BC 1785 17D7", "178F 17BC 1785 17D7"),
        ("17E2 17E5 17DB", "0032 0035"),
    ],
)
def test_khmer_scoring_normalization(typed, expected):
    assert "".join(KHMER.tokenize_text(parse_code_points(typed))) == parse_code_points(expected)


def test_khmer_normalization_keeps_latin_words():
    assert "".join(KHMER.tokenize_text("Cafe\u0301 L'été, OK!")) == "cafélétéok"
    assert KHMER.normalize_for_training("ខ្ញុំ like café") == "ខ្ញុំ like café"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("0643 0648 0631 062F 064A", "06A9 0648 0631 062F 06CC"),
        ("0645 0627 06B5 0649", "0645 0627 06B5 06CC"),
        ("0626 0647 200C 0645", "0626 06D5 0645"),
        ("0644 0647", "0644 06D5"),
        ("06BE 0627 062A", "0647 0627 062A"),
        ("0647 0640 0627 062A", "0647 0627 062A"),
        ("06AF 0648 0646 0627 0647 0640", "06AF 0648 0646 0627 06BE"),
        ("0628 0640 0640 0627 0634", "0628 0627 0634"),
        ("0645 0650 0646", "0645 0646"),
        ("0633 06D5 0631 200C 0632 0644", "0633 06D5 0631 0632 0644"),
        ("FEDB FEEE FEAD FEA9", "06A9 0648 0631 062F"),
        ("0662 0660 0662 0666 0020 06F1 06F4", "0032 0030 0032 0036 0020 0031 0034"),
        ("0686 06C6 0646 06CC 061F", "0686 06C6 0646 06CC"),
        ("200F 0646 0627 060C 0645 0646", "0646 0627 0020 0645 0646"),
        ("0631 06C6 0698", "0631 06C6 0698"),
        ("0626 0647 0648", "0626 0647 0648"),
    ],
)
def test_sorani_scoring_normalization(typed, expected):
    assert SORANI.normalize_for_scoring(parse_code_points(typed)) == parse_code_points(expected)


def test_default_normalization_keeps_combining_marks():
    assert get_language("hi").normalize_for_scoring("किताब, कुत्ता! ५") == "किताब कुत्ता 5"


@given(st.sampled_from(["uz", "km", "ckb", "fr"]), st.text("aoG'ʻ’ -.5٥şöшўъខមរ្ែាុំهەـكی\u200c\u200b\u0301"))
def test_display_tokens_are_lossless_and_scoring_keeps_digits(code, text):
    language = get_language(code)
    assert "".join(language.split_display_tokens(text)) == text
    assert language.normalize_for_scoring(text).count("5") == text.count("5") + text.count("٥")


def test_get_language_accepts_locale_or_name():
    assert [get_language(name).code for name in ("uz-Cyrl", "ckb_IQ", " Khmer ")] == ["uz", "ckb", "km"]
    with pytest.raises(EarmarkError, match="not a language code"):
        get_language("klingon")

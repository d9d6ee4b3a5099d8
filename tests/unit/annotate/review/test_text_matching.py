import random

import pytest

from annotate.review.text_matching import TextMatcher
from earmark.languages.registry import get_language


def mark_matches(code, query, text, whole_words):
    for match in reversed(TextMatcher(query, get_language(code), whole_words=whole_words).find_matches(text)):
        text = f"{text[: match.start]}<{text[match]}>{text[match.stop :]}"
    return text


@pytest.mark.parametrize(
    ("code", "query", "text", "whole_words", "expected"),
    [
        ("en", "paris", "(Paris), PARIS. parish", True, "(<Paris>), <PARIS>. parish"),
        ("en", "we'll", "We’ll be well", True, "<We’ll> be well"),
        ("en", "wi fi", "Wi-Fi, wi  fi", True, "<Wi-Fi>, <wi  fi>"),
        ("en", "c++", "C, C# and C++.", True, "C, C# and <C++>."),
        ("en", "1,5", "1,5 or 1 5", True, "<1,5> or 1 5"),
        ("en", "...", "so... yes.", False, "so<...> yes."),
        ("en", "aa", "aaa baa", False, "<aa>a b<aa>"),
        ("fr", "été", "E\u0301te\u0301 ete", True, "<E\u0301te\u0301> ete"),
        ("uz", "o'zbek", "Oʻzbek, ўзбек o`zbekcha", True, "<Oʻzbek>, <ўзбек> o`zbekcha"),
        ("uz", "bog'", "bog‘, bog боғ", True, "<bog‘>, bog <боғ>"),
        ("uz", "er", "бер", False, "б<ер>"),
        ("uz", "h", "шаҳар", False, "ша<ҳ>ар"),
        ("ckb", "کوردی", "زمانی كوردي،", True, "زمانی <كوردي>،"),
        ("ckb", "ئێمە", "ئێمه\u200c و", True, "<ئێمه\u200c> و"),
        ("km", "កណ្ដាល", "ខេត្តកណ្តាល។", True, "ខេត្ត<កណ្តាល>។"),
        ("km", "ខេត្តកណ្ដាល", "ខេត្ត\u200bកណ្តាល ខេត្ត កណ្ដាល", True, "<ខេត្ត\u200bកណ្តាល> <ខេត្ត កណ្ដាល>"),
    ],
)
def test_matches_follow_search_normalization(code, query, text, whole_words, expected):
    assert mark_matches(code, query, text, whole_words) == expected


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("en", ["One", "ONE", "we’ll", "ﬁne", "co-op", "İs", "10"]),
        ("uz", ["Тошкент", "toshkent", "oʻgʻil", "ўғил", "Ер", "ma'no", "şahar"]),
        ("ckb", ["كوردي", "ئێمە", "ئێمه\u200c", "زمانی", "هەر"]),
        ("km", ["ខេត្ត", "កណ្តាល", "កណ្ដាល", "ភាសា", "Facebook"]),
    ],
)
def test_any_word_sequence_is_found_with_the_same_normalized_text(code, words):
    language = get_language(code)
    generator = random.Random(0)
    for _ in range(50):
        sentence = generator.choices(words, k=6)
        text = "".join(word + generator.choice([" ", ", ", " (", "!  "]) for word in sentence)
        start_index = generator.randrange(5)
        query = " ".join(sentence[start_index : start_index + generator.randint(1, 2)])
        matches = TextMatcher(query, language, whole_words=True).find_matches(text)
        found_texts = {language.normalize_for_search(text[match]) for match in matches}
        assert found_texts == {language.normalize_for_search(query)}, (query, text)

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.languages.uzbek_scripts import Script, transliterate_text


@pytest.mark.parametrize(
    ("latin", "cyrillic"),
    [
        ("Oʻzbekiston, SHAHAR!", "Ўзбекистон, ШАҲАР!"),
        ("yer poyezd maʼno eʼlon yoʻq togʻ", "ер поезд маъно эълон йўқ тоғ"),
        ("ketsa adolatsiz konstitutsiya", "кетса адолатсиз конституция"),
        ("obyekt moʻjiza ishchi", "объект мўъжиза ишчи"),
        ("'kino' va ‘keling’", "'кино' ва ‘келинг’"),
        ("XX asr, 2026-yil", "XX аср, 2026-йил"),
        ("Windows [background noise] info@misol.uz bor", "Windows [background noise] info@misol.uz бор"),
    ],
)
def test_transliteration_in_both_directions(latin, cyrillic):
    assert transliterate_text(latin, Script.CYRILLIC) == cyrillic
    assert transliterate_text(cyrillic, Script.LATIN) == latin
    assert transliterate_text(latin, Script.LATIN) == latin
    assert transliterate_text(cyrillic, Script.CYRILLIC) == cyrillic


def test_spelling_variants_give_one_result():
    text = "o'g`il Özbek Is'hoq sentabr"
    assert transliterate_text(text, Script.LATIN) == "oʻgʻil Oʻzbek Isʼhoq sentabr"
    assert transliterate_text(text, Script.CYRILLIC) == "ўғил Ўзбек Исҳоқ сентябрь"
    assert transliterate_text(text, Script.ORIGINAL) == text


@given(st.text("sthogʻ'’ьъеЎ []\u0301\u200bİ"), st.sampled_from(Script))
def test_word_count_never_changes(text, script):
    assert len(transliterate_text(text, script).split()) == len(text.split())

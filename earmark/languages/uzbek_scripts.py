"""Transliteration of Uzbek for readers. Unlike normalization, it keeps quotation marks and foreign words."""

from collections.abc import Callable
from enum import StrEnum
from functools import lru_cache

import alifbo
import regex

from earmark.languages import tags, uzbek

UZBEK_CODE = "uz"

_APOSTROPHE = "['`\u00b4\u2018\u2019\u02bb\u02bc]"
_LETTERS = rf"(?:(?!{_APOSTROPHE})[\p{{L}}\p{{M}}])+"
_WORD = rf"{_LETTERS}(?:{_APOSTROPHE}{{1,2}}{_LETTERS})*"
# A final apostrophe completes oʻ or gʻ, unless it closes a quotation: 'kino', or any word in -ng.
_FINAL_APOSTROPHE = rf"(?:(?<=(?i:o|(?<!n)g)){_APOSTROPHE})?"
_ADDRESS = r"(?:https?://|www\.)\S+|[\w.+-]{1,64}@\w[\w.-]*"
_TOKEN_PATTERN = regex.compile(
    rf"{tags.compile_tag_pattern(()).pattern}|{_ADDRESS}"
    rf"|(?P<word>(?<={_APOSTROPHE}){_WORD}|{_WORD}{_FINAL_APOSTROPHE})"
)
_ROMAN_NUMERAL_PATTERN = regex.compile(r"[IVX]+")
# Positions where alifbo would merge two letters into one: Isʼhoq, boshchi, and t + s before a suffix.
_LETTER_BOUNDARY_PATTERN = regex.compile(
    r"(?i)(?<=s)\u02bc(?=h)|(?<=sh)(?=ch)|(?<=t)(?=s(?:a|iz|ira|imon|in(?!a)))"
)
# Spellings that the Latin alphabet does not determine, as patterns of alifbo's output.
_CYRILLIC_CORRECTIONS = {
    r"(?<=^(?:об|суб|с|ин))йе": "ъе",
    r"(?<=[бвгджзклмнпрстфх])йе": "ье",
    r"(?<=^м)ў(?=жиза|табар|тадил)": "ўъ",
    r"(?<=^(?:сент|окт))а(?=бр)": "я",
    r"(?<=^(?:январ|феврал|апрел|июн|июл|(?:сент|окт|но)ябр|декабр))$": "ь",
}


class Script(StrEnum):
    """The alphabet of Uzbek text in a document."""

    ORIGINAL = "original"
    LATIN = "latin"
    CYRILLIC = "cyrillic"


def transliterate_text(text: str, script: Script) -> str:
    """Write the Uzbek `text` in `script`. Whitespace, annotation tags and addresses do not change."""
    if script == Script.ORIGINAL:
        return text
    convert_word: Callable[[str], str] = _convert_to_latin if script == Script.LATIN else _convert_to_cyrillic
    return str(_TOKEN_PATTERN.sub(lambda match: convert_word(match[0]) if match["word"] else match[0], text))


def _convert_to_latin(word: str) -> str:
    return uzbek.fold_spelling_variants(word) or word  # a lone soft sign has no Latin form


@lru_cache(200_000)
def _convert_to_cyrillic(word: str) -> str:
    if _ROMAN_NUMERAL_PATTERN.fullmatch(word) or not regex.search(r"\p{Latin}", word):
        return word
    parts = _LETTER_BOUNDARY_PATTERN.split(_convert_to_latin(word))
    converted = "".join(alifbo.to_cyrillic(part, protect_spans=False).text for part in parts)
    if regex.search(r"\p{Latin}", converted):  # alifbo keeps foreign words, such as Windows
        return word
    for pattern, replacement in _CYRILLIC_CORRECTIONS.items():
        cased_replacement = replacement.upper() if word.isupper() else replacement
        converted = regex.sub(pattern, cased_replacement, converted, flags=regex.IGNORECASE)
    return converted

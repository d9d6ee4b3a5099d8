"""Uzbek normalization: three alphabets and seven apostrophes map to the Latin orthography of the model."""

import re
import unicodedata
from functools import lru_cache

import alifbo

from earmark.languages import normalization

CLITICS = frozenset({"da", "ku", "chi", "mi", "yu", "ya", "ta"})
APOSTROPHE_PATTERN = re.compile("[`\u00b4\u2018\u2019\u02bb\u02bc]")

_CYRILLIC_WORD_PATTERN = re.compile("[\u0400-\u04ff]+")
_REFORMED_LATIN_WORD_PATTERN = re.compile(r"\w*[öğşçșÖĞŞÇȘ]\w*")
# Applied before transliteration where alifbo differs from standard spelling (shch, obʼyekt, moʻʼjiza).
_CYRILLIC_SUBSTITUTIONS = {"щ": "ш", "Щ": "Ш", "ъе": "ье", "ЪЕ": "ЬЕ", "ўъ": "ў", "ЎЪ": "Ў", "Ўъ": "Ў"}


def normalize_orthography(text: str) -> str:
    """Transliterate `text` to the 1995 Latin alphabet, with U+0027 for every apostrophe."""
    text = unicodedata.normalize("NFC", normalization.remove_format_characters(text))
    text = _CYRILLIC_WORD_PATTERN.sub(lambda match: _transliterate_cyrillic(match[0]), text)
    text = _REFORMED_LATIN_WORD_PATTERN.sub(lambda match: _convert_to_1995_latin(match[0]), text)
    return APOSTROPHE_PATTERN.sub("'", text)


def fold_spelling_variants(text: str) -> str:
    """Normalize the orthography of `text`, and write its apostrophes as letters."""
    return _convert_apostrophes_to_letters(normalize_orthography(text))


def normalize_for_search(text: str) -> str:
    """Fold the spelling variants of `text`, and remove case and punctuation."""
    return normalization.normalize_words(fold_spelling_variants(text))


def normalize_as_model_card(text: str) -> str:
    """Normalize `text` as the model card does, which discards digits and all letters outside a-z."""
    text = _convert_apostrophes_to_letters(APOSTROPHE_PATTERN.sub("'", text))
    return " ".join(re.findall("[a-z\u02bb\u02bc]+", text.lower()))


def join_clitics(normalized_text: str) -> str:
    """Attach each clitic to the previous word, as the model card does, because writers differ on this."""
    words: list[str] = []
    for word in normalized_text.split():
        if words and word in CLITICS:
            words[-1] += word
        else:
            words.append(word)
    return " ".join(words)


def _convert_apostrophes_to_letters(text: str) -> str:
    return re.sub("(?<=[ogOG])'", "\u02bb", text).replace("'", "\u02bc")


@lru_cache(200_000)
def _transliterate_cyrillic(word: str) -> str:
    for original, replacement in _CYRILLIC_SUBSTITUTIONS.items():
        word = word.replace(original, replacement)
    return _convert_to_1995_latin(alifbo.from_cyrillic(word, protect_spans=False).text)


@lru_cache(200_000)
def _convert_to_1995_latin(word: str) -> str:
    return str(alifbo.to_old_latin(word, protect_spans=False).text)

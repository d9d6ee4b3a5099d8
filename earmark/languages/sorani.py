"""Sorani normalization: Arabic and Persian keyboards produce homoglyphs of its letters."""

import unicodedata

import regex

from earmark.languages import normalization

HEH = "\u0647"
KNOTTED_HEH = "\u06be"
AE = "\u06d5"
TATWEEL = "\u0640"
ZERO_WIDTH_NON_JOINER = "\u200c"

_HOMOGLYPHS = str.maketrans("\u0643\u06aa\u064a\u0649\u06d2\u0629", "\u06a9\u06a9\u06cc\u06cc\u06cc\u06d5")
_FORMAT_OR_DIACRITIC_PATTERN = regex.compile(r"[\p{Cf}\p{Mn}]")
_FINAL_HEH_PATTERN = regex.compile(rf"{HEH}(?!\p{{L}})")
_NON_FINAL_KNOTTED_HEH_PATTERN = regex.compile(rf"{KNOTTED_HEH}(?=\p{{L}})")


def normalize_orthography(text: str) -> str:
    """Replace the homoglyphs in `text` with Sorani letters, and remove diacritics and format characters."""
    text = normalization.fold_compatibility_characters(text).replace(HEH + ZERO_WIDTH_NON_JOINER, AE)
    text = _FORMAT_OR_DIACRITIC_PATTERN.sub("", text).translate(_HOMOGLYPHS)
    # A word-final heh is the vowel, unless a tatweel marks it as the consonant.
    text = text.replace(HEH + TATWEEL, KNOTTED_HEH).replace(TATWEEL, "")
    text = _FINAL_HEH_PATTERN.sub(AE, text)
    return str(_NON_FINAL_KNOTTED_HEH_PATTERN.sub(HEH, text))


def normalize_for_search(text: str) -> str:
    """Normalize the orthography of `text`, and remove case and punctuation."""
    return normalization.normalize_words(normalize_orthography(unicodedata.normalize("NFKC", text)))

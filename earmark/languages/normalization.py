"""Text normalization that all languages share, and the defaults for a language without specific rules."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import regex

PUNCTUATION = ".,?!;:،؛؟។៕"
MODIFIER_APOSTROPHE = "\u02bc"  # a letter: an ejective or a glottal stop

# The content of a character class. Unicode classifies tone letters (˥ ˩ ꜒) and some other modifier letters
# (˞ ꞉) as symbols, so their blocks are listed.
LETTER_CLASS = r"\p{L}\p{M}\p{N}\u02b0-\u02ff\ua700-\ua721\ua789\ua78a\uab5b\uab6a\uab6b"
# A mark that changes the value of a number: 1,5 3:30 1/2 -5 .5 50%
NUMBER_MARK_PATTERN = regex.compile(
    r"(?<=\d)[\p{P}\p{S}](?=\d)|(?<![^\s(])[-\u2212.](?=\d)|(?<=(?<![^\s(])[-\u2212])\.(?=\d)|(?<=\d ?)[%‰٪]"
)

_NUMBER_MARK_VARIANTS = str.maketrans("\u2010\u2011\u2012\u2013\u2212\u2044٪٫٬", "-----/%.,")
_SPACE_BEFORE_PERCENT_PATTERN = regex.compile(r"(?<=\d)\s(?=[%‰٪])")
_FORMAT_CHARACTER_PATTERN = regex.compile(r"\p{Cf}")
_NON_ASCII_DIGIT_PATTERN = regex.compile(r"[^\P{Nd}0-9]")
_WORD_PATTERN = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_WORD_WITH_APOSTROPHES_PATTERN = regex.compile(r"[\p{L}\p{M}\p{N}]+(?:'[\p{L}\p{M}\p{N}]+)*")
_APOSTROPHE_PATTERN = regex.compile(r"\u2019|(?<=[\p{L}\p{M}\p{N}])\u02bc(?=[\p{L}\p{N}])")
# NFKC would equate tʰ with th, and 10² with 102. It still applies to halfwidth and fullwidth forms.
_COMPATIBILITY_FOLDABLE_PATTERN = regex.compile(r"(?:[^\p{Lm}\p{Sk}\p{No}]+|[\uff00-\uffef])+")


def remove_format_characters(text: str) -> str:
    """Remove invisible characters (Unicode category Cf), such as joiners and direction marks, from `text`."""
    return str(_FORMAT_CHARACTER_PATTERN.sub("", text))


def convert_digits_to_ascii(text: str) -> str:
    """Replace the decimal digits of any script in `text` with ASCII digits."""
    return str(_NON_ASCII_DIGIT_PATTERN.sub(lambda match: str(unicodedata.digit(match[0])), text))


def fold_compatibility_characters(text: str) -> str:
    """Convert `text` to NFKC, except for its modifier letters, superscripts and fractions."""
    if unicodedata.is_normalized("NFKC", text):
        return text
    return str(
        _COMPATIBILITY_FOLDABLE_PATTERN.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    )


def normalize_words(text: str) -> str:
    """Lowercase `text`, use ASCII digits, and replace all but letters, marks and digits with spaces."""
    return " ".join(_WORD_PATTERN.findall(convert_digits_to_ascii(text).lower()))


@lru_cache(100)
def compile_word_pattern(extra_letters: str, has_inner_apostrophes: bool = False) -> regex.Pattern[str]:
    """Compile the pattern of a word: letters, `extra_letters`, digits and the marks within numbers."""
    run = rf"(?:[{LETTER_CLASS}{regex.escape(extra_letters)}]+|{NUMBER_MARK_PATTERN.pattern})+"
    return regex.compile(rf"{run}(?:'{run})*" if has_inner_apostrophes else run)


def extract_words(text: str, extra_letters: str, has_inner_apostrophes: bool) -> list[str]:
    """Return the lowercase words of `text`, with ASCII digits and one encoding of each number mark."""
    text = _SPACE_BEFORE_PERCENT_PATTERN.sub("", convert_digits_to_ascii(text).lower())
    words = compile_word_pattern(extra_letters, has_inner_apostrophes).findall(text)
    return [word if word.isalpha() else word.translate(_NUMBER_MARK_VARIANTS) for word in words]


def compute_punctuation_rate(texts: Sequence[str]) -> float:
    """Return the fraction of `texts` that contain a PUNCTUATION character, or 0 if there are no texts."""
    punctuated_count = sum(not set(text).isdisjoint(PUNCTUATION) for text in texts)
    return punctuated_count / max(1, len(texts))


def normalize_orthography(text: str) -> str:
    """Convert `text` to NFC, with ASCII apostrophes and no format characters.

    MODIFIER_APOSTROPHE remains at the start or end of a word, where U+0027 would be a quotation mark.
    """
    composed = unicodedata.normalize("NFC", remove_format_characters(text))
    return str(_APOSTROPHE_PATTERN.sub("'", composed))


def fold_spelling_variants(text: str) -> str:
    """Normalize the orthography of `text`, and replace ligatures and other compatibility characters."""
    # U+200B (zero-width space) separates words in scripts that have no visible spaces.
    return fold_compatibility_characters(normalize_orthography(text.replace("\u200b", " ")))


def normalize_for_search(text: str) -> str:
    """Normalize `text` like `normalize_words`, but in NFKC and with word-internal apostrophes."""
    text = normalize_orthography(text.replace("\u200b", " ").replace(MODIFIER_APOSTROPHE, "'"))
    folded = convert_digits_to_ascii(unicodedata.normalize("NFKC", text)).lower()
    return " ".join(_WORD_WITH_APOSTROPHES_PATTERN.findall(folded))

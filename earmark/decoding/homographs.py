"""Glossary terms that differ from a common word only in their capitals, such as IT, US and Will."""

import regex

from earmark.languages.registry import Language

# No dictionary is available for most languages, but their most frequent words are short and have a vowel.
_SHORT_ACRONYM_PATTERN = regex.compile(r"(?=.*[AEIOUYÀ-ÖØ-ÝАЕЁИОУЫЭЮЯЎ])\p{Lu}{1,3}")

# Frequent words that are also used as names or as longer acronyms.
_COMMON_WORDS = {
    "en": frozenset(
        {
            *("aids", "apple", "bill", "black", "brown", "care", "cook", "excel", "fast", "first", "grant"),
            *("green", "hope", "march", "mark", "may", "meet", "more", "next", "nice", "office", "page"),
            *("rose", "safe", "same", "slack", "smart", "start", "swift", "teams", "time", "white", "will"),
            *("go", "windows", "word", "young", "zoom"),
        }
    ),
    "fr": frozenset({"blanc", "claire", "juste", "mars", "orange", "petit", "pierre", "rose", "total"}),
}


def is_homograph(term: str, language: Language) -> bool:
    """Return whether a word of `language` that matches `term` is more likely to be a common word."""
    if _SHORT_ACRONYM_PATTERN.fullmatch(term):
        return True
    return language.normalize_for_scoring(term) in _COMMON_WORDS.get(language.code, ())

"""Glossaries, and contextual biasing of CTC decoding toward their terms (hotwords)."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import regex

from earmark.decoding.beam_search import BEAM_THRESHOLD
from earmark.languages.registry import Language

BONUS_PER_CHARACTER = 1.5  # in natural logarithms
UNBOOSTED_CHARACTERS = 2  # at the start of a term; otherwise a short term would match any similar sound
# A larger provisional bonus would prune the correct path from the beam before the bonus was revoked.
MAX_PROVISIONAL_BONUS = BEAM_THRESHOLD / 2
MIN_STEM_CHARACTERS = 6  # a shorter term is a prefix of too many unrelated words

_SEPARATOR_PATTERN = regex.compile(r"[^\p{L}\p{M}\p{N}']+")
# Symbols that belong to a name, as in C++, C# and .NET. Other punctuation belongs to the sentence.
_LEADING_SYMBOLS_PATTERN = regex.compile(r"^\p{P}*?([#@+$]+|(?<!\.)\.)[\p{L}\p{N}]")
_TRAILING_SYMBOLS_PATTERN = regex.compile(r"[\p{L}\p{M}\p{N}]([#*+]+)\p{P}*$")


class PrefixBonus(NamedTuple):
    """The bonus for matching a prefix of a term."""

    confirmed: float  # for the longest complete term that the prefix starts with
    provisional: float  # keeps a partial match in the beam, and is revoked if the match fails


def get_term_symbols(text: str) -> tuple[str, str]:
    """Return the symbols before and after `text` that distinguish terms, such as the "++" of "C++"."""
    leading = _LEADING_SYMBOLS_PATTERN.search(text)
    trailing = _TRAILING_SYMBOLS_PATTERN.search(text)
    return leading[1] if leading else "", trailing[1] if trailing else ""


def normalize_term(text: str, language: Language) -> str:
    """Return the key under which equivalent spellings of `text` are one term, or "" if it has no words."""
    words = language.normalize_for_scoring(text)
    leading_symbols, trailing_symbols = get_term_symbols(text)
    return leading_symbols + words + trailing_symbols if words else ""


class Glossary:
    """Names and terms of one language in their correct spelling. It is false if it has no terms."""

    def __init__(self, terms: Iterable[str], language: Language) -> None:
        """Index `terms` by `normalize_term`. The last of equivalent terms is used."""
        self.language = language
        self.terms: dict[str, str] = {}
        for term in terms:
            if normalized_term := normalize_term(term, language):
                self.terms[normalized_term] = term
        self.word_delimiter = " " if language.has_word_spaces else ""

    def __bool__(self) -> bool:
        """Return whether there are any terms."""
        return bool(self.terms)

    @cached_property
    def words(self) -> list[str]:
        """The distinct normalized words of all terms, sorted."""
        normalize = self.language.normalize_for_scoring
        return sorted({word for term in self.terms.values() for word in normalize(term).split()})

    @cached_property
    def terms_without_spaces(self) -> dict[str, str]:
        """The same mapping as `terms`, with the spaces removed from its keys."""
        return {normalized_term.replace(" ", ""): term for normalized_term, term in self.terms.items()}

    @cached_property
    def max_term_words(self) -> int:
        """The number of words in the longest term."""
        return max((len(normalized_term.split()) for normalized_term in self.terms), default=0)

    def allows_suffixes(self, normalized_term: str) -> bool:
        """Return whether `normalized_term` also matches as the stem of a longer word."""
        return self.language.is_agglutinative and len(normalized_term) >= MIN_STEM_CHARACTERS

    @cached_property
    def prefix_bonuses(self) -> dict[str, PrefixBonus]:
        """The bonus for each prefix of each term, as a model would emit it. All clips share this table."""
        patterns = {self._build_pattern(term) for term in self.terms.values()}
        bonuses = {"": PrefixBonus(0.0, 0.0)}
        for pattern in patterns:
            confirmed = 0.0
            for length in range(1, len(pattern) + 1):
                prefix = pattern[:length]
                total = BONUS_PER_CHARACTER * max(0, len(prefix.strip()) - UNBOOSTED_CHARACTERS)
                if prefix in patterns:
                    confirmed = total
                bonuses[prefix] = PrefixBonus(confirmed, min(MAX_PROVISIONAL_BONUS, total - confirmed))
        return bonuses

    def _build_pattern(self, term: str) -> str:
        """Return the characters that match `term`, including the word delimiters that it requires."""
        delimiter = self.word_delimiter
        text = delimiter.join(_fold_text(self.language.normalize_orthography(term)).split())
        if self.allows_suffixes(text):
            return delimiter + text
        return delimiter + text + delimiter


class HotwordScorer:
    """A Scorer that boosts glossary terms. Its state is the longest term prefix that the text ends with."""

    def __init__(self, glossary: Glossary) -> None:
        """Boost the terms of `glossary`, which must not be empty."""
        self.initial_state = glossary.word_delimiter
        self._has_word_spaces = glossary.language.has_word_spaces
        self._bonuses = glossary.prefix_bonuses

    def score_character(self, prefix: str, character: str) -> tuple[float, str]:
        """Return the change in bonus for appending `character` to `prefix`, and the next matched prefix."""
        character = _fold_text(character)
        if character == " " and (prefix.endswith(" ") or not self._has_word_spaces):
            return 0, prefix
        confirmed, provisional = self._bonuses[prefix]
        next_prefix = prefix + character
        while next_prefix not in self._bonuses:
            # The match ended. Its confirmed bonus stays in the path score, and a suffix may start another.
            next_prefix = next_prefix[1:]
            confirmed = 0
        return sum(self._bonuses[next_prefix]) - confirmed - provisional, next_prefix

    def score_end(self, prefix: str) -> float:
        """Return the score for ending the last word after `prefix` and revoking any provisional bonus."""
        score, prefix = self.score_character(prefix, " ")
        return score - self._bonuses[prefix].provisional


@lru_cache(1000)
def _fold_text(text: str) -> str:
    """Lowercase `text`, and replace punctuation other than the apostrophe with a space."""
    return str(_SEPARATOR_PATTERN.sub(" ", text.lower()))

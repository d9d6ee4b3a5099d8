"""Locating a search query in stored text. Search compares normalized text, which has other offsets."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

import regex

from earmark.languages.normalization import LETTER_CLASS, remove_format_characters
from earmark.languages.registry import Language

_APOSTROPHE_PATTERN = "['`\u00b4\u2018\u2019]"
_TOKEN_PATTERN = regex.compile(r"\S+")
_ATTACHED_CHARACTER_PATTERN = regex.compile(r"[\p{M}\u0640\u200c\u200d]")  # marks, tatweel and joiners
_OUTER_PUNCTUATION_PATTERN = regex.compile(rf"(?s)([^{LETTER_CLASS}]*).*?([^{LETTER_CLASS}]*)")


class TextMatcher:
    """Finds `query` as search does: in any letter case, alphabet and keyboard layout.

    Punctuation at either end of `query` must match literally, so that "C++" does not match "C". With
    `whole_words`, a match must not begin or end inside a word, if the language has word spaces.
    """

    def __init__(self, query: str, language: Language, *, whole_words: bool) -> None:
        self._language = language
        self._separator = " " if language.has_word_spaces else ""
        self._query = query
        # Like search, keep tone letters, marks within numbers and extra letters if the query has any.
        self.search_text = language.normalize_for_search(query)
        exact_text = self._normalize_exactly(query)
        is_exact = exact_text.replace(" ", "") != self.search_text.replace(" ", "")
        self._normalize = cache(self._normalize_exactly if is_exact else language.normalize_for_search)
        self._normalized_query = self._normalize(query)
        self._prefix, self._suffix = self._get_ignored_affixes()

        word_character = f"[{LETTER_CLASS}{regex.escape(language.extra_letters)}]"
        # An apostrophe between letters is part of the word, as in Uzbek o'g'il.
        self._word_start = regex.compile(f"(?<!{word_character}{_APOSTROPHE_PATTERN}?)")
        self._word_end = regex.compile(f"(?!{_APOSTROPHE_PATTERN}?{word_character})")
        self._requires_whole_words = whole_words and language.has_word_spaces

    def find_matches(self, text: str) -> list[slice]:
        """Return the non-overlapping matches in `text`, from left to right."""
        matches: list[slice] = []
        for start, end in self._find_candidates(text):
            is_overlapping = bool(matches) and start < matches[-1].stop
            is_whole = self._word_start.match(text, start) and self._word_end.match(text, end)
            if not is_overlapping and (is_whole or not self._requires_whole_words):
                matches.append(slice(start, end))
        return matches

    def _normalize_exactly(self, text: str) -> str:
        return self._language.select_cer_characters(" ".join(self._language.extract_words(text)))

    def _get_ignored_affixes(self) -> tuple[str, str]:
        """Return the characters at the start and at the end of the query that normalization removes."""
        prefix, suffix = _OUTER_PUNCTUATION_PATTERN.fullmatch(remove_format_characters(self._query)).groups()
        while prefix and self._normalize(self._query.removeprefix(prefix)) != self._normalized_query:
            prefix = prefix[:-1]
        while suffix and self._normalize(self._query.removesuffix(suffix)) != self._normalized_query:
            suffix = suffix[1:]
        return prefix, suffix

    def _find_candidates(self, text: str) -> Iterator[tuple[int, int]]:
        if not self._normalized_query:
            yield from _find_substrings(text, self._query)
            return
        tokens = [token for token in _TOKEN_PATTERN.finditer(text) if self._normalize(token[0])]
        normalized_tokens = [self._normalize(token[0]) for token in tokens]
        offsets = [0, *accumulate(len(token) + len(self._separator) for token in normalized_tokens)]
        normalized_text = self._separator.join(normalized_tokens)
        for normalized_start, normalized_end in _find_substrings(normalized_text, self._normalized_query):
            first_index = bisect_right(offsets, normalized_start) - 1
            last_index = bisect_left(offsets, normalized_end) - 1
            start = self._map_start(tokens[first_index][0], normalized_start - offsets[first_index])
            end = self._map_end(tokens[last_index][0], normalized_end - offsets[last_index])
            if start is None or end is None:
                continue
            start += tokens[first_index].start()
            end += tokens[last_index].start()
            if text.endswith(self._prefix, 0, start) and text.startswith(self._suffix, end):
                yield start - len(self._prefix), end + len(self._suffix)

    def _map_start(self, token: str, normalized_index: int) -> int | None:
        """Return the index in `token` of its normalized character `normalized_index`.

        Return None if that is not the first character of a letter, like the "h" of Cyrillic "sh".
        """
        index = (
            bisect_right(
                range(len(token)), normalized_index, key=lambda end: len(self._normalize(token[:end]))
            )
            - 1
        )
        skipped_text = self._normalize(token)[len(self._normalize(token[:index])) : normalized_index]
        return None if skipped_text.strip(" '") else index

    def _map_end(self, token: str, normalized_length: int) -> int | None:
        """Return the length of the prefix of `token` that has `normalized_length`, or None if none has."""
        expected_text = self._normalize(token)[:normalized_length]
        ends = range(len(token) + 1)
        first_end = bisect_left(ends, normalized_length, key=lambda end: len(self._normalize(token[:end])))
        for end in ends[first_end:]:
            if self._normalize(token[:end]) != expected_text:
                continue
            has_ignored_mark = (
                _ATTACHED_CHARACTER_PATTERN.match(token, end)
                and self._normalize(token[: end + 1]) == expected_text
            )
            if not has_ignored_mark:
                return end
        return None


def _find_substrings(text: str, substring: str) -> Iterator[tuple[int, int]]:
    """Yield the span of every occurrence of `substring`, including overlapping ones."""
    for match in regex.finditer(regex.escape(substring), text, overlapped=True):
        yield match.span()

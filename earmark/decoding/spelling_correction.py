"""Post-processing that gives the words of a hypothesis the spelling and capitalization of a glossary."""

from collections.abc import Sequence
from dataclasses import replace

import regex
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from earmark.decoding.homographs import is_homograph
from earmark.decoding.hotwords import Glossary, get_term_symbols
from earmark.languages.registry import Language
from earmark.languages.uzbek import APOSTROPHE_PATTERN
from earmark.transcript import Hypothesis, Word

# An inexact match needs a low-confidence word, and enough characters and similarity.
LOW_CONFIDENCE_THRESHOLD = 0.5
MIN_FUZZY_MATCH_CHARACTERS = 6
MIN_FUZZY_MATCH_SIMILARITY = 0.75
MAX_TERM_CLUSTERS = 30  # syllables or Latin letters, for a term inside a phrase without spaces

_OUTER_PUNCTUATION_PATTERN = regex.compile(r"(?s)([^\p{L}\p{M}\p{N}]*).*?([^\p{L}\p{M}\p{N}]*)")
_LATIN_PAIR_PATTERN = regex.compile(r"\p{Latin}{2}")


def apply_glossary_spelling(
    hypothesis: Hypothesis, glossary: Glossary, allow_fuzzy_match: bool
) -> Hypothesis:
    """Replace each occurrence of a `glossary` term in `hypothesis` with the glossary's spelling.

    Set `allow_fuzzy_match` only if decoding did not use hotwords. After contextual biasing, a near match is
    more often a different word.
    """
    corrected_words: list[Word] = []
    remaining_words = hypothesis.words
    while remaining_words:
        # The model may have split a term into one more word than it has.
        max_word_count = min(glossary.max_term_words + 1, len(remaining_words))
        for word_count in range(max_word_count, 0, -1):
            phrase = remaining_words[:word_count]
            if term := _match_term(phrase, glossary, allow_fuzzy_match):
                corrected_words += _replace_phrase(phrase, term, glossary.language)
                remaining_words = remaining_words[word_count:]
                break
        else:
            corrected_words.append(_correct_embedded_terms(remaining_words[0], glossary))
            remaining_words = remaining_words[1:]
    return replace(hypothesis, words=tuple(corrected_words))


def _match_term(phrase: Sequence[Word], glossary: Glossary, allow_fuzzy_match: bool) -> str | None:
    """Return the glossary's spelling of the whole `phrase`, or None if it is not a term."""
    language = glossary.language
    normalized_words = [language.normalize_for_scoring(word.text) for word in phrase]
    if not all(normalized_words):
        return None
    if any(_get_outer_punctuation(word.text, language)[1] for word in phrase[:-1]):
        return None  # a term does not span punctuation
    leading_symbols, trailing_symbols = get_term_symbols(" ".join(word.text for word in phrase))
    if term := glossary.terms.get(leading_symbols + " ".join(normalized_words) + trailing_symbols):
        return None if is_homograph(term, language) else term
    if leading_symbols or trailing_symbols:
        return None
    if term := _match_suffixed_term(normalized_words[:-1], phrase[-1].text, glossary):
        return term

    characters = "".join(normalized_words).replace(" ", "")
    min_confidence = min(word.confidence for word in phrase)
    if len(characters) < MIN_FUZZY_MATCH_CHARACTERS or min_confidence >= LOW_CONFIDENCE_THRESHOLD:
        return None
    term = glossary.terms_without_spaces.get(characters)
    if term is None and allow_fuzzy_match and len(phrase) == 1:
        term = _match_fuzzy_term(characters, glossary)
    return None if term is None or is_homograph(term, language) else term


def _match_suffixed_term(leading_words: list[str], last_word: str, glossary: Glossary) -> str | None:
    """Match the normalized `leading_words` and a stem of `last_word`, and return the term with the suffix."""
    language = glossary.language
    if not language.is_agglutinative:
        return None
    _, trailing_punctuation = _get_outer_punctuation(last_word, language)
    last_word = last_word.removesuffix(trailing_punctuation)
    for stem_length in range(len(last_word) - 1, 0, -1):
        normalized_term = " ".join([*leading_words, language.normalize_for_scoring(last_word[:stem_length])])
        if normalized_term in glossary.terms and glossary.allows_suffixes(normalized_term):
            return glossary.terms[normalized_term] + last_word[stem_length:]
    return None


def _match_fuzzy_term(characters: str, glossary: Glossary) -> str | None:
    match = process.extractOne(
        characters,
        glossary.terms_without_spaces.keys(),
        scorer=Levenshtein.normalized_similarity,
        score_cutoff=MIN_FUZZY_MATCH_SIMILARITY,
    )
    if match is None:
        return None
    closest_key = match[0]
    # A difference of only a prefix or a suffix indicates an inflected form, not a recognition error.
    if closest_key in characters or characters in closest_key:
        return None
    return glossary.terms_without_spaces[closest_key]


def _correct_embedded_terms(word: Word, glossary: Glossary) -> Word:
    """Correct the terms inside `word`, which is a whole phrase in a language without word spaces."""
    language = glossary.language
    if language.has_word_spaces:
        return word
    clusters = language.split_display_tokens(word.text)
    normalized_clusters = [language.normalize_for_scoring(cluster) or cluster for cluster in clusters]
    text = ""
    index = 0
    while index < len(clusters):
        if match := _match_embedded_term(normalized_clusters, index, glossary):
            term, index = match
            text += term
        else:
            text += clusters[index]
            index += 1
    return replace(word, text=text)


def _match_embedded_term(clusters: list[str], start: int, glossary: Glossary) -> tuple[str, int] | None:
    """Return the longest term without spaces that begins at `clusters[start]`, and its end index."""
    if _is_inside_latin_word(clusters, start):
        return None
    for end in range(min(len(clusters), start + MAX_TERM_CLUSTERS), start, -1):
        term = glossary.terms_without_spaces.get("".join(clusters[start:end]))
        if term and " " not in term and not _is_inside_latin_word(clusters, end):
            return term, end
    return None


def _is_inside_latin_word(clusters: list[str], boundary_index: int) -> bool:
    adjacent_text = "".join(clusters[max(0, boundary_index - 1) : boundary_index + 1])
    return _LATIN_PAIR_PATTERN.fullmatch(adjacent_text) is not None


def _get_outer_punctuation(text: str, language: Language) -> tuple[str, str]:
    """Return the leading and the trailing punctuation of `text`."""
    leading, trailing = _OUTER_PUNCTUATION_PATTERN.fullmatch(text).groups()
    if language.normalize_for_scoring(text.removesuffix(trailing)) != language.normalize_for_scoring(text):
        trailing = trailing[1:]  # the apostrophe of Uzbek bog' is part of the last letter
    return leading, trailing


def _replace_phrase(phrase: Sequence[Word], term: str, language: Language) -> list[Word]:
    """Return the words of `term`, with the outer punctuation, timestamps and confidence of `phrase`."""
    normalized_term = language.normalize_orthography(term)
    if normalized_term != APOSTROPHE_PATTERN.sub("'", term):
        term = normalized_term  # the term was typed in an alphabet that the models do not emit
    leading, _ = _get_outer_punctuation(phrase[0].text, language)
    _, trailing = _get_outer_punctuation(phrase[-1].text, language)
    first_word = phrase[0].text.removeprefix(leading)
    if term.islower() and first_word[:1].isupper() and first_word[1:].islower():
        term = term[0].upper() + term[1:]  # keep sentence-initial capitalization
    term_leading, term_trailing = _get_outer_punctuation(term, language)
    texts = f"{leading.removesuffix(term_leading)}{term}{trailing.removeprefix(term_trailing)}".split()
    if len(texts) == len(phrase):
        return [replace(word, text=text) for word, text in zip(phrase, texts, strict=True)]

    start = phrase[0].start
    word_samples = (phrase[-1].end - start) // len(texts)
    confidence = min(word.confidence for word in phrase)
    return [
        Word(text, start + index * word_samples, start + (index + 1) * word_samples, confidence)
        for index, text in enumerate(texts)
    ]

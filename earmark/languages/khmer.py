"""Khmer normalization: a canonical order for the marks of each syllable. Latin words pass through."""

import threading
from itertools import accumulate, pairwise

import khmercut
import pheasa
import regex

from earmark.languages import normalization

# A base character with its subscript consonants and marks, which fonts render as one glyph cluster.
CLUSTER_PATTERN = r"(?s:.)(?:\u17d2+[\u1780-\u17b3]|[\u0300-\u036f\u17b4-\u17d3\u17dd\u200c\u200d])*"

_LETTER_RUN_PATTERN = regex.compile(r"[\u1780-\u17b3][\u1780-\u17d3\u17dd\u200c\u200d]*")
# A letter after a zero-width space, or after punctuation that belongs to the previous word.
_MARKED_WORD_START_PATTERN = regex.compile(r"(?<=[\u200b។៕៖ៗ,?!»)])[\u1780-\u17b3]")
_SEGMENTER_LOCK = threading.Lock()  # khmercut shares one stateful CRF tagger between threads


def split_words(text: str) -> list[str]:
    """Split `text` losslessly between Khmer words. Other scripts and punctuation stay with their neighbor."""
    boundaries = {0, len(text), *(match.start() for match in _MARKED_WORD_START_PATTERN.finditer(text))}
    for run in _LETTER_RUN_PATTERN.finditer(text):
        with _SEGMENTER_LOCK:
            word_ends = set(accumulate(map(len, khmercut.tokenize(run[0]))))
        cluster_ends = set(accumulate(map(len, split_clusters(run[0])[:-1])))
        boundaries.update(run.start() + offset for offset in word_ends & cluster_ends)
    return [text[start:end] for start, end in pairwise(sorted(boundaries))]


def split_clusters(text: str) -> list[str]:
    """Split `text` into orthographic syllables, and other scripts into characters with their marks."""
    return list(regex.findall(rf"{CLUSTER_PATTERN}\p{{M}}*", text))


def normalize_orthography(text: str) -> str:
    """Put the marks of `text` in canonical order and replace deprecated characters."""
    # It is unknown whether a model was trained on coeng da or coeng ta, so labels keep the typed one.
    text = normalization.normalize_orthography(text)
    return str(pheasa.normalize(text, fold_deprecated=True, preserve_coeng_da=True))


def fold_spelling_variants(text: str) -> str:
    """Normalize the orthography of `text`, and merge coeng da with coeng ta."""
    return str(pheasa.normalize(normalization.normalize_orthography(text), fold_deprecated=True))


def normalize_for_search(text: str) -> str:
    """Fold the spelling variants of `text`, and remove case, punctuation and spaces."""
    folded = fold_spelling_variants(text.replace(normalization.MODIFIER_APOSTROPHE, "'"))
    return normalization.normalize_words(folded).replace(" ", "")

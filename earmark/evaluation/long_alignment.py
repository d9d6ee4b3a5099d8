"""Levenshtein alignment of sequences of any length, in time that is linear in their length."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

WINDOW_TOKENS = 1000  # the alignment is optimal if either sequence is at most this long
# An anchor is an n-gram that is unique in both sequences. It has about this many characters.
ANCHOR_CHARACTERS = 16
ANCHOR_STRIDE_TOKENS = 100  # at most one anchor is used per this many reference tokens
MIN_ANCHORED_FRACTION = 0.5  # of the strides, for the anchors to be trusted
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Edit(NamedTuple):
    """One operation: "replace", "delete" or "insert", at a position in each sequence."""

    operation: str
    reference_index: int
    hypothesis_index: int


class _Position(NamedTuple):
    reference_index: int
    hypothesis_index: int


def find_edits(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Edit]:
    """Return edits, in order, that turn the tokens of `reference` into those of `hypothesis`.

    If both exceed WINDOW_TOKENS, there can be more edits than the Levenshtein distance, but never fewer.
    """
    token_ids: dict[str, int] = {}
    reference_ids = [token_ids.setdefault(token, len(token_ids)) for token in reference]
    hypothesis_ids = [token_ids.setdefault(token, len(token_ids)) for token in hypothesis]
    start, end = _Position(0, 0), _Position(len(reference), len(hypothesis))

    def align_through(anchors: list[_Position]) -> list[Edit]:
        parts = pairwise([start, *anchors, end])
        return [edit for part in parts for edit in _iter_windowed_edits(reference_ids, hypothesis_ids, *part)]

    if min(end) <= WINDOW_TOKENS:
        return align_through([])
    ngram_length = math.ceil(ANCHOR_CHARACTERS * len(reference) / sum(map(len, reference)))
    anchors = find_anchors(reference_ids, hypothesis_ids, ngram_length)
    edits = align_through(anchors)
    # Windows alone lose track at a long omission, but sparse anchors can be coincidences.
    if 0 < len(anchors) < MIN_ANCHORED_FRACTION * len(reference) / ANCHOR_STRIDE_TOKENS:
        return min(edits, align_through([]), key=len)
    return edits


def _iter_windowed_edits(
    reference: list[int], hypothesis: list[int], start: _Position, end: _Position
) -> Iterator[Edit]:
    """Align one window at a time, and keep its first half, which the window's arbitrary end affects least."""
    reference_index, hypothesis_index = start
    while True:
        reference_count = end.reference_index - reference_index
        hypothesis_count = end.hypothesis_index - hypothesis_index
        fraction = WINDOW_TOKENS / max(WINDOW_TOKENS, min(reference_count, hypothesis_count))
        reference_count, hypothesis_count = (
            round(reference_count * fraction),
            round(hypothesis_count * fraction),
        )
        operations = Levenshtein.editops(
            reference[reference_index : reference_index + reference_count],
            hypothesis[hypothesis_index : hypothesis_index + hypothesis_count],
        )
        midpoint = reference_count // 2
        length_change = 0
        for operation in operations:
            if fraction < 1 and operation.src_pos >= midpoint:
                break
            length_change += {"insert": 1, "delete": -1, "replace": 0}[operation.tag]
            yield Edit(
                operation.tag, reference_index + operation.src_pos, hypothesis_index + operation.dest_pos
            )
        if fraction == 1:
            return
        reference_index += midpoint
        hypothesis_index += midpoint + length_change


def find_anchors(reference: list[int], hypothesis: list[int], ngram_length: int) -> list[_Position]:
    """Return the starts of n-grams that occur once in each sequence, and in the same order in both."""
    reference_hashes, reference_indices = _find_unique_ngrams(reference, ngram_length)
    hypothesis_hashes, hypothesis_indices = _find_unique_ngrams(hypothesis, ngram_length)
    _, reference_rows, hypothesis_rows = np.intersect1d(
        reference_hashes, hypothesis_hashes, assume_unique=True, return_indices=True
    )
    reference_indices, hypothesis_indices = (
        reference_indices[reference_rows],
        hypothesis_indices[hypothesis_rows],
    )
    _, rows = np.unique(reference_indices // ANCHOR_STRIDE_TOKENS, return_index=True)
    candidates = list(map(_Position, reference_indices[rows].tolist(), hypothesis_indices[rows].tolist()))
    return _select_longest_increasing(candidates)


def _find_unique_ngrams(
    token_ids: list[int], ngram_length: int
) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    """Return the hash and the start index of each n-gram that occurs exactly once."""
    tokens = np.array(token_ids, np.uint64)
    hashes = np.zeros(len(tokens) - ngram_length + 1, np.uint64)
    for offset in range(ngram_length):
        hashes = hashes * _HASH_MULTIPLIER + tokens[offset : offset + len(hashes)]
    distinct_hashes, indices, counts = np.unique(hashes, return_index=True, return_counts=True)
    return distinct_hashes[counts == 1], indices[counts == 1]


def _select_longest_increasing(positions: list[_Position]) -> list[_Position]:
    """Return the longest subsequence of `positions` whose hypothesis indices increase."""
    smallest_tails: list[int] = []  # by subsequence length
    lengths = []
    for position in positions:
        length = bisect_left(smallest_tails, position.hypothesis_index)
        smallest_tails[length : length + 1] = [position.hypothesis_index]
        lengths.append(length + 1)
    selected: list[_Position] = []
    for position, length in zip(reversed(positions), reversed(lengths), strict=True):
        if length == len(smallest_tails) - len(selected):
            selected.append(position)
    return selected[::-1]

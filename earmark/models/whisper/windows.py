"""Division of the tokens of one window between the segments that were joined into it."""

import codecs
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import regex
import torch

from earmark.models.whisper.alignment import convert_tokens_to_bytes
from earmark.models.whisper.encoder import ENCODER_FRAME_SAMPLES
from earmark.models.whisper.generation import GeneratedSequence

# In units of one token's attention. A sentence's first word often attends to the pause before it, but a
# segment seldom ends one word after a punctuation mark.
MID_CLAUSE_CUT_COST = 0.5

# White space, or a letter of a script that has no spaces between words.
_WORD_START_PATTERN = regex.compile(r"\s|(?=\p{L})[\p{Line_Break=SA}\p{Han}\p{Hiragana}\p{Katakana}]")
_PUNCTUATION_TOKENS = {*(mark.encode() for mark in ".,?!;:…،؟。，、។"), b"..."}
_KHMER_COENG = "\u17d2"  # binds the next consonant to the previous one


def split_sequence(
    tokenizer: Any, sequence: GeneratedSequence, sample_counts: Sequence[int]
) -> list[GeneratedSequence]:
    """Return the part of `sequence` that belongs to each segment, with attention over that segment alone.

    `sample_counts` are the lengths of the segments. Each word goes to the one that it attends to most.
    """
    if len(sample_counts) == 1:
        return [sequence]
    frame_bounds = [round(end / ENCODER_FRAME_SAMPLES) for end in accumulate(sample_counts, initial=0)]
    token_bytes = convert_tokens_to_bytes(tokenizer, sequence.tokens)
    word_starts = find_word_starts(token_bytes)
    segment_indices: list[int] = []
    if word_starts:
        attention = torch.stack(sequence.attention[: len(sequence.tokens)])[:, : frame_bounds[-1]].numpy()
        # A punctuation mark attends to the start of the next word.
        is_punctuation = np.array([data.strip() in _PUNCTUATION_TOKENS for data in token_bytes])
        attention[is_punctuation] = 0
        by_segment = np.add.reduceat(attention, frame_bounds[:-1], axis=1)
        move_costs = np.where(is_punctuation[np.array(word_starts) - 1], 0, MID_CLAUSE_CUT_COST)
        segment_indices = _find_monotonic_path(np.add.reduceat(by_segment, word_starts, axis=0), move_costs)
    word_bounds = np.searchsorted(segment_indices, range(len(sample_counts) + 1))
    token_bounds = np.array([*word_starts, len(sequence.tokens)])[word_bounds]
    return [
        GeneratedSequence(
            sequence.max_tokens,
            sequence.tokens[start:end],
            sequence.probabilities[start:end],
            [step[start_frame:end_frame] for step in sequence.attention[start : end + 1]],
            sequence.has_end_token,
        )
        for (start, end), (start_frame, end_frame) in zip(
            pairwise(token_bounds), pairwise(frame_bounds), strict=True
        )
    ]


def find_word_starts(token_bytes: Sequence[bytes]) -> list[int]:
    """Return the indices of the tokens before which the text can be divided. A character is never divided."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = ""
    character_offsets = {}  # by the index of each token that starts a character
    for index, data in enumerate(token_bytes):
        pending_bytes, _ = decoder.getstate()
        if not pending_bytes:
            character_offsets[index] = len(text)
        text += decoder.decode(data)
    return [
        index
        for index, offset in character_offsets.items()
        if index == 0 or (_WORD_START_PATTERN.match(text, offset) and text[offset - 1] != _KHMER_COENG)
    ]


def _find_monotonic_path(scores: np.ndarray, move_costs: np.ndarray) -> list[int]:
    """Return a nondecreasing column index for each row of `scores`, with the highest total.

    A row whose column differs from that of the previous row pays its entry of `move_costs`.
    """
    totals = [scores[0]]
    for row, cost in zip(scores[1:], move_costs[1:], strict=True):
        totals.append(row + np.maximum(totals[-1], np.maximum.accumulate(totals[-1]) - cost))
    path = [int(totals[-1].argmax())]
    for row, cost in zip(totals[-2::-1], move_costs[:0:-1], strict=True):
        candidates = row[: path[-1] + 1].copy()
        candidates[:-1] -= cost
        path.append(int(candidates.argmax()))
    return path[::-1]

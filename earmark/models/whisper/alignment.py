"""Word timestamps for Whisper, from the cross-attention of each generated token."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from transformers.convert_slow_tokenizer import bytes_to_unicode

from earmark.models.whisper.encoder import ENCODER_FRAME_SAMPLES
from earmark.models.whisper.generation import GeneratedSequence
from earmark.transcript import Word

_BYTES_BY_CHARACTER: dict[str, int] = {character: byte for byte, character in bytes_to_unicode().items()}


def align_words(tokenizer: Any, sequence: GeneratedSequence, sample_count: int) -> tuple[Word, ...]:
    """Return the words of `sequence`, with timestamps within its clip of `sample_count` samples."""
    if not sequence.tokens:
        return ()
    frame_count = math.ceil(sample_count / ENCODER_FRAME_SAMPLES)
    # The step that generated the end token absorbs the silence after the last word.
    attention = torch.stack(sequence.attention[: len(sequence.tokens) + 1])[:, :frame_count].numpy()
    boundaries = [min(frame * ENCODER_FRAME_SAMPLES, sample_count) for frame in _find_start_frames(attention)]
    boundaries.append(sample_count)
    return tuple(
        Word(text, boundaries[start], boundaries[end], min(sequence.probabilities[start:end]))
        for text, start, end in iter_word_token_ranges(tokenizer, sequence.tokens)
    )


def iter_word_token_ranges(tokenizer: Any, tokens: list[int]) -> Iterator[tuple[str, int, int]]:
    """Yield each word in `tokens` with the start and end index of its tokens.

    The tokens of a word are decoded together, because one character can span several tokens.
    """
    token_bytes = convert_tokens_to_bytes(tokenizer, tokens)
    start_indices = [index for index, data in enumerate(token_bytes) if index == 0 or data.startswith(b" ")]
    for start, end in pairwise([*start_indices, len(tokens)]):
        text = b"".join(token_bytes[start:end]).decode(errors="ignore").replace("\ufffd", "")
        for word in text.split():
            yield word, start, end


def convert_tokens_to_bytes(tokenizer: Any, tokens: list[int]) -> list[bytes]:
    """Return the UTF-8 bytes of each of `tokens`, which may be part of a character."""
    end_token_id = tokenizer.convert_tokens_to_ids("<|endoftext|>")
    # Added tokens, which follow the end token, are stored as plain text, and all others as bytes.
    return [
        subword.encode() if token > end_token_id else bytes(map(_BYTES_BY_CHARACTER.__getitem__, subword))
        for token, subword in zip(tokens, tokenizer.convert_ids_to_tokens(tokens), strict=True)
    ]


def _find_start_frames(attention: np.ndarray) -> list[int]:
    """Return each token's start frame on the best monotonic path through `attention` (tokens, frames)."""
    scores = (attention - attention.mean(axis=0)) / (attention.std(axis=0) + attention.mean() + 1e-12)
    cumulative_scores = np.pad(scores.cumsum(axis=1), ((0, 0), (1, 0)))
    best_path_scores = cumulative_scores[0]  # indexed by the frame at which the current token ends
    transition_scores = []
    for token_scores in cumulative_scores[1:]:
        transition_scores.append(best_path_scores - token_scores)
        best_path_scores = np.maximum.accumulate(transition_scores[-1]) + token_scores
    start_frames = []
    end_frame = attention.shape[1]
    for candidates in reversed(transition_scores):
        end_frame = int(candidates[: end_frame + 1].argmax())
        start_frames.append(end_frame)
    return [0, *reversed(start_frames)]

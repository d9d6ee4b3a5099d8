"""CTC decoding: from frame log-probabilities to words with timestamps."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from earmark.decoding.beam_search import Scorer, search_best_path
from earmark.decoding.hotwords import Glossary, HotwordScorer
from earmark.decoding.language_model import NgramLanguageModel
from earmark.decoding.shallow_fusion import CharacterLmScorer, WordLmScorer
from earmark.transcript import Hypothesis, Word


def decode_ctc(
    log_probs: np.ndarray,
    vocabulary: Sequence[str],
    sample_count: int,
    language_model: NgramLanguageModel | None = None,
    glossary: Glossary | None = None,
) -> Hypothesis:
    """Decode the `log_probs`, of shape (frame count, len(vocabulary)), of a clip of `sample_count` samples.

    In `vocabulary`, "" is the blank and " " is the word delimiter. Decoding is greedy, unless a
    `language_model` or a non-empty `glossary` requires beam search.
    """
    greedy_path = log_probs.argmax(axis=1).tolist()
    greedy_hypothesis = _convert_path(greedy_path, log_probs, vocabulary, sample_count)
    scorers: list[Scorer[Any]] = []
    if glossary:
        scorers.append(HotwordScorer(glossary))
    if language_model and language_model.language.has_word_spaces:
        hotwords = glossary.words if glossary else []
        scorers.append(WordLmScorer(language_model, greedy_hypothesis.text, hotwords))
    elif language_model:
        scorers.append(CharacterLmScorer(language_model))
    if not scorers:
        return greedy_hypothesis
    best_path = search_best_path(log_probs, vocabulary, scorers)
    return _convert_path(best_path, log_probs, vocabulary, sample_count)


def _convert_path(
    token_ids: list[int], log_probs: np.ndarray, vocabulary: Sequence[str], sample_count: int
) -> Hypothesis:
    """Collapse `token_ids`, one per frame, into words. Confidence comes from the acoustic model alone."""
    frame_count = len(token_ids)
    frame_probabilities = np.exp(log_probs[range(frame_count), token_ids]).tolist()
    emissions: list[tuple[str, int, int]] = []  # character, start frame, exclusive end frame
    start_frame = 0
    for token_id, repeats in groupby(token_ids):
        end_frame = start_frame + len(list(repeats))
        for character in vocabulary[token_id]:
            emissions.append((character, start_frame, end_frame))
        start_frame = end_frame

    words = []
    for is_delimiter, word_emissions in groupby(emissions, lambda emission: emission[0].isspace()):
        if is_delimiter:
            continue
        characters, start_frames, end_frames = zip(*word_emissions, strict=True)
        word = Word(
            text="".join(characters),
            start=start_frames[0] * sample_count // frame_count,
            end=end_frames[-1] * sample_count // frame_count,
            # The minimum is used because one uncertain frame is sufficient to misspell a word.
            confidence=min(frame_probabilities[start_frames[0] : end_frames[-1]]),
        )
        words.append(word)
    return Hypothesis(tuple(words))

"""CTC beam search over the sum of the acoustic score and the scores of text scorers."""

import math
from collections.abc import Sequence
from functools import cache
from heapq import nlargest
from typing import Any, Protocol

import numpy as np

# Scores and thresholds are natural logarithms.
BEAM_SIZE = 24  # paths that survive each frame
BEAM_THRESHOLD = 14.0  # maximum distance of a surviving path below the best path
TOKEN_BEAM_SIZE = 8  # tokens that are tried in each frame
TOKEN_THRESHOLD = 15.0  # maximum distance of a tried token below the best token of its frame

# The inner loop uses plain tuples, which are much cheaper to create than class instances.
_Backpointer = tuple[int, "_Backpointer"] | None  # a frame's token ID, and the preceding frames
_PathKey = tuple[int, int]  # scorer state ID, last token ID
_Path = tuple[float, _Backpointer]  # score, alignment


class Scorer[StateT](Protocol):
    """An incremental text scorer. Its states must be hashable, and its scores are summed along a path."""

    @property
    def initial_state(self) -> StateT:
        """The state for empty text."""

    def score_character(self, state: StateT, character: str, /) -> tuple[float, StateT]:
        """Return the score for appending `character` in `state`, and the next state."""

    def score_end(self, state: StateT, /) -> float:
        """Return the score for ending the text in `state`."""


class _CombinedScorer:
    """The sum of several scorers over whole tokens. States get integer IDs, which are fast to hash."""

    def __init__(self, scorers: Sequence[Scorer[Any]], vocabulary: Sequence[str]) -> None:
        self._scorers = scorers
        self._vocabulary = vocabulary
        initial_states = tuple(scorer.initial_state for scorer in scorers)
        self._states = [initial_states]
        self._state_ids = {initial_states: 0}

    def score_token(self, state_id: int, token_id: int) -> tuple[float, int]:
        total_score = 0.0
        states = list(self._states[state_id])
        for character in self._vocabulary[token_id]:
            for index, scorer in enumerate(self._scorers):
                score, states[index] = scorer.score_character(states[index], character)
                total_score += score
        next_states = tuple(states)
        next_state_id = self._state_ids.setdefault(next_states, len(self._states))
        if next_state_id == len(self._states):
            self._states.append(next_states)
        return total_score, next_state_id

    def score_end(self, state_id: int) -> float:
        states = self._states[state_id]
        return sum(scorer.score_end(state) for scorer, state in zip(self._scorers, states, strict=True))


def search_best_path(
    log_probs: np.ndarray, vocabulary: Sequence[str], scorers: Sequence[Scorer[Any]]
) -> list[int]:
    """Return one token ID per frame of `log_probs`, which has the shape (frame count, len(vocabulary)).

    Paths with equal scorer states and last tokens are recombined by keeping the best (Viterbi), so each
    text has a single alignment, which gives the word timestamps.
    """
    combined_scorer = _CombinedScorer(scorers, vocabulary)
    score_token = cache(combined_scorer.score_token)
    beam: dict[_PathKey, _Path] = {(0, -1): (0.0, None)}
    for candidates in _select_candidates(log_probs):
        expanded: dict[_PathKey, _Path] = {}
        min_score = -math.inf
        for (state_id, last_token_id), (path_score, backpointer) in beam.items():
            for token_id, acoustic_score in candidates:
                score = path_score + acoustic_score
                if score < min_score:
                    break  # the remaining candidates score lower still
                next_state_id = state_id
                # Repeated tokens and blanks emit no text.
                if token_id != last_token_id and vocabulary[token_id]:
                    text_score, next_state_id = score_token(state_id, token_id)
                    score += text_score
                if score > min_score:
                    key = (next_state_id, token_id)
                    if key not in expanded or score > expanded[key][0]:
                        expanded[key] = (score, (token_id, backpointer))
                        min_score = max(min_score, score - BEAM_THRESHOLD)
        best_items = nlargest(BEAM_SIZE, expanded.items(), _get_path_score)
        beam = {key: path for key, path in best_items if path[0] > min_score}

    best_key = max(beam, key=lambda key: beam[key][0] + combined_scorer.score_end(key[0]))
    return _trace_back(beam[best_key][1])


def _get_path_score(item: tuple[_PathKey, _Path]) -> float:
    return item[1][0]


def _trace_back(backpointer: _Backpointer) -> list[int]:
    token_ids = []
    while backpointer:
        token_id, backpointer = backpointer
        token_ids.append(token_id)
    return token_ids[::-1]


def _select_candidates(log_probs: np.ndarray) -> list[list[tuple[int, float]]]:
    """Return each frame's (token ID, score relative to the frame's best) pairs, in descending score order."""
    token_ids = np.argsort(-log_probs, axis=1)[:, :TOKEN_BEAM_SIZE]
    scores = np.take_along_axis(np.nan_to_num(log_probs), token_ids, axis=1)
    scores -= scores[:, :1].copy()
    candidate_counts = (scores > -TOKEN_THRESHOLD).sum(axis=1)
    frames = zip(token_ids.tolist(), scores.tolist(), candidate_counts.tolist(), strict=True)
    return [
        list(zip(frame_token_ids[:count], frame_scores, strict=False))
        for frame_token_ids, frame_scores, count in frames
    ]

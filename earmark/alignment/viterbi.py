"""Banded Viterbi alignment of words to CTC frames, which may skip words and leave speech unmatched.

Each token has a state and a following blank state. Each word boundary also has a gap state, which matches
any speech and can advance over words without consuming a frame. Anchors limit each block of frames to a
band of words, so time and memory are linear in the length of the recording.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.alignment.alphabet import BLANK_ID
from earmark.alignment.emissions import Emissions
from earmark.evaluation.long_alignment import find_anchors

# In units of one wrong character. A gap must cost less than forcing unrelated text onto the same speech.
GAP_LETTER_COST = 0.35  # for each decoded letter that no word matches
SKIPPED_TOKEN_COST = 0.25
SENTENCE_GAP_PENALTY = 1.0  # for entering or leaving a gap between two sentences
WORD_GAP_PENALTY = 2.5  # likewise within a sentence
INNER_BLANK_COST = 0.03  # for each blank frame within a word, so that a word does not reach across a pause

BLOCK_FRAMES = 250
ANCHOR_LETTERS = 10
BAND_ANCHOR_COUNT = 2  # on each side of a block, so that one false anchor excludes nothing
BAND_PADDING_TOKENS = 50
BAND_CONTEXT_FRAMES = 1000
MAX_BAND_RADIUS_TOKENS = 1500  # around the interpolated position, where anchors are sparse

GAP = -1  # in FramePath.word_indices


class FramePath(NamedTuple):
    """The best path. Each array has one value per frame."""

    word_indices: NDArray[np.int32]  # GAP if no word matches the frame
    token_ids: NDArray[np.int32]  # BLANK_ID in a gap, and after each token
    costs: NDArray[np.float32]  # 0 in a gap


@dataclass(frozen=True)
class _Text:
    token_ids: NDArray[np.int32]
    offsets: NDArray[np.int64]  # the first token of each word, and then the token count
    gap_penalties: NDArray[np.float64]  # one for each of `offsets`


class _Block(NamedTuple):
    """The decisions of the forward pass for `frames`, as packed bits with one row per frame."""

    frames: slice
    words: range
    leaves_blank: NDArray[np.uint8]  # by token: its blank state is better than its own
    enters_token: NDArray[np.uint8]  # by token: it starts at this frame
    opens_gap: NDArray[np.uint8]  # by boundary: the gap starts after the previous word
    skips_word: NDArray[np.uint8]  # by boundary: the gap advances over the previous word
    closes_gap: NDArray[np.uint8]  # by boundary: the next word is entered from the gap


def find_best_path(
    emissions: Emissions,
    words: Sequence[Sequence[int]],
    starts_sentence: Sequence[bool],
    on_block: Callable[[], None] | None = None,
) -> FramePath:
    """Align `words`, each a non-empty list of token IDs, with `emissions`. `on_block` may raise to stop."""
    gap_penalties = np.where([*starts_sentence, True], SENTENCE_GAP_PENALTY, WORD_GAP_PENALTY)
    text = _Text(
        np.array([token_id for word in words for token_id in word], np.int32),
        np.cumsum([0, *map(len, words)]),
        gap_penalties,
    )
    trellis = _Trellis(text)
    blocks = []
    for frames, band in _iter_bands(emissions, text):
        gap_costs = GAP_LETTER_COST * emissions.letter_weights[frames]
        blocks.append(trellis.advance_block(frames, band, emissions.compute_costs(frames), gap_costs))
        if on_block:
            on_block()
    # One more frame lets the last word enter the final gap, where the path ends.
    end_frames = slice(emissions.frame_count, emissions.frame_count + 1)
    end_costs = np.zeros_like(emissions.compute_costs(slice(0, 1)))
    blocks.append(trellis.advance_block(end_frames, blocks[-1].words, end_costs, np.zeros(1, np.float32)))
    word_indices, token_ids = (values[:-1] for values in _trace_back(blocks, text))
    costs = np.zeros(emissions.frame_count, np.float32)
    for frames, *_ in blocks[:-1]:
        costs[frames] = np.take_along_axis(emissions.compute_costs(frames), token_ids[frames, None], 1)[:, 0]
    costs[word_indices == GAP] = 0
    return FramePath(word_indices, token_ids, costs)


def _iter_bands(emissions: Emissions, text: _Text) -> Iterator[tuple[slice, range]]:
    """Yield each block of frames with the words that it may match. Consecutive bands overlap."""
    token_count = len(text.token_ids)
    decoded_ids = emissions.best_ids[emissions.letter_frames].tolist()
    anchors = []
    if min(token_count, len(decoded_ids)) >= ANCHOR_LETTERS:
        anchors = find_anchors(text.token_ids.tolist(), decoded_ids, ANCHOR_LETTERS)
    anchor_tokens = np.array([0, *(token for token, _ in anchors), token_count])
    letter_indices = [letter_index for _, letter_index in anchors]
    anchor_frames = np.array([-1, *emissions.letter_frames[letter_indices], emissions.frame_count])
    for start in range(0, emissions.frame_count, BLOCK_FRAMES):
        end = min(start + BLOCK_FRAMES, emissions.frame_count)
        before, after = map(int, np.searchsorted(anchor_frames, [start, end]))
        # Near an anchor the band includes it, even if a long unspoken passage distorts the interpolation.
        expected_low, expected_high = np.interp(
            [start - BAND_CONTEXT_FRAMES, end + BAND_CONTEXT_FRAMES], anchor_frames, anchor_tokens
        )
        low = int(anchor_tokens[max(0, before - BAND_ANCHOR_COUNT)]) - BAND_PADDING_TOKENS
        low = max(low, int(expected_low) - MAX_BAND_RADIUS_TOKENS)
        high = int(anchor_tokens[min(len(anchors) + 1, after + BAND_ANCHOR_COUNT - 1)]) + BAND_PADDING_TOKENS
        high = min(high, int(expected_high) + MAX_BAND_RADIUS_TOKENS, token_count)
        first_word = max(0, int(np.searchsorted(text.offsets, low, "right")) - 1)
        yield slice(start, end), range(first_word, int(np.searchsorted(text.offsets, high)))


class _Trellis:
    """The cost of the best path to each state, at the frame that the forward pass has reached."""

    def __init__(self, text: _Text) -> None:
        self._text = text
        self._token_scores = np.full(len(text.token_ids), np.inf)
        self._blank_scores = np.full(len(text.token_ids), np.inf)
        self._gap_scores = np.full(len(text.offsets), np.inf)
        self._gap_scores[0] = 0

    def advance_block(
        self, frames: slice, words: range, costs: NDArray[np.float32], gap_costs: NDArray[np.float32]
    ) -> _Block:
        """Update the states of `words` for each row of `costs`, and return the decisions."""
        boundaries = slice(words.start, words.stop + 1)
        offsets = self._text.offsets[boundaries]
        tokens = slice(offsets[0], offsets[-1])
        offsets = offsets - offsets[0]
        penalties = self._text.gap_penalties[boundaries]
        skip_costs = SKIPPED_TOKEN_COST * offsets
        token_scores, blank_scores = self._token_scores[tokens], self._blank_scores[tokens]
        gap_scores = self._gap_scores[boundaries]
        token_ids = self._text.token_ids[tokens].astype(np.intp)
        inner_blank_costs = np.full(len(token_scores), INNER_BLANK_COST, np.float32)
        inner_blank_costs[offsets[1:] - 1] = 0
        leaves_blank, enters_token = np.empty((2, len(costs), len(token_scores)), bool)
        opens_gap, skips_word, closes_gap = np.empty((3, len(costs), len(offsets)), bool)
        entry_scores = np.empty(len(token_scores) + 1)  # item i is the score of leaving token i - 1
        for row, gap_cost in enumerate(gap_costs):
            np.less(blank_scores, token_scores, out=leaves_blank[row])
            entry_scores[0] = np.inf
            np.minimum(blank_scores, token_scores, out=entry_scores[1:])
            np.add(entry_scores[1:], inner_blank_costs + costs[row, BLANK_ID], out=blank_scores)

            word_exit_scores = entry_scores[offsets]
            opening_scores = word_exit_scores + penalties
            np.less(opening_scores, gap_scores, out=opens_gap[row])
            # With the skip costs subtracted, skipping any number of words is a running minimum.
            relative_scores = np.minimum(opening_scores, gap_scores) - skip_costs
            best_scores = np.minimum.accumulate(relative_scores)
            np.less(best_scores, relative_scores, out=skips_word[row])
            best_scores += skip_costs
            np.add(best_scores, gap_cost, out=gap_scores)
            best_scores += penalties
            np.less(best_scores, word_exit_scores, out=closes_gap[row])
            entry_scores[offsets] = np.minimum(best_scores, word_exit_scores)

            np.less(entry_scores[:-1], token_scores, out=enters_token[row])
            np.minimum(entry_scores[:-1], token_scores, out=token_scores)
            token_scores += costs[row].take(token_ids)
        decisions = (leaves_blank, enters_token, opens_gap, skips_word, closes_gap)
        return _Block(frames, words, *(np.packbits(bits, axis=1) for bits in decisions))


def _trace_back(blocks: Sequence[_Block], text: _Text) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the word index and the token ID of each frame, following the decisions from the final gap."""
    word_indices = np.full(blocks[-1].frames.stop, GAP, np.int32)
    token_ids = np.full(len(word_indices), BLANK_ID, np.int32)
    word = len(text.offsets) - 1  # in a gap, the word that follows it
    token = len(text.token_ids)  # in a gap, unused
    is_gap = True
    is_blank = False
    for frames, words, *packed_decisions in reversed(blocks):
        leaves_blank, enters_token, opens_gap, skips_word, closes_gap = (
            np.unpackbits(bits, axis=1) for bits in packed_decisions
        )
        first_token = text.offsets[words.start]
        for row in reversed(range(frames.stop - frames.start)):
            if not is_gap:
                word_indices[frames.start + row] = word
            if not is_gap and not is_blank:
                token_ids[frames.start + row] = text.token_ids[token]
                if not enters_token[row, token - first_token]:
                    continue
                if token == text.offsets[word]:
                    is_gap = bool(closes_gap[row, word - words.start])
                    if not is_gap:
                        word -= 1
                token -= 1
            if is_gap:
                while skips_word[row, word - words.start]:
                    word -= 1
                if not opens_gap[row, word - words.start]:
                    continue
                is_gap = False
                token = text.offsets[word] - 1
                word -= 1
            is_blank = bool(leaves_blank[row, token - first_token])
    return word_indices, token_ids

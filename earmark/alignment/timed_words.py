"""Converting a frame path to timed words, including the words and the speech that it leaves unmatched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from earmark.alignment.alphabet import BLANK_ID, WILDCARD_ID
from earmark.alignment.emissions import Emissions
from earmark.alignment.script import ScriptWord
from earmark.alignment.viterbi import GAP, FramePath
from earmark.audio.samples import Span
from earmark.formats.alignment_issues import AlignmentIssue

MIN_SPEECH_LETTERS = 4  # fewer unmatched letters are usually a breath or a noise
MAX_LETTERS_PER_SKIPPED_TOKEN = 3  # more speech than this is not a paraphrase of the skipped words
MAX_LETTERS_PER_WILDCARD = 14  # for each digit, as in "seven hundred and"


@dataclass(frozen=True)
class TimedWord:
    """A word of the script with its time, or one decoded letter of speech that the script omits."""

    source: ScriptWord | None  # None if the script omits this speech
    span: Span  # empty if the word is not spoken
    cost: float = 0.0  # in wrong characters
    unverified_letter_count: int = 0  # matched by wildcards
    issue: AlignmentIssue | None = None

    @property
    def verified_letter_count(self) -> int:
        """The number of its letters that the model knows."""
        token_ids = self.source.token_ids if self.source else []
        return len(token_ids) - token_ids.count(WILDCARD_ID)


def build_timed_words(words: Sequence[ScriptWord], path: FramePath, emissions: Emissions) -> list[TimedWord]:
    """Return all of `words` and the speech that they omit, in time order, as `path` aligns them."""
    timed_words: list[TimedWord] = []
    next_word = 0
    next_frame = 0
    run_starts = np.flatnonzero(np.diff(path.word_indices, prepend=GAP - 1)).tolist()
    for start, end in pairwise([*run_starts, emissions.frame_count]):
        index = int(path.word_indices[start])
        if index == GAP:
            continue
        if index > next_word or start > next_frame:
            timed_words += _fill_gap(words[next_word:index], range(next_frame, start), emissions)
        timed_words.append(_measure_word(words[index], slice(start, end), path, emissions))
        next_word = index + 1
        next_frame = end
    return timed_words + _fill_gap(words[next_word:], range(next_frame, emissions.frame_count), emissions)


def _measure_word(word: ScriptWord, frames: slice, path: FramePath, emissions: Emissions) -> TimedWord:
    """Time and score `word`, whose `frames` include the blanks after it."""
    token_ids = path.token_ids[frames]
    is_wildcard = token_ids == WILDCARD_ID
    # A wildcard also matches the silence around its speech.
    is_spoken = np.where(is_wildcard, emissions.is_letter[frames], token_ids != BLANK_ID)
    bounds = emissions.bounds[frames][is_spoken] if is_spoken.any() else emissions.bounds[frames][:1]
    wildcard_count = word.token_ids.count(WILDCARD_ID)
    unverified_count = round(float(emissions.letter_weights[frames][is_wildcard].sum()))
    issue = None
    if unverified_count > MAX_LETTERS_PER_WILDCARD * wildcard_count:
        issue = AlignmentIssue.MISMATCH
    elif not is_spoken.any():
        issue = AlignmentIssue.UNSPOKEN_TEXT
    cost = float(path.costs[frames][~is_wildcard].sum())
    return TimedWord(word, Span(int(bounds[0, 0]), int(bounds[-1, 1])), cost, unverified_count, issue)


def _fill_gap(skipped_words: Sequence[ScriptWord], frames: range, emissions: Emissions) -> list[TimedWord]:
    """Distribute `skipped_words` over the letters decoded in `frames`. Other speech has no text."""
    first, last = np.searchsorted(emissions.letter_frames, [frames.start, frames.stop])
    letter_bounds = emissions.bounds[emissions.letter_frames[first:last]]
    if len(letter_bounds) < MIN_SPEECH_LETTERS:
        position = int(emissions.bounds[max(0, frames.start - 1), 1])
        unspoken_word = TimedWord(None, Span(position, position), issue=AlignmentIssue.UNSPOKEN_TEXT)
        return [replace(unspoken_word, source=word) for word in skipped_words]
    token_count = sum(len(word.token_ids) for word in skipped_words)
    paraphrased_count = len(letter_bounds)
    if paraphrased_count > MAX_LETTERS_PER_SKIPPED_TOKEN * token_count:
        paraphrased_count = token_count
    omitted_letters = [
        TimedWord(None, Span(start, end), issue=AlignmentIssue.MISSING_TEXT)
        for start, end in letter_bounds[paraphrased_count:].tolist()
    ]
    return _distribute_words(skipped_words, letter_bounds[:paraphrased_count]) + omitted_letters


def _distribute_words(words: Sequence[ScriptWord], letter_bounds: NDArray[np.int64]) -> list[TimedWord]:
    offsets = list(accumulate((len(word.token_ids) for word in words), initial=0))
    timed_words = []
    for word, (start_offset, end_offset) in zip(words, pairwise(offsets), strict=True):
        first, last = (offset * len(letter_bounds) // offsets[-1] for offset in (start_offset, end_offset))
        start = int(letter_bounds[first, 0])
        end = int(letter_bounds[last - 1, 1]) if last > first else start
        timed_words.append(TimedWord(word, Span(start, end), len(word.token_ids), 0, AlignmentIssue.MISMATCH))
    return timed_words

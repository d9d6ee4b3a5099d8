"""Word times for corrected text, taken from the timed words that a model produced for the same audio."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

from earmark.audio.samples import Span, to_samples
from earmark.transcript import Word

SAMPLES_PER_CHARACTER = to_samples(0.07)  # a typical speaking rate, for words that the model omitted
MIN_WORD_SAMPLES = to_samples(0.04)
UNKNOWN_CONFIDENCE = 0.0

_NON_WORD_PATTERN = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


class _Block(NamedTuple):
    text_slice: slice
    source_slice: slice


def transfer_word_times(text: str, source_words: Sequence[Word], span: Span) -> list[Word]:
    """Time each whitespace-separated word of `text` within `span`, from the `source_words` that it corrects.

    An unchanged word keeps its times and confidence, a changed word takes those of the characters that it
    replaces, and an inserted word goes between its neighbors. Without `source_words`, the words fill `span`.
    """
    texts = text.split()
    if texts == [word.text for word in source_words]:
        return [clamp_word(word, span) for word in source_words]
    source_words = [clamp_word(word, span) for word in source_words]
    keys = [_compute_key(word_text) for word_text in texts]
    source_keys = [_compute_key(word.text) for word in source_words]
    matches: list[Word | None] = [None] * len(texts)
    for is_equal, (text_slice, source_slice) in _iter_blocks(keys, source_keys):
        if is_equal:
            matches[text_slice] = source_words[source_slice]
        else:
            matches[text_slice] = _match_characters(keys[text_slice], source_words[source_slice])
    return fill_untimed_words(texts, matches, span)


def clamp_word(word: Word, span: Span) -> Word:
    """Return `word` with its start and end limited to `span`."""
    if span.start <= word.start and word.end <= span.end:
        return word
    start, end = (min(max(position, span.start), span.end) for position in (word.start, word.end))
    return Word(word.text, start, end, word.confidence)


def fill_untimed_words(texts: Sequence[str], matches: Sequence[Word | None], span: Span) -> list[Word]:
    """Give each of `texts` the times of its item in `matches`, or if that is None, a part of the gap."""
    words: list[Word] = []
    timed_words = list(matches)
    for is_untimed, run in groupby(range(len(texts)), lambda index: matches[index] is None):
        indices = list(run)
        if not is_untimed:
            for index in indices:
                match = timed_words[index]
                assert match is not None
                words.append(Word(texts[index], match.start, match.end, match.confidence))
            continue
        next_index = indices[-1] + 1
        next_word = timed_words[next_index] if next_index < len(texts) else None
        run_texts = texts[indices[0] : next_index]
        gap = _find_gap(words[-1] if words else None, next_word, run_texts, span)
        if words and words[-1].end > gap.start:
            words[-1] = clamp_word(words[-1], Span(span.start, gap.start))
        if next_word:
            timed_words[next_index] = clamp_word(next_word, Span(gap.end, span.end))
        words += _spread_words(run_texts, gap)
    return words


def _compute_key(word_text: str) -> str:
    return str(_NON_WORD_PATTERN.sub("", word_text).casefold()) or word_text


def _iter_blocks(keys: list[str], source_keys: list[str]) -> Iterator[tuple[bool, _Block]]:
    """Yield whether each block of the word alignment is equal, and its slices. Adjacent edits are merged."""
    opcodes = Levenshtein.opcodes(keys, source_keys)
    for is_equal, run in groupby(opcodes, lambda opcode: opcode.tag == "equal"):
        block = list(run)
        text_slice = slice(block[0].src_start, block[-1].src_end)
        yield is_equal, _Block(text_slice, slice(block[0].dest_start, block[-1].dest_end))


def _match_characters(keys: list[str], source_words: Sequence[Word]) -> list[Word | None]:
    """Return for each of `keys` the extent of the characters of `source_words` that it aligns with."""
    if len(keys) == len(source_words) == 1:
        return [source_words[0]]
    source_keys = [_compute_key(word.text) for word in source_words]
    characters: list[Word | None] = []  # None is a space
    for word, key in zip(source_words, source_keys, strict=True):
        bounds = [word.start + (word.end - word.start) * index // len(key) for index in range(len(key) + 1)]
        characters += [*(Word("", start, end, word.confidence) for start, end in pairwise(bounds)), None]
    joined_keys = " ".join(keys)
    aligned: list[Word | None] = [None] * len(joined_keys)
    for opcode in Levenshtein.opcodes(joined_keys, " ".join(source_keys)):
        if opcode.tag in ("equal", "replace"):
            aligned[opcode.src_start : opcode.src_end] = characters[opcode.dest_start : opcode.dest_end]
    matches: list[Word | None] = []
    for start, end in pairwise(accumulate((len(key) + 1 for key in keys), initial=0)):
        parts = [character for character in aligned[start : end - 1] if character]
        if parts:
            matches.append(Word("", parts[0].start, parts[-1].end, min(part.confidence for part in parts)))
        else:
            matches.append(None)
    return matches


def _find_gap(previous_word: Word | None, next_word: Word | None, texts: Sequence[str], span: Span) -> Span:
    """Return the span for the untimed `texts`. If the gap is too short, it extends into the neighbors."""
    expected_samples = SAMPLES_PER_CHARACTER * sum(map(len, texts))
    start = previous_word.end if previous_word else span.start
    end = max(start, next_word.start) if next_word else span.end
    # At a segment's edge, the rest of the gap is silence.
    if previous_word and not next_word:
        end = min(end, start + expected_samples)
    elif next_word and not previous_word:
        start = max(start, end - expected_samples)
    if end - start >= MIN_WORD_SAMPLES * len(texts):
        return Span(start, end)
    # Whisper's words are contiguous, so the neighbors include the audio of an omitted word.
    if previous_word:
        start -= min(expected_samples // 2, (previous_word.end - previous_word.start) // 3)
    if next_word:
        end += min(expected_samples // 2, (next_word.end - next_word.start) // 3)
    return Span(start, min(end, span.end))


def _spread_words(texts: Sequence[str], span: Span) -> list[Word]:
    offsets = list(accumulate(map(len, texts), initial=0))
    bounds = [span.start + span.sample_count * offset // offsets[-1] for offset in offsets]
    return [
        Word(text, start, end, UNKNOWN_CONFIDENCE)
        for text, (start, end) in zip(texts, pairwise(bounds), strict=True)
    ]

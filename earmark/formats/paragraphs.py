"""Grouping of segments into paragraphs, for documents and for the recording page."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from earmark.audio.samples import SAMPLE_RATE, Span
from earmark.languages.sentences import has_sentence_end

SENTENCE_PAUSE_SAMPLES = 2 * SAMPLE_RATE  # ends a paragraph after a complete sentence
MAX_PAUSE_SAMPLES = 5 * SAMPLE_RATE  # ends a paragraph anywhere
TARGET_PARAGRAPH_CHARACTERS = 500  # a longer paragraph ends after the next complete sentence
MAX_PARAGRAPH_CHARACTERS = 1000  # for text without punctuation
MAX_PARAGRAPH_SAMPLES = 120 * SAMPLE_RATE  # for segments without text


class ParagraphItem(NamedTuple):
    """The properties of a segment that determine paragraph boundaries."""

    span: Span
    text: str
    speaker: str | None


def group_paragraphs(items: Sequence[ParagraphItem]) -> list[range]:
    """Partition the indices of `items`, which are in order of start, into paragraphs of one speaker each."""
    if not items:
        return []
    start_indices = [0]
    character_count = 0
    for index, (previous, item) in enumerate(pairwise(items), start=1):
        character_count += len(previous.text)
        is_too_long = item.span.start - items[start_indices[-1]].span.start > MAX_PARAGRAPH_SAMPLES
        if is_too_long or _should_start_paragraph(previous, item, character_count):
            start_indices.append(index)
            character_count = 0
    return [range(start, end) for start, end in pairwise([*start_indices, len(items)])]


def _should_start_paragraph(previous: ParagraphItem, item: ParagraphItem, character_count: int) -> bool:
    if item.speaker != previous.speaker:
        return True
    pause_samples = item.span.start - previous.span.end
    if has_sentence_end(previous.text):
        return pause_samples >= SENTENCE_PAUSE_SAMPLES or character_count >= TARGET_PARAGRAPH_CHARACTERS
    return pause_samples >= MAX_PAUSE_SAMPLES or character_count >= MAX_PARAGRAPH_CHARACTERS

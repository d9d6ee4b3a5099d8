"""Conversion of a stored recording's segments to a Transcript."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rapidfuzz.distance import Levenshtein
from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from annotate.corpus.drafts import (
    convert_to_hypothesis,
    list_review_drafts,
    list_unqueued_drafts,
    shift_words,
)
from annotate.corpus.segments import get_recording, get_span
from earmark.alignment.word_times import transfer_word_times
from earmark.audio.samples import Span
from earmark.formats.alignment_issues import AlignmentIssue
from earmark.transcript import Hypothesis, Transcript, Word
from earmark.transcript import Segment as TranscriptSegment
from storage.tables import DECIDED_STATUSES, REVIEWED_STATUSES, Draft, Segment, SegmentStatus


@dataclass(frozen=True)
class CurrentSegment:
    """A segment's current text and state. Positions are samples from the start of the recording."""

    id: int
    start: int
    end: int
    status: SegmentStatus
    version: str | None
    language: str
    speaker: str | None
    has_overlap: bool
    alignment_issue: AlignmentIssue | None  # None once a reviewer has decided
    text: str
    words: list[Word]  # one for each item of `text.split()`, or none if the status is NO_SPEECH


def load_current_segments(session: Session, recording_id: int) -> list[CurrentSegment]:
    """Return the current transcript of `recording_id`: its active segments, in order of their start."""
    get_recording(session, recording_id)
    query = (
        select(Segment)
        .where(Segment.recording_id == recording_id, Segment.status != SegmentStatus.SUPERSEDED)
        .order_by(Segment.start, Segment.id)
        .options(selectinload(Segment.drafts))
    )
    return [build_current_segment(segment) for segment in session.scalars(query)]


def build_current_segment(segment: Segment) -> CurrentSegment:
    """Time the words of the current text of `segment`. Only reviewed words have a confidence of 1."""
    text = get_current_text(segment)
    words = []
    if segment.status != SegmentStatus.NO_SPEECH:
        words = transfer_word_times(text, _select_source_words(segment, text), get_span(segment))
    if segment.status in REVIEWED_STATUSES:
        words = [Word(word.text, word.start, word.end, 1.0) for word in words]
    return CurrentSegment(
        id=segment.id,
        start=segment.start,
        end=segment.end,
        status=segment.status,
        version=segment.version,
        language=segment.language,
        speaker=segment.speaker,
        has_overlap=segment.has_overlap or segment.status == SegmentStatus.OVERLAP,
        alignment_issue=get_open_alignment_issue(segment),
        text=text,
        words=words,
    )


def get_current_text(segment: Segment) -> str:
    """Return the text of `segment`, which is its preferred draft's until it enters review."""
    if segment.status == SegmentStatus.NOT_QUEUED and segment.version is None and segment.drafts:
        return _list_drafts(segment)[0].text
    return segment.text


def get_open_alignment_issue(segment: Segment) -> AlignmentIssue | None:
    """Return why forced alignment sent `segment` to review, unless a reviewer has since decided on it."""
    return None if segment.status in DECIDED_STATUSES else segment.alignment_issue


def convert_to_transcript(segments: Sequence[CurrentSegment]) -> Transcript:
    """Convert `segments` to a Transcript, whose word times are relative to each segment."""
    return Transcript(
        [
            TranscriptSegment(
                Span(segment.start, segment.end),
                Hypothesis(tuple(shift_words(segment.words, -segment.start))),
                segment.speaker,
                segment.has_overlap,
            )
            for segment in segments
        ]
    )


def build_draft_transcript(
    segments: Sequence[Segment], drafts: Sequence[Draft | None], speakers: Mapping[int, str] | None = None
) -> Transcript:
    """Build a transcript from one draft per segment, omitting the segments whose draft is None.

    `speakers` gives the speaker labels by recording ID.
    """
    speakers = speakers or {}
    return Transcript(
        [
            TranscriptSegment(
                get_span(segment),
                convert_to_hypothesis(draft, segment.start),
                get_display_speaker(segment, speakers),
                segment.has_overlap,
            )
            for segment, draft in zip(segments, drafts, strict=True)
            if draft is not None
        ]
    )


def build_corrected_transcript(
    segments: Sequence[Segment], speakers: Mapping[int, str] | None = None
) -> Transcript:
    """Build a transcript from the current text of `segments`, with `speakers` by recording ID."""
    speakers = speakers or {}
    return convert_to_transcript(
        [
            replace(build_current_segment(segment), speaker=get_display_speaker(segment, speakers))
            for segment in segments
        ]
    )


def get_display_speaker(segment: Segment, channel_labels: Mapping[int, str]) -> str | None:
    """Return the label in `channel_labels` for the recording of `segment`, or else its own speaker."""
    return channel_labels.get(segment.recording_id, segment.speaker)


def _list_drafts(segment: Segment) -> list[Draft]:
    """Return all drafts of `segment`, the preferred one first."""
    is_queued = segment.status != SegmentStatus.NOT_QUEUED
    preferred_drafts = list_review_drafts(segment) if is_queued else list_unqueued_drafts(segment)
    return list(dict.fromkeys([*preferred_drafts, *segment.drafts]))


def _select_source_words(segment: Segment, text: str) -> list[Word]:
    """Return the words of the timed draft that is most similar to `text`. The preferred one wins a tie."""
    drafts = [draft for draft in _list_drafts(segment) if draft.words]
    if not drafts:
        return []
    return min(
        drafts,
        key=lambda draft: (Levenshtein.distance(draft.text.casefold(), text.casefold()), draft.text != text),
    ).words

"""The conditions under which segment boundaries may change, and the codes of their violations."""

from collections.abc import Sequence
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from annotate.corpus.segments import get_span
from earmark.audio.samples import Span, to_samples
from earmark.audio.segmentation import MAX_SEGMENT_SAMPLES
from storage.tables import Segment, SegmentStatus

MIN_SEGMENT_SAMPLES = to_samples(0.2)


class BoundaryRejection(StrEnum):
    """Why a split, merge or resize, or its undo, was rejected."""

    SEGMENT_CHANGED = "segment_changed"
    SEGMENT_LEASED = "segment_leased"
    NO_NEIGHBOR = "no_neighbor"
    NEIGHBOR_NOT_QUEUED = "neighbor_not_queued"
    NEIGHBOR_AWAITING_DRAFT = "neighbor_awaiting_draft"
    NEIGHBOR_LEASED = "neighbor_leased"
    DIFFERENT_SPLIT = "different_split"
    DIFFERENT_SPEAKER = "different_speaker"
    DIFFERENT_LANGUAGE = "different_language"
    OUTSIDE_RECORDING = "outside_recording"
    TOO_SHORT = "too_short"
    TOO_LONG = "too_long"
    OVERLAPS_SEGMENT = "overlaps_segment"
    OVERLAPS_OTHER_SPLIT = "overlaps_other_split"


class BoundaryError(Exception):
    """A rejected boundary edit. Raising it rolls back the transaction."""

    def __init__(self, rejection: BoundaryRejection) -> None:
        super().__init__(f"The boundary edit was rejected: {rejection}.")
        self.rejection = rejection


def validate_merge(segment: Segment, neighbor: Segment) -> None:
    """Raise BoundaryError unless `segment` and `neighbor` have the properties that one segment can have."""
    if neighbor.status == SegmentStatus.NOT_QUEUED:
        raise BoundaryError(BoundaryRejection.NEIGHBOR_NOT_QUEUED)
    if neighbor.split != segment.split:
        raise BoundaryError(BoundaryRejection.DIFFERENT_SPLIT)
    if neighbor.speaker != segment.speaker:
        raise BoundaryError(BoundaryRejection.DIFFERENT_SPEAKER)
    if neighbor.language != segment.language:
        raise BoundaryError(BoundaryRejection.DIFFERENT_LANGUAGE)
    if neighbor.status == SegmentStatus.AWAITING_DRAFT:
        raise BoundaryError(BoundaryRejection.NEIGHBOR_AWAITING_DRAFT)


def validate_span(session: Session, source_segments: Sequence[Segment], span: Span) -> None:
    """Raise BoundaryError unless a segment that covers `span` may replace `source_segments`."""
    if span.start < 0 or span.end > source_segments[0].recording.sample_count:
        raise BoundaryError(BoundaryRejection.OUTSIDE_RECORDING)
    if span.sample_count < MIN_SEGMENT_SAMPLES:
        raise BoundaryError(BoundaryRejection.TOO_SHORT)
    # An imported segment may already exceed the maximum, and must remain editable.
    source_sample_counts = [get_span(source).sample_count for source in source_segments]
    if span.sample_count > max(MAX_SEGMENT_SAMPLES, *source_sample_counts):
        raise BoundaryError(BoundaryRejection.TOO_LONG)
    validate_added_audio(session, source_segments, span)


def validate_added_audio(session: Session, source_segments: Sequence[Segment], span: Span) -> None:
    """Raise BoundaryError if `span` adds audio of another segment or split to that of `source_segments`."""
    first_source = source_segments[0]
    covered_spans = _join_adjacent_spans(source_segments)
    query = select(Segment).where(
        Segment.recording_id == first_source.recording_id, Segment.start < span.end, Segment.end > span.start
    )
    for other_segment in session.scalars(query):
        overlap = Span(max(span.start, other_segment.start), min(span.end, other_segment.end))
        if any(covered.start <= overlap.start and overlap.end <= covered.end for covered in covered_spans):
            continue
        if other_segment.status != SegmentStatus.SUPERSEDED:
            raise BoundaryError(BoundaryRejection.OVERLAPS_SEGMENT)
        if other_segment.split not in (None, first_source.split):
            raise BoundaryError(BoundaryRejection.OVERLAPS_OTHER_SPLIT)


def _join_adjacent_spans(segments: Sequence[Segment]) -> list[Span]:
    """Return the contiguous spans that `segments`, sorted by start, cover."""
    spans: list[Span] = []
    for segment in segments:
        if spans and segment.start <= spans[-1].end:
            spans[-1] = Span(spans[-1].start, max(spans[-1].end, segment.end))
        else:
            spans.append(get_span(segment))
    return spans

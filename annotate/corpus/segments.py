"""Segment queries, creation and revisions, shared by ingestion, review and jobs."""

import hashlib
import time
import uuid
from enum import StrEnum

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from annotate.corpus.reviewers import normalize_reviewer_name
from annotate.corpus.status import PENDING_STATUSES, set_segment_status
from earmark.audio.samples import Span
from earmark.errors import EarmarkError
from earmark.formats.manifest import Split
from earmark.languages.registry import UNDETERMINED_LANGUAGE, get_language
from storage.tables import (
    FIRST_PASS_ACTIONS,
    SECOND_PASS_ACTIONS,
    Lease,
    Recording,
    Revision,
    RevisionAction,
    Segment,
    SegmentStatus,
)

IMPORTED_MODEL = "imported"  # Draft.model of text that was imported as a draft
IMPORTED_REVIEWER = "imported"  # Revision.reviewer of text that was imported as a correction
RECORDING_BATCH_SIZE = 200  # recordings per transaction, which bounds how long reviewers' saves wait


class Direction(StrEnum):
    """A side of a segment on its recording's timeline."""

    PREVIOUS = "previous"
    NEXT = "next"


def create_segment(
    recording: Recording,
    span: Span,
    *,
    key: str | None = None,
    language: str | None = None,
    speaker: str | None = None,
    split: Split | None = None,
    status: SegmentStatus = SegmentStatus.NOT_QUEUED,
) -> Segment:
    """Create a segment that covers `span`. The language and speaker default to the recording's."""
    span_hash = hashlib.sha256(f"{recording.content_hash} {span.start} {span.end}".encode()).hexdigest()
    return Segment(
        recording=recording,
        start=span.start,
        end=span.end,
        key=key or f"em{span_hash[:22]}",
        language=language or recording.language,
        speaker=speaker or recording.speaker,
        split=split,
        status=status,
        text="",
        drafts=[],
    )


def get_span(segment: Segment) -> Span:
    """Return the samples that `segment` covers in its recording."""
    return Span(segment.start, segment.end)


def get_segment(session: Session, segment_id: int) -> Segment:
    """Return the segment `segment_id`, or raise EarmarkError if its recording was deleted."""
    segment = session.get(Segment, segment_id)
    if segment is None:
        raise EarmarkError("This segment's recording has been deleted.")
    return segment


def get_recording(session: Session, recording_id: int) -> Recording:
    """Return the recording `recording_id`, or raise EarmarkError if it was deleted."""
    recording = session.get(Recording, recording_id)
    if recording is None:
        raise EarmarkError("This recording has been deleted.")
    return recording


def list_active_segments(session: Session, recording_id: int) -> list[Segment]:
    """Return the segments of `recording_id` that are not superseded, in time order."""
    query = select(Segment).where(
        Segment.recording_id == recording_id, Segment.status != SegmentStatus.SUPERSEDED
    )
    return list(session.scalars(query.order_by(Segment.start)))


def find_neighbor(session: Session, segment: Segment, direction: Direction) -> Segment | None:
    """Return the nearest active segment in `direction` from `segment`, if there is one."""
    query = select(Segment).where(
        Segment.recording_id == segment.recording_id, Segment.status != SegmentStatus.SUPERSEDED
    )
    if direction == Direction.NEXT:
        query = query.where(Segment.start > segment.start).order_by(Segment.start)
    else:
        query = query.where(Segment.start < segment.start).order_by(Segment.start.desc())
    return session.scalar(query.limit(1))


def find_revision(session: Session, idempotency_key: str | None) -> Revision | None:
    """Return the revision with `idempotency_key`. A segment's version is the key of its newest revision."""
    if not idempotency_key:
        return None
    return session.scalar(select(Revision).where(Revision.idempotency_key == idempotency_key))


def build_unedited_filter() -> ColumnElement[bool]:
    """Build a filter for pending segments that no reviewer has saved or leased.

    Find-and-replace revisions do not count as edits: nobody has listened to the segment.
    """
    leased_segment_ids = select(Lease.segment_id).where(Lease.expires_at > time.time())
    manual_revisions = select(Revision).where(
        Revision.segment_id == Segment.id,
        Revision.action.not_in((RevisionAction.REPLACE, RevisionAction.UNDO_REPLACE)),
    )
    is_pending = Segment.status.in_(PENDING_STATUSES)
    return is_pending & ~manual_revisions.exists() & Segment.id.not_in(leased_segment_ids)


def set_segment_text(segment: Segment, text: str) -> None:
    """Store `text` as typed, and update the segment's search text."""
    segment.text = text
    segment.search_text = get_language(segment.language).normalize_for_search(text)


def set_recording_language(
    session: Session, recording: Recording, language: str, *, keep_decided: bool = False
) -> None:
    """Set the `language` code of `recording` and of its segments, except those with another of their own.

    With `keep_decided`, a segment that has a decision also keeps its language, unless that is undetermined.
    """
    if language == recording.language:
        return
    for segment in list_active_segments(session, recording.id):
        is_preserved = segment.language != recording.language or (
            keep_decided and segment.decision_key is not None
        )
        if segment.language == UNDETERMINED_LANGUAGE or not is_preserved:
            segment.language = language
            set_segment_text(segment, segment.text)  # the search text depends on the language
    recording.language = language


def prefer_draft_model(recording: Recording, model: str) -> None:
    """Make `model` the preferred source of drafts for `recording`."""
    recording.model_names = list(dict.fromkeys([model, *recording.model_names]))


def append_revision(
    session: Session,
    segment: Segment,
    text: str,
    status: SegmentStatus,
    *,
    action: RevisionAction,
    reviewer: str,
    idempotency_key: str | None = None,
    batch_id: str | None = None,
) -> Revision:
    """Append a revision, and make its key, `text` and `status` the segment's current ones.

    A NOT_QUEUED segment keeps its status, because it must not enter review before it has a split.
    """
    revision = Revision(
        segment_id=segment.id,
        idempotency_key=idempotency_key or uuid.uuid4().hex,
        action=action,
        reviewer=reviewer,
        text=text,
        status=status,
        text_before=segment.text,
        status_before=segment.status,
        corrected_by_before=segment.corrected_by,
        decision_key_before=segment.decision_key,
        batch_id=batch_id,
    )
    session.add(revision)
    segment.version = revision.idempotency_key
    if segment.status != SegmentStatus.NOT_QUEUED:
        set_segment_status(segment, status, action)
    if action in FIRST_PASS_ACTIONS:
        segment.corrected_by = normalize_reviewer_name(reviewer)
    if action in FIRST_PASS_ACTIONS + SECOND_PASS_ACTIONS:
        segment.decision_key = revision.idempotency_key
    set_segment_text(segment, text)
    return revision

"""Read-only views of segments and revisions, as sent to the editor."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from annotate.corpus.drafts import list_review_drafts
from annotate.corpus.segments import Direction, find_neighbor, find_revision, get_segment
from annotate.corpus.transcripts import get_open_alignment_issue
from annotate.workspace import Workspace
from earmark.audio.samples import Span, to_samples
from earmark.formats.alignment_issues import AlignmentIssue
from earmark.transcript import Word
from storage.tables import Revision, RevisionAction, Segment, SegmentStatus

CONTEXT_SAMPLES = to_samples(2)  # audio shown on each side of a segment


@dataclass(frozen=True)
class DraftView:
    """One model's draft. Word positions are samples from the start of the recording."""

    model: str
    text: str
    words: list[Word]
    has_repetition: bool


@dataclass(frozen=True)
class RevisionView:
    """A revision. `is_inherited` is set if it belongs to a segment that the viewed one supersedes."""

    action: RevisionAction
    reviewer: str
    text: str
    status: SegmentStatus
    note: str
    created_at: float
    is_inherited: bool
    is_undone: bool


@dataclass(frozen=True)
class NeighborView:
    """The segment before or after the one being edited."""

    id: int
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class SegmentView:
    """A segment as the editor shows it. `context_span` is the segment plus its surrounding audio."""

    id: int
    start: int
    end: int
    text: str
    key: str
    version: str | None
    status: SegmentStatus
    language: str
    speaker: str | None
    recording_id: int
    recording_name: str
    context_span: Span
    drafts: list[DraftView]
    decision: RevisionView | None  # the revision that set the status; it holds the note of a send-back
    author: str | None  # the normalized name of the reviewer who made the correction or set the flag
    alignment_issue: AlignmentIssue | None
    previous_segment: NeighborView | None
    next_segment: NeighborView | None


def build_segment_view(session: Session, segment: Segment) -> SegmentView:
    """Build the view of `segment`, with its drafts, current decision and neighbors."""
    decision = find_revision(session, segment.decision_key)
    context_span = Span(
        max(0, segment.start - CONTEXT_SAMPLES),
        min(segment.recording.sample_count, segment.end + CONTEXT_SAMPLES),
    )
    return SegmentView(
        id=segment.id,
        start=segment.start,
        end=segment.end,
        text=segment.text,
        key=segment.key,
        version=segment.version,
        status=segment.status,
        language=segment.language,
        speaker=segment.speaker,
        recording_id=segment.recording_id,
        recording_name=segment.recording.display_name,
        context_span=context_span,
        drafts=[
            DraftView(draft.model, draft.text, draft.words, draft.has_repetition)
            for draft in list_review_drafts(segment)
        ],
        decision=_build_revision_view(decision, segment.id) if decision else None,
        author=segment.corrected_by,
        alignment_issue=get_open_alignment_issue(segment),
        previous_segment=_build_neighbor_view(session, segment, Direction.PREVIOUS),
        next_segment=_build_neighbor_view(session, segment, Direction.NEXT),
    )


def list_revisions(workspace: Workspace, segment_id: int) -> list[RevisionView]:
    """Return the revisions of `segment_id` and of the segments that it supersedes, newest first."""
    with workspace.database.read() as session:
        segment_ids = [segment_id, *get_segment(session, segment_id).ancestor_ids]
        query = select(Revision).where(
            Revision.segment_id.in_(segment_ids),
            # A boundary edit adds a revision to every segment involved. The new segment's stands for all.
            (Revision.status != SegmentStatus.SUPERSEDED) | Revision.is_undone,
        )
        query = query.order_by(Revision.id.desc())
        return [_build_revision_view(revision, segment_id) for revision in session.scalars(query)]


def _build_revision_view(revision: Revision, viewed_segment_id: int) -> RevisionView:
    return RevisionView(
        action=revision.action,
        reviewer=revision.reviewer,
        text=revision.text,
        status=revision.status,
        note=revision.note,
        created_at=revision.created_at,
        is_inherited=revision.segment_id != viewed_segment_id,
        is_undone=revision.is_undone,
    )


def _build_neighbor_view(session: Session, segment: Segment, direction: Direction) -> NeighborView | None:
    neighbor = find_neighbor(session, segment, direction)
    if neighbor is None:
        return None
    return NeighborView(neighbor.id, neighbor.start, neighbor.end, neighbor.text)

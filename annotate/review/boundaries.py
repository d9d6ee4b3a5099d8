"""Splitting, merging and resizing. New segments supersede the source segments, which keep their history."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from annotate.corpus.drafts import apply_preferred_draft, get_newest_drafts
from annotate.corpus.segments import (
    Direction,
    append_revision,
    create_segment,
    find_neighbor,
    get_segment,
    get_span,
)
from annotate.corpus.status import NON_EDITABLE_STATUSES, is_sent_back, set_segment_status
from annotate.corpus.transcripts import get_open_alignment_issue
from annotate.review.boundary_validation import (
    BoundaryError,
    BoundaryRejection,
    validate_added_audio,
    validate_merge,
    validate_span,
)
from annotate.review.leases import acquire_lease
from annotate.review.undo import find_effective_revision, revert_revision
from annotate.review.views import SegmentView, build_segment_view
from annotate.workspace import Workspace
from earmark.audio.samples import Span
from storage.tables import Draft, Revision, RevisionAction, Segment, SegmentStatus

_BOUNDARY_ACTIONS = (RevisionAction.SPLIT, RevisionAction.MERGE, RevisionAction.RESIZE)


@dataclass(frozen=True)
class SegmentEdit:
    """A segment as a client has it open. `text` may be unsaved."""

    segment_id: int
    base_version: str | None
    text: str
    client_id: str


@dataclass(frozen=True)
class BoundaryEditResult:
    """The outcome of a boundary edit or its undo. If `rejection` is set, nothing has changed."""

    segments: list[SegmentView]  # in time order
    replaced_segment_ids: list[int]
    edit_id: str | None = None  # identifies the edit to undo_boundary_edit
    rejection: BoundaryRejection | None = None


class _SegmentContent(NamedTuple):
    span: Span
    text: str


def split_segment(
    workspace: Workspace, reviewer: str, edit: SegmentEdit, split_sample: int, second_text: str
) -> BoundaryEditResult:
    """Split a segment at `split_sample` into parts whose texts are `edit.text` and `second_text`."""

    def apply_split(session: Session) -> BoundaryEditResult:
        segment = _lease_for_edit(session, edit)
        contents = [
            _SegmentContent(Span(segment.start, split_sample), edit.text),
            _SegmentContent(Span(split_sample, segment.end), second_text),
        ]
        return _supersede_segments(session, reviewer, edit, RevisionAction.SPLIT, [segment], contents)

    return _run_transaction(workspace, apply_split)


def merge_segments(
    workspace: Workspace,
    reviewer: str,
    edit: SegmentEdit,
    direction: Direction,
    neighbor_text: str | None = None,
) -> BoundaryEditResult:
    """Merge a segment with its neighbor in `direction`. `neighbor_text` is the neighbor's unsaved text."""

    def apply_merge(session: Session) -> BoundaryEditResult:
        segment = _lease_for_edit(session, edit)
        neighbor = _lease_neighbor_for_merge(session, segment, direction, edit.client_id)
        source_segments = [segment, neighbor]
        texts = [edit.text, neighbor.text if neighbor_text is None else neighbor_text]
        if direction == Direction.PREVIOUS:
            source_segments.reverse()
            texts.reverse()
        content = _SegmentContent(
            Span(source_segments[0].start, max(segment.end, neighbor.end)),
            " ".join(text.strip() for text in texts if text.strip()),
        )
        return _supersede_segments(session, reviewer, edit, RevisionAction.MERGE, source_segments, [content])

    return _run_transaction(workspace, apply_merge)


def resize_segment(workspace: Workspace, reviewer: str, edit: SegmentEdit, span: Span) -> BoundaryEditResult:
    """Move a segment's boundaries to `span`."""

    def apply_resize(session: Session) -> BoundaryEditResult:
        segment = _lease_for_edit(session, edit)
        content = _SegmentContent(span, edit.text)
        return _supersede_segments(session, reviewer, edit, RevisionAction.RESIZE, [segment], [content])

    return _run_transaction(workspace, apply_resize)


def undo_boundary_edit(
    workspace: Workspace, reviewer: str, edit_id: str, client_id: str
) -> BoundaryEditResult:
    """Restore the source segments of the edit `edit_id`, unless its new segments have changed since."""
    query = (
        select(Revision, Segment)
        .join(Segment)
        .where(Revision.batch_id == edit_id, Revision.action.in_(_BOUNDARY_ACTIONS))
        .order_by(Segment.start)
    )

    def apply_undo(session: Session) -> BoundaryEditResult:
        sources: dict[Segment, Revision] = {}
        results: dict[Segment, Revision] = {}
        for revision, segment in session.execute(query).all():
            revisions = sources if revision.status == SegmentStatus.SUPERSEDED else results
            revisions[segment] = revision
        _lease_for_undo(session, results, client_id)
        for source in sources:
            validate_added_audio(session, list(results), get_span(source))
        for segment, revision in results.items():
            revert_revision(session, segment, revision, reviewer=reviewer)
            set_segment_status(segment, SegmentStatus.SUPERSEDED, RevisionAction.UNDO)
        first_result = next(iter(results))
        for segment, revision in sources.items():
            # A change of the recording's language or speaker does not reach superseded segments.
            segment.language = first_result.language
            segment.speaker = first_result.speaker
            revert_revision(session, segment, revision, reviewer=reviewer)
            acquire_lease(session, segment.id, client_id)
        return _build_result(session, list(sources), list(results))

    return _run_transaction(workspace, apply_undo)


def _run_transaction(
    workspace: Workspace, apply_edit: Callable[[Session], BoundaryEditResult]
) -> BoundaryEditResult:
    try:
        with workspace.database.write() as session:
            return apply_edit(session)
    except BoundaryError as error:
        return BoundaryEditResult([], [], rejection=error.rejection)


def _build_result(
    session: Session,
    segments: Sequence[Segment],
    replaced_segments: Sequence[Segment],
    edit_id: str | None = None,
) -> BoundaryEditResult:
    views = [build_segment_view(session, segment) for segment in segments]
    return BoundaryEditResult(views, [segment.id for segment in replaced_segments], edit_id)


def _lease_for_edit(session: Session, edit: SegmentEdit) -> Segment:
    segment = get_segment(session, edit.segment_id)
    if segment.version != edit.base_version or segment.status in NON_EDITABLE_STATUSES:
        raise BoundaryError(BoundaryRejection.SEGMENT_CHANGED)
    if not acquire_lease(session, segment.id, edit.client_id):
        raise BoundaryError(BoundaryRejection.SEGMENT_LEASED)
    return segment


def _lease_for_undo(session: Session, results: dict[Segment, Revision], client_id: str) -> None:
    """Lease the segments that an edit created. `results` gives each one's revision for that edit."""
    if not results:
        raise BoundaryError(BoundaryRejection.SEGMENT_CHANGED)  # its recording has been deleted
    for segment, revision in results.items():
        is_superseded = segment.status == SegmentStatus.SUPERSEDED
        if is_superseded or find_effective_revision(session, segment) is not revision:
            raise BoundaryError(BoundaryRejection.SEGMENT_CHANGED)
        if not acquire_lease(session, segment.id, client_id):
            raise BoundaryError(BoundaryRejection.SEGMENT_LEASED)


def _lease_neighbor_for_merge(
    session: Session, segment: Segment, direction: Direction, client_id: str
) -> Segment:
    neighbor = find_neighbor(session, segment, direction)
    if neighbor is None:
        raise BoundaryError(BoundaryRejection.NO_NEIGHBOR)
    validate_merge(segment, neighbor)
    if not acquire_lease(session, neighbor.id, client_id):
        raise BoundaryError(BoundaryRejection.NEIGHBOR_LEASED)
    return neighbor


def _supersede_segments(
    session: Session,
    reviewer: str,
    edit: SegmentEdit,
    action: RevisionAction,
    source_segments: Sequence[Segment],
    contents: Sequence[_SegmentContent],
) -> BoundaryEditResult:
    """Replace `source_segments` with one new segment for each of `contents`, leased to the editing client."""
    for content in contents:
        validate_span(session, source_segments, content.span)
    edit_id = uuid.uuid4().hex

    def record_edit(segment: Segment, text: str, status: SegmentStatus) -> None:
        append_revision(session, segment, text, status, action=action, reviewer=reviewer, batch_id=edit_id)

    new_segments = []
    for content in contents:
        segment = _derive_segment(source_segments, content.span)
        session.add(segment)
        session.flush()  # assigns segment.id
        record_edit(segment, content.text, segment.status)
        apply_preferred_draft(segment)
        acquire_lease(session, segment.id, edit.client_id)
        new_segments.append(segment)
    for segment in source_segments:
        record_edit(segment, segment.text, SegmentStatus.SUPERSEDED)
    return _build_result(session, new_segments, source_segments, edit_id)


def _derive_segment(source_segments: Sequence[Segment], span: Span) -> Segment:
    """Create a segment for `span`. It is UNREVIEWED, because nobody has listened to these boundaries."""
    first_source = source_segments[0]
    drafts = _slice_drafts(source_segments, span)
    ancestor_ids: set[int] = set()
    for source in source_segments:
        ancestor_ids.update([source.id, *source.ancestor_ids])
    segment = create_segment(
        first_source.recording,
        span,
        language=first_source.language,
        split=first_source.split,
        status=SegmentStatus.UNREVIEWED,
    )
    segment.speaker = first_source.speaker  # even None, which create_segment would replace with a default
    segment.is_speaker_detected = first_source.is_speaker_detected
    segment.has_overlap = any(source.has_overlap for source in source_segments)
    segment.priority = first_source.priority
    segment.ancestor_ids = sorted(ancestor_ids)
    segment.drafts = drafts
    segment.alignment_issue = next(filter(None, map(get_open_alignment_issue, source_segments)), None)
    if sent_back_source := next(filter(is_sent_back, source_segments), None):
        segment.decision_key = sent_back_source.decision_key
        segment.corrected_by = sent_back_source.corrected_by
    return segment


def _slice_drafts(source_segments: Sequence[Segment], span: Span) -> list[Draft]:
    """Create drafts from the words centered in `span`, for each model that drafted all source segments."""
    source_drafts_by_model = defaultdict(list)
    for source in source_segments:
        for model, draft in get_newest_drafts(source).items():
            source_drafts_by_model[model].append(draft)
    drafts = []
    for model, source_drafts in source_drafts_by_model.items():
        words = [
            word
            for draft in source_drafts
            for word in draft.words
            if span.start <= (word.start + word.end) / 2 < span.end
        ]
        if words and len(source_drafts) == len(source_segments):
            drafts.append(
                Draft(
                    model=model,
                    language=source_drafts[0].language,
                    model_languages=source_drafts[0].model_languages,
                    text=" ".join(word.text for word in words),
                    words=words,
                )
            )
    return drafts

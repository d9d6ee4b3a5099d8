"""Reverting revisions, which undo of a decision, a replacement and a boundary edit all share."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from annotate.corpus.segments import append_revision
from storage.tables import Revision, RevisionAction, Segment, SegmentStatus

UNDO_ACTIONS = (RevisionAction.UNDO, RevisionAction.UNDO_REPLACE)


def find_effective_revision(session: Session, segment: Segment) -> Revision | None:
    """Return the newest revision of `segment` that is neither an undo nor undone."""
    query = select(Revision).where(
        Revision.segment_id == segment.id, Revision.action.not_in(UNDO_ACTIONS), ~Revision.is_undone
    )
    return session.scalar(query.order_by(Revision.id.desc()).limit(1))


def revert_revision(
    session: Session,
    segment: Segment,
    target: Revision,
    *,
    reviewer: str,
    action: RevisionAction = RevisionAction.UNDO,
    idempotency_key: str | None = None,
) -> None:
    """Restore the text, status, author and decision that `segment` had before its revision `target`.

    `target` and all later revisions are marked as undone.
    """
    session.execute(
        update(Revision)
        .where(
            Revision.segment_id == segment.id, Revision.id >= target.id, Revision.action.not_in(UNDO_ACTIONS)
        )
        .values(is_undone=True)
    )
    status = segment.status if action == RevisionAction.UNDO_REPLACE else target.status_before
    if status == SegmentStatus.NOT_QUEUED:  # an import that preceded enqueueing; no segment leaves the queue
        status = SegmentStatus.UNREVIEWED if target.decision_key_before is None else SegmentStatus.CORRECTED
    append_revision(
        session,
        segment,
        target.text_before,
        status,
        action=action,
        reviewer=reviewer,
        idempotency_key=idempotency_key,
    )
    segment.corrected_by = target.corrected_by_before
    segment.decision_key = target.decision_key_before

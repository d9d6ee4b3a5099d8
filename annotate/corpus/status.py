"""The segment status state machine. Every status change goes through this module."""

from collections.abc import Collection, Mapping, Sequence
from itertools import batched, product

from sqlalchemy import ColumnElement, update
from sqlalchemy.orm import Session

from storage.tables import DECIDED_STATUSES, REVIEWED_STATUSES, RevisionAction, Segment, SegmentStatus

PENDING_STATUSES = (SegmentStatus.AWAITING_DRAFT, SegmentStatus.UNREVIEWED)
NON_EDITABLE_STATUSES = (SegmentStatus.NOT_QUEUED, SegmentStatus.SUPERSEDED)

_MAX_IDS_PER_STATEMENT = 200
_EDITABLE_STATUSES = (*PENDING_STATUSES, *DECIDED_STATUSES)

type Transitions = frozenset[tuple[SegmentStatus, SegmentStatus]]  # (source, target)


def _create_transitions(sources: Collection[SegmentStatus], *targets: SegmentStatus) -> Transitions:
    return frozenset(product(sources, targets))


def _create_self_transitions(statuses: Collection[SegmentStatus]) -> Transitions:
    return frozenset((status, status) for status in statuses)


_SUPERSEDING_TRANSITIONS = _create_transitions(_EDITABLE_STATUSES, SegmentStatus.SUPERSEDED)
# The source segments are superseded, and the new ones are created UNREVIEWED.
_BOUNDARY_TRANSITIONS = _SUPERSEDING_TRANSITIONS | _create_self_transitions([SegmentStatus.UNREVIEWED])

# The transitions that each action allows. None stands for enqueueing, drafting and the boundaries of an
# import, which add no revision. Saving or approving an empty text gives NO_SPEECH.
STATUS_TRANSITIONS: Mapping[RevisionAction | None, Transitions] = {
    None: (
        _create_transitions(
            [SegmentStatus.NOT_QUEUED],
            SegmentStatus.AWAITING_DRAFT,
            SegmentStatus.CORRECTED,
            SegmentStatus.SUPERSEDED,
        )
        | _create_transitions(PENDING_STATUSES, *PENDING_STATUSES)
        | _SUPERSEDING_TRANSITIONS
        | _create_self_transitions(list(SegmentStatus))
    ),
    RevisionAction.IMPORT: _create_transitions(_EDITABLE_STATUSES, SegmentStatus.CORRECTED),
    RevisionAction.ACCEPT: _create_transitions(
        _EDITABLE_STATUSES, SegmentStatus.CORRECTED, SegmentStatus.NO_SPEECH
    ),
    RevisionAction.APPROVE: _create_transitions(
        REVIEWED_STATUSES, SegmentStatus.APPROVED, SegmentStatus.NO_SPEECH
    ),
    RevisionAction.SEND_BACK: _create_transitions(REVIEWED_STATUSES, SegmentStatus.UNREVIEWED),
    RevisionAction.CONFIRM: _create_self_transitions(REVIEWED_STATUSES),
    RevisionAction.NO_SPEECH: _create_transitions(_EDITABLE_STATUSES, SegmentStatus.NO_SPEECH),
    RevisionAction.OVERLAP: _create_transitions(_EDITABLE_STATUSES, SegmentStatus.OVERLAP),
    RevisionAction.OTHER_LANGUAGE: _create_transitions(_EDITABLE_STATUSES, SegmentStatus.OTHER_LANGUAGE),
    RevisionAction.UNSURE: _create_transitions(_EDITABLE_STATUSES, SegmentStatus.UNSURE),
    RevisionAction.REPLACE: _create_self_transitions(_EDITABLE_STATUSES),
    RevisionAction.UNDO_REPLACE: _create_self_transitions(_EDITABLE_STATUSES),
    RevisionAction.SPLIT: _BOUNDARY_TRANSITIONS,
    RevisionAction.MERGE: _BOUNDARY_TRANSITIONS,
    RevisionAction.RESIZE: _BOUNDARY_TRANSITIONS,
    RevisionAction.UNDO: (
        _create_transitions((*_EDITABLE_STATUSES, SegmentStatus.SUPERSEDED), *_EDITABLE_STATUSES)
        | _create_transitions([SegmentStatus.UNREVIEWED], SegmentStatus.SUPERSEDED)
    ),
}


class InvalidTransitionError(ValueError):
    """A status change that STATUS_TRANSITIONS forbids. It indicates a bug, not bad input."""


def is_transition_allowed(
    source_status: SegmentStatus, target_status: SegmentStatus, action: RevisionAction | None
) -> bool:
    """Return whether `action` may change a segment from `source_status` to `target_status`."""
    return (source_status, target_status) in STATUS_TRANSITIONS[action]


def set_segment_status(segment: Segment, status: SegmentStatus, action: RevisionAction | None = None) -> None:
    """Change the status of `segment` by `action`, or raise InvalidTransitionError."""
    _validate_transition(segment.status, status, action)
    segment.status = status


def is_sent_back(segment: Segment) -> bool:
    """Return whether the second pass has returned `segment` to its author, who has not saved it since."""
    return segment.status == SegmentStatus.UNREVIEWED and segment.decision_key is not None


def build_sent_back_filter() -> ColumnElement[bool]:
    """Build the SQL equivalent of `is_sent_back`."""
    return (Segment.status == SegmentStatus.UNREVIEWED) & Segment.decision_key.is_not(None)


def update_segment_statuses(
    session: Session,
    source_status: SegmentStatus,
    target_status: SegmentStatus,
    *conditions: ColumnElement[bool],
) -> list[int]:
    """Move the segments in `source_status` that match `conditions` to `target_status`; return their IDs."""
    _validate_transition(source_status, target_status, None)
    statement = update(Segment).where(Segment.status == source_status, *conditions)
    return list(session.scalars(statement.values(status=target_status).returning(Segment.id)))


def skip_drafting(session: Session, segment_ids: Sequence[int]) -> None:
    """Make those of `segment_ids` that await a draft available for review without one."""
    for id_batch in batched(segment_ids, _MAX_IDS_PER_STATEMENT):
        update_segment_statuses(
            session, SegmentStatus.AWAITING_DRAFT, SegmentStatus.UNREVIEWED, Segment.id.in_(id_batch)
        )


def _validate_transition(
    source_status: SegmentStatus, target_status: SegmentStatus, action: RevisionAction | None
) -> None:
    if not is_transition_allowed(source_status, target_status, action):
        raise InvalidTransitionError(
            f"Segment status cannot change from {source_status} to {target_status} with action={action}."
        )

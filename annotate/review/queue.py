"""Selection of the next segments to review."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from annotate.corpus.reviewers import normalize_reviewer_name
from annotate.corpus.segments import IMPORTED_REVIEWER, get_segment
from annotate.corpus.status import NON_EDITABLE_STATUSES, build_sent_back_filter, is_sent_back
from annotate.review.leases import acquire_lease, release_leases
from annotate.review.views import SegmentView, build_segment_view
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from earmark.formats.manifest import Split
from storage.tables import DECIDED_STATUSES, Lease, Recording, Segment, SegmentStatus, SegmentTotals

MAX_SEGMENTS_PER_REQUEST = 20


class QueueOrder(StrEnum):
    """The order of train segments. Dev and test segments come in random order. Browsers store the values."""

    RECORDING = "recording"
    PRIORITY = "useful"  # uncertainty sampling


@dataclass(frozen=True)
class LeaseRequest:
    """A client's request for up to `count` more segments."""

    client_id: str
    language: str
    order: QueueOrder = QueueOrder.RECORDING
    second_pass: bool = False
    count: int = 1
    held_segment_ids: list[int] = field(default_factory=list)  # renewed; its other leases are released
    skipped_segment_ids: list[int] = field(default_factory=list)
    after_segment_id: int | None = None  # the cursor for recording order
    recording_id: int | None = None  # limits the queue to one recording, regardless of splits
    include_others_sent_back: bool = False  # also lease work that was sent back to other reviewers


@dataclass(frozen=True)
class SegmentVersion:
    """The current version of a segment."""

    segment_id: int
    version: str | None


@dataclass(frozen=True)
class RecordingProgress:
    """The segments that this pass has left in the recording that the queue is limited to."""

    name: str
    remaining_count: int
    awaiting_draft_count: int


@dataclass(frozen=True)
class LeaseResult:
    """Newly leased segments, the state of the held ones, and the language's counts for this pass."""

    segments: list[SegmentView]
    after_segment_id: int | None  # the cursor for the next request
    lost_segment_ids: list[int]  # held segments that were deleted, or leased by another client
    held_versions: list[SegmentVersion]
    remaining_count: int
    completed_count: int
    awaiting_draft_count: int
    leased_elsewhere_count: int
    sent_back_count: int  # sent back to this reviewer
    others_sent_back_count: int
    recording: RecordingProgress | None  # None if no recording was requested, or if it has been deleted


@dataclass(frozen=True)
class OpenedSegment:
    """A segment that was requested by ID."""

    segment: SegmentView
    is_leased_elsewhere: bool


def lease_segments(workspace: Workspace, reviewer: str, request: LeaseRequest) -> LeaseResult:
    """Renew the client's held leases, and lease the next segments for `reviewer`."""
    with workspace.database.write() as session:
        release_leases(session, request.client_id)
        version_query = select(Segment.id, Segment.version).where(Segment.id.in_(request.held_segment_ids))
        held_versions = [SegmentVersion(*row) for row in session.execute(version_query).all()]
        renewed_ids = set()
        for held_version in held_versions:
            if acquire_lease(session, held_version.segment_id, request.client_id):
                renewed_ids.add(held_version.segment_id)

        totals_query = select(SegmentTotals).where(SegmentTotals.language == request.language)
        language_totals = session.scalars(totals_query).all()
        recording = session.get(Recording, request.recording_id) if request.recording_id else None
        author = normalize_reviewer_name(reviewer)
        selector = _SegmentSelector(session, author, request, language_totals, recording)
        views = []
        for _ in range(min(request.count, MAX_SEGMENTS_PER_REQUEST)):
            segment = selector.lease_next_segment()
            if segment is None:
                break
            views.append(build_segment_view(session, segment))

        status_counts: Counter[SegmentStatus] = Counter()
        for totals in language_totals:
            status_counts[totals.status] += totals.segment_count
        completed_statuses = (SegmentStatus.APPROVED,) if request.second_pass else DECIDED_STATUSES
        sent_back_counts = _count_sent_back(session, request.language)
        return LeaseResult(
            segments=views,
            after_segment_id=selector.cursor.id if selector.cursor else None,
            lost_segment_ids=[
                segment_id for segment_id in request.held_segment_ids if segment_id not in renewed_ids
            ],
            held_versions=held_versions,
            remaining_count=status_counts[_get_queued_status(request)],
            completed_count=sum(status_counts[status] for status in completed_statuses),
            awaiting_draft_count=status_counts[SegmentStatus.AWAITING_DRAFT],
            leased_elsewhere_count=_count_leased_elsewhere(session, request),
            sent_back_count=sent_back_counts.pop(author, 0),
            others_sent_back_count=sum(sent_back_counts.values()),
            recording=_get_recording_progress(session, request, recording) if recording else None,
        )


def open_segment(workspace: Workspace, segment_id: int, client_id: str) -> OpenedSegment:
    """Return the segment `segment_id`, and lease it unless another client has."""
    with workspace.database.write() as session:
        segment = get_segment(session, segment_id)
        if segment.status in NON_EDITABLE_STATUSES:
            raise EarmarkError("This segment has been split, merged or resized.")
        is_leased = acquire_lease(session, segment_id, client_id)
        return OpenedSegment(build_segment_view(session, segment), is_leased_elsewhere=not is_leased)


def _get_queued_status(request: LeaseRequest) -> SegmentStatus:
    """Return the status of the segments that the requested pass reviews."""
    return SegmentStatus.CORRECTED if request.second_pass else SegmentStatus.UNREVIEWED


def _count_sent_back(session: Session, language: str) -> dict[str | None, int]:
    """Count the sent-back segments of `language` by author. Imported text has no author to return to."""
    query = select(Segment.corrected_by, func.count()).where(
        Segment.language == language, build_sent_back_filter(), Segment.corrected_by != IMPORTED_REVIEWER
    )
    return dict(session.execute(query.group_by(Segment.corrected_by)).all())


def _get_recording_progress(
    session: Session, request: LeaseRequest, recording: Recording
) -> RecordingProgress:
    query = select(
        func.count().filter(Segment.status == _get_queued_status(request)),
        func.count().filter(Segment.status == SegmentStatus.AWAITING_DRAFT),
    ).where(Segment.recording_id == recording.id, Segment.language.concat("") == request.language)
    return RecordingProgress(recording.display_name, *session.execute(query).one())


def _count_leased_elsewhere(session: Session, request: LeaseRequest) -> int:
    # Language and status are filtered in Python, so that SQLite scans the few leases, not the segments.
    leased_ids = select(Lease.segment_id).where(Lease.client_id != request.client_id)
    rows = session.execute(select(Segment.language, Segment.status).where(Segment.id.in_(leased_ids)))
    queued_status = _get_queued_status(request)
    return sum(language == request.language and status == queued_status for language, status in rows)


class _SegmentSelector:
    """Leases segments for one request. `cursor` is the segment from which recording order continues."""

    def __init__(
        self,
        session: Session,
        author: str,
        request: LeaseRequest,
        language_totals: Sequence[SegmentTotals],
        recording: Recording | None,
    ) -> None:
        self._session = session
        self._request = request
        self._recording = recording
        queued_status = _get_queued_status(request)
        self._queued_counts = {
            totals.split: totals.segment_count
            for totals in language_totals
            if totals.status == queued_status and totals.segment_count
        }
        self._availability_conditions: list[ColumnElement[bool]] = [
            Segment.status == queued_status,
            Segment.id.not_in(select(Lease.segment_id)),
            Segment.id.not_in(request.skipped_segment_ids),
        ]
        if request.second_pass:
            self._availability_conditions.append(Segment.corrected_by != author)
        elif recording is None and not request.include_others_sent_back:
            # An unreviewed segment has an author only if it was sent back.
            self._availability_conditions.append(
                Segment.corrected_by.is_(None) | Segment.corrected_by.in_((author, IMPORTED_REVIEWER))
            )
        # An imported corpus can be far larger than the team's work, which must not wait behind it.
        self._excludes_imported = request.second_pass and recording is None
        self.cursor = session.get(Segment, request.after_segment_id) if request.after_segment_id else None

    def lease_next_segment(self) -> Segment | None:
        """Lease and return the next available segment, or return None if there is none."""
        segment = self._select_segment()
        if segment is None and self._excludes_imported:
            self._excludes_imported = False
            segment = self._select_segment()
        if segment is None:
            return None
        acquire_lease(self._session, segment.id, self._request.client_id)
        if self._recording or (segment.split == Split.TRAIN and not is_sent_back(segment)):
            self.cursor = segment
        return segment

    def _list_conditions(self) -> list[ColumnElement[bool]]:
        if self._excludes_imported:
            return [*self._availability_conditions, Segment.corrected_by != IMPORTED_REVIEWER]
        return self._availability_conditions

    def _select_segment(self) -> Segment | None:
        if self._recording:
            return self._select_in_recording(self._recording.id)
        if not self._request.second_pass and (segment := self._select_sent_back()):
            return segment
        use_recording_order = self._request.order == QueueOrder.RECORDING
        # Weighted sampling without replacement: each split comes first in proportion to its queued segments.
        splits = sorted(self._queued_counts, key=lambda split: random.expovariate(self._queued_counts[split]))
        for split in splits:
            if use_recording_order and split == Split.TRAIN:
                segment = self._select_train_in_recording_order()
            else:
                segment = self._select_in_split(split, Segment.priority.desc())
            if segment:
                return segment
        return None

    def _select_sent_back(self) -> Segment | None:
        query = select(Segment).where(
            Segment.language == self._request.language,
            build_sent_back_filter(),
            *self._list_conditions(),
        )
        # This is the order of the index of sent-back segments, which makes SQLite choose it.
        return self._session.scalar(query.order_by(Segment.corrected_by, Segment.id).limit(1))

    def _select_train_in_recording_order(self) -> Segment | None:
        """Continue the cursor's recording, or else start the recording of the oldest train segment."""
        is_train = Segment.split.concat("") == Split.TRAIN  # for `|| ''`, see _select_in_recording
        if self.cursor and (segment := self._select_in_recording(self.cursor.recording_id, is_train)):
            return segment
        oldest_segment = self._select_in_split(Split.TRAIN, Segment.id.asc())
        if oldest_segment is None:
            return None
        return self._select_in_recording(oldest_segment.recording_id, is_train)

    def _select_in_split(
        self, split: str, ordering: ColumnElement[int] | ColumnElement[float]
    ) -> Segment | None:
        query = select(Segment).where(
            Segment.language == self._request.language, Segment.split == split, *self._list_conditions()
        )
        return self._session.scalar(query.order_by(ordering).limit(1))

    def _select_in_recording(self, recording_id: int, *conditions: ColumnElement[bool]) -> Segment | None:
        """Return the recording's first available segment from the cursor on, wrapping to its start."""
        min_start = self.cursor.start if self.cursor and self.cursor.recording_id == recording_id else 0
        query = select(Segment).where(
            Segment.recording_id == recording_id,
            # `|| ''` makes SQLite use the recording's index instead of one that covers the whole language.
            Segment.language.concat("") == self._request.language,
            *self._list_conditions(),
            *conditions,
        )
        query = query.order_by(Segment.start).limit(1)
        return self._session.scalar(query.where(Segment.start >= min_start)) or self._session.scalar(query)

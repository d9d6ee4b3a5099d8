"""Review statistics: totals, throughput, draft error rates and inter-annotator agreement."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import ColumnElement, Select, Subquery, func, select, true

from annotate.corpus.status import NON_EDITABLE_STATUSES
from annotate.workspace import Workspace
from earmark.audio.samples import to_seconds
from earmark.evaluation.bootstrap import MIN_BLOCK_SECONDS, MIN_RESAMPLING_GROUPS
from earmark.evaluation.comparison import estimate_review_minutes
from earmark.formats.manifest import Split
from storage.tables import (
    DECIDED_STATUSES,
    FIRST_PASS_ACTIONS,
    FLAGGED_STATUSES,
    REVIEWED_STATUSES,
    SECOND_PASS_ACTIONS,
    Revision,
    RevisionAction,
    Segment,
    SegmentStatus,
    SegmentTotals,
)

RECOMMENDED_TRAIN_SECONDS = 15 * 60
RECOMMENDED_TEST_SECONDS = 30 * 60


@dataclass(frozen=True)
class ReviewTotals:
    """One language's segment counts by status, and its reviewed audio by split."""

    awaiting_draft_count: int
    unreviewed_count: int
    reviewed_count: int
    flagged_count: int
    reviewed_seconds: dict[Split, float]


class SufficiencyLevel(StrEnum):
    """What an amount of reviewed audio supports."""

    INSUFFICIENT_TEST = "insufficient_test"  # too little test audio for a significance test
    LIMITED_TRAIN = "limited_train"  # less than RECOMMENDED_TRAIN_SECONDS
    DETECTS_LARGE_GAIN = "detects_large_gain"  # less than RECOMMENDED_TEST_SECONDS
    DETECTS_SMALL_GAIN = "detects_small_gain"


@dataclass(frozen=True)
class DataSufficiency:
    """A sufficiency level. For INSUFFICIENT_TEST, `review_minutes` is the audio still to be reviewed."""

    level: SufficiencyLevel
    review_minutes: int | None = None


@dataclass(frozen=True)
class DailyThroughput:
    """One day's first-pass review. `work_ratio` is working time divided by audio duration."""

    day: str
    audio_hours: float
    work_ratio: float


@dataclass(frozen=True)
class DraftErrorRate:
    """The error rate of one model's drafts against the corrections of one day."""

    day: str
    model: str
    error_rate: float


@dataclass(frozen=True)
class AnnotatorAgreement:
    """Second-pass outcomes, and the edits among the tokens of the approved text."""

    unchanged_count: int = 0
    edited_count: int = 0
    sent_back_count: int = 0
    edit_count: int = 0
    token_count: int = 0

    @property
    def check_count(self) -> int:
        """The number of second-pass decisions."""
        return self.unchanged_count + self.edited_count + self.sent_back_count

    @property
    def rate(self) -> float | None:
        """The fraction of approved tokens that were left unchanged, or None if nothing was approved."""
        if self.unchanged_count + self.edited_count == 0:
            return None
        return max(0.0, 1 - self.edit_count / max(1, self.token_count))


def get_review_totals(workspace: Workspace) -> dict[str, ReviewTotals]:
    """Return the totals of each language that has segments in review, by language code."""
    query = select(SegmentTotals).where(
        SegmentTotals.segment_count > 0, SegmentTotals.status.not_in(NON_EDITABLE_STATUSES)
    )
    rows_by_language = defaultdict(list)
    with workspace.database.read() as session:
        for row in session.scalars(query):
            rows_by_language[row.language].append(row)
    return {language: _sum_totals(rows) for language, rows in rows_by_language.items()}


def _sum_totals(rows: Sequence[SegmentTotals]) -> ReviewTotals:
    def count_segments(statuses: Collection[SegmentStatus]) -> int:
        return sum(row.segment_count for row in rows if row.status in statuses)

    reviewed_seconds = dict.fromkeys(Split, 0.0)
    for row in rows:
        if row.status in REVIEWED_STATUSES:
            reviewed_seconds[Split(row.split)] += to_seconds(row.sample_count)
    return ReviewTotals(
        awaiting_draft_count=count_segments([SegmentStatus.AWAITING_DRAFT]),
        unreviewed_count=count_segments([SegmentStatus.UNREVIEWED]),
        reviewed_count=count_segments(REVIEWED_STATUSES),
        flagged_count=count_segments(FLAGGED_STATUSES),
        reviewed_seconds=reviewed_seconds,
    )


def assess_data_sufficiency(reviewed_seconds: Mapping[Split, float]) -> DataSufficiency:
    """Assess whether `reviewed_seconds` per split are enough to train a model and to detect a gain."""
    missing_test_seconds = MIN_RESAMPLING_GROUPS * MIN_BLOCK_SECONDS - reviewed_seconds[Split.TEST]
    if missing_test_seconds > 0:
        return DataSufficiency(
            SufficiencyLevel.INSUFFICIENT_TEST, estimate_review_minutes(missing_test_seconds)
        )
    if reviewed_seconds[Split.TRAIN] < RECOMMENDED_TRAIN_SECONDS:
        return DataSufficiency(SufficiencyLevel.LIMITED_TRAIN)
    if reviewed_seconds[Split.TEST] < RECOMMENDED_TEST_SECONDS:
        return DataSufficiency(SufficiencyLevel.DETECTS_LARGE_GAIN)
    return DataSufficiency(SufficiencyLevel.DETECTS_SMALL_GAIN)


def compute_daily_throughput(workspace: Workspace, language: str | None) -> list[DailyThroughput]:
    """Compute first-pass throughput per day for `language`, or for all languages if None."""
    columns = _select_current_corrections(language).c
    query = select(columns.day, func.sum(columns.sample_count), func.sum(columns.duration_seconds))
    with workspace.database.read() as session:
        rows = session.execute(query.group_by(columns.day)).all()
    return [
        DailyThroughput(day, to_seconds(sample_count) / 3600, work_seconds / to_seconds(sample_count))
        for day, sample_count, work_seconds in rows
    ]


def compute_draft_error_rates(workspace: Workspace, language: str | None) -> list[DraftErrorRate]:
    """Compute each model's draft error rate per day for `language`, or for all languages if None."""
    columns = _select_current_corrections(language).c
    query = (
        select(columns.day, columns.model, func.sum(columns.edit_count), func.sum(columns.reference_length))
        .where(columns.reference_length > 0)
        .group_by(columns.day, columns.model)
    )
    with workspace.database.read() as session:
        return [
            DraftErrorRate(day, model, edit_count / reference_length)
            for day, model, edit_count, reference_length in session.execute(query)
        ]


def compute_agreement(workspace: Workspace, language: str | None) -> AnnotatorAgreement:
    """Compute inter-annotator agreement in the second pass for `language`, or for all languages if None."""
    with workspace.database.read() as session:
        return AnnotatorAgreement(*session.execute(select_agreement(language)).one())


def select_agreement(language: str | None) -> Select[int, int, int, int, int]:
    """Select the fields of AnnotatorAgreement over the second-pass decisions that were not undone."""
    is_approval = Revision.action == RevisionAction.APPROVE
    return (
        select(
            func.count().filter(is_approval, Revision.edit_count == 0),
            func.count().filter(is_approval, Revision.edit_count > 0),
            func.count().filter(~is_approval),
            func.coalesce(func.sum(Revision.edit_count), 0),
            func.coalesce(func.sum(Revision.reference_length), 0),
        )
        .join_from(Revision, Segment)
        .where(Revision.action.in_(SECOND_PASS_ACTIONS), ~Revision.is_undone)
        .where(Segment.status != SegmentStatus.SUPERSEDED, build_language_filter(language))
    )


def build_language_filter(language: str | None) -> ColumnElement[bool]:
    """Build a filter for the segments in `language`, or for all segments if it is None."""
    return Segment.language == language if language else true()


def _select_current_corrections(language: str | None) -> Subquery:
    """Select the current correction or flag of each decided segment, unless it was imported."""
    latest_revision_ids = (
        select(func.max(Revision.id))
        .where(Revision.action.in_(FIRST_PASS_ACTIONS), ~Revision.is_undone)
        .group_by(Revision.segment_id)
    )
    return (
        select(
            Revision.model,
            Revision.edit_count.label("edit_count"),
            Revision.reference_length.label("reference_length"),
            Revision.duration_seconds.label("duration_seconds"),
            func.date(Revision.created_at, "unixepoch", "localtime").label("day"),
            (Segment.end - Segment.start).label("sample_count"),
        )
        .join_from(Revision, Segment)
        .where(Revision.id.in_(latest_revision_ids), Revision.action != RevisionAction.IMPORT)
        .where(Segment.status.in_(DECIDED_STATUSES), build_language_filter(language))
        .subquery()
    )

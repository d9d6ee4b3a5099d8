"""Each reviewer's share of the work, and its CSV form."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from annotate.corpus.reviewers import normalize_reviewer_name
from annotate.corpus.segments import IMPORTED_REVIEWER
from annotate.review.statistics import AnnotatorAgreement, build_language_filter, select_agreement
from annotate.workspace import Workspace
from earmark.audio.samples import to_seconds
from storage.tables import DECIDED_STATUSES, Revision, Segment

_BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not read the file as UTF-8
_CSV_HEADER = (
    "reviewer",
    "segments",
    "audio_minutes",
    "work_minutes",
    "checks_made",
    "approved_unchanged",
    "approved_fixed",
    "sent_back",
    "agreement_percent",
)


@dataclass(frozen=True)
class ReviewerProgress:
    """One reviewer's work. A segment belongs to the author of its current correction or flag."""

    name: str
    segment_count: int
    audio_seconds: float
    work_seconds: float  # in both passes, including work that was later undone or replaced
    check_count: int  # second-pass decisions about other people's corrections
    agreement: AnnotatorAgreement  # second-pass decisions about this reviewer's corrections
    agreement_rate: float | None


def compute_reviewer_progress(workspace: Workspace, language: str | None) -> list[ReviewerProgress]:
    """Compute the progress of each reviewer, and of imports, in `language` or in all languages if None."""
    author = func.coalesce(Segment.corrected_by, IMPORTED_REVIEWER)
    totals_query = (
        select(author, func.count(), func.sum(Segment.end - Segment.start))
        .where(Segment.status.in_(DECIDED_STATUSES), build_language_filter(language))
        .group_by(author)
    )
    segment_counts: dict[str, int] = {}
    sample_counts: dict[str, int] = {}
    check_counts: dict[str, int] = defaultdict(int)
    with workspace.database.read() as session:
        for key, segment_count, sample_count in session.execute(totals_query):
            segment_counts[key], sample_counts[key] = segment_count, sample_count
        display_names, work_seconds = _sum_work_seconds(session, language)
        for name, agreement in _group_agreement(session, language, by_author=False).items():
            check_counts[normalize_reviewer_name(name)] += agreement.check_count
        agreements = _group_agreement(session, language, by_author=True)
    rows = []
    for key in sorted({*segment_counts, *work_seconds, *check_counts, *agreements}):
        agreement = agreements.get(key, AnnotatorAgreement())
        rows.append(
            ReviewerProgress(
                name=display_names.get(key, key),
                segment_count=segment_counts.get(key, 0),
                audio_seconds=to_seconds(sample_counts.get(key, 0)),
                work_seconds=work_seconds.get(key, 0.0),
                check_count=check_counts[key],
                agreement=agreement,
                agreement_rate=agreement.rate,
            )
        )
    return rows


def render_progress_csv(rows: Sequence[ReviewerProgress]) -> str:
    """Return `rows` as CSV text, in which a spreadsheet reads each name as text."""
    output = io.StringIO()
    writer = csv.writer(output, quoting=csv.QUOTE_STRINGS)
    writer.writerow(_CSV_HEADER)
    for row in rows:
        writer.writerow(
            [
                # A leading symbol could start a formula, and a leading digit a number or a date.
                row.name if row.name[:1].isalpha() else f"'{row.name}",
                row.segment_count,
                round(row.audio_seconds / 60, 2),
                round(row.work_seconds / 60, 2),
                row.check_count,
                row.agreement.unchanged_count,
                row.agreement.edited_count,
                row.agreement.sent_back_count,
                None if row.agreement_rate is None else round(100 * row.agreement_rate, 1),
            ]
        )
    return _BYTE_ORDER_MARK + output.getvalue()


def _sum_work_seconds(session: Session, language: str | None) -> tuple[dict[str, str], dict[str, float]]:
    """Return the most recent spelling and the nonzero working time of each normalized reviewer name."""
    query = (
        select(Revision.reviewer, func.sum(Revision.duration_seconds))
        .join(Segment)
        .where(build_language_filter(language))
        .group_by(Revision.reviewer)
        .order_by(func.max(Revision.id))
    )
    display_names = {}
    work_seconds: dict[str, float] = defaultdict(float)
    for name, seconds in session.execute(query):
        key = normalize_reviewer_name(name)
        display_names[key] = name.strip()
        if seconds:
            work_seconds[key] += seconds
    return display_names, work_seconds


def _group_agreement(
    session: Session, language: str | None, by_author: bool
) -> dict[str, AnnotatorAgreement]:
    """Return the second-pass outcomes by the corrections' normalized author, or by the checking reviewer."""
    author = func.coalesce(Revision.corrected_by_before, IMPORTED_REVIEWER)
    name_column = author if by_author else Revision.reviewer
    query = select_agreement(language).add_columns(name_column).group_by(name_column)
    return {name: AnnotatorAgreement(*counts) for *counts, name in session.execute(query)}

"""Searching, filtering and sorting the list of recordings."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, lru_cache
from typing import NamedTuple

import regex
from sqlalchemy import ColumnElement, Select, exists, func, select
from sqlalchemy.orm import Session

from annotate.corpus.status import PENDING_STATUSES, build_sent_back_filter
from annotate.workspace import Workspace
from earmark.speakers import get_speaker_identity
from storage.tables import FLAGGED_STATUSES, Recording, Segment, SegmentStatus

NAME_CACHE_SIZE = 200_000
_NUMBER_PATTERN = regex.compile(r"([0-9]{1,18})")


class ProgressFilter(StrEnum):
    """A kind of segment that a listed recording must have."""

    UNFINISHED = "unfinished"
    FLAGGED = "flagged"
    SENT_BACK = "sent_back"


class RecordingOrder(StrEnum):
    """The sort order of the list."""

    NEWEST = "newest"
    OLDEST = "oldest"
    NAME = "name"
    LONGEST = "longest"
    SHORTEST = "shortest"


@dataclass(frozen=True)
class RecordingQuery:
    """The recordings to list. Each word of `text` must occur in a recording's name or speakers."""

    text: str = ""
    language: str | None = None
    progress: ProgressFilter | None = None
    order: RecordingOrder = RecordingOrder.NEWEST


class RecordingMatches(NamedTuple):
    """One page of the `total_count` recordings that match a query."""

    recording_ids: list[int]
    total_count: int


_SQL_ORDERS: dict[RecordingOrder, ColumnElement[int]] = {
    RecordingOrder.NEWEST: Recording.id.desc(),
    RecordingOrder.LONGEST: Recording.sample_count.desc(),
    RecordingOrder.SHORTEST: Recording.sample_count.asc(),
}


def build_progress_filter(progress: ProgressFilter) -> ColumnElement[bool]:
    """Build the condition on a segment that `progress` stands for."""
    match progress:
        case ProgressFilter.UNFINISHED:
            return Segment.status.in_([SegmentStatus.NOT_QUEUED, *PENDING_STATUSES])
        case ProgressFilter.FLAGGED:
            has_alignment_issue = Segment.status.in_(PENDING_STATUSES) & Segment.alignment_issue.is_not(None)
            return Segment.status.in_(FLAGGED_STATUSES) | has_alignment_issue
        case ProgressFilter.SENT_BACK:
            return build_sent_back_filter()


def find_recordings(
    workspace: Workspace, session: Session, query: RecordingQuery, offset: int, limit: int
) -> RecordingMatches:
    """Find the matches of `query`, and return up to `limit` of them from the index `offset` on."""
    statement = _build_statement(query)
    if query.text.strip() or query.order == RecordingOrder.NAME:
        recording_ids = _match_and_sort_names(workspace, session, statement, query)
        return RecordingMatches(recording_ids[offset : offset + limit], len(recording_ids))
    total_count = session.execute(
        select(func.count()).select_from(statement.order_by(None).subquery())
    ).scalar_one()
    return RecordingMatches(
        list(session.scalars(statement.offset(min(offset, total_count)).limit(limit))), total_count
    )


def list_speaker_names(session: Session, *conditions: ColumnElement[bool]) -> dict[int, list[str]]:
    """Return the named speakers of the active segments that match `conditions`, sorted, by recording ID."""
    query = (
        select(Segment.recording_id, Segment.speaker)
        .where(Segment.speaker.is_not(None), Segment.status != SegmentStatus.SUPERSEDED, *conditions)
        .distinct()
        .order_by(Segment.speaker)
    )
    names: dict[int, list[str]] = {}
    for recording_id, speaker in session.execute(query):
        if identity := get_speaker_identity(speaker):
            names.setdefault(recording_id, []).append(identity)
    return names


def _build_statement(query: RecordingQuery) -> Select[int]:
    statement = select(Recording.id).order_by(_SQL_ORDERS.get(query.order, Recording.id), Recording.id)
    if query.language:
        statement = statement.where(Recording.language == query.language)
    if query.progress == ProgressFilter.SENT_BACK:  # rare, and it has a partial index of its own
        statement = statement.where(
            Recording.id.in_(select(Segment.recording_id).where(build_progress_filter(query.progress)))
        )
    elif query.progress:
        statement = statement.where(
            exists().where(Segment.recording_id == Recording.id, build_progress_filter(query.progress))
        )
    return statement


def _match_and_sort_names(
    workspace: Workspace, session: Session, statement: Select[int], query: RecordingQuery
) -> list[int]:
    """Compare the names in Python, because SQLite folds the case of ASCII only."""
    rows = list(
        session.execute(statement.add_columns(Recording.display_name, Recording.speaker, Recording.language))
    )
    if query.text.strip():
        is_match = _create_name_matcher(workspace, query.text)
        speaker_names = list_speaker_names(session)
        rows = [
            row
            for row in rows
            if is_match(
                " ".join([row.display_name, row.speaker or "", *speaker_names.get(row.id, [])]), row.language
            )
        ]
    if query.order == RecordingOrder.NAME:
        rows.sort(key=lambda row: _get_natural_sort_key(row.display_name))
    return [row.id for row in rows]


def _create_name_matcher(workspace: Workspace, text: str) -> Callable[[str, str], bool]:
    """Return a test of a name and its language code, which folds spelling as the search of text does."""
    literal_text = text.strip().casefold()

    @cache
    def prepare_language(code: str) -> tuple[Callable[[str], str], list[str]]:
        normalize = workspace.languages.load_language_or_default(code).normalize_for_search
        return normalize, [word for part in text.split() for word in normalize(part).split()]

    def is_match(name: str, language_code: str) -> bool:
        if literal_text in name.casefold():
            return True
        normalize, words = prepare_language(language_code)
        normalized_name = _normalize_name(normalize, name)
        return bool(words) and all(word in normalized_name for word in words)

    return is_match


@lru_cache(NAME_CACHE_SIZE)
def _normalize_name(normalize: Callable[[str], str], name: str) -> str:
    return normalize(name)


@lru_cache(NAME_CACHE_SIZE)
def _get_natural_sort_key(name: str) -> tuple[str | int, ...]:
    """Return a key that ignores case and compares numbers by value, so that "talk 2" precedes "Talk 10"."""
    parts = _NUMBER_PATTERN.split(name.casefold())
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))

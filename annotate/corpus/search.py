"""Full-text search over segments."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session, selectinload

from annotate.corpus.library_query import ProgressFilter, build_progress_filter
from annotate.workspace import Workspace
from earmark.languages.registry import Language
from storage.tables import TRIGRAM_INDEX, Segment, SegmentStatus, SegmentTotals

MAX_SEARCH_HITS = 50


@dataclass(frozen=True)
class SearchHit:
    """A segment that matches a search. `start` is in samples."""

    segment_id: int
    recording_id: int
    recording_name: str
    start: int
    text: str
    language: str
    is_right_to_left: bool
    status: SegmentStatus


@dataclass(frozen=True)
class SearchResults:
    """The newest matches. `is_truncated` is set if older matches were omitted."""

    hits: list[SearchHit]
    is_truncated: bool


def search_segments(
    workspace: Workspace, text: str, language: str | None = None, progress: ProgressFilter | None = None
) -> SearchResults:
    """Find segments that contain `text`, ignoring case, punctuation, keyboard layout and alphabet.

    Tone letters, marks within numbers and a language's extra letters must match if `text` has any.
    """
    condition = build_progress_filter(progress) if progress else Segment.status != SegmentStatus.SUPERSEDED
    with workspace.database.read() as session:
        codes = [language] if language else session.scalars(select(SegmentTotals.language).distinct()).all()
        languages_by_search_text = defaultdict(list)
        segments: list[Segment] = []
        languages = [workspace.languages.load_language_or_default(code) for code in codes]
        for rules in languages:
            search_text = rules.normalize_for_search(text)
            if is_match := _create_exact_matcher(text, search_text, rules):
                segments.extend(_query_segments(session, search_text, [rules.code], condition, is_match))
            elif search_text:
                languages_by_search_text[search_text].append(rules.code)
        for search_text, language_codes in languages_by_search_text.items():
            segments.extend(_query_segments(session, search_text, language_codes, condition))
        segments.sort(key=lambda segment: segment.id, reverse=True)
        right_to_left_codes = {rules.code for rules in languages if rules.is_right_to_left}
        hits = [
            SearchHit(
                segment_id=segment.id,
                recording_id=segment.recording_id,
                recording_name=segment.recording.display_name,
                start=segment.start,
                text=segment.text,
                language=segment.language,
                is_right_to_left=segment.language in right_to_left_codes,
                status=segment.status,
            )
            for segment in segments[:MAX_SEARCH_HITS]
        ]
    return SearchResults(hits, is_truncated=len(segments) > MAX_SEARCH_HITS)


def _create_exact_matcher(text: str, search_text: str, language: Language) -> Callable[[str], bool] | None:
    """Return a test of a segment's text, or None if `search_text` retains all the letters of `text`."""

    def normalize_text(raw_text: str) -> str:
        return language.select_cer_characters(" ".join(language.extract_words(raw_text)))

    exact_text = normalize_text(text)
    if exact_text.replace(" ", "") == search_text.replace(" ", ""):
        return None
    return lambda segment_text: exact_text in normalize_text(segment_text)


def _query_segments(
    session: Session,
    search_text: str,
    language_codes: list[str],
    condition: ColumnElement[bool],
    is_match: Callable[[str], bool] | None = None,
) -> Sequence[Segment]:
    """Return the newest matches, up to one more than MAX_SEARCH_HITS so that truncation is detectable."""
    query = select(Segment).where(
        # Normalization has removed GLOB wildcards and FTS quotes from `search_text`.
        Segment.search_text.op("GLOB", is_comparison=True)(f"*{search_text}*"),
        # `|| ''` prevents SQLite from choosing the language index over the trigram index.
        Segment.language.concat("").in_(language_codes),
        condition,
    )
    trigrams = [f'"{search_text[index : index + 3]}"' for index in range(len(search_text) - 2)]
    if trigrams:
        query = query.join(TRIGRAM_INDEX, TRIGRAM_INDEX.c.rowid == Segment.id)
        query = query.where(TRIGRAM_INDEX.c.trigrams.match(" ".join(trigrams)))
        query = query.order_by(TRIGRAM_INDEX.c.rowid.desc())
    else:
        query = query.order_by(Segment.id.desc())
    if is_match is not None:
        with session.execute(query.with_only_columns(Segment.id, Segment.text)) as candidates:
            matching_ids = (segment_id for segment_id, text in candidates if is_match(text))
            query = query.where(Segment.id.in_(list(islice(matching_ids, MAX_SEARCH_HITS + 1))))
    return session.scalars(query.limit(MAX_SEARCH_HITS + 1).options(selectinload(Segment.recording))).all()

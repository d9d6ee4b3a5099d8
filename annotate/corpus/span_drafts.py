"""Storage of drafts that were computed before their recording was stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched

from sqlalchemy import select

from annotate.corpus.drafts import apply_preferred_draft, create_draft, find_draft
from annotate.workspace import Workspace
from earmark.audio.samples import Span
from earmark.transcript import Hypothesis
from storage.tables import Segment, SegmentStatus

DRAFTS_PER_TRANSACTION = 200  # bounds how long reviewers' saves wait for the write lock


@dataclass(frozen=True)
class SpanDraft:
    """A model's result for `span` of a recording. Word times are samples from the start of `span`."""

    span: Span
    hypothesis: Hypothesis
    model: str
    language: str
    model_languages: tuple[str, ...]


def store_span_drafts(
    workspace: Workspace, recording_ids: Sequence[int], span_drafts: Iterable[SpanDraft]
) -> None:
    """Add each of `span_drafts` to the segment of `recording_ids` that has exactly its span.

    A draft is skipped if no segment matches, or if one on each channel of a call does.
    """
    query = select(Segment).where(
        Segment.recording_id.in_(recording_ids), Segment.status != SegmentStatus.SUPERSEDED
    )
    for batch in batched(span_drafts, DRAFTS_PER_TRANSACTION):
        with workspace.database.write() as session:
            for span_draft in batch:
                start, end = span_draft.span
                segments = session.scalars(query.where(Segment.start == start, Segment.end == end)).all()
                if len(segments) != 1 or find_draft(segments[0], span_draft.model, span_draft.language):
                    continue
                draft = create_draft(
                    span_draft.hypothesis,
                    offset_samples=start,
                    model=span_draft.model,
                    language=span_draft.language,
                    model_languages=span_draft.model_languages,
                )
                segments[0].drafts.append(draft)
                apply_preferred_draft(segments[0])

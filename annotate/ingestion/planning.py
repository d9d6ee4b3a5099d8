"""Deciding which stored segments a recording's imported transcript updates, replaces or must not touch.

A stored segment does not record the row that it came from, so rows are matched by time, speaker and text.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from annotate.corpus.segment_index import SegmentIndex
from annotate.corpus.segments import get_span
from annotate.ingestion.results import ImportedSpan, IngestionResult
from annotate.ingestion.updates import SegmentUpdater, get_imported_text
from earmark.audio.samples import Span, to_samples, to_seconds
from earmark.formats.manifest import Split
from storage.tables import Segment, SegmentStatus

MAX_TRIM_SAMPLES = to_samples(0.25)  # per boundary; more could remove a word that the text contains
MIN_MATCH_FRACTION = 0.5
MULTIPLE_SPLITS_CAUSE = "its audio is already stored in more than one split, and audio never changes split"


@dataclass
class MergePlan:
    """The changes that one recording's rows with text require."""

    matches: list[tuple[Segment, ImportedSpan]] = field(default_factory=list)  # equal boundaries
    new_spans: list[ImportedSpan] = field(default_factory=list)
    replaced_segments: list[Segment] = field(default_factory=list)


def count_shared_samples(first: Span, second: Span) -> int:
    """Return the length of the intersection of two spans."""
    return max(0, min(first.end, second.end) - max(first.start, second.start))


def compute_overlap_ratio(first: Span, second: Span) -> float:
    """Return the intersection over union of two spans."""
    shared_samples = count_shared_samples(first, second)
    return shared_samples / (first.sample_count + second.sample_count - shared_samples)


def list_active_overlaps(index: SegmentIndex, span: Span) -> list[Segment]:
    """Return the segments of `index` that overlap `span` and are not superseded."""
    return [segment for segment in index.find_overlapping(span) if segment.status != SegmentStatus.SUPERSEDED]


def find_exact_segment(index: SegmentIndex, span: Span) -> Segment | None:
    """Return the active segment of `index` whose boundaries are `span`, if there is one."""
    return next((segment for segment in list_active_overlaps(index, span) if get_span(segment) == span), None)


class MergePlanner:
    """Plans the merge of rows with text into the segments of `index`, and reports the rows that it omits."""

    def __init__(self, index: SegmentIndex, updater: SegmentUpdater, result: IngestionResult) -> None:
        self._index = index
        self._updater = updater
        self._result = result
        self._plan = MergePlan()
        self._matched_segments: set[Segment] = set()

    def create_plan(self, rows: Sequence[ImportedSpan]) -> MergePlan:
        """Return the plan for `rows`, without changing any segment."""
        unmatched_rows = [row for row in rows if not self._match_row(row)]
        protections = self._find_protections(unmatched_rows)
        fitted_rows = [fitted for row in unmatched_rows if (fitted := self._fit_row(row, protections))]
        replaced_segments = {
            segment
            for segment, overlapping_rows in self._group_by_segment(fitted_rows).items()
            if _is_replaced(segment, overlapping_rows)
        }
        replaced_segments.update(self._find_moved_segments(rows, fitted_rows, replaced_segments))
        for span, entry in fitted_rows:
            remaining_segments = set(self._list_unmatched_overlaps(span)) - replaced_segments
            row = ImportedSpan(_trim_span(span, remaining_segments) or span, entry)
            if not self._match_row(row):  # an earlier import may have trimmed it in the same way
                self._plan.new_spans.append(row)
        self._plan.replaced_segments = sorted(replaced_segments - self._matched_segments, key=get_span)
        return self._plan

    def _match_row(self, row: ImportedSpan) -> bool:
        segment = find_exact_segment(self._index, row.span)
        if segment is not None:
            self._plan.matches.append((segment, row))
            self._matched_segments.add(segment)
        return segment is not None

    def _list_unmatched_overlaps(self, span: Span) -> list[Segment]:
        overlaps = list_active_overlaps(self._index, span)
        return [segment for segment in overlaps if segment not in self._matched_segments]

    def _group_by_segment(self, rows: Iterable[ImportedSpan]) -> dict[Segment, list[ImportedSpan]]:
        rows_by_segment = defaultdict(list)
        for row in rows:
            for segment in self._list_unmatched_overlaps(row.span):
                rows_by_segment[segment].append(row)
        return rows_by_segment

    def _find_protections(self, rows: Sequence[ImportedSpan]) -> dict[Segment, str]:
        """Map each segment that `rows` overlap but must not replace to the reason."""
        protections = {}
        for segment, overlapping_rows in self._group_by_segment(rows).items():
            if protection := self._updater.find_protection(segment):
                protections[segment] = protection
            elif _is_partial_transcript(segment, overlapping_rows):
                protections[segment] = "it covers only part of a segment with longer text, which was kept"
        return protections

    def _fit_row(self, row: ImportedSpan, protections: dict[Segment, str]) -> ImportedSpan | None:
        """Trim `row` so that it avoids protected segments and lies in one split, or report why it cannot."""
        overlaps = self._index.find_overlapping(row.span)
        protected_segments = [segment for segment in overlaps if segment in protections]
        if _trim_span(row.span, protected_segments) is None:
            # The row's own segment is superseded if a reviewer has split, merged or resized it.
            same_span_segments = [segment for segment in overlaps if get_span(segment) == row.span]
            is_edited = any(map(self._updater.is_edited, protected_segments))
            if is_edited and any(
                self._updater.has_stored_text(segment, row.entry) for segment in same_span_segments
            ):
                self._result.unchanged_segment_count += 1
            else:
                self._result.skip_entry(row.entry, protections[protected_segments[0]])
            return None
        split = _find_main_split(row.span, overlaps)
        foreign_segments = [segment for segment in overlaps if segment.split not in (None, split)]
        span = _trim_span(row.span, [*protected_segments, *foreign_segments])
        if span is None:
            self._result.reject_entry(row.entry, MULTIPLE_SPLITS_CAUSE)
            return None
        if span != row.span:
            trimmed_seconds = to_seconds(row.span.sample_count - span.sample_count)
            self._result.add_warning(
                row.entry, f"{trimmed_seconds:.2f} s was trimmed, because it belongs to an adjacent segment"
            )
        return ImportedSpan(span, row.entry)

    def _find_moved_segments(
        self, rows: Sequence[ImportedSpan], new_rows: Sequence[ImportedSpan], replaced_segments: set[Segment]
    ) -> list[Segment]:
        """Return the segments whose text one of `new_rows` has at another time, as in shifted subtitles."""
        stored_texts = {
            segment: text
            for segment in self._index.segments
            if segment.status != SegmentStatus.SUPERSEDED and (text := get_imported_text(segment))
        }
        imported_texts = {row.entry.text for row in rows}
        repeated_count = sum(text in imported_texts for text in stored_texts.values())
        if repeated_count <= MIN_MATCH_FRACTION * len(stored_texts):
            return []  # `rows` add to the stored transcript, and are not a new version of it
        unassigned_counts = Counter(row.entry.text for row in new_rows)
        unassigned_counts.subtract(stored_texts.get(segment) for segment in replaced_segments)
        moved_segments = []
        for segment, text in stored_texts.items():
            is_assigned = segment in self._matched_segments or segment in replaced_segments
            if unassigned_counts[text] > 0 and not is_assigned and not self._updater.find_protection(segment):
                unassigned_counts[text] -= 1
                moved_segments.append(segment)
        return moved_segments


def _filter_by_speaker(segment: Segment, rows: Sequence[ImportedSpan]) -> list[ImportedSpan]:
    """Return those of `rows` that do not name a speaker other than that of `segment`."""
    return [row for row in rows if not segment.speaker or row.entry.speaker in (None, segment.speaker)]


def _is_replaced(segment: Segment, overlapping_rows: Sequence[ImportedSpan]) -> bool:
    """Return whether `overlapping_rows` transcribe the speech of `segment`, and not a neighbor's."""
    text = get_imported_text(segment)
    span = get_span(segment)
    if text is None:
        return True
    for row in overlapping_rows:
        if row.entry.text == text or compute_overlap_ratio(span, row.span) >= MIN_MATCH_FRACTION:
            return True
    rows = _filter_by_speaker(segment, overlapping_rows)
    shared_samples = sum(count_shared_samples(span, row.span) for row in rows)
    is_mostly_covered = shared_samples > MIN_MATCH_FRACTION * span.sample_count
    return is_mostly_covered or any(_trim_span(row.span, [segment]) is None for row in rows)


def _is_partial_transcript(segment: Segment, overlapping_rows: Sequence[ImportedSpan]) -> bool:
    """Return whether replacing `segment` with `overlapping_rows` would lose most of its audio and text."""
    rows = _filter_by_speaker(segment, overlapping_rows)
    span = get_span(segment)
    shared_samples = sum(count_shared_samples(span, row.span) for row in rows)
    character_count = sum(len(row.entry.text or "") for row in rows)
    return (
        bool(rows)
        and shared_samples < MIN_MATCH_FRACTION * span.sample_count
        and character_count < MIN_MATCH_FRACTION * len(get_imported_text(segment) or "")
    )


def _find_main_split(span: Span, overlaps: Iterable[Segment]) -> Split | None:
    shared_samples: Counter[Split] = Counter()
    for segment in overlaps:
        if segment.split:
            shared_samples[segment.split] += count_shared_samples(span, get_span(segment))
    return max(shared_samples, key=shared_samples.__getitem__, default=None)


def _trim_span(span: Span, segments: Iterable[Segment]) -> Span | None:
    """Return `span` without the audio of `segments`, or None if that removes more than its edges."""
    start, end = span
    for segment in segments:
        if segment.end <= span.start + MAX_TRIM_SAMPLES:
            start = max(start, segment.end)
        elif segment.start >= span.end - MAX_TRIM_SAMPLES:
            end = min(end, segment.start)
        else:
            return None
    return Span(start, end) if end - start > MIN_MATCH_FRACTION * span.sample_count else None

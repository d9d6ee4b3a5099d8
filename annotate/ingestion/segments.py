"""Merging imported manifest entries into a recording's segments."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from annotate.corpus.segment_index import SegmentIndex
from annotate.corpus.segments import create_segment, get_span
from annotate.corpus.status import set_segment_status
from annotate.ingestion.draft_transfer import transfer_drafts
from annotate.ingestion.planning import (
    MULTIPLE_SPLITS_CAUSE,
    MergePlanner,
    compute_overlap_ratio,
    find_exact_segment,
    list_active_overlaps,
)
from annotate.ingestion.results import ImportedSpan, IngestionResult
from annotate.ingestion.updates import (
    DUPLICATE_CAUSE,
    ImportState,
    SegmentUpdater,
    get_imported_text,
    list_metadata_changes,
)
from earmark.audio.samples import Span, format_timestamp, to_samples
from earmark.formats.manifest import ManifestEntry
from storage.tables import Recording, Segment, SegmentStatus

# A shorter uncovered span is VAD padding or imprecise subtitle timing, not speech.
MIN_UNCOVERED_SAMPLES = to_samples(1.5)
MIN_DUPLICATE_OVERLAP_RATIO = 0.8


def merge_imported_spans(
    session: Session,
    recording: Recording,
    imported_spans: Sequence[ImportedSpan],
    state: ImportState,
    result: IngestionResult,
) -> None:
    """Add `imported_spans` to `recording` or update its segments, and record the outcome in `result`."""
    is_stored = recording.id is not None  # a new recording has no ID until it is flushed
    merger = _SegmentMerger(session, recording, state, result)
    merger.merge_transcribed_spans([row for row in imported_spans if row.entry.text])
    merger.merge_untranscribed_spans([row for row in imported_spans if not row.entry.text])
    if is_stored:
        _update_recording_metadata(session, recording)


def update_exported_segment(
    session: Session, segment: Segment, entry: ManifestEntry, state: ImportState, result: IngestionResult
) -> None:
    """Update `segment` from `entry`, which is its row in an export."""
    updater = SegmentUpdater(session, state, result)
    updater.load_revisions(Segment.id == segment.id)
    has_new_metadata = bool(list_metadata_changes(segment, entry))
    updater.update_segment(segment, entry)
    if has_new_metadata:
        _update_recording_metadata(session, segment.recording)


class _SegmentMerger:
    """Reconciles imported spans with the segments that a recording had before the import."""

    def __init__(
        self, session: Session, recording: Recording, state: ImportState, result: IngestionResult
    ) -> None:
        self._session = session
        self._recording = recording
        self._result = result
        self._updater = SegmentUpdater(session, state, result)
        stored_segments: Sequence[Segment] = []
        if recording.id is not None:
            is_in_recording = Segment.recording_id == recording.id
            query = select(Segment).where(is_in_recording).options(selectinload(Segment.drafts))
            stored_segments = session.scalars(query.order_by(Segment.id)).all()
            self._updater.load_revisions(is_in_recording)
        self._index = SegmentIndex(stored_segments)

    def merge_transcribed_spans(self, rows: Sequence[ImportedSpan]) -> None:
        """Merge `rows`, which have text. Their boundaries replace those of segments that nobody edited."""
        plan = MergePlanner(self._index, self._updater, self._result).create_plan(rows)
        for segment in plan.replaced_segments:
            set_segment_status(segment, SegmentStatus.SUPERSEDED)
        # A superseded segment matters only for its split, and one without a split must not link two others.
        self._index = SegmentIndex(
            segment
            for segment in self._index.segments
            if segment.split or segment.status != SegmentStatus.SUPERSEDED
        )
        for segment, row in plan.matches:
            self._assign_split(row)
            self._updater.update_segment(segment, row.entry)

        predecessors = _PredecessorIndex(plan.replaced_segments)
        new_segments: dict[Segment, ManifestEntry] = {}
        for row in plan.new_spans:
            if segment_for_row := self._add_row(row, predecessors):
                new_segments[segment_for_row] = row.entry
        self._session.flush()  # assigns the IDs that revisions refer to
        for segment, entry in new_segments.items():
            self._updater.store_text(segment, entry)
        for segment in predecessors.list_unassigned():
            self._result.warnings.append(
                f"{self._recording.display_name}: the text imported earlier for "
                f"{format_timestamp(segment.start)} to {format_timestamp(segment.end)} was replaced."
            )
        remainders = self._restore_uncovered_speech(plan.replaced_segments)
        transfer_drafts(plan.replaced_segments, self._index, [*new_segments, *remainders])

    def merge_untranscribed_spans(self, rows: Sequence[ImportedSpan]) -> None:
        """Add the audio of `rows` that no segment covers. Rows without text never replace a segment."""
        stored_index = SegmentIndex(self._index.segments)
        visited_segments: set[Segment] = set()
        for row in rows:
            if not stored_index.find_overlapping(row.span):
                self._add_row(row)
                continue
            self._assign_split(row)
            exact_segment = find_exact_segment(stored_index, row.span)
            for segment in [exact_segment] if exact_segment else list_active_overlaps(stored_index, row.span):
                if segment not in visited_segments:
                    visited_segments.add(segment)
                    self._update_overlapped_segment(segment, row)
            # Speech that an aligned transcript omits may lie in the unaligned segment that it replaced.
            for gap in self._index.find_gaps(row.span, include_superseded=not row.entry.alignment_issue):
                if gap.sample_count >= MIN_UNCOVERED_SAMPLES or (
                    gap == row.span and row.entry.alignment_issue
                ):
                    self._add_row(ImportedSpan(gap, row.entry))

    def _update_overlapped_segment(self, segment: Segment, row: ImportedSpan) -> None:
        entry = row.entry
        if get_span(segment) != row.span and segment.speaker and get_imported_text(segment):
            entry = replace(entry, speaker=None)  # the transcript's speaker turns are more precise
        self._updater.update_segment(segment, entry)

    def _add_row(self, row: ImportedSpan, predecessors: "_PredecessorIndex | None" = None) -> Segment | None:
        """Create and count the segment for `row`, or report why it has none."""
        span, entry = row
        neighbors = list_active_overlaps(self._index, span)
        overlap_ratios = [compute_overlap_ratio(span, get_span(neighbor)) for neighbor in neighbors]
        if max(overlap_ratios, default=0) >= MIN_DUPLICATE_OVERLAP_RATIO:
            self._result.skip_entry(entry, DUPLICATE_CAUSE)
            return None
        if len({other.split for other in self._index.find_overlapping(span) if other.split}) > 1:
            self._result.reject_entry(entry, MULTIPLE_SPLITS_CAUSE)
            return None
        predecessor = predecessors.assign_predecessor(row) if predecessors else None
        defaults = predecessor or self._recording
        segment = create_segment(
            self._recording,
            span,
            key=entry.segment_key if entry.text else None,
            language=entry.language or defaults.language,
            speaker=entry.speaker or defaults.speaker,
        )
        segment.alignment_issue = entry.alignment_issue
        self._insert_segment(segment)
        self._assign_split(row)
        self._updater.check_split(segment, entry)
        if predecessor is None:
            self._result.added_segment_count += 1
        else:
            text_changes = [] if get_imported_text(predecessor) == entry.text else ["text"]
            changes = ["times", *text_changes, *list_metadata_changes(predecessor, entry)]
            self._updater.record_changes(entry, changes)
        return segment

    def _assign_split(self, row: ImportedSpan) -> None:
        """Extend the split of the audio that `row` overlaps, or else the row's own, to all of that audio."""
        assigned_splits = {other.split for other in self._index.find_overlapping(row.span) if other.split}
        split = next(iter(assigned_splits), row.entry.split)
        if split is not None and len(assigned_splits) <= 1:
            self._index.propagate_split(row.span, split)

    def _restore_uncovered_speech(self, replaced_segments: Sequence[Segment]) -> list[Segment]:
        """Create segments for the parts of replaced VAD segments that no imported span covers."""
        remainders = []
        for source in replaced_segments:
            if get_imported_text(source) is not None:
                continue  # the corrected transcript omits that audio deliberately
            for gap in self._index.find_gaps(get_span(source), include_superseded=False):
                if gap.sample_count >= MIN_UNCOVERED_SAMPLES:
                    remainders.append(self._add_remainder(source, gap))
        return remainders

    def _add_remainder(self, source: Segment, span: Span) -> Segment:
        segment = create_segment(
            self._recording, span, language=source.language, speaker=source.speaker, split=source.split
        )
        self._insert_segment(segment)
        self._result.added_segment_count += 1
        return segment

    def _insert_segment(self, segment: Segment) -> None:
        self._session.add(segment)
        self._index.add_segment(segment)


class _PredecessorIndex:
    """Pairs each replaced segment that had imported text with at most one new row."""

    def __init__(self, replaced_segments: Sequence[Segment]) -> None:
        self._index = SegmentIndex(segment for segment in replaced_segments if get_imported_text(segment))
        self._unassigned_segments = set(self._index.segments)
        self._segments_by_text: dict[str | None, deque[Segment]] = defaultdict(deque)
        for segment in self._index.segments:
            self._segments_by_text[get_imported_text(segment)].append(segment)

    def assign_predecessor(self, row: ImportedSpan) -> Segment | None:
        """Return an unassigned segment with the text of `row`, or else the one that overlaps it most."""
        same_text_segments = self._segments_by_text[row.entry.text]
        while same_text_segments and same_text_segments[0] not in self._unassigned_segments:
            same_text_segments.popleft()
        predecessor: Segment | None
        if same_text_segments:
            predecessor = same_text_segments.popleft()
        else:
            predecessor = max(
                (
                    other
                    for other in self._index.find_overlapping(row.span)
                    if other in self._unassigned_segments
                ),
                key=lambda other: compute_overlap_ratio(row.span, get_span(other)),
                default=None,
            )
        if predecessor is not None:
            self._unassigned_segments.remove(predecessor)
        return predecessor

    def list_unassigned(self) -> list[Segment]:
        """Return the segments that no row was paired with, in time order."""
        return sorted(self._unassigned_segments, key=get_span)


def _update_recording_metadata(session: Session, recording: Recording) -> None:
    """Make the language and speaker of `recording` agree with those of its segments."""
    session.flush()
    query = select(Segment.language, Segment.speaker).where(
        Segment.recording_id == recording.id, Segment.status != SegmentStatus.SUPERSEDED
    )
    rows = session.execute(query.distinct()).all()
    languages = {language for language, _ in rows}
    speakers = {speaker for _, speaker in rows}
    if languages and recording.language not in languages:
        recording.language = min(languages)
    recording.speaker = speakers.pop() if len(speakers) == 1 else None

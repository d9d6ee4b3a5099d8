"""An interval index over the segments of one recording."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from operator import attrgetter

from annotate.corpus.segments import get_span
from earmark.audio.samples import Span
from earmark.formats.manifest import Split
from storage.tables import Segment, SegmentStatus

_get_start = attrgetter("start")


class SegmentIndex:
    """One recording's segments, including superseded ones, sorted by start for overlap queries."""

    def __init__(self, segments: Iterable[Segment]) -> None:
        """Index `segments`. Segments with the same start keep their given order."""
        self.segments: list[Segment] = []
        self._max_segment_samples = 0
        for segment in segments:
            self.add_segment(segment)

    def add_segment(self, segment: Segment) -> None:
        """Insert `segment` into the index."""
        insort(self.segments, segment, key=_get_start)
        self._max_segment_samples = max(self._max_segment_samples, get_span(segment).sample_count)

    def find_overlapping(self, span: Span) -> list[Segment]:
        """Return the segments that share at least one sample with `span`."""
        start_index = bisect_left(self.segments, span.start - self._max_segment_samples, key=_get_start)
        end_index = bisect_left(self.segments, span.end, key=_get_start)
        return [segment for segment in self.segments[start_index:end_index] if segment.end > span.start]

    def find_gaps(self, span: Span, *, include_superseded: bool) -> list[Span]:
        """Return the parts of `span` that no segment covers; superseded ones count if included."""
        gaps = []
        gap_start = span.start
        for segment in self.find_overlapping(span):
            if segment.status == SegmentStatus.SUPERSEDED and not include_superseded:
                continue
            if segment.start > gap_start:
                gaps.append(Span(gap_start, segment.start))
            gap_start = max(gap_start, segment.end)
        if gap_start < span.end:
            gaps.append(Span(gap_start, span.end))
        return gaps

    def propagate_split(self, span: Span, split: Split) -> None:
        """Assign `split` to the unassigned segments that overlap `span`, directly or transitively."""
        pending_spans = [span]
        while pending_spans:
            for segment in self.find_overlapping(pending_spans.pop()):
                if segment.split is None:
                    segment.split = split
                    pending_spans.append(get_span(segment))

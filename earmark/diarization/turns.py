"""Cutting speech spans into speaker turns, once their chunks have been labeled."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from earmark.audio.samples import Span, to_samples

MIN_TURN_SAMPLES = to_samples(0.25)  # of speech: a word such as "yes"
MIN_OVERLAP_SAMPLES = to_samples(0.1)


@dataclass(frozen=True)
class Turn:
    """One speaker's part of a speech span. `speaker_index` is None if speakers were not identified."""

    span: Span
    speaker_index: int | None
    has_overlap: bool


def cut_turns(
    span: Span, chunks: Sequence[Span], labels: Sequence[int], overlaps: Sequence[Span]
) -> list[Turn]:
    """Partition `span` where the label of its chunks changes. `chunks` and `overlaps` are sorted."""
    runs = _join_runs([(labels[index], chunks[index]) for index in _find_intersecting(chunks, span)])
    if not runs:  # the segmentation model found no single voice here, so the nearest chunk decides
        index = min(bisect_left(chunks, span), len(chunks) - 1)
        if index > 0 and span.start - chunks[index - 1].end < chunks[index].start - span.end:
            index -= 1
        return [Turn(span, labels[index] if chunks else None, _has_overlap(span, overlaps))]
    long_runs = [run for run in runs if run[1].sample_count >= MIN_TURN_SAMPLES]
    runs = _join_runs(long_runs) or [max(runs, key=lambda run: run[1].sample_count)]
    cuts = [(previous.end + following.start) // 2 for (_, previous), (_, following) in pairwise(runs)]
    parts = [Span(start, end) for start, end in pairwise([span.start, *cuts, span.end])]
    return [
        Turn(part, label, _has_overlap(part, overlaps)) for part, (label, _) in zip(parts, runs, strict=True)
    ]


def _join_runs(labeled_spans: Sequence[tuple[int, Span]]) -> list[tuple[int, Span]]:
    runs = []
    for label, group in groupby(labeled_spans, key=lambda item: item[0]):
        spans = [span for _, span in group]
        runs.append((label, Span(spans[0].start, spans[-1].end)))
    return runs


def _find_intersecting(spans: Sequence[Span], target: Span) -> range:
    return range(
        bisect_right(spans, target.start, key=lambda span: span.end),
        bisect_left(spans, target.end, key=lambda span: span.start),
    )


def _has_overlap(span: Span, overlaps: Sequence[Span]) -> bool:
    sample_count = sum(
        min(span.end, overlaps[index].end) - max(span.start, overlaps[index].start)
        for index in _find_intersecting(overlaps, span)
    )
    return sample_count >= MIN_OVERLAP_SAMPLES

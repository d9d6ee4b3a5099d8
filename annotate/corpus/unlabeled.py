"""Selection of the unreviewed train audio that an export provides for self-training."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from annotate.corpus.status import PENDING_STATUSES
from earmark.audio.samples import Span, to_samples
from earmark.formats.manifest import Split
from storage.tables import FLAGGED_STATUSES, Revision, Segment, SegmentStatus

MAX_UNLABELED_HOURS = 100  # about 6 GB of FLAC
MAX_UNLABELED_CLIPS = 50_000  # fine-tuning reads no more than this


class UnlabeledClip(NamedTuple):
    """An unreviewed train segment, without its draft text."""

    recording_id: int
    span: Span
    key: str
    language: str
    speaker: str | None


def list_unlabeled_clips(session: Session, language: str | None) -> list[UnlabeledClip]:
    """List the unreviewed train segments of `language`, or of all languages, that may be trained on.

    Beyond MAX_UNLABELED_HOURS or MAX_UNLABELED_CLIPS, the result is an evenly spaced sample.
    """
    query = (
        select(
            Segment.recording_id, Segment.start, Segment.end, Segment.key, Segment.language, Segment.speaker
        )
        .where(Segment.split == Split.TRAIN, Segment.status.in_(PENDING_STATUSES))
        .order_by(Segment.recording_id, Segment.start, Segment.id)
    )
    if language:
        query = query.where(Segment.language == language)
    excluded_spans = _list_excluded_spans(session)
    candidates = (
        UnlabeledClip(recording_id, Span(start, end), key, language_code, speaker)
        for recording_id, start, end, key, language_code, speaker in session.execute(query)
    )
    clips: list[UnlabeledClip] = []
    for recording_id, recording_clips in groupby(candidates, lambda clip: clip.recording_id):
        clips += _remove_overlapping_clips(recording_clips, excluded_spans.get(recording_id, []))
    return _sample_evenly(clips)


def _list_excluded_spans(session: Session) -> dict[int, list[Span]]:
    """Return the spans that are held out, flagged or without a split, by recording ID and sorted by start."""
    # Superseded segments count too: a boundary edit neither changes a split nor withdraws a flag.
    is_held_out = Segment.split.in_((Split.DEV, Split.TEST))
    # The latest revision of a superseded segment is its boundary edit or, from schema 0004, its flag.
    was_flagged = (Revision.status == SegmentStatus.SUPERSEDED) & Revision.status_before.in_(FLAGGED_STATUSES)
    is_flagged = Segment.status.in_(FLAGGED_STATUSES) | Revision.status.in_(FLAGGED_STATUSES) | was_flagged
    awaits_split = Segment.split.is_(None) & (Segment.status != SegmentStatus.SUPERSEDED)
    query = (
        select(Segment.recording_id, Segment.start, Segment.end)
        .outerjoin(Revision, Revision.idempotency_key == Segment.version)
        .where(is_held_out | is_flagged | awaits_split)
        .order_by(Segment.recording_id, Segment.start)
    )
    return {
        recording_id: [Span(row.start, row.end) for row in rows]
        for recording_id, rows in groupby(session.execute(query), lambda row: row.recording_id)
    }


def _remove_overlapping_clips(
    clips: Iterator[UnlabeledClip], sorted_spans: Sequence[Span]
) -> Iterator[UnlabeledClip]:
    starts = [span.start for span in sorted_spans]
    # max_ends[n] is the latest end among the first n spans.
    max_ends = list(accumulate((span.end for span in sorted_spans), max, initial=0))
    return (clip for clip in clips if max_ends[bisect_left(starts, clip.span.end)] <= clip.span.start)


def _sample_evenly(clips: Sequence[UnlabeledClip]) -> list[UnlabeledClip]:
    max_samples = to_samples(3600 * MAX_UNLABELED_HOURS)
    clip_count = min(len(clips), MAX_UNLABELED_CLIPS)
    while True:
        sample = [clips[index * len(clips) // clip_count] for index in range(clip_count)]
        sample_count = sum(clip.span.sample_count for clip in sample)
        if sample_count <= max_samples:
            return sample
        clip_count = clip_count * max_samples // sample_count

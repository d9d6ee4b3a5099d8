"""Adding a segment for speech that voice activity detection missed."""

import random
from collections.abc import Sequence

from sqlalchemy import select

from annotate.corpus.segments import create_segment, get_recording
from annotate.corpus.status import skip_drafting
from annotate.review.boundary_validation import MIN_SEGMENT_SAMPLES
from annotate.review.enqueue import enqueue_recordings
from annotate.workspace import Workspace
from earmark.audio.samples import Span, to_seconds
from earmark.audio.segmentation import MAX_SEGMENT_SAMPLES
from earmark.errors import EarmarkError
from earmark.formats.manifest import Split
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from storage.tables import Recording, Segment, SegmentStatus


def add_segment(workspace: Workspace, recording_id: int, span: Span) -> int:
    """Add an empty, unreviewed segment for `span`, in samples, and return its ID.

    It takes the split that its audio has had before, or else that of the nearest segment, so that a held-out
    passage does not leak into train. Its speaker and language are those of the nearest segment.
    """
    with workspace.database.write() as session:
        recording = get_recording(session, recording_id)
        segments = session.scalars(select(Segment).where(Segment.recording_id == recording_id)).all()
        active_segments = [segment for segment in segments if segment.status != SegmentStatus.SUPERSEDED]
        _validate_span(recording, active_segments, span)
        nearest = min(active_segments, key=lambda segment: _compute_distance(segment, span), default=None)
        if recording.language == UNDETERMINED_LANGUAGE and nearest is None:
            raise EarmarkError("Choose the recording's language first.")
        if nearest and nearest.status == SegmentStatus.NOT_QUEUED:
            raise EarmarkError("Start correcting this recording before adding a segment.")
        if nearest is None:
            segment = create_segment(recording, span)
        else:
            split = _find_previous_split(segments, span) or nearest.split
            segment = create_segment(
                recording, span, language=nearest.language, split=split, status=SegmentStatus.UNREVIEWED
            )
            segment.speaker = nearest.speaker
            segment.is_speaker_detected = nearest.is_speaker_detected
            segment.priority = 0.0 if split == Split.TRAIN else random.random()
        session.add(segment)
        session.flush()  # assigns segment.id
    if nearest is None:  # the recording's first segment has no split to inherit
        enqueue_recordings(workspace, [recording_id])
        with workspace.database.write() as session:
            skip_drafting(session, [segment.id])
    return segment.id


def _validate_span(recording: Recording, active_segments: Sequence[Segment], span: Span) -> None:
    if span.start < 0 or span.end > recording.sample_count:
        raise EarmarkError("A segment cannot extend outside its recording.")
    if not MIN_SEGMENT_SAMPLES <= span.sample_count <= MAX_SEGMENT_SAMPLES:
        raise EarmarkError(
            f"A segment must be {to_seconds(MIN_SEGMENT_SAMPLES):g} to {to_seconds(MAX_SEGMENT_SAMPLES):g} s "
            f"long, not {to_seconds(span.sample_count):g} s."
        )
    if any(_compute_distance(segment, span) < 0 for segment in active_segments):
        raise EarmarkError("That audio already belongs to a segment.")


def _find_previous_split(segments: Sequence[Segment], span: Span) -> Split | None:
    """Return the split of the superseded `segments` that overlap `span`, if there are any."""
    splits = {segment.split for segment in segments if segment.split and _compute_distance(segment, span) < 0}
    if len(splits) > 1:
        raise EarmarkError(
            f"That audio has been in the {' and '.join(sorted(splits))} splits. Add a shorter segment."
        )
    return next(iter(splits), None)


def _compute_distance(segment: Segment, span: Span) -> int:
    """Return the number of samples between `segment` and `span`, which is negative if they overlap."""
    return max(segment.start - span.end, span.start - segment.end)

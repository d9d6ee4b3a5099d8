"""Applying the turns that diarization found to a recording's stored segments."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from annotate.corpus.segments import (
    IMPORTED_MODEL,
    build_unedited_filter,
    create_segment,
    list_active_segments,
)
from annotate.corpus.status import set_segment_status
from earmark.diarization.turns import Turn
from earmark.speakers import is_local_label
from earmark.transcript import format_speaker_label
from storage.tables import Draft, Segment, SegmentStatus, SpeakerEdit


def has_given_speaker(segment: Segment) -> bool:
    """Return whether an import or a reviewer set the speaker of `segment`, which diarization then keeps."""
    return segment.speaker is not None and not segment.is_speaker_detected


def apply_turns(session: Session, recording_id: int, turns_by_id: Mapping[int, Sequence[Turn]]) -> int:
    """Label the segments in `turns_by_id`, and cut those whose text came only from a model.

    A segment that has been reviewed, edited, leased or imported with text keeps its boundaries. Returns the
    number of such segments that have several turns.
    """
    segments = [
        segment for segment in list_active_segments(session, recording_id) if segment.id in turns_by_id
    ]
    names = _name_speakers(segments, turns_by_id)
    cuttable_ids = _find_cuttable_ids(session, recording_id)
    uncut_count = 0
    for segment in segments:
        turns = turns_by_id[segment.id]
        segment.has_overlap = any(turn.has_overlap for turn in turns)
        if has_given_speaker(segment):
            continue
        if len(turns) > 1 and segment.id in cuttable_ids:
            for turn in turns:
                session.add(_create_part(segment, turn, names))
            set_segment_status(segment, SegmentStatus.SUPERSEDED)
        else:
            _set_detected_speaker(segment, names.get(_find_main_speaker(turns)))
            if len(turns) > 1:
                uncut_count += 1
    if names:  # the edits refer to labels that may now mean other voices
        session.execute(delete(SpeakerEdit).where(SpeakerEdit.recording_id == recording_id))
    return uncut_count


def _find_cuttable_ids(session: Session, recording_id: int) -> set[int]:
    query = select(Segment.id).where(
        Segment.recording_id == recording_id,
        Segment.version.is_(None),
        (Segment.status == SegmentStatus.NOT_QUEUED) | build_unedited_filter(),
        ~Segment.drafts.any(Draft.model == IMPORTED_MODEL),
    )
    return set(session.scalars(query))


def _name_speakers(
    segments: Sequence[Segment], turns_by_id: Mapping[int, Sequence[Turn]]
) -> dict[int | None, str]:
    """Return a name by speaker index: the user's name with the most shared audio, or else a free label."""
    shared_samples: Counter[tuple[int, str]] = Counter()
    speaker_indices = set()
    for segment in segments:
        for turn in turns_by_id[segment.id]:
            if turn.speaker_index is None:
                continue
            speaker_indices.add(turn.speaker_index)
            if segment.speaker and (has_given_speaker(segment) or not is_local_label(segment.speaker)):
                shared_samples[turn.speaker_index, segment.speaker] += turn.span.sample_count
    names: dict[int | None, str] = {}
    for (speaker_index, name), _ in shared_samples.most_common():
        if speaker_index not in names and name not in names.values():
            names[speaker_index] = name
    reserved_names = {name for _, name in shared_samples}
    free_labels = (label for label in map(format_speaker_label, count()) if label not in reserved_names)
    for speaker_index in sorted(speaker_indices):
        if speaker_index not in names:
            names[speaker_index] = next(free_labels)
    return names


def _find_main_speaker(turns: Sequence[Turn]) -> int | None:
    sample_counts: Counter[int | None] = Counter()
    for turn in turns:
        sample_counts[turn.speaker_index] += turn.span.sample_count
    return sample_counts.most_common(1)[0][0]


def _set_detected_speaker(segment: Segment, speaker: str | None) -> None:
    """Set `speaker`. If it is None, because there is no embedding model, an earlier result stays."""
    segment.speaker = speaker or segment.speaker
    segment.is_speaker_detected = segment.speaker is not None


def _create_part(source: Segment, turn: Turn, names: Mapping[int | None, str]) -> Segment:
    status = source.status
    if status == SegmentStatus.UNREVIEWED and source.drafts:
        status = SegmentStatus.AWAITING_DRAFT
    part = create_segment(
        source.recording, turn.span, language=source.language, split=source.split, status=status
    )
    part.speaker = source.speaker
    _set_detected_speaker(part, names.get(turn.speaker_index))
    part.has_overlap = turn.has_overlap
    part.priority = source.priority
    part.ancestor_ids = [*source.ancestor_ids, source.id]
    return part

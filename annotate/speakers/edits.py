"""Setting, renaming and merging speakers, with undo.

An edit adds no revision, so it never conflicts with a reviewer's unsaved text.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from sqlalchemy import select
from sqlalchemy.orm import Session

from annotate.corpus.channels import label_channel_speaker, list_channel_recordings
from annotate.corpus.segments import get_segment, get_span, list_active_segments
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from earmark.speakers import parse_label_number
from earmark.transcript import format_speaker_label
from storage.tables import Segment, SegmentStatus, SpeakerEdit

MAX_SPEAKER_NAME_LENGTH = 80


@dataclass(frozen=True)
class SpeakerSummary:
    """One speaker of a recording. `number` selects the speaker by key."""

    number: int
    name: str  # as stored
    display_name: str  # differs for the generated name of a call's channel
    segment_count: int
    sample_count: int


@dataclass(frozen=True)
class SpeakerEditResult:
    """The speaker that an edit assigned. `edit_id` is None if nothing changed."""

    speaker: str
    edit_id: int | None


def list_speakers(session: Session, recording_id: int) -> list[SpeakerSummary]:
    """List the speakers of `recording_id` by number.

    A label has its own number, a renamed speaker keeps its number, and other names take the free numbers
    alphabetically. Renaming a speaker or assigning a segment therefore does not change what a key means.
    """
    recordings = list_channel_recordings(session, recording_id)
    sample_counts = defaultdict(list)
    display_names = {}
    for recording in recordings:
        for segment in list_active_segments(session, recording.id):
            if name := segment.speaker:
                sample_counts[name].append(get_span(segment).sample_count)
                display_names[name] = label_channel_speaker(name, recording, recordings) or name
    label_numbers = {name: parse_label_number(display_name) for name, display_name in display_names.items()}
    stored_numbers = _load_stored_numbers(session, recordings[0].id)
    speakers: dict[int, SpeakerSummary] = {}
    for name in sorted(
        display_names,
        key=lambda name: (label_numbers[name] is None, name not in stored_numbers, name.casefold()),
    ):
        preferred_number = label_numbers[name] or stored_numbers.get(name, 1)
        number = next(number for number in count(preferred_number) if number not in speakers)
        counts = sample_counts[name]
        speakers[number] = SpeakerSummary(number, name, display_names[name], len(counts), sum(counts))
    return [speakers[number] for number in sorted(speakers)]


def find_latest_edit(session: Session, recording_id: int) -> SpeakerEdit | None:
    """Return the most recent speaker edit of `recording_id` that has not been undone."""
    first_channel = list_channel_recordings(session, recording_id)[0]
    query = select(SpeakerEdit).where(SpeakerEdit.recording_id == first_channel.id)
    return session.scalar(query.order_by(SpeakerEdit.id.desc()).limit(1))


def set_segment_speaker(workspace: Workspace, segment_id: int, number: int) -> SpeakerEditResult:
    """Assign `segment_id` to its recording's speaker `number`, who is added if there is none."""
    with workspace.database.write() as session:
        segment = get_segment(session, segment_id)
        if segment.status == SegmentStatus.SUPERSEDED:
            raise EarmarkError("This segment has been split or merged. Reload the page.")
        speakers = {speaker.number: speaker for speaker in list_speakers(session, segment.recording_id)}
        label = format_speaker_label(number - 1)
        speaker = speakers.get(number, SpeakerSummary(number, label, label, 0, 0))
        edit_id = _assign_speaker(session, [segment], speaker.name)
        segment.is_speaker_detected = False
        return SpeakerEditResult(speaker.display_name, edit_id)


def rename_speaker(workspace: Workspace, recording_id: int, speaker: str, name: str) -> SpeakerEditResult:
    """Rename `speaker` within `recording_id`. If another speaker has that `name`, the two are merged."""
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_SPEAKER_NAME_LENGTH:
        raise EarmarkError(
            f"A speaker's name must have 1 to {MAX_SPEAKER_NAME_LENGTH} characters, not {len(name)}."
        )
    with workspace.database.write() as session:
        segments = [
            segment for segment in _list_segments(session, recording_id) if segment.speaker == speaker
        ]
        if not segments:
            raise EarmarkError(f"This recording no longer has a speaker named {speaker}.")
        numbers = {summary.name: summary.number for summary in list_speakers(session, recording_id)}
        number = numbers.get(name, numbers[speaker])
        return SpeakerEditResult(name, _assign_speaker(session, segments, name, number))


def undo_speaker_edit(workspace: Workspace, edit_id: int) -> None:
    """Revert `edit_id` on its segments and their later parts, unless their speaker has changed since."""
    with workspace.database.write() as session:
        edit = session.get(SpeakerEdit, edit_id)
        if edit is None:
            raise EarmarkError("This speaker change was already undone, or the speakers were found again.")
        edited_ids, detected_ids = set(edit.segment_ids), set(edit.detected_segment_ids)
        for segment in _list_segments(session, edit.recording_id):
            source_ids = {segment.id, *segment.ancestor_ids}
            if segment.speaker == edit.speaker and source_ids & edited_ids:
                segment.speaker = edit.previous_speaker
                segment.is_speaker_detected = bool(source_ids & detected_ids)
        _update_recording_speakers(session, edit.recording_id)
        session.delete(edit)


def _load_stored_numbers(session: Session, first_channel_id: int) -> dict[str, int]:
    """Return the number of each renamed speaker, by name. The latest edit wins."""
    query = select(SpeakerEdit).where(SpeakerEdit.recording_id == first_channel_id).order_by(SpeakerEdit.id)
    return {edit.speaker: edit.speaker_number for edit in session.scalars(query) if edit.speaker_number}


def _assign_speaker(
    session: Session, segments: Sequence[Segment], speaker: str, speaker_number: int | None = None
) -> int | None:
    """Change `segments`, which have one speaker, to `speaker`, and return the ID of the edit."""
    first_segment = segments[0]
    if first_segment.speaker == speaker:
        return None
    edit = SpeakerEdit(
        recording_id=list_channel_recordings(session, first_segment.recording_id)[0].id,
        speaker=speaker,
        previous_speaker=first_segment.speaker,
        speaker_number=speaker_number,
        segment_ids=[segment.id for segment in segments],
        detected_segment_ids=[segment.id for segment in segments if segment.is_speaker_detected],
    )
    session.add(edit)
    for segment in segments:
        segment.speaker = speaker
    session.flush()  # assigns edit.id
    _update_recording_speakers(session, edit.recording_id)
    return edit.id


def _list_segments(session: Session, recording_id: int) -> list[Segment]:
    return [
        segment
        for recording in list_channel_recordings(session, recording_id)
        for segment in list_active_segments(session, recording.id)
    ]


def _update_recording_speakers(session: Session, recording_id: int) -> None:
    """Set each channel's speaker to that of all its segments, or to None if they differ."""
    for recording in list_channel_recordings(session, recording_id):
        speakers = {segment.speaker for segment in list_active_segments(session, recording.id)}
        recording.speaker = speakers.pop() if len(speakers) == 1 else None

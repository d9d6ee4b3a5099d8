"""Finding the recordings that hold the two channels of one call."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from annotate.corpus.segments import get_recording
from earmark.transcript import format_speaker_label
from storage.tables import Recording


def list_channel_recordings(session: Session, recording_id: int) -> list[Recording]:
    """Return both channels, in order, of the call that `recording_id` belongs to, or that recording alone.

    Ingestion stores a call's channels under consecutive IDs, which are never reused, and appends the channel
    number to both names and both speakers. One remaining suffix is enough, because users rename them.
    """
    recording = get_recording(session, recording_id)
    for first_id in (recording_id, recording_id - 1):
        first, second = session.get(Recording, first_id), session.get(Recording, first_id + 1)
        if first is None or second is None or first.sample_count != second.sample_count:
            continue
        if _has_channel_suffix(first, 1) or _has_channel_suffix(second, 2):
            return [first, second]
    return [recording]


def format_channel_number(channel_number: int) -> str:
    """Return the suffix of the name and speaker of a call's channel `channel_number`, counted from 1."""
    return f" (channel {channel_number})"


def label_channel_speaker(
    speaker: str | None, channel: Recording, channels: Sequence[Recording]
) -> str | None:
    """Return `speaker`, with "Speaker N" in place of the name that ingestion gives a call's `channel`."""
    index = channels.index(channel)
    is_unnamed = speaker is None or speaker.endswith(format_channel_number(index + 1))
    return format_speaker_label(index) if is_unnamed and len(channels) > 1 else speaker


def _has_channel_suffix(recording: Recording, channel_number: int) -> bool:
    suffix = format_channel_number(channel_number)
    return recording.display_name.endswith(suffix) or (recording.speaker or "").endswith(suffix)

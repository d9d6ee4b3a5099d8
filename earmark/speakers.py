"""Speaker labels. "Speaker 1" is local to its recording; any other name is one person in all recordings."""

import re

from earmark.errors import EarmarkError

MAX_SPEAKER_COUNT = 20
RECORDING_ID_HEX_DIGITS = 12

_LOCAL_LABEL_PATTERN = re.compile(r"Speaker (?P<number>[0-9]{1,4})(?P<scope> \(recording [0-9a-f]+\))?")


def is_local_label(speaker: str | None) -> bool:
    """Return whether `speaker` distinguishes a voice only within one recording."""
    return parse_label_number(speaker) is not None


def parse_label_number(speaker: str | None) -> int | None:
    """Return the number in the local label `speaker`, or None if it is a name."""
    match = _LOCAL_LABEL_PATTERN.fullmatch(speaker or "")
    return int(match["number"]) if match else None


def get_speaker_identity(speaker: str | None) -> str | None:
    """Return `speaker` if it identifies a person, and None if it is a local label.

    Equal labels in two recordings may be two people, and different labels may be one person.
    """
    return None if is_local_label(speaker) else speaker


def qualify_speaker(speaker: str | None, content_hash: str) -> str | None:
    """Make a local label unique to the recording with `content_hash`. A name is returned unchanged."""
    match = _LOCAL_LABEL_PATTERN.fullmatch(speaker or "")
    if match is None or match["scope"]:
        return speaker
    return f"{speaker} (recording {content_hash[:RECORDING_ID_HEX_DIGITS]})"


def validate_speaker_count(num_speakers: int | None) -> None:
    """Raise EarmarkError unless `num_speakers` is None or a count that diarization supports."""
    if num_speakers is not None and not 1 <= num_speakers <= MAX_SPEAKER_COUNT:
        raise EarmarkError(f"The number of speakers must be 1 to {MAX_SPEAKER_COUNT}, not {num_speakers}.")

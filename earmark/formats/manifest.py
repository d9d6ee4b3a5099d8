"""Manifest entries, which every reader of transcripts and tables returns."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from earmark.audio.samples import Span, format_timestamp, to_samples
from earmark.errors import FormatError
from earmark.formats.alignment_issues import AlignmentIssue
from earmark.formats.context import (
    SourcePreview,
)
from earmark.languages.registry import Language, get_language
from earmark.transcript import Word

MAX_OVERRUN_SAMPLES = to_samples(2)  # subtitles often remain on screen briefly after the audio ends

_SEGMENT_KEY_PATTERN = re.compile("em[0-9a-f]{22}")


class Split(StrEnum):
    """A dataset split."""

    TRAIN = "train"
    DEV = "dev"
    TEST = "test"


SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), Split.TRAIN),
    **dict.fromkeys(("dev", "val", "valid", "validation"), Split.DEV),
    **dict.fromkeys(("test", "testing", "eval"), Split.TEST),
}


class RecordingPosition(NamedTuple):
    """Where a clip is in the recording that it was cut from."""

    recording_id: str
    offset_seconds: float


@dataclass(frozen=True)
class ManifestEntry:
    """One utterance: a manifest row, a subtitle cue or a whole audio file."""

    audio_path: Path
    source_location: str  # the file and line that define the entry, for messages
    text: str | None = None
    offset_seconds: float | None = None
    duration_seconds: float | None = None
    id: str | None = None
    language: str | None = None
    speaker: str | None = None
    split: Split | None = None
    defined_language: Language | None = None  # from `attach_languages`; overrides the built-in rules
    # `text` with its line breaks, if it is a transcript file's, for forced alignment.
    script: str | None = field(default=None, compare=False)
    words: tuple[Word, ...] = ()  # from forced alignment, in samples from the start of the audio file
    alignment_issue: AlignmentIssue | None = None
    recording_position: RecordingPosition | None = None  # of an exported clip

    @property
    def language_rules(self) -> Language:
        """The rules by which the text is normalized for scoring and training."""
        return self.defined_language or get_language(self.language)

    @property
    def segment_key(self) -> str | None:
        """The `id`, if Earmark derived it from a recording's content hash and a position in the recording."""
        return self.id if _SEGMENT_KEY_PATTERN.fullmatch(self.id or "") else None

    def compute_span(self, sample_count: int) -> Span:
        """Return the span that the entry covers in its audio file, which is `sample_count` samples long.

        As in NeMo, the duration applies only if there is an offset.
        """
        if self.offset_seconds is None:
            return Span(0, sample_count)
        start = to_samples(self.offset_seconds)
        end = start + to_samples(self.duration_seconds) if self.duration_seconds else sample_count
        if start >= min(end, sample_count) or end > sample_count + MAX_OVERRUN_SAMPLES:
            raise FormatError(
                f"{self.source_location}: it covers {format_timestamp(start)} to {format_timestamp(end)}, "
                f"but {self.audio_path.name} ends at {format_timestamp(sample_count)}."
            )
        return Span(start, min(end, sample_count))


class ParsedEntries(NamedTuple):
    """The valid entries of a file, and one error message for each invalid entry."""

    entries: list[ManifestEntry]
    errors: list[str]


@dataclass
class ReadResult:
    """Entries, with messages for invalid input (`errors`) and for skipped input (`warnings`)."""

    entries: list[ManifestEntry] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    previews: list[SourcePreview] = field(default_factory=list)
    summarized_file_count: int = 0  # skipped files that share one warning

    def extend(self, other: "ReadResult") -> None:
        """Append everything in `other`."""
        self.entries += other.entries
        self.errors += other.errors
        self.warnings += other.warnings
        self.previews += other.previews
        self.summarized_file_count += other.summarized_file_count

    def count_skipped_inputs(self) -> int:
        """Count the rows and files that were not used: the errors, and warnings that start with "Skipped"."""
        skip_warning_count = sum(warning.startswith("Skipped") for warning in self.warnings)
        return len(self.errors) + skip_warning_count + self.summarized_file_count


def compute_duration(start_seconds: float, end_seconds: float) -> float:
    """Return the seconds from `start_seconds` to `end_seconds`, or raise FormatError if there are none."""
    if end_seconds <= start_seconds:
        raise FormatError(f"its end, {end_seconds:g} s, is not after its start, {start_seconds:g} s")
    return round(end_seconds - start_seconds, 9)

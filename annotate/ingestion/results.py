"""The input and the outcome of merging one audio file into the corpus."""

from dataclasses import dataclass, field
from typing import NamedTuple

from earmark.audio.samples import Span
from earmark.formats.manifest import ManifestEntry


class ImportedSpan(NamedTuple):
    """A span to import: all of `entry`, or one VAD segment of an entry that has no text."""

    span: Span
    entry: ManifestEntry


def get_audio_name(entry: ManifestEntry) -> str:
    """Return the name of the audio file of `entry` for messages, as in `a.zip/b.wav` where that is known."""
    is_audio_location = entry.source_location.endswith(entry.audio_path.name)
    return entry.source_location if is_audio_location else str(entry.audio_path)


@dataclass
class IngestionResult:
    """The outcome of ingesting one audio file. Each message names its file or manifest line."""

    recording_id: int | None = None
    added_segment_count: int = 0
    changed_segment_count: int = 0
    unchanged_segment_count: int = 0
    skipped_entry_count: int = 0  # entries that were not used, each covered by an error or a warning
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add_warning(self, entry: ManifestEntry, message: str) -> None:
        """Record `message` under the source location of `entry`."""
        self.warnings.append(f"{entry.source_location}: {message}.")

    def skip_entry(self, entry: ManifestEntry, cause: str) -> None:
        """Record that the valid `entry` was not used, with `cause` as a warning."""
        self.skipped_entry_count += 1
        self.add_warning(entry, cause)

    def reject_entry(self, entry: ManifestEntry, cause: str) -> None:
        """Record that `entry` cannot be used, with `cause` as an error."""
        self.skipped_entry_count += 1
        self.errors.append(f"{entry.source_location}: {cause}.")

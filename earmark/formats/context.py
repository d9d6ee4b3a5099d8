"""The options, limits and previews that all readers share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Literal

from earmark.errors import FormatError
from earmark.formats.audio_paths import AudioResolver
from earmark.utils.files import read_text

MAX_MANIFEST_BYTES = 128_000_000  # about 400,000 rows of Common Voice
MAX_TRANSCRIPT_BYTES = 32_000_000  # for a file that annotates one recording
MAX_ROW_COUNT = 1_000_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_TEXT_CHARACTERS = 100_000  # about two hours of speech
MAX_SCRIPT_CHARACTERS = 1_000_000  # for an untimed transcript, which forced alignment divides
MAX_TIME_SECONDS = 1000 * 3600
PREVIEW_ROW_COUNT = 5
PREVIEW_CELL_CHARACTERS = 120
NO_TEXT_COLUMN = "none"  # as `text_column`, imports a table's audio without text

_SCAN_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class ReadContext:
    """The user's choices for one import, and the locations that it may read and write."""

    audio_resolver: AudioResolver = field(default_factory=AudioResolver)
    text_column: str | None = None
    tiers: tuple[str, ...] = ()
    extraction_directory: Path | None = None

    def get_output_directory(self, container_path: Path) -> Path:
        """Return the directory for the files inside `container_path`, which is the same on every call."""
        if self.extraction_directory is None:
            raise FormatError(f"{container_path} contains files, but no extraction_directory was given.")
        return self.extraction_directory / sha256(bytes(container_path)).hexdigest()[:16]


@dataclass(frozen=True)
class SourcePreview:
    """The columns or tiers of one file, from which the user chooses the transcription."""

    source: str
    kind: Literal["columns", "tiers"]
    available: tuple[str, ...]
    selected: tuple[str, ...]  # empty if the file has no text, or if the user must choose
    rows: tuple[tuple[str, ...], ...]  # one cell for each name in `available`


def shorten_value(value: object) -> str:
    """Format `value` for a preview or a message, in at most PREVIEW_CELL_CHARACTERS characters."""
    if isinstance(value, dict | list | bytes):
        return f"({type(value).__name__})"
    text = "" if value is None else str(value)
    if len(text) > PREVIEW_CELL_CHARACTERS:
        text = text[: PREVIEW_CELL_CHARACTERS - 1] + "…"
    return text.encode(errors="replace").decode()  # JSON can contain unpaired surrogates


def format_names(names: Iterable[object], max_count: int = 30) -> str:
    """Join the first `max_count` of `names` for a message, and count the remainder."""
    all_names = list(names)
    listing = ", ".join(map(str, all_names[:max_count]))
    return f"{listing} and {len(all_names) - max_count:,} more" if len(all_names) > max_count else listing


def require_size_limit(path: Path, byte_count: int, max_bytes: int) -> None:
    """Raise FormatError if `byte_count`, the uncompressed size of `path`, exceeds `max_bytes`."""
    if byte_count > max_bytes:
        raise FormatError(
            f"{path} has {byte_count / 1e6:,.0f} MB of data; the limit is {max_bytes / 1e6:,.0f} MB. "
            "Split it into several files."
        )


def read_limited_text(path: Path, max_bytes: int) -> str:
    """Read the text of `path`, after checking its size and line count in constant memory."""
    line_feed_count = 0
    carriage_return_count = 0
    try:
        require_size_limit(path, path.stat().st_size, max_bytes)
        with path.open("rb") as file:
            for block in iter(partial(file.read, _SCAN_BLOCK_BYTES), b""):
                line_feed_count += block.count(b"\n")
                carriage_return_count += block.count(b"\r")
    except OSError as error:
        raise FormatError(f"{path} cannot be read: {error.strerror}.") from None
    if max(line_feed_count, carriage_return_count) > MAX_ROW_COUNT:
        raise FormatError(f"{path} has more than {MAX_ROW_COUNT:,} lines. Split it into several files.")
    return read_text(path)

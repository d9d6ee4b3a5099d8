"""The column names of manifests, and the validation of their cells."""

import datetime
import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from earmark.errors import FormatError
from earmark.formats.context import MAX_TEXT_CHARACTERS, MAX_TIME_SECONDS, shorten_value

Record = dict[str, object]  # unvalidated values by column name


def _list_time_aliases(*names: str) -> tuple[str, ...]:
    units = ("", "_s", "_sec", "_seconds", "_ms")
    return tuple(
        f"{name}{infix}{unit}" for name in names for infix in ("", "_time", "time") for unit in units
    )


# Each canonical column, and its names in NeMo, Common Voice and Hugging Face datasets, by precedence.
COLUMN_ALIASES = {
    "audio": (
        *("audio_filepath", "file_name", "path", "audio_file_name", "filename", "audio", "file"),
        *("audio_file", "audio_path", "audio_filename", "file_path", "filepath", "wav_filename", "wav_path"),
        "wav",
    ),
    "text": (
        *("text", "sentence", "raw_transcription", "transcription", "transcript", "raw_text"),
        "normalized_text",
    ),
    "offset": ("offset", *_list_time_aliases("start", "begin")),
    "end": _list_time_aliases("end", "stop"),
    "duration": ("duration", "duration_s", "duration_sec", "duration_seconds", "duration_ms"),
    "id": ("id", "utterance_id", "utt_id"),
    "language": ("language", "locale", "lang"),
    "speaker": ("speaker", "speaker_id", "client_id", "speaker_name"),
    "split": ("split",),
    "recording_id": ("recording_id",),
    "recording_offset": ("recording_offset",),
}
KNOWN_COLUMN_NAMES = frozenset(alias for aliases in COLUMN_ALIASES.values() for alias in aliases)

_METADATA_COLUMN_PATTERN = re.compile(
    r"(.*_)?(id|age|gender|sex|accents?|dialect|variant|region|domain|source|url|date|licen[cs]e|status|model"
    r"|tags|notes?|comments?|reviewer|recording|prompt|segment|category|by|at|lang|language|hash)"
)
_AMBIGUOUS_COMMA_PATTERN = re.compile(r"[1-9]\d{0,2},\d{3}")
_CLOCK_TIME_PATTERN = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,4}):([0-5]?\d(?:[.,]\d+)?)")
_INVALID_CHARACTER_PATTERN = re.compile("[\0\ud800-\udfff]")  # NUL and unpaired surrogates
_LETTER_PATTERN = re.compile(r"[^\W\d_]")
# Question marks that neither end a word nor form a tag such as [???].
_SUBSTITUTED_RUN_PATTERN = re.compile(r"(?<![\w?\[(<])\?+")


@lru_cache(1024)
def normalize_column_name(name: str) -> str:
    """Convert `name` to lower case with underscores, so that "Start (s)" becomes start_s."""
    return re.sub(r"[\s_()\[\]\ufeff\u200b-]+", "_", name.lower()).strip("_")


def find_known_columns(names: Iterable[str], text_column: str | None = None) -> set[str]:
    """Return the canonical columns among the header cells `names`, of which `text_column` is the text."""
    normalized_names = {normalize_column_name(name[:200]) for name in names}
    columns = {column for column, aliases in COLUMN_ALIASES.items() if normalized_names.intersection(aliases)}
    if text_column and normalize_column_name(text_column) in normalized_names:
        columns.add("text")
    return columns


def is_manifest_header(columns: set[str]) -> bool:
    """Return whether the canonical `columns` locate audio: by name, by id, or by time in one recording."""
    return "audio" in columns or {"id", "text"} <= columns or {"offset", "end"} <= columns


def may_contain_transcript(name: str, value: object) -> bool:
    """Return whether `value`, in the column `name`, is text that no known or metadata column explains."""
    normalized_name = normalize_column_name(name)
    if normalized_name in KNOWN_COLUMN_NAMES or _METADATA_COLUMN_PATTERN.fullmatch(normalized_name):
        return False
    return isinstance(value, str) and bool(_LETTER_PATTERN.search(value))


def validate_text(text: str) -> str:
    """Return the transcript `text`, or raise FormatError if it exceeds MAX_TEXT_CHARACTERS."""
    if len(text) > MAX_TEXT_CHARACTERS:
        raise FormatError(f"its text has {len(text):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}")
    return text


def parse_seconds(value: str, column: str) -> float:
    """Parse `value`, the cell of `column`, as seconds or as a clock time such as 1:02:03.5."""
    decimal_value = value.replace(",", ".")  # many spreadsheets write a decimal comma
    if clock_time := _CLOCK_TIME_PATTERN.fullmatch(decimal_value):
        seconds = int(clock_time[1] or 0) * 3600 + int(clock_time[2]) * 60 + float(clock_time[3])
    else:
        try:
            seconds = float(decimal_value)
        except ValueError:
            seconds = math.nan
    if not 0 <= seconds <= MAX_TIME_SECONDS:
        raise FormatError(
            f"its {column} must be a number of seconds from 0 to {MAX_TIME_SECONDS:,}, or a time such as "
            f"1:02:03.5, not {shorten_value(value)!r}"
        )
    return seconds


class Row:
    """Typed access to one record by canonical column. An empty cell never hides a filled alias."""

    def __init__(self, record: Mapping[str, object], text_column: str | None = None) -> None:
        self._cells = {normalize_column_name(name): value for name, value in record.items()}
        self._text_column = text_column

    def find_alias(self, column: str) -> str | None:
        """Return the normalized name of the first filled cell for `column`, or else of an empty one."""
        aliases = COLUMN_ALIASES[column]
        if column == "text" and self._text_column:
            aliases = (normalize_column_name(self._text_column),)
        empty_alias = None
        for alias in aliases:
            value = self._cells.get(alias)
            if isinstance(value, str) and not value.strip():
                empty_alias = empty_alias or alias
            elif value is not None:
                return alias
        return empty_alias

    def find_filled_alias(self, column: str) -> str | None:
        """Return the normalized name of the first filled cell for `column`."""
        alias = self.find_alias(column)
        value = self._cells.get(alias or "")
        return None if isinstance(value, str) and not value.strip() else alias

    def get_string(self, column: str) -> str | None:
        """Return the stripped cell of `column`, or None if the row has none."""
        alias = self.find_alias(column)
        if alias is None:
            return None
        value = self._cells[alias]
        if column == "audio" and isinstance(value, dict):  # the Audio feature of Hugging Face datasets
            value = value.get("path") or ""
        if isinstance(value, datetime.timedelta):
            value = value.total_seconds()
        if isinstance(value, list | dict | bool | bytes):
            raise FormatError(f"its {column} must be text, not a {type(value).__name__}")
        if _INVALID_CHARACTER_PATTERN.search(str(value)):
            raise FormatError(f"its {column} contains an invalid character")
        return str(value).strip()

    def get_text(self) -> str | None:
        """Return the transcript, or raise FormatError if saving it in a legacy encoding destroyed it."""
        text = self.get_string("text")
        if not text:
            return text
        validate_text(text)
        substituted_count = sum(map(len, _SUBSTITUTED_RUN_PATTERN.findall(text)))
        if substituted_count > 1 and 2 * substituted_count > len(_LETTER_PATTERN.findall(text)):
            raise FormatError(
                f"its text {shorten_value(text)!r} has question marks instead of letters. "
                'Save the original again as .xlsx or "CSV UTF-8"'
            )
        return text

    def get_seconds(self, column: str) -> float | None:
        """Return the cell of `column` in seconds, converting a column whose name ends in _ms."""
        value = self.get_string(column)
        if not value:
            return None
        alias = self.find_alias(column) or column
        # Without an offset the duration is unused, so its ambiguity does not matter.
        if _AMBIGUOUS_COMMA_PATTERN.fullmatch(value) and self.get_string("offset"):
            raise FormatError(
                f"its {alias} {value} may have a decimal or a thousands comma; write it with a decimal point"
            )
        if alias.endswith("_ms") and re.fullmatch(r"\d{1,15}(\.\d+)?", value):
            value = str(float(value) / 1000)
        return parse_seconds(value, alias)

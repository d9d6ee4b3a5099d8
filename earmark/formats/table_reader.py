"""Construction of manifest entries from the rows of any table."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from earmark.errors import EarmarkError, FormatError
from earmark.formats.audio_paths import AudioResolver
from earmark.formats.binary_tables import iter_workbook_tables, read_arrow_table
from earmark.formats.columns import (
    Record,
    Row,
    find_known_columns,
    is_manifest_header,
    may_contain_transcript,
    normalize_column_name,
)
from earmark.formats.context import (
    NO_TEXT_COLUMN,
    PREVIEW_ROW_COUNT,
    ReadContext,
    SourcePreview,
    format_names,
    shorten_value,
)
from earmark.formats.manifest import (
    SPLIT_ALIASES,
    ManifestEntry,
    ParsedEntries,
    ReadResult,
    RecordingPosition,
    Split,
    compute_duration,
)
from earmark.formats.tabular import MAX_COLUMN_COUNT, NotAManifestError, Table, read_text_table
from earmark.languages.registry import normalize_language_code

MAX_LISTED_ERRORS = 1000  # for one table; further invalid rows are counted
MAX_LEADING_INVALID_ROWS = 10_000  # a table that starts with so many is abandoned

_COMMON_VOICE_CORPUS_PATTERN = re.compile(r"ss-corpus-([\w-]+)\.tsv")
_INNER_QUESTION_MARK_PATTERN = re.compile(r"[^\W\d]\?+[^\W\dA-Z]")


def read_manifest(path: Path, allowed_root: Path | None = None) -> ParsedEntries:
    """Read the manifest at `path`. An upload passes `allowed_root`, outside which no audio may be named."""
    result = read_table_entries(path, ReadContext(AudioResolver(allowed_root)))
    return ParsedEntries(result.entries, result.errors)


def read_reference_manifest(path: Path) -> list[ManifestEntry]:
    """Read the manifest at `path` for evaluation or training, as `require_references` checks it."""
    return require_references(*read_manifest(path))


def require_references(entries: list[ManifestEntry], errors: list[str]) -> list[ManifestEntry]:
    """Return `entries`. An invalid or unlabeled row raises FormatError: skipping it would change a score."""
    errors = errors + [f"{entry.source_location}: it has no text." for entry in entries if entry.text is None]
    if len(errors) > 1:
        raise FormatError(f"{errors[0]} {len(errors) - 1} more rows are invalid.")
    if errors:
        raise FormatError(errors[0])
    return entries


def read_table_entries(path: Path, context: ReadContext) -> ReadResult:
    """Read the table at `path`, in any supported format. Raise NotAManifestError if it lists no audio."""
    tables: Iterable[Table]
    match path.suffix.lower():
        case ".xlsx":
            tables = iter_workbook_tables(path, context)
        case ".parquet" | ".arrow":
            tables = [read_arrow_table(path, context)]
        case _:
            tables = [read_text_table(path, context)]
    result = ReadResult()
    skipped_tables = []
    for table in tables:
        try:
            result.extend(_TableReader(path, table, context).read_entries())
        except NotAManifestError as error:
            skipped_tables.append(error)
    if skipped_tables and not result.previews:
        raise skipped_tables[0]
    result.warnings += [f"Skipped: {error}" for error in skipped_tables]
    return result


class _TableReader:
    """Converts one table in a single pass, collecting its column names as JSON Lines has no header."""

    def __init__(self, path: Path, table: Table, context: ReadContext) -> None:
        self._path = path
        self._table = table
        self._source = table.location_prefix.rpartition(" ")[0]
        self._context = context
        self._result = ReadResult()
        self._invalid_row_count = 0
        self._column_names: dict[str, None] = {}
        self._first_rows: list[dict[str, str]] = []
        self._text_aliases: set[str] = set()  # of the columns that supplied text
        self._unexplained_values: dict[str, set[int]] = defaultdict(set)  # hashes of up to two per column
        self._written_paths: dict[Path, set[PureWindowsPath]] = defaultdict(set)
        self._has_embedded_audio = False

    def read_entries(self) -> ReadResult:
        result = self._result
        for number, record in self._table.records:
            source_location = f"{self._table.location_prefix} {number}"
            try:
                if isinstance(record, FormatError):
                    raise record
                row = Row(record, self._context.text_column)
                self._inspect_columns(record, row)
                result.entries.append(self._parse_entry(record, row, source_location))
            except EarmarkError as error:
                self._invalid_row_count += 1
                if self._invalid_row_count <= MAX_LISTED_ERRORS:
                    result.errors.append(f"{source_location}: {str(error).rstrip('.')}.")
            if self._invalid_row_count >= MAX_LEADING_INVALID_ROWS and not result.entries:
                result.errors.insert(
                    0, f"{self._source}: no row up to {number} is valid, so the rest was not read."
                )
                break
        if self._invalid_row_count > MAX_LISTED_ERRORS:
            result.errors.append(
                f"{self._source}: {self._invalid_row_count - MAX_LISTED_ERRORS:,} more rows are invalid."
            )
        columns = find_known_columns(self._column_names, self._context.text_column)
        if self._column_names and not (
            result.entries or self._has_embedded_audio or is_manifest_header(columns)
        ):
            raise NotAManifestError(self._source)
        self._check_text_column()
        self._reject_ambiguous_uploads()
        self._warn_of_inner_question_marks()
        result.previews.append(self._build_preview())
        return result

    def _inspect_columns(self, record: Record, row: Row) -> None:
        cells = dict(list(record.items())[:MAX_COLUMN_COUNT])
        if len(self._column_names) < MAX_COLUMN_COUNT:
            self._column_names.update(dict.fromkeys(cells))
        if len(self._first_rows) < PREVIEW_ROW_COUNT:
            self._first_rows.append(
                {
                    name: shorten_value(value.name if isinstance(value, Path) else value)
                    for name, value in cells.items()
                }
            )
        if text_alias := row.find_filled_alias("text"):
            self._text_aliases.add(text_alias)
        if not self._text_aliases:
            for name, value in cells.items():
                if (
                    name in self._column_names
                    and may_contain_transcript(name, value)
                    and len(self._unexplained_values[name]) < 2
                ):
                    self._unexplained_values[name].add(hash(value))

    def _parse_entry(self, record: Record, row: Row, source_location: str) -> ManifestEntry:
        offset_seconds = row.get_seconds("offset")
        duration_seconds = row.get_seconds("duration")
        end_seconds = row.get_seconds("end")
        if end_seconds is not None:
            if offset_seconds is None:
                raise FormatError("it has an end but no start")
            duration_seconds = compute_duration(offset_seconds, end_seconds)
        elif row.find_alias("end") and offset_seconds is not None and duration_seconds is None:
            raise FormatError("it has a start but no end")
        text = row.get_text()
        split = _parse_split(row.get_string("split"))
        language = self._parse_language(record, row)
        audio_path = self._resolve_audio(record, row)
        if offset_seconds is not None and self._is_excerpt(audio_path, record):
            offset_seconds = None
        return ManifestEntry(
            audio_path=audio_path,
            source_location=source_location,
            text=text,
            offset_seconds=offset_seconds,
            duration_seconds=duration_seconds,
            id=row.get_string("id") or None,
            language=language,
            speaker=row.get_string("speaker") or None,
            split=split,
            recording_position=_parse_recording_position(row),
        )

    def _is_excerpt(self, audio_path: Path, record: Record) -> bool:
        """Return whether the audio is an embedded clip, whose start and end refer to the source recording."""
        return "offset" not in record and audio_path in record.values()

    def _resolve_audio(self, record: Record, row: Row) -> Path:
        # Only the Parquet reader creates Path values, so a manifest cannot bypass allowed_root with one.
        for value in record.values():
            if isinstance(value, Path):
                self._has_embedded_audio = True
                return value
        resolver = self._context.audio_resolver
        audio_name = row.get_string("audio")
        if audio_name is None:
            if row.find_alias("offset") and (
                recordings := resolver.find_by_stem(self._path.stem, self._path.parent)
            ):
                return recordings[0]  # talk.csv has the segments of talk.wav
            audio_name = row.get_string("id")
        if not audio_name:
            raise FormatError("it names no audio file")
        audio_path = resolver.resolve_name(audio_name, self._path)
        if resolver.allowed_root:
            self._written_paths[audio_path].add(PureWindowsPath(audio_name))
        return audio_path

    def _parse_language(self, record: Record, row: Row) -> str | None:
        # Common Voice Spontaneous Speech and FLEURS have English names, not codes, in their language columns.
        if corpus_name := _COMMON_VOICE_CORPUS_PATTERN.fullmatch(self._path.name):
            return normalize_language_code(corpus_name[1])
        try:
            return normalize_language_code(row.get_string("language"))
        except EarmarkError:
            if "lang_id" in record:
                return None
            raise

    def _check_text_column(self) -> None:
        """Refuse the table if the chosen text column is missing, or if its text would be dropped."""
        text_column = self._context.text_column
        if self._text_aliases or not self._column_names or text_column == NO_TEXT_COLUMN:
            return
        # A value that every row repeats is metadata.
        min_value_count = min(2, len(self._first_rows))
        candidates = [
            name
            for name, values in self._unexplained_values.items()
            if len(values) >= min_value_count or re.search("(?i)text|transcri|sentence", name)
        ]
        if text_column:
            cause = f"has no text in a column named {text_column!r}"
        elif candidates:
            names = format_names(map(shorten_value, candidates))
            cause = f"has no filled text column with a known name, but has text in {names}"
        else:
            return
        self._result.entries.clear()
        self._result.errors.insert(
            0,
            f"{self._source} {cause}. "
            f"Its columns are {format_names(map(shorten_value, self._column_names))}. "
            "Choose one with --text-column NAME, "
            f"or import only the audio with --text-column {NO_TEXT_COLUMN}.",
        )

    def _reject_ambiguous_uploads(self) -> None:
        # Uploads lose their directories, so a/1.wav and b/1.wav would both resolve to the first 1.wav.
        entries, self._result.entries = self._result.entries, []
        for entry in entries:
            if len(self._written_paths.get(entry.audio_path, ())) > 1:
                self._result.errors.append(
                    f"{entry.source_location}: several files are named {entry.audio_path.name}. "
                    "Upload the directory as a zip."
                )
            else:
                self._result.entries.append(entry)

    def _warn_of_inner_question_marks(self) -> None:
        # These rows are kept, because some orthographies write a glottal stop as a question mark.
        entries = [
            entry for entry in self._result.entries if _INNER_QUESTION_MARK_PATTERN.search(entry.text or "")
        ]
        if entries:
            self._result.warnings.append(
                f"{len(entries)} row(s), such as {entries[0].source_location}, "
                "have a question mark inside a word. "
                'If it replaced a letter, save the original again as .xlsx or "CSV UTF-8".'
            )

    def _build_preview(self) -> SourcePreview:
        names = tuple(self._column_names)
        return SourcePreview(
            source=self._source,
            kind="columns",
            available=tuple(map(shorten_value, names)),
            selected=tuple(
                shorten_value(name) for name in names if normalize_column_name(name) in self._text_aliases
            ),
            rows=tuple(tuple(row.get(name, "") for name in names) for row in self._first_rows),
        )


def _parse_recording_position(row: Row) -> RecordingPosition | None:
    offset_seconds = row.get_seconds("recording_offset")
    if offset_seconds is None or not (recording_id := row.get_string("recording_id")):
        return None
    return RecordingPosition(recording_id, offset_seconds)


def _parse_split(name: str | None) -> Split | None:
    if not name or name.lower() == "unassigned":  # as in Common Voice Spontaneous Speech
        return None
    if name.lower() not in SPLIT_ALIASES:
        raise FormatError(f"its split is {shorten_value(name)!r}; use train, dev or test")
    return SPLIT_ALIASES[name.lower()]

"""Reading JSON Lines and delimited text, with or without a header, as records with line numbers."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from earmark.errors import FormatError
from earmark.formats.columns import (
    KNOWN_COLUMN_NAMES,
    Record,
    find_known_columns,
    is_manifest_header,
    normalize_column_name,
)
from earmark.formats.context import (
    MAX_LINE_CHARACTERS,
    MAX_MANIFEST_BYTES,
    ReadContext,
    read_limited_text,
)

DELIMITERS = ",\t;|"
MAX_HEADER_SEARCH_LINES = 30  # spreadsheets often have a title above the header
MAX_COLUMN_COUNT = 1000
FLEURS_COLUMNS = (
    "sentence_id",
    "file_name",
    "raw_transcription",
    "transcription",
    "characters",
    "samples",
    "gender",
)

# Common Voice does not escape quotes, but spreadsheets quote whole cells. No csv dialect reads both.
_TSV_CELL_PATTERN = re.compile(r'(?:"(?P<quoted>(?:[^"\t]++|"")*+)"|(?P<bare>[^\t\n]*))(?P<end>\t|\n|\Z)')
# The second alternative matches JSON Lines that start with a comment.
_JSON_PATTERN = re.compile(r'\A\s*[{[]|^[ \t]*\{[ \t]*"', re.MULTILINE)

# A line number, and that line's content or its error. An invalid line does not affect the others.
NumberedRecord = tuple[int, Record | FormatError]
NumberedRow = tuple[int, Sequence[object] | FormatError]


class Table(NamedTuple):
    """The records of one file or worksheet, which can be iterated once."""

    location_prefix: str  # precedes a record's number in messages, as in "a.csv line"
    records: Iterable[NumberedRecord]


class NotAManifestError(FormatError):
    """A table that lists no audio, such as those that Common Voice ships beside its manifests."""

    def __init__(
        self,
        path: Path | str,
        reason: str = "has no column of audio files: name one audio_filepath, file_name or path",
    ) -> None:
        """Build the message from `path` and `reason`, a predicate such as "is empty"."""
        super().__init__(f"{path} {reason}.")


def read_text_table(path: Path, context: ReadContext) -> Table:
    """Read the JSON Lines or delimited text file at `path`."""
    text = read_limited_text(path, MAX_MANIFEST_BYTES)
    if not text or text.isspace():
        raise NotAManifestError(path, "is empty")
    is_json = path.suffix.lower() not in (".csv", ".tsv") and _JSON_PATTERN.search(text)
    lines = text.split("\n")
    records = _iter_json_records(path, lines) if is_json else _iter_delimited_records(path, lines, context)
    return Table(f"{path} line", records)


def iter_records(
    header: Sequence[str], rows: Iterable[NumberedRow], hint: str = ""
) -> Iterator[NumberedRecord]:
    """Key each non-empty row of `rows` by `header`. `hint` is appended to the error for extra cells."""
    for number, cells in rows:
        if isinstance(cells, FormatError):
            yield number, cells
        elif _has_content(cells[len(header) :]):
            yield number, FormatError(f"it has {len(cells)} cells for {len(header)} columns{hint}")
        # Concatenated files repeat the header.
        elif _has_content(cells) and list(cells[: len(header)]) != header:
            yield number, dict(zip(header, cells, strict=False))


def validate_header(cells: Sequence[object] | FormatError, source_location: str) -> list[str]:
    """Return the column names in `cells`, after checking that no known column is duplicated."""
    if isinstance(cells, FormatError):
        raise FormatError(f"{source_location}: {cells}.")
    header = ["" if cell is None else str(cell) for cell in cells]
    while header and not header[-1].strip():
        header.pop()
    if len(header) > MAX_COLUMN_COUNT:
        raise FormatError(f"{source_location}: it has more than {MAX_COLUMN_COUNT:,} columns.")
    names = [normalize_column_name(name) for name in header]
    for name in sorted(KNOWN_COLUMN_NAMES.intersection(names)):
        if names.count(name) > 1:
            raise FormatError(f"{source_location}: two columns are named {name}. Rename one.")
    return header


def _has_content(cells: Sequence[object]) -> bool:
    return any(cell is not None and str(cell).strip() for cell in cells)


def _create_line_length_error(line: str) -> FormatError:
    return FormatError(f"it has {len(line):,} characters; the limit for a line is {MAX_LINE_CHARACTERS:,}")


def _iter_json_records(path: Path, lines: list[str]) -> Iterator[NumberedRecord]:
    numbered_lines = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    first_lines = [line for _, line in numbered_lines[:1000]]
    if not any(
        len(line) > MAX_LINE_CHARACTERS or isinstance(_parse_json(line), dict) for line in first_lines
    ):
        raise NotAManifestError(path, "is not JSON Lines: each line must be one complete object")
    for number, line in numbered_lines:
        yield number, _parse_json(line)


def _parse_json(line: str) -> Record | FormatError:
    if len(line) > MAX_LINE_CHARACTERS:
        return _create_line_length_error(line)
    try:
        value = json.loads(line.strip().lstrip("\ufeff"))
    except ValueError as error:
        return FormatError(f"this is not valid JSON ({getattr(error, 'msg', error)})")
    except RecursionError:
        return FormatError("its JSON is nested too deeply")
    if not isinstance(value, dict):
        return FormatError("this is not a JSON object")
    return value


def _iter_delimited_records(path: Path, lines: list[str], context: ReadContext) -> Iterator[NumberedRecord]:
    for index, line in enumerate(lines):
        if len(line) > MAX_LINE_CHARACTERS:
            yield index + 1, _create_line_length_error(line)
            lines[index] = ""
    header_position = _find_header(lines, context.text_column)
    if header_position is None:
        yield from _iter_headerless_records(path, lines, context)
        return
    header_index, delimiter = header_position
    rows = _iter_rows(lines, header_index, delimiter)
    header = validate_header(next(rows)[1], f"{path} line {header_index + 1}")
    if (
        header == ["start", "end", "text"]
        and delimiter == "\t"
        and _has_whisper_times(lines[header_index + 1 :])
    ):
        header = ["start_ms", "end_ms", "text"]
    yield from iter_records(header, rows, f"; quote text that contains {delimiter!r}")


def _has_whisper_times(lines: list[str]) -> bool:
    """Detect the integer milliseconds that Whisper writes: read as seconds, rows would last minutes."""
    matches = [re.match(r"(\d{1,10})\t(\d{1,10})\t", line) for line in lines if line.strip()]
    durations = sorted(int(match[2]) - int(match[1]) for match in matches if match)
    return bool(durations) and len(durations) == len(matches) and durations[len(durations) // 2] >= 300


def _find_header(lines: list[str], text_column: str | None) -> tuple[int, str] | None:
    """Return the line index and the delimiter of the header that has the most known columns."""
    candidates = []
    for line_index, line in enumerate(lines[:MAX_HEADER_SEARCH_LINES]):
        for delimiter in DELIMITERS:
            cells = (cell.strip(' "') for cell in line.split(delimiter, MAX_COLUMN_COUNT))
            columns = find_known_columns(cells, text_column)
            # In a table without a header, a transcript may be the single word "file".
            if is_manifest_header(columns) and (len(columns) > 1 or not re.search(r"\d\S*[\t|]", line)):
                # Ties go to the earliest line, then to a delimiter that occurs in it.
                candidates.append((-len(columns), line_index, delimiter not in line, delimiter))
    if not candidates:
        return None
    _, line_index, _, delimiter = min(candidates)
    return line_index, delimiter


def _iter_headerless_records(path: Path, lines: list[str], context: ReadContext) -> Iterator[NumberedRecord]:
    """Read a table whose audio column is recognized by its content, as in OpenSLR, FLEURS and LJSpeech."""
    for delimiter in "\t|;, ":
        # LJSpeech and LibriSpeech do not escape quotes.
        is_quoted = delimiter not in "| "
        rows = list(islice(_iter_rows(lines[:1000], 0, delimiter, is_quoted), MAX_HEADER_SEARCH_LINES))
        samples = [[str(cell).strip() for cell in cells] for _, cells in rows if isinstance(cells, list)]
        samples = [cells for cells in samples if any(cells)]
        for cells in samples:
            audio_index = _find_audio_cell(cells, path, context)
            # Common Voice's clip_durations.tsv names every clip, but has only numbers beside the names.
            if audio_index is None or not re.search(r"[^\W\d]", "".join(cells[audio_index + 1 :])):
                continue
            all_rows = _iter_rows(lines, 0, delimiter, is_quoted)
            header = _name_columns(path, cells, audio_index, delimiter)
            first_row = samples[0]
            if _is_custom_header(first_row, len(cells), audio_index, path, context):
                header = validate_header(
                    [*first_row[:audio_index], "audio", *first_row[audio_index + 1 :]], str(path)
                )
                next(row for _, row in all_rows if isinstance(row, list) and _has_content(row))
            yield from iter_records(header, all_rows, f"; quote text that contains {delimiter!r}")
            return
    raise NotAManifestError(path)


def _find_audio_cell(cells: list[str], path: Path, context: ReadContext) -> int | None:
    if not 2 <= len(cells) <= MAX_COLUMN_COUNT:
        return None
    # FLEURS has a sentence id first, which may equal the name of an unrelated recording.
    for index in (1,) if len(cells) == len(FLEURS_COLUMNS) and cells[1].endswith(".wav") else (0, 1):
        try:
            if cells[index] and context.audio_resolver.resolve_name(cells[index], path) != path:
                return index
        except FormatError:
            continue
    return None


def _is_custom_header(
    cells: list[str], column_count: int, audio_index: int, path: Path, context: ReadContext
) -> bool:
    """Distinguish column names in any language from a first row whose audio file is missing."""
    if len(cells) != column_count or not all(cells) or re.search(r"[\d./]", cells[audio_index]):
        return False
    return _find_audio_cell(cells, path, context) is None


def _name_columns(path: Path, cells: list[str], audio_index: int, delimiter: str) -> list[str]:
    while not cells[-1]:  # a trailing delimiter
        cells = cells[:-1]
    header = [f"column_{number}" for number in range(1, len(cells) + 1)]
    header[audio_index] = "audio"
    if len(cells) == len(FLEURS_COLUMNS) and audio_index == 1:
        return list(FLEURS_COLUMNS)
    if len(cells) == 3 and audio_index == 0:
        if path.stem == "utt_spk_text" or (cells[1].isdigit() and not re.search(r"\d", cells[2])):
            return ["audio", "speaker", "text"]
        if delimiter == "|" or not cells[1]:  # LJSpeech, or OpenSLR's empty second column
            return ["audio", "text", "normalized_text"]
    is_last_column_text = len(cells) == 2 or (len(cells) == 3 and path.stem.startswith("line_index"))
    if is_last_column_text and audio_index < len(cells) - 1:
        header[-1] = "text"
    return header


def _iter_rows(
    lines: list[str], start_index: int, delimiter: str, is_quoted: bool = True
) -> Iterator[NumberedRow]:
    rows: Iterable[NumberedRow]
    if not is_quoted:
        max_split_count = 1 if delimiter == " " else MAX_COLUMN_COUNT
        rows = enumerate((line.split(delimiter, max_split_count) for line in lines[start_index:]), 1)
    elif delimiter == "\t":
        rows = _iter_tsv_rows("\n".join(lines[start_index:]))
    else:
        rows = _iter_csv_rows("\n".join(lines[start_index:]), delimiter)
    for line_number, cells in rows:
        yield start_index + line_number, cells


def _iter_tsv_rows(text: str) -> Iterator[NumberedRow]:
    line_number = 1
    cells: list[str] = []
    for match in _TSV_CELL_PATTERN.finditer(text):
        cells.append(match["bare"] if match["quoted"] is None else match["quoted"].replace('""', '"'))
        if match["end"] != "\t":
            yield line_number, cells
            line_number += 1 + sum(cell.count("\n") for cell in cells)
            cells = []


def _iter_csv_rows(text: str, delimiter: str) -> Iterator[NumberedRow]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = 1
    while True:
        try:
            yield line_number, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            message = "its quotation marks are unbalanced; write one inside text as two"
            if "field limit" in str(error):
                message = f"it has an unclosed quote, or a cell over {csv.field_size_limit():,} characters"
            if skipped_line_count := reader.line_num - line_number:
                message += f" (the next {skipped_line_count} lines were not read either)"
            yield line_number, FormatError(message)
        line_number = reader.line_num + 1

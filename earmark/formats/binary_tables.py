"""Reading Excel workbooks, and the Parquet and Arrow files of Hugging Face datasets."""

import shutil
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path, PureWindowsPath
from typing import Any

from earmark.errors import FormatError, summarize_error
from earmark.formats.columns import COLUMN_ALIASES, Record, find_known_columns, is_manifest_header
from earmark.formats.context import MAX_MANIFEST_BYTES, MAX_ROW_COUNT, ReadContext, require_size_limit
from earmark.formats.tabular import (
    MAX_HEADER_SEARCH_LINES,
    NotAManifestError,
    NumberedRecord,
    Table,
    iter_records,
    validate_header,
)

MAX_WORKSHEET_COLUMNS = 200
MAX_ROW_GROUP_BYTES = 2_000_000_000  # a Parquet row group is decompressed in memory
MAX_EXPANSION_RATIO = 100  # audio hardly compresses, and text about tenfold
MIN_EXPANSION_LIMIT_BYTES = 256_000_000  # small files are exempt from the ratio
MAX_EXPANDED_BYTES = 100_000_000_000
MAX_FREE_SPACE_FRACTION = 0.5  # that one file may expand to; ingestion needs the rest for its copy
BATCH_ROW_COUNT = 8
MAX_FILE_NAME_BYTES = 200


def compute_expansion_limit(path: Path, output_directory: Path | None = None) -> int:
    """Return the bytes that the compressed file at `path` may expand to, in memory or `output_directory`."""
    limit = min(MAX_EXPANDED_BYTES, max(MIN_EXPANSION_LIMIT_BYTES, MAX_EXPANSION_RATIO * path.stat().st_size))
    if output_directory:
        limit = min(limit, int(shutil.disk_usage(output_directory).free * MAX_FREE_SPACE_FRACTION))
    return limit


def iter_workbook_tables(path: Path, context: ReadContext) -> Iterator[Table]:
    """Yield a table for each worksheet of the .xlsx file at `path`, with formulas as their saved values."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            expanded_bytes = sum(member.file_size for member in archive.infolist())
        require_size_limit(path, expanded_bytes, MAX_MANIFEST_BYTES)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except FormatError:
        raise
    except Exception as error:  # openpyxl passes on the errors of its ZIP and XML parsers
        raise FormatError(
            f"{path} is damaged, password-protected or not an .xlsx workbook: {summarize_error(error)}."
        ) from None
    with closing(workbook):
        for sheet in workbook.worksheets:
            source = f"{path} sheet {sheet.title!r}"
            yield Table(f"{source} row", _iter_worksheet_records(sheet, source, context))


def read_arrow_table(path: Path, context: ReadContext) -> Table:
    """Read the Parquet or Arrow file at `path`, writing its embedded audio to the extraction directory."""
    return Table(f"{path} row", _iter_arrow_records(path, context))


def _iter_worksheet_records(sheet: Any, source: str, context: ReadContext) -> Iterator[NumberedRecord]:
    rows = _iter_worksheet_rows(sheet, source)
    first_rows = list(islice(rows, MAX_HEADER_SEARCH_LINES))
    columns = [find_known_columns(map(str, cells), context.text_column) for _, cells in first_rows]
    header_indices = [index for index, found in enumerate(columns) if is_manifest_header(found)]
    if not header_indices:
        raise NotAManifestError(source)
    header_index = max(header_indices, key=lambda index: len(columns[index]))
    header = validate_header(first_rows[header_index][1], source)
    yield from iter_records(header, chain(first_rows[header_index + 1 :], rows))


def _iter_worksheet_rows(sheet: Any, source: str) -> Iterator[tuple[int, list[object]]]:
    sheet.reset_dimensions()  # some writers declare too small a range
    try:
        rows = sheet.iter_rows(max_col=MAX_WORKSHEET_COLUMNS, values_only=True)
        for number, cells in enumerate(rows, 1):
            if number > MAX_ROW_COUNT:
                raise ValueError(f"it has more than {MAX_ROW_COUNT:,} rows")
            if cells.count(None) < len(cells):
                yield number, ["" if cell is None else cell for cell in cells]
    except Exception as error:
        raise FormatError(f"{source} cannot be read: {summarize_error(error)}.") from None


def _iter_arrow_records(path: Path, context: ReadContext) -> Iterator[NumberedRecord]:
    import pyarrow

    remaining_bytes = compute_expansion_limit(path)
    row_number = 0
    try:
        for batch in _iter_batches(path):
            # Dictionary encoding lets the rows exceed the size that the file declares.
            remaining_bytes -= batch.nbytes
            if remaining_bytes < 0 or row_number + batch.num_rows > MAX_ROW_COUNT:
                raise FormatError(
                    f"{path} exceeds the limit of {compute_expansion_limit(path) / 1e6:,.0f} MB of expanded "
                    f"data or {MAX_ROW_COUNT:,} rows."
                )
            for record in batch.to_pylist():
                row_number += 1
                yield row_number, _extract_audio(record, path, row_number, context)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise FormatError(f"{path} cannot be read: {summarize_error(error)}.") from None


def _iter_batches(path: Path) -> Iterator[Any]:
    import pyarrow.ipc
    import pyarrow.parquet

    if path.suffix.lower() == ".arrow":
        with pyarrow.memory_map(str(path)) as source:
            for batch in pyarrow.ipc.open_stream(source):
                yield from (
                    batch.slice(start, BATCH_ROW_COUNT) for start in range(0, len(batch), BATCH_ROW_COUNT)
                )
        return
    with pyarrow.parquet.ParquetFile(path) as file:
        max_bytes = min(MAX_ROW_GROUP_BYTES, compute_expansion_limit(path))
        for index in range(file.num_row_groups):
            require_size_limit(path, file.metadata.row_group(index).total_byte_size, max_bytes)
            yield from file.iter_batches(BATCH_ROW_COUNT, row_groups=[index])


def _extract_audio(record: Record, path: Path, row_number: int, context: ReadContext) -> Record | FormatError:
    """Replace the embedded audio of `record`, if it has any, with the Path of a new file."""
    for column, value in record.items():
        if isinstance(value, bytes) and column in COLUMN_ALIASES["audio"]:
            value = {"bytes": value}
        if not isinstance(value, dict) or not (value.get("bytes") or value.get("array")) or column == "image":
            continue
        file_name = PureWindowsPath(str(value.get("path") or "")).name
        if file_name in ("", "..") or "\0" in file_name or len(file_name.encode()) > MAX_FILE_NAME_BYTES:
            file_name = f"{path.stem}-{row_number}"
        audio_path = context.get_output_directory(path) / str(row_number) / file_name
        audio_path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value.get("bytes"), bytes):
            audio_path.write_bytes(value["bytes"])
        elif (
            value.get("array") and isinstance(value.get("sampling_rate"), int) and value["sampling_rate"] > 0
        ):
            import soundfile

            audio_path = audio_path.with_suffix(".wav")
            soundfile.write(audio_path, value["array"], value["sampling_rate"], subtype="FLOAT")
        else:
            return FormatError(f"its {column} has neither encoded audio nor samples with a sampling_rate")
        return {**record, column: audio_path}
    return record

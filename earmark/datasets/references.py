"""Reading a dataset in any supported format as references for evaluation."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from earmark.datasets.discovery import discover_entries
from earmark.errors import FormatError
from earmark.formats.context import format_names
from earmark.formats.manifest import ManifestEntry, Split
from earmark.formats.table_reader import require_references
from earmark.utils.temporary_directories import create_temporary_directory


@contextmanager
def open_reference_dataset(
    path: Path,
    *,
    text_column: str | None = None,
    tiers: Sequence[str] = (),
    on_warning: Callable[[str], None] | None = None,
) -> Iterator[list[ManifestEntry]]:
    """Yield the entries of the file, directory or Hub dataset `path`. Extracted audio lasts for the block.

    Every row of a single manifest is used; of any other dataset with several splits, only the test split.
    An invalid or unlabeled row raises FormatError.
    """
    with create_temporary_directory(Path(tempfile.gettempdir())) as extraction_directory:
        result = discover_entries(
            [path],
            text_column=text_column,
            tiers=tiers,
            extraction_directory=extraction_directory,
            preferred_split=Split.TEST,
        )
        entries = result.entries
        splits = {entry.split for entry in entries}
        is_single_file = path.is_file() and path.suffix.lower() != ".zip"
        if len(splits) > 1 and not is_single_file and not result.errors:
            if Split.TEST not in splits:
                names = format_names(sorted(filter(None, splits)))
                raise FormatError(f"{path} has no test split, only {names}. Name the manifest to evaluate.")
            entries = [entry for entry in entries if entry.split == Split.TEST]
            result.warnings.append(
                f"Evaluating the test split: {len(entries)} of {len(result.entries)} rows."
            )
        require_references(entries, result.errors)
        if not entries:
            raise FormatError(f"{path} has no rows.")
        if on_warning:
            for warning in result.warnings:
                on_warning(warning)
        yield entries

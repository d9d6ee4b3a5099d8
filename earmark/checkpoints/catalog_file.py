"""Parsing of catalogue.toml, in which an invalid entry does not affect the other entries."""

import re
import tomllib
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from earmark.errors import FormatError, summarize_error
from earmark.utils.files import read_text

# Also matches a header whose bracket or quote is not closed, so that the error can name the entry.
_TABLE_HEADER_PATTERN = re.compile(r"""^[ \t]*\[+[ \t]*["']?(?P<name>[^\]"'\r\n]*)""", re.MULTILINE)


class CatalogEntry(BaseModel):
    """One table of catalogue.toml. The field names and aliases are the documented keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, coerce_numbers_to_str=True)

    source: str = Field(min_length=1)
    file: str | None = None
    revision: str | None = None
    title: str | None = None
    family: str | None = None
    languages: list[str] = Field(default_factory=list)
    default_for: list[str] = Field(default_factory=list)
    license: str | None = Field(default=None, validation_alias="licence")
    gated: bool = False
    whisper_token: str | None = None
    joins_segments: bool | None = None
    adapter: str | None = None
    base_only: bool = False
    alternative: str | None = None
    size_mb: float | None = Field(default=None, gt=0)
    published_accuracy: str | None = None


@dataclass
class CatalogFile:
    """The valid entries of one file, and an error message for each part that is invalid."""

    path: Path
    entries: dict[str, CatalogEntry] = field(default_factory=dict)
    entry_errors: dict[str, str] = field(default_factory=dict)  # by entry name
    file_errors: list[str] = field(default_factory=list)  # outside any entry


def read_catalog_file(path: Path) -> CatalogFile:
    """Parse the catalog at `path`, collecting errors instead of raising them."""
    catalog_file = CatalogFile(path)
    try:
        text = read_text(path)
    except (FormatError, OSError) as error:
        catalog_file.file_errors.append(f"{path} cannot be read: {summarize_error(error)}")
        return catalog_file
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        tables = _parse_tables_separately(text, catalog_file)
    for name, table in tables.items():
        try:
            catalog_file.entries[name] = CatalogEntry.model_validate(table)
        except ValidationError as error:
            catalog_file.entry_errors[name] = format_entry_error(path, name, _describe_invalid_keys(error))
    return catalog_file


def format_entry_error(path: Path, name: str, cause: str) -> str:
    """Return the message for the invalid entry `name` of the catalog at `path`."""
    return f"{path}: the entry [{name}] is invalid: {cause.rstrip('.')}."


def _parse_tables_separately(text: str, catalog_file: CatalogFile) -> dict[str, object]:
    """Return the tables of `text` that have valid syntax, and record an error for each of the others."""
    tables: dict[str, object] = {}
    header_offsets = [header.start() for header in _TABLE_HEADER_PATTERN.finditer(text)]
    for start, end in pairwise(sorted({0, *header_offsets, len(text)})):
        # Leading newlines make the parser report the line numbers of the whole file.
        section = "\n" * text.count("\n", 0, start) + text[start:end]
        try:
            section_tables = tomllib.loads(section)
        except tomllib.TOMLDecodeError as error:
            if header := _TABLE_HEADER_PATTERN.match(text, start):
                name = header["name"].strip()
                catalog_file.entry_errors[name] = format_entry_error(catalog_file.path, name, str(error))
            else:
                catalog_file.file_errors.append(f"{catalog_file.path}: {error}.")
            continue
        for name in section_tables.keys() & tables.keys():
            cause = "it is defined more than once"
            catalog_file.entry_errors[name] = format_entry_error(catalog_file.path, name, cause)
        tables |= section_tables
    return {name: table for name, table in tables.items() if name not in catalog_file.entry_errors}


def _describe_invalid_keys(error: ValidationError) -> str:
    causes = []
    for detail in error.errors():
        if not detail["loc"]:
            causes.append("it must be a table, with its name in brackets")
            continue
        key = detail["loc"][0]
        if detail["type"] == "extra_forbidden":
            causes.append(f"unknown key `{key}`")
        elif detail["type"] == "missing":
            causes.append(f"the key `{key}` is missing")
        elif key in ("languages", "default_for"):
            causes.append(f'`{key}` must be a list, such as ["uz"]')
        else:
            causes.append(f"`{key}`: {detail['msg']}")
    return "; ".join(causes)

"""Reading text and JSON files, and creating files and directories atomically."""

import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import webencodings
from pydantic import BaseModel, ValidationError

from earmark.errors import EarmarkError, FormatError
from earmark.utils.temporary_directories import create_temporary_directory, delete_abandoned_directories


def normalize_path(path: Path) -> Path:
    """Make `path` absolute and remove "..". Unlike `Path.resolve`, keep the name of a symbolic link."""
    return Path(os.path.normpath(path.absolute()))


def read_text(path: Path) -> str:
    """Read `path` as UTF-8, or as its byte-order mark specifies, converting line endings to line feeds."""
    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except UnicodeDecodeError:
        raise FormatError(f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).') from None
    except OSError as error:
        raise FormatError(f"{path} cannot be read: {error.strerror}.") from None
    if "\0" in text:
        raise FormatError(f"{path} is not UTF-8 text: it contains NUL characters. Save it as UTF-8.")
    return re.sub(r"\r*\n|\r", "\n", text)


def read_lines(path: Path) -> list[str]:
    """Read the lines of `path`, without their line endings."""
    text = read_text(path)
    if not text:
        return []
    # str.splitlines would also split at Unicode separators, which can occur inside a sentence.
    return text.removesuffix("\n").split("\n")


def read_json(path: Path) -> Any:
    """Parse the JSON file at `path`, raising FormatError if it is invalid."""
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise FormatError(
            f"{path} is damaged: it is not valid JSON ({error}). Copy its directory again."
        ) from None


def read_json_model[ModelT: BaseModel](path: Path, model_class: type[ModelT]) -> ModelT:
    """Parse the JSON file at `path` as `model_class`, raising FormatError that names an invalid key."""
    try:
        return model_class.model_validate(read_json(path))
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"])) or "top level"
        raise FormatError(
            f"{path} is damaged, or is from a newer Earmark ({key}: {first_error['msg']})."
        ) from None


def write_json(path: Path, content: object) -> None:
    """Write `content` to `path` atomically, as indented JSON."""
    write_atomically(path, json.dumps(content, ensure_ascii=False, indent=2) + "\n")


def write_json_model(path: Path, model: BaseModel) -> None:
    """Write `model` to `path` atomically, as JSON whose keys are the serialization aliases."""
    write_json(path, model.model_dump(mode="json", by_alias=True))


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace the file at `path` with `content` atomically. Text is encoded as UTF-8."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, then sync that file to disk and rename it to `path`.

    Readers see either the old or the new content. If the block raises, `path` is unchanged.
    """
    # The random part keeps concurrent writers apart.
    temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def require_path_absent(path: Path) -> None:
    """Raise EarmarkError if `path` exists."""
    if path.exists():
        raise EarmarkError(f"{path} already exists. Choose a new directory; nothing is overwritten.")


@contextmanager
def create_directory_atomically(target: Path, staging_parent: Path | None = None) -> Iterator[Path]:
    """Yield an empty directory that is renamed to `target` if the block succeeds, and deleted otherwise.

    It is created under `staging_parent`, which must be on the file system of `target`, or beside `target`.
    """
    require_path_absent(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    staging_parent = staging_parent or target.parent
    delete_abandoned_directories(staging_parent)
    with create_temporary_directory(staging_parent) as staging_directory:
        yield staging_directory
        staging_directory.rename(target)

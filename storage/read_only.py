"""Reading a database whose directory cannot be written."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.utils.temporary_directories import create_temporary_directory, delete_abandoned_directories
from storage.schema import copy_database

MAX_COPY_ATTEMPTS = 5


def is_database_read_only(path: Path) -> bool:
    """Return whether the database `path` exists, and this process cannot write it or its directory."""
    return path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))


@contextmanager
def create_private_copy(path: Path) -> Iterator[Path]:
    """Yield a temporary, writable copy of the database `path`, including its write-ahead log.

    SQLite needs write access to recover a write-ahead log, and a migration needs it too.
    """
    temporary_parent = Path(tempfile.gettempdir())
    delete_abandoned_directories(temporary_parent)
    for _ in range(MAX_COPY_ATTEMPTS):
        with create_temporary_directory(temporary_parent) as directory:
            if _copy_consistently(path, directory / path.name):
                yield directory / path.name
                return
    raise EarmarkError(f"{path} changed during each of {MAX_COPY_ATTEMPTS} attempts to copy it. Try again.")


def _copy_consistently(path: Path, target_path: Path) -> bool:
    """Copy the database `path`, and return whether the copy is of a single state."""
    if Path(f"{path}-wal").exists() and Path(f"{path}-shm").exists():
        # A server may be writing through another mount. With both files, SQLite can read beside it.
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            copy_database(connection, target_path)
        return True
    versions = _get_file_versions(path)
    try:
        for suffix in versions:
            shutil.copyfile(f"{path}{suffix}", f"{target_path}{suffix}")
    except FileNotFoundError:
        return False
    return _get_file_versions(path) == versions


def _get_file_versions(path: Path) -> dict[str, tuple[int, int]]:
    """Return the size and mtime of the database `path` and its logs, by file name suffix."""
    paths = {suffix: Path(f"{path}{suffix}") for suffix in ("", "-wal", "-journal")}
    stats = {suffix: file_path.stat() for suffix, file_path in paths.items() if file_path.exists()}
    return {suffix: (stat.st_size, stat.st_mtime_ns) for suffix, stat in stats.items()}

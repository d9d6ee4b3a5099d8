"""The files that make up a snapshot of the data directory, and restoring a snapshot in its place.

Snapshot paths are POSIX-style strings, relative to the data directory.
"""

import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from earmark.checkpoints.metadata import METADATA_FILE_NAME
from earmark.errors import EarmarkError
from earmark.settings import (
    AUDIO_DIRECTORY_NAME,
    CATALOG_FILE_NAME,
    DATABASE_FILE_NAME,
    GLOSSARIES_DIRECTORY_NAME,
    LANGUAGES_DIRECTORY_NAME,
    MODELS_DIRECTORY_NAME,
    DataDirectory,
)
from earmark.utils.temporary_directories import create_temporary_directory, delete_abandoned_directories
from storage.schema import read_schema_version

# In restore order. The database is last, so every file that it references is in place before it.
TOP_LEVEL_NAMES = (
    AUDIO_DIRECTORY_NAME,
    MODELS_DIRECTORY_NAME,
    GLOSSARIES_DIRECTORY_NAME,
    LANGUAGES_DIRECTORY_NAME,
    CATALOG_FILE_NAME,
    DATABASE_FILE_NAME,
)
WAL_FILE_NAMES = (f"{DATABASE_FILE_NAME}-wal", f"{DATABASE_FILE_NAME}-shm")
RESTORE_PREFIX = ".restoring-"
REPLACED_PREFIX = "replaced-"


class AudioFileInfo(NamedTuple):
    """The recording that an audio file stores."""

    recording_name: str
    sample_count: int


def read_audio_file_infos(connection: sqlite3.Connection) -> dict[str, AudioFileInfo]:
    """Return the audio files that the database references, by snapshot path."""
    rows = connection.execute("SELECT file, name, samples FROM recordings")
    return {
        f"{AUDIO_DIRECTORY_NAME}/{file_name}": AudioFileInfo(recording_name, sample_count)
        for file_name, recording_name, sample_count in rows
    }


def describe_file(snapshot_path: str, audio_info: AudioFileInfo | None) -> str:
    """Return the subject of a sentence about `snapshot_path`. Audio is named by its recording."""
    return f"The audio of “{audio_info.recording_name}” ({snapshot_path})" if audio_info else snapshot_path


def list_replaced_directories(data_directory: DataDirectory) -> list[Path]:
    """List the directories to which restores have moved earlier data."""
    return sorted(path for path in data_directory.root.glob(f"{REPLACED_PREFIX}*") if path.is_dir())


def list_audio_files(connection: sqlite3.Connection) -> list[str]:
    """Return the snapshot paths of the audio files that the database references."""
    rows = connection.execute("SELECT file FROM recordings")
    return [f"{AUDIO_DIRECTORY_NAME}/{file_name}" for (file_name,) in rows]


def list_promoted_model_prefixes(connection: sqlite3.Connection) -> tuple[str, ...]:
    """Return the snapshot path prefix of each model with a promotion that is not rolled back."""
    rows = connection.execute("SELECT model FROM promotions WHERE NOT undone")
    return tuple(f"{MODELS_DIRECTORY_NAME}/{model_name}/" for (model_name,) in rows)


def list_auxiliary_files(data_directory: DataDirectory) -> list[str]:
    """Return the snapshot paths of the user's catalog, finished models, glossaries and languages."""
    paths = [data_directory.catalog_path]
    for metadata_path in data_directory.models_directory.glob(f"*/{METADATA_FILE_NAME}"):
        paths.extend(metadata_path.parent.rglob("*"))
    paths.extend(data_directory.glossaries_directory.glob("*.txt"))
    paths.extend(data_directory.languages_directory.glob("*.toml"))
    return [path.relative_to(data_directory.root).as_posix() for path in paths if path.is_file()]


def is_audio_path(snapshot_path: str) -> bool:
    """Return whether `snapshot_path` is an audio file, whose content never changes."""
    return snapshot_path.startswith(f"{AUDIO_DIRECTORY_NAME}/")


def is_snapshot_path(path: str) -> bool:
    """Return whether the untrusted relative `path` may be restored into a data directory."""
    parts = PurePosixPath(path).parts
    return bool(parts) and parts[0] in TOP_LEVEL_NAMES and ".." not in parts and "\\" not in path


def is_database_intact(path: Path) -> bool:
    """Return whether `path` is an Earmark database that passes SQLite's integrity check."""
    try:
        if read_schema_version(path) is None:
            return False
        with closing(sqlite3.connect(path)) as connection:
            return bool(connection.execute("PRAGMA integrity_check").fetchone() == ("ok",))
    except sqlite3.Error:
        return False


@contextmanager
def stage_restore(
    data_directory: DataDirectory, *, replace: bool, has_database: bool = True
) -> Iterator[Path]:
    """Yield a staging directory to fill, then move its content into `data_directory`.

    With `has_database`, nothing is moved unless the staged database is intact. Existing data requires
    `replace`, and is moved to a new `replaced-*` subdirectory.
    """
    root = data_directory.root
    data_directory.create_root()
    _require_restorable(data_directory, replace)
    delete_abandoned_directories(root, RESTORE_PREFIX, is_parent_private=True)
    with create_temporary_directory(root, RESTORE_PREFIX) as staging_directory:
        yield staging_directory
        if has_database and not is_database_intact(staging_directory / DATABASE_FILE_NAME):
            raise EarmarkError("The snapshot's database is damaged, so nothing was restored.")
        _require_restorable(data_directory, replace)  # the app may have started in the meantime
        _archive_existing_data(root)
        for name in TOP_LEVEL_NAMES:
            if (staging_directory / name).exists():
                (staging_directory / name).rename(root / name)


def _archive_existing_data(root: Path) -> None:
    names = [name for name in reversed(TOP_LEVEL_NAMES + WAL_FILE_NAMES) if (root / name).exists()]
    if not names:
        return
    archive_directory = Path(tempfile.mkdtemp(dir=root, prefix=time.strftime(f"{REPLACED_PREFIX}%Y%m%d-")))
    for name in names:
        (root / name).rename(archive_directory / name)


def contains_data(data_directory: DataDirectory) -> bool:
    """Return whether `data_directory` has users' data. Raises EarmarkError if its database is in use."""
    has_rows = _has_user_rows(data_directory.database_path)
    has_files = bool(list_auxiliary_files(data_directory)) or any(data_directory.audio_directory.glob("*"))
    return has_rows or has_files


def _require_restorable(data_directory: DataDirectory, replace: bool) -> None:
    if contains_data(data_directory) and not replace:
        raise EarmarkError(
            f"{data_directory.root} already contains data. Pass --replace to move it aside and restore."
        )


def _has_user_rows(database_path: Path) -> bool:
    """Return whether the database has recordings or accounts. Raises EarmarkError if it is in use."""
    if not database_path.exists():
        return False
    try:
        with closing(sqlite3.connect(database_path, timeout=0)) as connection:
            # An exclusive lock fails if any other connection has the database open.
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
            row = connection.execute("SELECT 1 FROM recordings UNION ALL SELECT 1 FROM accounts").fetchone()
            return row is not None
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise EarmarkError(f"Earmark is running on {database_path.parent}. Stop it first.") from None
        return True  # an unreadable database may still contain recoverable data

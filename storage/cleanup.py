"""Deletion of the audio and temporary directories that killed processes leave in a data directory."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from earmark.errors import FormatError
from earmark.settings import DataDirectory
from earmark.utils.files import read_json_model, write_json_model
from earmark.utils.temporary_directories import (
    TEMPORARY_PREFIX,
    create_temporary_directory,
    delete_abandoned_directories,
)
from storage.database import Database
from storage.snapshot import RESTORE_PREFIX

logger = logging.getLogger(__name__)

AUDIO_HISTORY_FILE_NAME = "audio-history.json"
_AUDIO_WRITER_PREFIX = ".earmark-audio-writer-"
_OUTPUT_RECORD_PREFIX = ".earmark-output-"
_OUTPUT_RECORD_FILE_NAME = "parent-directory"
_GENERATED_AUDIO_NAME_PATTERN = re.compile(r"[0-9a-f]{32}\.flac")


class _AudioHistory(BaseModel):
    """The last database that the audio directory was used with.

    If the database is lost or replaced by an older copy, unreferenced files are not orphans.
    """

    database_id: str
    last_recording_id: int
    retained_file_names: set[str]


@contextmanager
def guard_new_audio(database: Database) -> Iterator[None]:
    """Keep `delete_orphan_audio` from deleting the files that the block writes and has not yet committed."""
    with create_temporary_directory(
        DataDirectory(database.path.parent).inbox_directory, _AUDIO_WRITER_PREFIX
    ):
        yield
    with suppress(OSError):  # on a full disk, the next start records it
        _update_audio_history(database)


@contextmanager
def track_output_directory(data_directory: DataDirectory, output_directory: Path) -> Iterator[None]:
    """Record that the block stages `output_directory`, so that the next start can clean up after a kill."""
    with create_temporary_directory(
        data_directory.inbox_directory, _OUTPUT_RECORD_PREFIX
    ) as record_directory:
        parent_path = os.fsencode(output_directory.absolute().parent)
        (record_directory / _OUTPUT_RECORD_FILE_NAME).write_bytes(parent_path)
        yield


def delete_temporary_directories(data_directory: DataDirectory) -> None:
    """Delete the temporary directories of `data_directory` whose process has exited."""
    inbox_directory = data_directory.inbox_directory
    delete_abandoned_directories(inbox_directory, _OUTPUT_RECORD_PREFIX, before_delete=_delete_partial_output)
    delete_abandoned_directories(data_directory.root, RESTORE_PREFIX, is_parent_private=True)
    delete_abandoned_directories(inbox_directory, "tmp", is_parent_private=True)  # from the first release
    for parent in (
        inbox_directory,
        data_directory.models_directory,
        *data_directory.runs_directory.glob("*"),
    ):
        delete_abandoned_directories(parent, TEMPORARY_PREFIX, is_parent_private=True)


def delete_orphan_audio(database: Database) -> None:
    """Delete the generated audio files that no recording references, unless an import is writing audio."""
    data_directory = DataDirectory(database.path.parent)
    # The order matters. The writer of a listed file is either still active, or has already committed.
    file_names = _list_generated_audio(data_directory)
    if delete_abandoned_directories(data_directory.inbox_directory, _AUDIO_WRITER_PREFIX):
        return
    file_names -= _update_audio_history(database).retained_file_names
    with database.open_snapshot() as connection:
        orphan_names = file_names - _list_referenced_audio(connection)
        # A damaged database can omit rows from a query without an error.
        if orphan_names and connection.execute("PRAGMA quick_check(recordings)").fetchone() != ("ok",):
            return
    for file_name in orphan_names:
        (data_directory.audio_directory / file_name).unlink(missing_ok=True)


def _delete_partial_output(record_directory: Path) -> None:
    with suppress(FileNotFoundError):
        parent_path = (record_directory / _OUTPUT_RECORD_FILE_NAME).read_bytes()
        delete_abandoned_directories(Path(os.fsdecode(parent_path)))


def _list_generated_audio(data_directory: DataDirectory) -> set[str]:
    with os.scandir(data_directory.audio_directory) as entries:
        return {
            entry.name
            for entry in entries
            if _GENERATED_AUDIO_NAME_PATTERN.fullmatch(entry.name) and entry.is_file(follow_symlinks=False)
        }


def _list_referenced_audio(connection: sqlite3.Connection) -> set[str]:
    return {file_name for (file_name,) in connection.execute("SELECT file FROM recordings")}


def _update_audio_history(database: Database) -> _AudioHistory:
    data_directory = DataDirectory(database.path.parent)
    path = data_directory.root / AUDIO_HISTORY_FILE_NAME
    with FileLock(f"{path}.lock"), database.open_snapshot() as connection:
        database_id, last_recording_id = connection.execute(
            "SELECT id, ifnull((SELECT seq FROM sqlite_sequence WHERE name = 'recordings'), 0) FROM identity"
        ).fetchone()
        previous = None
        with suppress(FormatError):
            previous = read_json_model(path, _AudioHistory)
        if (
            previous
            and previous.database_id == database_id
            and previous.last_recording_id <= last_recording_id
        ):
            retained_names = previous.retained_file_names
        else:
            retained_names = _list_generated_audio(data_directory) - _list_referenced_audio(connection)
            if not path.exists():
                retained_names = _select_older_than_jobs(connection, data_directory, retained_names)
            if retained_names:
                logger.warning(
                    "%s has %d file(s) of another or a newer database. They were kept.",
                    data_directory.audio_directory,
                    len(retained_names),
                )
        history = _AudioHistory(
            database_id=database_id, last_recording_id=last_recording_id, retained_file_names=retained_names
        )
        if history != previous:
            write_json_model(path, history)
    return history


def _select_older_than_jobs(
    connection: sqlite3.Connection, data_directory: DataDirectory, file_names: set[str]
) -> set[str]:
    """Return those of `file_names` that no job of this database can have written."""
    (first_job_time,) = connection.execute("SELECT min(created_at) FROM jobs").fetchone()
    return {
        name
        for name in file_names
        if first_job_time is None or (data_directory.audio_directory / name).stat().st_mtime < first_job_time
    }

"""Journal shipping to a bucket, for a data directory on an ephemeral disk.

Each start of the app is a generation. A replicator confirms an upload only if its generation is still the
latest one afterward, which fences off an old process that overlaps with its replacement.
"""

import logging
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from earmark.checkpoints.metadata import METADATA_FILE_NAME
from earmark.errors import EarmarkError, summarize_error
from earmark.settings import DataDirectory
from storage.database import Database
from storage.replication.bucket import (
    DATABASE_PREFIX,
    JOURNAL_SUFFIX,
    SNAPSHOT_SUFFIX,
    Bucket,
    format_database_path,
)
from storage.replication.journal import JournalPosition, serialize_statements
from storage.schema import copy_database
from storage.snapshot import (
    is_audio_path,
    is_database_intact,
    is_snapshot_path,
    list_audio_files,
    list_auxiliary_files,
    list_promoted_model_prefixes,
)

logger = logging.getLogger(__name__)

MIN_UPLOAD_INTERVAL_SECONDS = 1.0  # lets concurrent saves share an upload
IDLE_UPLOAD_INTERVAL_SECONDS = 10.0  # applies while no caller is waiting
REPLICATION_TIMEOUT_SECONDS = 20.0  # shorter than the browser's request timeout
SNAPSHOT_INTERVAL_UPLOADS = 500  # every 500th upload is a full snapshot, which bounds the replay
OUTGOING_SNAPSHOT_FILE_NAME = "outgoing.db"


class ReplicationTimeoutError(EarmarkError):
    """The bucket did not acknowledge committed data in time."""


@dataclass(frozen=True)
class _PendingUpload:
    """A database upload. Retries send identical content, as a request that timed out may still succeed."""

    content: Path | bytes  # a snapshot file, or serialized statements
    bucket_path: str
    position: JournalPosition
    referenced_files: list[str]  # every file that the database references at `position`


class BucketReplicator:
    """Restores `data_directory` from `bucket`, opens its database, and replicates all later changes.

    If the restore fails, the replica in the bucket is unchanged.
    """

    def __init__(self, bucket: Bucket, data_directory: DataDirectory) -> None:
        self.bucket = bucket
        self.last_error = ""
        self._data_directory = data_directory
        bucket.require_private()
        # The marker precedes the restore, so everything that an earlier generation confirms is restored.
        self.generation = bucket.start_generation()
        bucket_paths = bucket.restore_snapshot(data_directory, replace=True)
        # Files of a partial model are not restored. Listing them here lets the first snapshot delete them.
        self._uploaded_mtimes = {
            path: self._read_mtime(path) for path in bucket_paths if is_snapshot_path(path)
        }
        self.database = Database(data_directory.database_path)
        self.database.enable_journal()

        self._sequence_number = 0
        self._replicated_position = JournalPosition()
        self._pending_upload: _PendingUpload | None = None
        self._upload_requested = threading.Event()
        self._acknowledged = threading.Condition()
        self._stopped = threading.Event()
        self._upload_database()
        threading.Thread(target=self._run_database_uploads, name="replicate-database", daemon=True).start()
        threading.Thread(target=self._run_auxiliary_uploads, name="replicate-files", daemon=True).start()

    def wait_for_replication(self) -> None:
        """Block until the bucket has acknowledged every transaction committed before this call."""
        target_position = self.database.journal.get_position()
        self._upload_requested.set()
        with self._acknowledged:
            is_replicated = self._acknowledged.wait_for(
                lambda: self._replicated_position.has_reached(target_position), REPLICATION_TIMEOUT_SECONDS
            )
        if not is_replicated:
            raise ReplicationTimeoutError(
                f"Replication to bucket {self.bucket.name} timed out after "
                f"{REPLICATION_TIMEOUT_SECONDS:g} s. {self.last_error}".strip()
            )

    def verify_generation(self) -> None:
        """Raise EarmarkError and stop replicating if a later generation has started.

        Call it after an upload: a generation that starts later than this check will restore that upload.
        """
        if self.bucket.get_latest_generation() != self.generation:
            self.close()
            raise EarmarkError("A newer instance of the Space has taken over. Reload the page.")

    def upload_auxiliary_files(self, prefix: str = "") -> None:
        """Upload the changed model, glossary and catalog files whose snapshot paths start with `prefix`."""
        paths = list_auxiliary_files(self._data_directory)
        self._upload_files([path for path in paths if path.startswith(prefix)])

    def close(self) -> None:
        """Stop the background uploads, without waiting for one that is in progress."""
        self._stopped.set()
        self._upload_requested.set()

    def _run_database_uploads(self) -> None:
        while not self._stopped.is_set():
            self._upload_requested.wait(IDLE_UPLOAD_INTERVAL_SECONDS)
            self._upload_requested.clear()
            if self._stopped.is_set():
                return
            start_time = time.monotonic()
            try:
                if self._pending_upload is not None:
                    self._upload_database()  # the retry excludes whatever was committed since the failure
                self._upload_database()
                self.last_error = ""
            except Exception as error:  # if this thread exited, no later change would be replicated
                self._record_failure(error)
                self._upload_requested.set()
            self._stopped.wait(max(0, start_time + MIN_UPLOAD_INTERVAL_SECONDS - time.monotonic()))

    def _record_failure(self, error: Exception) -> None:
        message = summarize_error(error)
        if message != self.last_error:
            logger.warning("%s", message, exc_info=not isinstance(error, EarmarkError))
        self.last_error = message

    def _run_auxiliary_uploads(self) -> None:
        """Run in a separate thread, so that no save waits for the gigabytes of an inactive model."""
        while not self._stopped.wait(IDLE_UPLOAD_INTERVAL_SECONDS):
            try:
                self.upload_auxiliary_files()
            except (EarmarkError, OSError) as error:
                logger.warning("%s", summarize_error(error))

    def _upload_database(self) -> None:
        """Send the pending upload, or else the changes since the last one, preceded by the files in use."""
        if self._pending_upload is None:
            self._pending_upload = self._prepare_upload()
        upload = self._pending_upload
        if upload is None:
            return
        self._upload_files(upload.referenced_files)
        self.bucket.update_files(add=[(upload.content, upload.bucket_path)])
        self.verify_generation()
        if isinstance(upload.content, Path):
            self._delete_obsolete_files(upload)
            upload.content.unlink()
        self.database.journal.discard_statements(upload.position)
        self._pending_upload = None
        self._sequence_number += 1
        with self._acknowledged:
            self._replicated_position = upload.position
            self._acknowledged.notify_all()

    def _prepare_upload(self) -> _PendingUpload | None:
        content: Path | bytes
        with self.database.open_snapshot_with_position() as (connection, position):
            is_snapshot_due = self._sequence_number % SNAPSHOT_INTERVAL_UPLOADS == 0
            has_erased_rows = position.truncation_count > self._replicated_position.truncation_count
            statements = self.database.journal.get_statements(position)
            if is_snapshot_due or has_erased_rows:
                suffix = SNAPSHOT_SUFFIX
                content = self._data_directory.root / OUTGOING_SNAPSHOT_FILE_NAME
                copy_database(connection, content)
                if not is_database_intact(content):
                    raise EarmarkError("The database is damaged. Restart the Space to restore it.")
            elif statements:
                suffix = JOURNAL_SUFFIX
                content = serialize_statements(statements)
            else:
                return None
            promoted_prefixes = list_promoted_model_prefixes(connection)
            referenced_files = list_audio_files(connection)
        for path in list_auxiliary_files(self._data_directory):
            if path.startswith(promoted_prefixes):
                referenced_files.append(path)
        bucket_path = format_database_path(self.generation, self._sequence_number, suffix)
        return _PendingUpload(content, bucket_path, position, referenced_files)

    def _upload_files(self, paths: list[str]) -> None:
        """Upload those of `paths` that exist and have changed since their last upload."""
        changed_mtimes = {}
        for path in paths:
            if is_audio_path(path) and path in self._uploaded_mtimes:
                continue
            mtime_ns = self._read_mtime(path)
            if mtime_ns is not None and mtime_ns != self._uploaded_mtimes.get(path):
                changed_mtimes[path] = mtime_ns
        # A metadata file marks its model as complete, so it is uploaded after all other files.
        content_paths = [path for path in changed_mtimes if not path.endswith(METADATA_FILE_NAME)]
        metadata_paths = [path for path in changed_mtimes if path.endswith(METADATA_FILE_NAME)]
        for batch in (content_paths, metadata_paths):
            self.bucket.update_files(add=[(self._data_directory.root / path, path) for path in batch])
        self._uploaded_mtimes.update(changed_mtimes)

    def _delete_obsolete_files(self, snapshot: _PendingUpload) -> None:
        """Delete the database files that precede `snapshot`, and the files that were deleted locally."""
        live_paths = set(snapshot.referenced_files + list_auxiliary_files(self._data_directory))
        bucket_paths = self.bucket.list_files()
        superseded_paths = [
            path for path in bucket_paths if path.startswith(DATABASE_PREFIX) and path < snapshot.bucket_path
        ]
        deleted_paths = [
            path for path in bucket_paths if path in self._uploaded_mtimes and path not in live_paths
        ]
        self.bucket.update_files(delete=superseded_paths + deleted_paths)
        for path in deleted_paths:
            del self._uploaded_mtimes[path]

    def _read_mtime(self, path: str) -> int | None:
        """Return the modification time of the snapshot path `path` in nanoseconds, or None if absent."""
        try:
            return (self._data_directory.root / path).stat().st_mtime_ns
        except FileNotFoundError:
            return None

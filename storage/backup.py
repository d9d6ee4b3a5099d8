"""Creating incremental local backups, verifying them, and restoring them."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from earmark.errors import EarmarkError
from earmark.settings import DATABASE_FILE_NAME, MODELS_DIRECTORY_NAME, DataDirectory
from storage.audio_store import is_audio_intact
from storage.backup_manifest import (
    BLOB_DIRECTORY_NAME,
    FORMAT_VERSION,
    MANIFEST_FILE_NAME,
    SPARE_MANIFEST_FILE_NAME,
    BackupManifest,
    BlobInfo,
    compute_checksum,
    copy_file_durably,
    get_blob_path,
    has_manifest,
    is_blob_intact,
    read_manifest,
    sync_file,
    write_manifest,
)
from storage.database import Database
from storage.schema import copy_database
from storage.snapshot import (
    AudioFileInfo,
    contains_data,
    describe_file,
    is_database_intact,
    list_auxiliary_files,
    list_promoted_model_prefixes,
    read_audio_file_infos,
    stage_restore,
)

LOCK_FILE_NAME = "lock"
STAGING_FILE_NAME = "new"  # in the blob directory, until its checksum is known


@dataclass
class BackupResult:
    """What one call of `create_backup` did. Files are given by snapshot path."""

    file_count: int = 0
    copied_count: int = 0
    missing_files: list[str] = field(default_factory=list)  # in use, but absent from the data directory
    repaired_files: list[str] = field(default_factory=list)  # whose earlier copy was corrupt or missing
    errors: list[str] = field(default_factory=list)  # one for each missing, unreadable or damaged file


@dataclass(frozen=True)
class BackupReport:
    """The state of a backup."""

    intact_files: dict[str, BlobInfo]  # the copies that match their checksums, by snapshot path
    errors: list[str]


def create_backup(database: Database, target_directory: Path) -> BackupResult:
    """Back up the data directory of `database`, reusing the intact copies in `target_directory`.

    An earlier backup stays valid until the new one is complete. A damaged file never replaces an intact copy.
    """
    _require_backup_target(target_directory)
    target_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(target_directory / LOCK_FILE_NAME):
        writer = _BackupWriter(database, target_directory)
        while True:
            result = writer.write_backup()
            if result is not None:
                return result


def inspect_backup(directory: Path) -> BackupReport:
    """Verify every file of the backup `directory`, and that it has the audio of every recording."""
    manifest, is_spare = read_manifest(directory)
    errors = []
    if is_spare:
        errors.append(f"{MANIFEST_FILE_NAME} is missing or damaged, so {SPARE_MANIFEST_FILE_NAME} was read.")
    intact_files = {path: blob for path, blob in manifest.files.items() if is_blob_intact(directory, blob)}
    audio_infos = {}
    if database_blob := intact_files.get(DATABASE_FILE_NAME):
        database_uri = get_blob_path(directory, database_blob).absolute().as_uri()
        with closing(sqlite3.connect(f"{database_uri}?immutable=1", uri=True)) as connection:
            audio_infos = read_audio_file_infos(connection)
    for snapshot_path in dict.fromkeys([*manifest.files, *audio_infos]):
        blob = manifest.files.get(snapshot_path)
        audio_info = audio_infos.get(snapshot_path)
        subject = describe_file(snapshot_path, audio_info)
        if blob is None:
            errors.append(f"{subject} was already missing when the backup was made.")
        elif snapshot_path not in intact_files:
            errors.append(f"{subject}: its copy {get_blob_path(directory, blob)} is missing or damaged.")
        elif not _was_source_intact(blob, get_blob_path(directory, blob), audio_info):
            errors.append(f"{subject} was already damaged when the backup was made.")
    return BackupReport(intact_files, errors)


def verify_backup(directory: Path) -> dict[str, BlobInfo]:
    """Return the files of the backup `directory` by snapshot path. Raise EarmarkError if any is unsound."""
    report = inspect_backup(directory)
    if report.errors:
        advice = "The backup is damaged. Back up to it again to repair it, or restore what is intact."
        raise EarmarkError("\n".join([*report.errors, advice]))
    return report.intact_files


def restore_backup(backup_directory: Path, data_directory: DataDirectory, *, replace: bool) -> list[str]:
    """Restore the intact files of a backup into `data_directory`, and return a message for each other file.

    Existing data requires `replace`, and is never replaced by a backup whose database is damaged.
    """
    report = inspect_backup(backup_directory)
    has_database = DATABASE_FILE_NAME in report.intact_files
    if not has_database and contains_data(data_directory):
        raise EarmarkError(
            f"The backup's database is damaged, so {data_directory.root} was left unchanged. "
            "To recover the other files, restore with EARMARK_HOME set to a new directory."
        )
    with stage_restore(data_directory, replace=replace, has_database=has_database) as staging_directory:
        for snapshot_path, blob in report.intact_files.items():
            target_path = staging_directory / snapshot_path
            target_path.parent.mkdir(parents=True, exist_ok=True)
            if copy_file_durably(get_blob_path(backup_directory, blob), target_path) != blob.sha256:
                raise EarmarkError(
                    f"The restored copy of {snapshot_path} fails its checksum, so nothing was restored. "
                    f"Check the disk of {data_directory.root}."
                )
    return report.errors


def _was_source_intact(blob: BlobInfo, path: Path, audio_info: AudioFileInfo | None) -> bool:
    """Return the recorded state of the source of `blob`, or else verify `path`, which has its content."""
    if blob.is_source_intact is not None:
        return blob.is_source_intact
    return audio_info is None or is_audio_intact(path, audio_info.sample_count)


class _ConcurrentChangeError(Exception):
    """A file was deleted or rewritten during the backup, which must start again."""


class _BackupWriter:
    """Writes backups of `database` to `directory`, whose lock the caller holds."""

    def __init__(self, database: Database, directory: Path) -> None:
        self._database = database
        self._data_directory = DataDirectory(database.path.parent)
        self._directory = directory
        self._blob_directory = directory / BLOB_DIRECTORY_NAME
        self._staging_path = self._blob_directory / STAGING_FILE_NAME
        self._blob_directory.mkdir(exist_ok=True)
        with database.open_snapshot() as connection:
            (self._database_id,) = connection.execute("SELECT id FROM identity").fetchone()
        self._known_blobs = self._read_previous_blobs()
        self._result = BackupResult()

    def write_backup(self) -> BackupResult | None:
        """Write one backup. Return None if a concurrent change invalidated it, so it must be retried."""
        self._result = BackupResult(copied_count=1)
        for path in self._blob_directory.glob(
            f"{STAGING_FILE_NAME}*"
        ):  # a killed backup leaves a journal too
            path.unlink()
        with self._database.open_snapshot() as connection:
            audio_infos = read_audio_file_infos(connection)
            snapshot_paths = [*audio_infos, *list_auxiliary_files(self._data_directory)]
            promoted_prefixes = list_promoted_model_prefixes(connection)
            copy_database(connection, self._staging_path)
        # A promoted model stays in the backup even if the data directory has lost it.
        snapshot_paths += [path for path in self._known_blobs if path.startswith(promoted_prefixes)]
        files = {DATABASE_FILE_NAME: self._store_database()}
        try:
            for snapshot_path in dict.fromkeys(snapshot_paths):
                if blob := self._back_up_file(snapshot_path, audio_infos.get(snapshot_path)):
                    files[snapshot_path] = blob
        except _ConcurrentChangeError:
            self._known_blobs |= files
            return None
        self._commit_manifest(files)
        self._result.file_count = len(files)
        return self._result

    def _read_previous_blobs(self) -> dict[str, BlobInfo]:
        if not has_manifest(self._directory):
            return {}
        manifest, _ = read_manifest(self._directory)
        if manifest.database_id != self._database_id:
            raise EarmarkError(
                f"{self._directory} is a backup of other data than {self._data_directory.root}. "
                "Choose another directory."
            )
        return dict(manifest.files)

    def _store_database(self) -> BlobInfo:
        """Verify the database in the staging file, and rename it to its checksum."""
        sync_file(self._staging_path)
        if not is_database_intact(self._staging_path):
            raise EarmarkError(f"{self._database.path} is damaged, so any earlier backup was left unchanged.")
        blob = BlobInfo(
            sha256=compute_checksum(self._staging_path),
            size_bytes=self._staging_path.stat().st_size,
            source_mtime_ns=0,
            is_source_intact=True,
        )
        self._staging_path.replace(get_blob_path(self._directory, blob))
        return blob

    def _back_up_file(self, snapshot_path: str, audio_info: AudioFileInfo | None) -> BlobInfo | None:
        """Return the best available copy of `snapshot_path`, copying the source if that is necessary."""
        known_blob = self._known_blobs.get(snapshot_path)
        intact_blob = known_blob if known_blob and is_blob_intact(self._directory, known_blob) else None
        try:
            blob = self._inspect_source(snapshot_path, audio_info)
        except FileNotFoundError:
            if not self._is_in_use(snapshot_path):
                raise _ConcurrentChangeError from None
            self._result.missing_files.append(snapshot_path)
            self._record_error(snapshot_path, audio_info, "is missing", intact_blob)
            return intact_blob
        except OSError as error:
            self._record_error(snapshot_path, audio_info, f"cannot be read ({error.strerror})", intact_blob)
            return intact_blob
        if not blob.is_source_intact:
            self._raise_if_changed(snapshot_path, blob)
            is_copy_preferable = intact_blob is not None and intact_blob.sha256 != blob.sha256
            self._record_error(
                snapshot_path, audio_info, "is damaged", intact_blob if is_copy_preferable else None
            )
            if is_copy_preferable:
                return intact_blob
        if intact_blob is None or intact_blob.sha256 != blob.sha256:
            self._copy_source(snapshot_path, blob)
            if known_blob and intact_blob is None and blob.is_source_intact:
                self._result.repaired_files.append(snapshot_path)
        return blob

    def _inspect_source(self, snapshot_path: str, audio_info: AudioFileInfo | None) -> BlobInfo:
        """Compute the checksum of the file in the data directory, and decide whether it is intact."""
        source_path = self._data_directory.root / snapshot_path
        stat = source_path.stat()
        blob = BlobInfo(
            sha256=compute_checksum(source_path), size_bytes=stat.st_size, source_mtime_ns=stat.st_mtime_ns
        )
        known_blob = self._known_blobs.get(snapshot_path)
        if known_blob and known_blob.sha256 == blob.sha256:
            is_intact = _was_source_intact(known_blob, source_path, audio_info)
        elif audio_info:
            is_intact = is_audio_intact(source_path, audio_info.sample_count)
        else:
            # A model file has no checksum of its own, but only corruption changes it and not its mtime.
            is_mtime_unchanged = known_blob is not None and known_blob.source_mtime_ns == stat.st_mtime_ns
            is_intact = not (is_mtime_unchanged and snapshot_path.startswith(f"{MODELS_DIRECTORY_NAME}/"))
        return blob.model_copy(update={"is_source_intact": is_intact})

    def _copy_source(self, snapshot_path: str, blob: BlobInfo) -> None:
        source_path = self._data_directory.root / snapshot_path
        try:
            checksum = copy_file_durably(source_path, self._staging_path)
        except FileNotFoundError:
            self._raise_if_changed(snapshot_path, blob)
            raise
        if checksum != blob.sha256:
            self._raise_if_changed(snapshot_path, blob)
            raise EarmarkError(
                f"The copy of {source_path} differs from it, so any earlier backup was left unchanged. "
                f"Check the disk of {self._directory}."
            )
        self._staging_path.replace(get_blob_path(self._directory, blob))
        self._result.copied_count += 1

    def _raise_if_changed(self, snapshot_path: str, blob: BlobInfo) -> None:
        source_path = self._data_directory.root / snapshot_path
        if not source_path.exists() or source_path.stat().st_mtime_ns != blob.source_mtime_ns:
            raise _ConcurrentChangeError

    def _record_error(
        self,
        snapshot_path: str,
        audio_info: AudioFileInfo | None,
        problem: str,
        previous_blob: BlobInfo | None,
    ) -> None:
        message = f"{describe_file(snapshot_path, audio_info)} {problem}."
        if previous_blob:
            message += f" The backup keeps its earlier copy, {get_blob_path(self._directory, previous_blob)}."
        if audio_info:
            message += " Import the original file again to repair it."
        self._result.errors.append(message)

    def _is_in_use(self, snapshot_path: str) -> bool:
        with self._database.open_snapshot() as connection:
            is_promoted = snapshot_path.startswith(list_promoted_model_prefixes(connection))
            query = "SELECT 1 FROM recordings WHERE 'audio/' || file = ?"
            return is_promoted or connection.execute(query, [snapshot_path]).fetchone() is not None

    def _commit_manifest(self, files: dict[str, BlobInfo]) -> None:
        """Replace the manifest atomically, then delete the blobs that it no longer references."""
        manifest = BackupManifest(format_version=FORMAT_VERSION, database_id=self._database_id, files=files)
        write_manifest(self._directory, manifest)
        referenced_names = {blob.sha256 for blob in files.values()}
        for blob_path in self._blob_directory.iterdir():
            if blob_path.name not in referenced_names:
                blob_path.unlink()


def _require_backup_target(directory: Path) -> None:
    if (directory / BLOB_DIRECTORY_NAME).exists() or (directory / SPARE_MANIFEST_FILE_NAME).exists():
        return
    if any(path.name not in (LOCK_FILE_NAME, "lost+found") for path in directory.glob("[!.]*")):
        raise EarmarkError(f"{directory} contains other files. Choose a new directory or an earlier backup.")

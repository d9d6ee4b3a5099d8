"""The layout of a backup: content-addressed blobs, and a manifest that maps snapshot paths to them."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from earmark.errors import EarmarkError
from earmark.settings import DATABASE_FILE_NAME
from earmark.utils.files import write_json_model
from storage.snapshot import is_snapshot_path

FORMAT_VERSION = 1
MANIFEST_FILE_NAME = "backup.json"
SPARE_MANIFEST_FILE_NAME = "backup.spare.json"  # without a manifest, the blobs have no names
BLOB_DIRECTORY_NAME = "earmark-files"


class BlobInfo(BaseModel):
    """The manifest's record of one file."""

    model_config = ConfigDict(frozen=True, validate_by_name=True)

    sha256: str  # also the blob's file name
    size_bytes: int = Field(alias="size")
    source_mtime_ns: int = Field(alias="changed")
    is_source_intact: bool | None = Field(default=None, alias="intact")  # None: the source was not verified


class _ManifestHeader(BaseModel):
    """The part of the manifest that every format version shares."""

    model_config = ConfigDict(frozen=True, validate_by_name=True)

    format_version: int = Field(alias="format")


class BackupManifest(_ManifestHeader):
    """The content of backup.json."""

    database_id: str = Field(alias="of")
    files: dict[str, BlobInfo]


def has_manifest(directory: Path) -> bool:
    """Return whether a backup was ever completed in `directory`."""
    return any((directory / name).exists() for name in (MANIFEST_FILE_NAME, SPARE_MANIFEST_FILE_NAME))


def read_manifest(directory: Path) -> tuple[BackupManifest, bool]:
    """Return the manifest of the backup `directory`, and whether the spare had to be read instead."""
    if not has_manifest(directory):
        raise EarmarkError(f"{directory} is not a complete backup: it has no {MANIFEST_FILE_NAME}.")
    for name in (MANIFEST_FILE_NAME, SPARE_MANIFEST_FILE_NAME):
        with suppress(OSError, ValidationError):
            manifest = _parse_manifest(directory / name)
            if DATABASE_FILE_NAME not in manifest.files or not all(map(is_snapshot_path, manifest.files)):
                break
            return manifest, name == SPARE_MANIFEST_FILE_NAME
    raise EarmarkError(
        f"The backup is damaged: {directory / MANIFEST_FILE_NAME} is not a valid backup manifest."
    )


def write_manifest(directory: Path, manifest: BackupManifest) -> None:
    """Replace the manifest of the backup `directory` and its spare, each atomically."""
    for name in (MANIFEST_FILE_NAME, SPARE_MANIFEST_FILE_NAME):
        write_json_model(directory / name, manifest)


def get_blob_path(directory: Path, blob: BlobInfo) -> Path:
    """Return the path of `blob` in the backup `directory`."""
    return directory / BLOB_DIRECTORY_NAME / blob.sha256


def is_blob_intact(directory: Path, blob: BlobInfo) -> bool:
    """Return whether `blob` can be read from the backup `directory` and matches its checksum."""
    path = get_blob_path(directory, blob)
    try:
        return path.is_file() and compute_checksum(path) == blob.sha256
    except OSError:
        return False


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 digest of the file `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def copy_file_durably(source_path: Path, target_path: Path) -> str:
    """Copy `source_path` to `target_path`, sync the copy to disk, and return the copy's checksum."""
    shutil.copyfile(source_path, target_path)
    sync_file(target_path)
    return compute_checksum(target_path)


def sync_file(path: Path) -> None:
    """Flush the file `path` to disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _parse_manifest(path: Path) -> BackupManifest:
    content = path.read_bytes()
    format_version = _ManifestHeader.model_validate_json(content).format_version
    if format_version > FORMAT_VERSION:
        raise EarmarkError(
            f"{path.parent} was written by a newer Earmark (format {format_version}). Upgrade to open it."
        )
    return BackupManifest.model_validate_json(content)

"""A client for the private Hugging Face bucket that stores a replica of the data directory.

Audio, models, glossaries and the catalog are stored under their snapshot paths. The database is the latest
snapshot, `database/GENERATION-SEQUENCE.db`, followed by the statements in each later
`database/GENERATION-SEQUENCE.json`. Every start of the app writes the marker `starts/GENERATION`.
"""

import logging
import math
import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from huggingface_hub import BucketFile, HfApi
from huggingface_hub.utils.tqdm import disable_progress_bars

from earmark.checkpoints.metadata import METADATA_FILE_NAME
from earmark.errors import EarmarkError, summarize_error
from earmark.settings import DATABASE_FILE_NAME, MODELS_DIRECTORY_NAME, DataDirectory
from earmark.utils.hub_client import configure_hub
from storage.replication.journal import replay_statements
from storage.replication.request_budget import RequestBudget
from storage.snapshot import describe_file, is_snapshot_path, read_audio_file_infos, stage_restore

logger = logging.getLogger(__name__)

DATABASE_PREFIX = "database/"
GENERATION_PREFIX = "starts/"
SNAPSHOT_SUFFIX = ".db"
JOURNAL_SUFFIX = ".json"
FILES_PER_REQUEST = 1000  # in one batch, and in one page of a listing


def format_database_path(generation: int, sequence_number: int, suffix: str) -> str:
    """Return the bucket path of a database snapshot or journal file. The paths sort chronologically."""
    return f"{DATABASE_PREFIX}{generation:08}-{sequence_number:010}{suffix}"


class Bucket:
    """The bucket `name`. Every method returns only after the Hub has acknowledged its requests."""

    def __init__(self, name: str) -> None:
        configure_hub()
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # hf_xet reads the variable, not the Python constant
        disable_progress_bars()
        self.name = name
        self._api = HfApi()
        self._budget = RequestBudget()

    def require_private(self) -> None:
        """Raise EarmarkError if the bucket is public."""
        with self._send_requests(1):
            is_private = self._api.bucket_info(self.name).private
        if not is_private:
            raise EarmarkError(
                f"The bucket {self.name} is public. Make it private, because it stores voice recordings."
            )

    def list_files(self, prefix: str | None = None) -> dict[str, BucketFile]:
        """Return the files whose paths start with `prefix`, by path."""
        with self._send_requests(1):
            tree = self._api.list_bucket_tree(self.name, prefix, recursive=True)
            files = {item.path: item for item in tree if isinstance(item, BucketFile)}
        self._budget.acquire_requests(len(files) // FILES_PER_REQUEST)  # the further pages
        return files

    def update_files(self, add: Sequence[tuple[Path | bytes, str]] = (), delete: Sequence[str] = ()) -> None:
        """Upload the `(content, path)` pairs in `add`, and delete the paths in `delete`."""
        # A batch of uploads also requests a write token.
        request_count = 2 * math.ceil(len(add) / FILES_PER_REQUEST) + math.ceil(
            len(delete) / FILES_PER_REQUEST
        )
        with self._send_requests(request_count):
            self._api.batch_bucket_files(self.name, add=list(add), delete=list(delete))

    def get_latest_generation(self) -> int:
        """Return the highest generation that has written its marker, or 0."""
        markers = self.list_files(GENERATION_PREFIX)
        return max((int(path.removeprefix(GENERATION_PREFIX)) for path in markers), default=0)

    def start_generation(self) -> int:
        """Write the marker of the next generation, and return its number."""
        generation = self.get_latest_generation() + 1
        self.update_files(add=[(b"started", f"{GENERATION_PREFIX}{generation:08}")])
        return generation

    def restore_snapshot(self, data_directory: DataDirectory, *, replace: bool) -> set[str]:
        """Restore the replica into `data_directory`, and return the paths of the bucket's files.

        If the bucket has no replica, the result is empty and `data_directory` is unchanged.
        """
        files = {
            path: file for path, file in self.list_files().items() if not path.startswith(GENERATION_PREFIX)
        }
        if not any(path.startswith(DATABASE_PREFIX) or is_snapshot_path(path) for path in files):
            return set()
        snapshot_path, journal_paths = self._select_database_files(files)
        paths = [path for path in files if is_snapshot_path(path) and not _is_partial_model(path, files)]
        paths += [snapshot_path, *journal_paths]
        with stage_restore(data_directory, replace=replace) as staging_directory:
            with self._send_requests(2):  # the metadata of one file, and a read token
                self._api.download_bucket_files(
                    self.name, [(files[path], staging_directory / path) for path in paths]
                )
            database_path = staging_directory / DATABASE_FILE_NAME
            (staging_directory / snapshot_path).replace(database_path)
            _replay_journals(database_path, [staging_directory / path for path in journal_paths])
        with closing(sqlite3.connect(data_directory.database_path)) as connection:
            for path, audio_info in read_audio_file_infos(connection).items():
                if path not in files:
                    logger.warning("%s is missing from the bucket.", describe_file(path, audio_info))
        return set(files)

    def _select_database_files(self, paths: Collection[str]) -> tuple[str, list[str]]:
        """Return the latest database snapshot and the journal files after it, which must have no gap."""
        database_paths = sorted(path for path in paths if path.startswith(DATABASE_PREFIX))
        snapshot_paths = [path for path in database_paths if path.endswith(SNAPSHOT_SUFFIX)]
        if snapshot_paths:
            snapshot_path = snapshot_paths[-1]
            journal_paths = [path for path in database_paths if path > snapshot_path]
            generation, sequence_number = map(int, Path(snapshot_path).stem.split("-"))
            expected_paths = [
                format_database_path(generation, sequence_number + offset, JOURNAL_SUFFIX)
                for offset in range(1, len(journal_paths) + 1)
            ]
            if journal_paths == expected_paths:
                return snapshot_path, journal_paths
        raise EarmarkError(
            f"The bucket {self.name} lacks a database snapshot or journal file, so nothing was restored."
        )

    @contextmanager
    def _send_requests(self, request_count: int) -> Iterator[None]:
        """Wait until the budget allows `request_count` requests, and translate the block's errors."""
        self._budget.acquire_requests(request_count)
        try:
            yield
        except Exception as error:  # hf_xet raises built-in exception types, so no narrower class exists
            logger.debug("A request to bucket %s failed.", self.name, exc_info=True)
            raise EarmarkError(
                f"The bucket {self.name} did not respond, or rejected HF_TOKEN ({summarize_error(error)})."
            ) from error


def _is_partial_model(path: str, bucket_paths: Collection[str]) -> bool:
    """Return whether `path` is in a model directory without a metadata file, which is uploaded last."""
    top_level_name, _, remainder = path.partition("/")
    if top_level_name != MODELS_DIRECTORY_NAME:
        return False
    model_name = remainder.partition("/")[0]
    return f"{MODELS_DIRECTORY_NAME}/{model_name}/{METADATA_FILE_NAME}" not in bucket_paths


def _replay_journals(database_path: Path, journal_paths: Sequence[Path]) -> None:
    try:
        with closing(sqlite3.connect(database_path)) as connection, connection:
            connection.execute("PRAGMA foreign_keys=ON")
            connection.execute("PRAGMA secure_delete=ON")
            for journal_path in journal_paths:
                replay_statements(connection, journal_path.read_bytes())
    except (sqlite3.Error, ValueError) as error:
        raise EarmarkError(f"The bucket's database is damaged ({error}), so nothing was restored.") from error

"""One tenant's storage: a data directory with its database, audio and glossaries."""

import math
from dataclasses import dataclass
from pathlib import Path

from annotate.services import ProcessServices
from earmark.checkpoints.catalog import Catalog
from earmark.languages.definitions import LanguageRegistry
from earmark.settings import DataDirectory, Settings
from storage.audio_store import AudioStore
from storage.database import Database
from storage.glossary_store import GlossaryStore
from storage.replication.bucket import Bucket
from storage.replication.replicator import BucketReplicator


@dataclass(frozen=True)
class WorkspaceLimits:
    """The limits on a workspace's jobs."""

    max_recording_samples: float = math.inf  # applies in addition to Settings.max_hours
    max_active_jobs: int = 48  # compared with the running and queued jobs of the whole process


class Workspace:
    """An open data directory: `directory` if it is given, and otherwise `settings.home`.

    With `bucket_name`, the directory is restored from that bucket and then replicated to it.
    Workspaces in one process should share `services`. `allow_read_only` also accepts a directory that
    cannot be written.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        bucket_name: str | None = None,
        services: ProcessServices | None = None,
        directory: Path | None = None,
        limits: WorkspaceLimits | None = None,
        allow_read_only: bool = False,
    ) -> None:
        self.settings = settings
        self.services = services or ProcessServices(settings)
        self.limits = limits or WorkspaceLimits()

        self.paths = DataDirectory(directory) if directory else settings.data_directory
        self.directory = self.paths.root
        self.inbox_directory = self.paths.inbox_directory  # uploads of unfinished jobs
        self.models_directory = self.paths.models_directory
        self.runs_directory = self.paths.runs_directory  # exports and logs of unfinished training runs
        self.cache_directory = self.paths.cache_directory  # the web server's temporary files

        self.paths.create_root()
        self.replicator = BucketReplicator(Bucket(bucket_name), self.paths) if bucket_name else None
        if self.replicator:
            self.database = self.replicator.database
        else:
            self.database = Database(self.paths.database_path, allow_read_only=allow_read_only)
        self.audio_store = AudioStore(self.paths.audio_directory)
        self.glossary_store = GlossaryStore(self.paths, self.replicator)
        if not self.database.is_read_only:
            self.paths.audio_directory.mkdir(exist_ok=True)
            self.inbox_directory.mkdir(exist_ok=True)

    @property
    def catalog(self) -> Catalog:
        """The process-wide model catalog."""
        return self.services.catalog

    @property
    def languages(self) -> LanguageRegistry:
        """The built-in languages and the team's own, which visitors' workspaces share."""
        return self.services.languages

    def get_job_inbox(self, job_id: str) -> Path:
        """Return the directory that holds a job's uploads until the job finishes."""
        return self.inbox_directory / job_id

    def get_job_lock_path(self, job_id: str) -> Path:
        """Return the file that a process locks while it executes a job."""
        return self.inbox_directory / f"{job_id}.lock"

    def wait_for_replication(self) -> None:
        """Block until the bucket has every committed transaction. Return at once if there is no bucket."""
        if self.replicator:
            self.replicator.wait_for_replication()

    def check_queue_capacity(self) -> None:
        """Raise EarmarkError if this workspace may not queue another upload now."""
        self.services.scheduler.check_capacity(self.limits.max_active_jobs)

    def close(self) -> None:
        """Stop replication and close the database connections."""
        if self.replicator:
            self.replicator.close()
        self.database.close()

"""Per-visitor workspaces that expire. Each has its own database, so none can read another's audio."""

import shutil
import sqlite3
import tempfile
import threading
import time
from pathlib import Path

from sqlalchemy import event

from annotate.jobs.repository import cancel_job, list_transcribe_jobs, list_unfinished_job_ids
from annotate.workspace import Workspace, WorkspaceLimits
from earmark.audio.samples import to_samples
from earmark.errors import EarmarkError
from earmark.settings import DataDirectory
from storage.schema import copy_database

VISITOR_MAX_RECORDING_MINUTES = 5
VISITOR_LIMITS = WorkspaceLimits(
    max_recording_samples=to_samples(60 * VISITOR_MAX_RECORDING_MINUTES),
    max_active_jobs=24,  # the rest of the queue is reserved for signed-in users
)
IDLE_TIMEOUT_MINUTES = 30
MAX_OPEN_WORKSPACES = 100
MAX_DATABASE_PAGES = 5000  # of 4 kB each


class TemporaryWorkspace(Workspace):
    """A size-limited workspace in `directory` that shares the services of `host_workspace`."""

    def __init__(self, directory: Path, host_workspace: Workspace) -> None:
        super().__init__(
            host_workspace.settings,
            services=host_workspace.services,
            directory=directory,
            limits=VISITOR_LIMITS,
        )
        self.last_access_time = time.monotonic()
        event.listen(self.database.engine, "connect", _limit_database_size)

    def check_queue_capacity(self) -> None:
        """Also raise EarmarkError if this workspace already has an unfinished job or a live stream."""
        super().check_queue_capacity()
        if list_unfinished_job_ids(self):
            raise EarmarkError("Please wait for your earlier upload to finish, or cancel it.")
        # A stream is active under the name of its spool directory.
        if any(path.name in self.services.scheduler.active_jobs for path in self.inbox_directory.glob("*")):
            raise EarmarkError("Please wait for your earlier recording to finish.")

    def close(self) -> None:
        """Cancel this workspace's jobs, wait for their threads, and delete its directory."""
        for job in list_transcribe_jobs(self):  # including cancelled jobs, which may be finishing a batch
            cancel_job(self, job.id)
            if thread := self.services.scheduler.active_jobs.get(job.id):
                thread.join()
        super().close()
        shutil.rmtree(self.directory, ignore_errors=True)


class TemporaryWorkspaceRegistry:
    """The open temporary workspaces, by visitor key."""

    def __init__(self, host_workspace: Workspace) -> None:
        self._host_workspace = host_workspace
        self._directory = host_workspace.paths.temporary_workspaces_directory
        self._workspaces: dict[str, TemporaryWorkspace] = {}
        self._empty_workspace: TemporaryWorkspace | None = None
        self._lock = threading.RLock()
        shutil.rmtree(self._directory, ignore_errors=True)  # left by an earlier process

    @property
    def empty_workspace(self) -> TemporaryWorkspace:
        """The workspace shared by visitors who have uploaded nothing. No visitor endpoint writes to it."""
        with self._lock:  # Alembic cannot run two migrations at once
            if self._empty_workspace is None:
                self._empty_workspace = TemporaryWorkspace(self._create_directory(), self._host_workspace)
            return self._empty_workspace

    def get_workspace(self, visitor_key: str | None) -> TemporaryWorkspace:
        """Return the workspace of `visitor_key` and reset its idle timer, or return the empty workspace."""
        workspace = self._workspaces.get(visitor_key or "") or self.empty_workspace
        workspace.last_access_time = time.monotonic()
        return workspace

    def open_workspace(self, visitor_key: str) -> TemporaryWorkspace:
        """Return the workspace of `visitor_key`, creating it if necessary."""
        with self._lock:
            if visitor_key not in self._workspaces:
                if len(self._workspaces) >= MAX_OPEN_WORKSPACES:
                    raise EarmarkError("Sorry, the demo is full just now. Please try again in a few minutes.")
                self._workspaces[visitor_key] = self._create_workspace()
        return self.get_workspace(visitor_key)

    def close_workspace(self, visitor_key: str) -> None:
        """Delete the workspace of `visitor_key`, if there is one."""
        if workspace := self._workspaces.pop(visitor_key, None):
            workspace.close()

    def close_idle_workspaces(self) -> None:
        """Delete the workspaces that have not been accessed for IDLE_TIMEOUT_MINUTES."""
        for visitor_key, workspace in list(self._workspaces.items()):
            if time.monotonic() - workspace.last_access_time > 60 * IDLE_TIMEOUT_MINUTES:
                self.close_workspace(visitor_key)

    def _create_workspace(self) -> TemporaryWorkspace:
        directory = self._create_directory()
        with self.empty_workspace.database.open_snapshot() as connection:  # faster than running migrations
            copy_database(connection, DataDirectory(directory).database_path)
        return TemporaryWorkspace(directory, self._host_workspace)

    def _create_directory(self) -> Path:
        self._directory.mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self._directory))


def _limit_database_size(connection: sqlite3.Connection, _connection_record: object) -> None:
    connection.execute(f"PRAGMA max_page_count={MAX_DATABASE_PAGES}")

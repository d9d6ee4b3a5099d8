"""Recovery from killed processes and lost audio files."""

import logging
import re
import shutil
import sqlite3
import time
from contextlib import suppress

from filelock import FileLock, Timeout
from sqlalchemy import select

from annotate.jobs.repository import find_job
from annotate.workspace import Workspace
from earmark.errors import EarmarkError, summarize_error
from storage.cleanup import delete_orphan_audio, delete_temporary_directories
from storage.tables import JobState, Recording

logger = logging.getLogger(__name__)

MAX_STAGING_SECONDS = 3600  # between the last staged upload and the creation of its job
_JOB_ID_PATTERN = re.compile(r"[0-9a-f]{32}")


def delete_abandoned_files(workspace: Workspace) -> None:
    """Delete what killed processes left in `workspace`. Running processes keep their files."""
    if workspace.database.is_read_only:
        return
    try:
        delete_temporary_directories(workspace.paths)
        _delete_abandoned_uploads(workspace)
        delete_orphan_audio(workspace.database)
    except (EarmarkError, OSError, sqlite3.Error) as error:  # a full disk must not prevent the start
        logger.warning("Abandoned files could not be deleted: %s", summarize_error(error))


def list_recordings_without_audio(workspace: Workspace) -> list[Recording]:
    """List the recordings whose audio file does not exist."""
    with workspace.database.read() as session:
        recordings = session.scalars(select(Recording).order_by(Recording.id))
        return [recording for recording in recordings if not workspace.audio_store.has_audio(recording)]


def _delete_abandoned_uploads(workspace: Workspace) -> None:
    """Delete the job inboxes that no process uses and that no job will resume from."""
    for directory in workspace.inbox_directory.iterdir():
        if not _JOB_ID_PATTERN.fullmatch(directory.name):
            continue
        job = find_job(workspace, directory.name)
        if job is None:
            is_needed = time.time() - directory.stat().st_mtime < MAX_STAGING_SECONDS
        else:  # a job on local paths extracts its archives again
            is_needed = job.state == JobState.RUNNING and bool(job.spec_json.get("uploaded"))
        if not is_needed:
            with suppress(Timeout), FileLock(workspace.get_job_lock_path(directory.name), blocking=False):
                shutil.rmtree(directory, ignore_errors=True)

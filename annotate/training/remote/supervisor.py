"""The thread that takes a remote run from its export to the deletion of its bucket.

Each step reads the stored state and is safe to repeat, so a restart continues where the last process
stopped. Cancelling, aborting or discarding a run only changes its row, which the supervisor then sees.
"""

import logging
import shutil
import threading
import time
from contextlib import suppress
from http import HTTPStatus

from huggingface_hub import JobInfo, JobStage
from sqlalchemy import delete, select, update

from annotate.training.remote.client import TERMINAL_STAGES, HubError, JobsClient, get_bucket_name
from annotate.training.remote.job_input import prepare_job_input
from annotate.training.remote.job_output import JobOutput
from annotate.training.run_records import (
    export_run_dataset,
    find_run,
    is_run_finished,
    list_exported_keys,
    record_stop_reason,
    require_unstopped_run,
)
from annotate.workspace import Workspace
from earmark.checkpoints.metadata import get_partial_directory
from earmark.errors import EarmarkError, summarize_error
from earmark.settings import MODELS_DIRECTORY_NAME
from earmark.utils.hub_token import get_hub_token
from earmark.utils.job_layout import ARCHIVE_FILE_NAME, JobSettings, compute_poll_interval
from earmark.utils.temporary_directories import create_temporary_directory
from storage.tables import RemoteJob, RemoteJobStage, Segment, TrainingRun

logger = logging.getLogger(__name__)

STOP_CHECK_INTERVAL_SECONDS = 0.5
# The Hub kills a Job at its time limit, and the model with it. Training therefore gets less time.
OVERHEAD_MINUTES = 10  # for installing the libraries and uploading the model
TRAINING_TIME_FRACTION = 0.9  # of the rest, in case the final evaluation takes longer than its estimate


def start_supervisor(workspace: Workspace, run_name: str) -> None:
    """Supervise the remote run `run_name` in a background thread."""
    supervisor = _Supervisor(workspace, run_name)
    threading.Thread(target=supervisor.supervise_run, name=f"remote-run-{run_name}", daemon=True).start()


def resume_remote_runs(workspace: Workspace) -> None:
    """Supervise each remote run that an earlier process left with a Job or a bucket. Call it at startup."""
    with workspace.database.read() as session:
        query = select(RemoteJob.run_name).where(RemoteJob.stage != RemoteJobStage.CLOSED)
        run_names = session.scalars(query).all()
    for run_name in run_names:
        start_supervisor(workspace, run_name)


class _Supervisor:
    def __init__(self, workspace: Workspace, run_name: str) -> None:
        self._workspace = workspace
        self._run_name = run_name
        self._client: JobsClient | None = None

    def supervise_run(self) -> None:
        """Repeat the run's next step until its bucket is deleted, or the process shuts down."""
        start_time = time.monotonic()
        while not self._workspace.services.shutdown_event.is_set():
            was_ended = False
            try:
                was_ended = self._has_run_ended()
                if was_ended:
                    self._close_job()
                    return
                self._advance_job()
                self._update_job(last_error=None)
            except Exception as error:  # if this thread exited, a Job could be billed with nobody watching
                self._report_error(error)
            self._wait_for_next_step(compute_poll_interval(time.monotonic() - start_time), was_ended)

    def _has_run_ended(self) -> bool:
        run = find_run(self._workspace, self._run_name)
        return run is None or bool(run.stop_reason) or is_run_finished(self._workspace, self._run_name)

    def _wait_for_next_step(self, timeout_seconds: float, was_ended: bool) -> None:
        deadline = time.monotonic() + timeout_seconds
        while time.monotonic() < deadline and (was_ended or not self._has_run_ended()):
            if self._workspace.services.shutdown_event.wait(STOP_CHECK_INTERVAL_SECONDS):
                return

    def _report_error(self, error: Exception) -> None:
        try:
            self._update_job(last_error=_describe_error(error))
        except Exception:  # the database may be the cause
            logger.exception("The error of run %s could not be stored", self._run_name)

    def _get_job(self) -> RemoteJob:
        with self._workspace.database.read() as session:
            return session.get_one(RemoteJob, self._run_name)

    def _update_job(self, **values: object) -> None:
        """Store `values`, unless they are unchanged: on a Space, every write is also an upload."""
        job = self._get_job()
        if any(getattr(job, name) != value for name, value in values.items()):
            with self._workspace.database.write() as session:
                session.execute(update(RemoteJob).where(RemoteJob.run_name == self._run_name).values(values))

    def _get_client(self, job: RemoteJob) -> JobsClient:
        """Return a client with the current token, which an admin may have replaced."""
        token = get_hub_token(self._workspace.paths)
        if self._client is None or self._client.token != token:
            self._client = JobsClient(token)
        # To another account, a private Job or bucket would appear to have been deleted.
        if self._client.namespace != job.namespace:
            raise HubError(f"This run needs a token of {job.namespace}. Add one on the Models page.")
        return self._client

    def _advance_job(self) -> None:
        job = self._get_job()
        client = self._get_client(job)
        if job.job_id:
            self._poll_job(client, job, job.job_id)
            return
        # A restart can fall between the submission and the storing of its ID.
        job_info = next(iter(client.list_submitted_jobs(job)), None) if job.recording_ids else None
        try:
            job_info = job_info or self._submit_job(client, job)
        except Exception as error:  # never retried, because a second submission could be billed too
            if not self._workspace.services.shutdown_event.is_set():  # the next process continues the run
                record_stop_reason(self._workspace, self._run_name, _describe_error(error))
            return
        self._update_job(stage=RemoteJobStage.SCHEDULING, job_id=job_info.id, job_url=job_info.url)

    def _submit_job(self, client: JobsClient, job: RemoteJob) -> JobInfo:
        workspace = self._workspace
        run = require_unstopped_run(workspace, self._run_name)
        export_directory = export_run_dataset(workspace, run)
        client.create_bucket(job)
        self._update_job(stage=RemoteJobStage.UPLOADING, recording_ids=self._list_recording_ids(job, run))
        workspace.wait_for_replication()  # a restarted Space must know of the upload, to delete it
        settings = JobSettings(
            bucket_name=get_bucket_name(job),
            base_model=run.base_model,
            training_minutes=TRAINING_TIME_FRACTION * (job.timeout_minutes - OVERHEAD_MINUTES),
        )
        base_spec = workspace.catalog.resolve_model(run.base_model)
        with create_temporary_directory(workspace.inbox_directory) as directory:
            files = prepare_job_input(directory / ARCHIVE_FILE_NAME, export_directory, base_spec, settings)
            require_unstopped_run(workspace, self._run_name)
            client.upload_files(job, files)
        require_unstopped_run(workspace, self._run_name)
        if workspace.replicator:  # during a restart, the old and the new container must not both submit
            workspace.replicator.verify_generation()
        return client.submit_job(job)

    def _list_recording_ids(self, job: RemoteJob, run: TrainingRun) -> list[int]:
        """List the recordings in the export, and in one that was uploaded before a restart."""
        exported_keys = list_exported_keys(self._workspace, run.name)
        query = select(Segment.key, Segment.recording_id).where(Segment.language == run.language)
        with self._workspace.database.read() as session:
            recording_ids = {row.recording_id for row in session.execute(query) if row.key in exported_keys}
        return sorted(recording_ids.union(job.recording_ids))

    def _poll_job(self, client: JobsClient, job: RemoteJob, job_id: str) -> None:
        try:
            # The status is read first. In the other order, a Job that finishes in between would lack a model.
            job_info = client.inspect_job(job, job_id)
            output = JobOutput(self._workspace, client, job)
        except HubError as error:
            if error.status_code != HTTPStatus.NOT_FOUND:
                raise
            record_stop_reason(
                self._workspace, job.run_name, "Its Job or bucket was deleted on Hugging Face."
            )
            return
        if output.has_model:
            self._update_job(stage=RemoteJobStage.DOWNLOADING)
            output.download_model()
        elif job_info.status.stage in TERMINAL_STAGES:
            record_stop_reason(self._workspace, job.run_name, output.describe_failure(job_info))
        elif job_info.status.stage == JobStage.RUNNING:
            self._update_job(stage=RemoteJobStage.RUNNING)
            output.download_progress()

    def _close_job(self) -> None:
        """Stop the billing, make the outcome durable, and only then delete the bucket."""
        workspace, job = self._workspace, self._get_job()
        shutil.rmtree(workspace.runs_directory / job.run_name, ignore_errors=True)
        shutil.rmtree(get_partial_directory(workspace.models_directory / job.run_name), ignore_errors=True)
        if job.stage == RemoteJobStage.EXPORTING:
            with suppress(HubError):  # the bucket is empty, or the token could not even create it
                self._get_client(job).delete_bucket(job)
        else:
            client = self._get_client(job)
            self._cancel_jobs(client, job)
            if workspace.replicator:
                workspace.replicator.upload_auxiliary_files(f"{MODELS_DIRECTORY_NAME}/{job.run_name}/")
                workspace.wait_for_replication()
                workspace.replicator.verify_generation()
            client.delete_bucket(job)
        self._update_job(stage=RemoteJobStage.CLOSED, recording_ids=[], last_error=None)
        if find_run(workspace, job.run_name) is None:
            with workspace.database.write() as session:
                session.execute(delete(RemoteJob).where(RemoteJob.run_name == job.run_name))

    def _cancel_jobs(self, client: JobsClient, job: RemoteJob) -> None:
        try:
            client.cancel_jobs(job)
        except HubError as error:
            # A token that may not use Jobs has started none, and its bucket must still be deleted.
            if job.job_id or error.status_code != HTTPStatus.FORBIDDEN:
                raise


def _describe_error(error: Exception) -> str:
    if isinstance(error, EarmarkError):
        return str(error)
    if not isinstance(error, OSError):
        logger.error("A step of a remote run failed", exc_info=error)
    return summarize_error(error)

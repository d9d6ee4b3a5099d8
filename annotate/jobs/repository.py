"""The jobs table. Jobs are stored so that they outlive a browser tab and resume after a restart."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import ColumnElement, case, func, select, update
from sqlalchemy.orm import Session

from annotate.jobs.progress import JobProgress, JobStatus
from annotate.jobs.specs import TRANSCRIBE_JOB_TYPE, TYPE_KEY, FileJobSpec, JobSpec
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from storage.tables import Job, JobState

MAX_LISTED_JOBS = 20


def create_job(
    workspace: Workspace, spec: JobSpec, name: str | None = None, progress: JobProgress | None = None
) -> str:
    """Store a job for `spec`, with an optional display name and initial progress, and return its ID."""
    job = prepare_job(workspace, spec, name, progress)
    with workspace.database.write() as session:
        session.add(job)
    return job.id


def prepare_job(
    workspace: Workspace, spec: JobSpec, name: str | None = None, progress: JobProgress | None = None
) -> Job:
    """Validate `spec` and stage its inputs. Return the row, for the caller to add in its own transaction."""
    model_names = [workspace.catalog.resolve_model(model).name for model in spec.models]
    spec = spec.model_copy(update={"models": list(dict.fromkeys(model_names))})
    name = name or spec.build_default_name()
    job = Job(
        id=uuid.uuid4().hex,
        name=name.encode(errors="replace").decode(),  # a file name need not be valid Unicode
        spec_json=spec.to_stored_dict(),
        progress_json=(progress or JobProgress()).model_dump(mode="json", by_alias=True),
    )
    spec.stage_inputs(workspace, job.id)
    return job


def find_job(workspace: Workspace, job_id: str) -> Job | None:
    """Return the job, or None if it was deleted with its recording."""
    with workspace.database.read() as session:
        return session.get(Job, job_id)


def get_job(workspace: Workspace, job_id: str) -> Job:
    """Return the job, or raise EarmarkError if it was deleted with its recording."""
    job = find_job(workspace, job_id)
    if job is None:
        raise EarmarkError("This recording has been deleted.")
    return job


def save_job_progress(workspace: Workspace, job_id: str, progress: JobProgress) -> None:
    """Overwrite the job's stored progress."""
    with workspace.database.write() as session:
        session.execute(
            update(Job)
            .where(Job.id == job_id)
            .values(progress_json=progress.model_dump(mode="json", by_alias=True))
        )


def finish_job(workspace: Workspace, job_id: str, state: JobState) -> None:
    """Move a running job to the final `state`. A job that has already finished is not changed."""
    with workspace.database.write() as session:
        session.execute(
            update(Job).where(Job.id == job_id, Job.state == JobState.RUNNING).values(state=state)
        )


def cancel_job(workspace: Workspace, job_id: str) -> None:
    """Cancel a running job. The process that executes it stops after the current batch."""
    finish_job(workspace, job_id, JobState.CANCELLED)


def list_unfinished_job_ids(workspace: Workspace) -> Sequence[str]:
    """List the IDs of running jobs, oldest first."""
    query = select(Job.id).where(Job.state == JobState.RUNNING).order_by(Job.created_at)
    with workspace.database.read() as session:
        return session.scalars(query).all()


def list_transcribe_jobs(workspace: Workspace) -> list[JobStatus]:
    """List the most recent jobs of the Transcribe tab, newest first."""
    return _list_recent_jobs(workspace, _build_transcribe_job_filter())


def list_import_jobs(workspace: Workspace) -> list[JobStatus]:
    """List the most recent jobs of all other types, newest first."""
    return _list_recent_jobs(workspace, ~_build_transcribe_job_filter())


def list_upload_paths(session: Session, recording_id: int) -> list[Path]:
    """List the web server's temporary copies of a recording that was uploaded on the Transcribe tab."""
    stored_specs = session.scalars(select(Job.spec_json).where(Job.recording_id == recording_id))
    specs = [FileJobSpec.model_validate(stored_spec) for stored_spec in stored_specs]
    return [Path(path) for spec in specs if spec.uploaded for path in spec.paths]


def get_job_status(workspace: Workspace, job_id: str) -> JobStatus:
    """Return the job's current status, or raise EarmarkError if it was deleted."""
    return build_job_status(workspace, get_job(workspace, job_id))


def build_job_status(workspace: Workspace, job: Job) -> JobStatus:
    """Combine the stored progress of `job` with the scheduler's in-memory state."""
    progress = JobProgress.model_validate(job.progress_json)
    scheduler = workspace.services.scheduler
    return JobStatus(
        id=job.id,
        name=job.name,
        state=job.state,
        created_at=job.created_at,
        stage=progress.stage,
        reading=progress.reading,
        diarization_percent=progress.diarization_percent,
        queue_position=scheduler.get_queue_position(job.id),
        blocking_error=scheduler.blocking_errors.get(job.id, progress.replication_error),
        added_segment_count=progress.added_segment_count,
        changed_segment_count=progress.changed_segment_count,
        unchanged_segment_count=progress.unchanged_segment_count,
        skipped_count=progress.skipped_count,
        errors=progress.errors,
        warnings=progress.warnings,
        failures=progress.failures,
        models=progress.models,
        imported_recording_id=progress.imported_recording_id,
    )


def _list_recent_jobs(workspace: Workspace, condition: ColumnElement[bool]) -> list[JobStatus]:
    query = select(Job).where(condition).order_by(Job.created_at.desc()).limit(MAX_LISTED_JOBS)
    with workspace.database.read() as session:
        jobs = session.scalars(query).all()
    return [build_job_status(workspace, job) for job in jobs]


def _build_transcribe_job_filter() -> ColumnElement[bool]:
    # Older rows have no TYPE_KEY, and mark these jobs with the flag "compare".
    legacy_type_name = case((Job.spec_json["compare"].as_boolean(), TRANSCRIBE_JOB_TYPE), else_="")
    return func.coalesce(Job.spec_json[TYPE_KEY].as_string(), legacy_type_name) == TRANSCRIBE_JOB_TYPE

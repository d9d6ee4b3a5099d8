"""Execution of stored jobs: worker threads, resumption after a restart, and shutdown."""

import logging
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace

from filelock import FileLock, Timeout

from annotate.jobs.context import CancellationToken, JobCancelledError, JobContext, ZeroGpuModels
from annotate.jobs.gpu_call_group import GpuCallGroup
from annotate.jobs.progress import JobProgress, JobProgressWriter, JobStatus
from annotate.jobs.registry import execute_job, parse_job_spec
from annotate.jobs.repository import (
    find_job,
    finish_job,
    get_job_status,
    list_unfinished_job_ids,
    save_job_progress,
)
from annotate.jobs.scheduler import lower_thread_priority
from annotate.workspace import Workspace
from earmark.errors import EarmarkError, summarize_error
from storage.tables import Job, JobState

logger = logging.getLogger(__name__)

RETRY_INTERVAL_SECONDS = 3


def start_job(
    workspace: Workspace,
    job_id: str,
    zero_gpu_models: ZeroGpuModels | None = None,
    gpu_call_group: GpuCallGroup | None = None,
) -> threading.Thread:
    """Execute a job on a new thread, and return it. The jobs of one `gpu_call_group` share ZeroGPU calls."""
    gpu_call_group = gpu_call_group or GpuCallGroup()
    gpu_call_group.add_member(job_id)
    # The context is copied because ZeroGPU reads the visitor's quota from the context of their request.
    thread = threading.Thread(
        target=copy_context().run,
        args=(_run_with_retries, workspace, job_id, zero_gpu_models, gpu_call_group),
        name=f"job-{job_id}",
        daemon=False,
    )
    workspace.services.scheduler.active_jobs[job_id] = thread
    thread.start()
    return thread


def resume_jobs(workspace: Workspace) -> list[threading.Thread]:
    """Start the jobs that an earlier process left unfinished."""
    return [start_job(workspace, job_id) for job_id in list_unfinished_job_ids(workspace)]


def run_job(
    workspace: Workspace,
    job_id: str,
    on_status: Callable[[JobStatus], None] | None = None,
    zero_gpu_models: ZeroGpuModels | None = None,
) -> JobStatus:
    """Execute a job on the calling thread, unless another process is executing it, and return its status."""

    def report_status() -> None:
        if on_status:
            on_status(get_job_status(workspace, job_id))

    _run_exclusively(workspace, job_id, report_status, zero_gpu_models, GpuCallGroup())
    return get_job_status(workspace, job_id)


def _run_with_retries(
    workspace: Workspace, job_id: str, zero_gpu_models: ZeroGpuModels | None, gpu_call_group: GpuCallGroup
) -> None:
    """Execute a job, and retry while a full disk or a locked database prevents storing its state."""
    lower_thread_priority()
    scheduler = workspace.services.scheduler
    shutdown_event = workspace.services.shutdown_event

    def clear_blocking_error() -> None:
        scheduler.blocking_errors.pop(job_id, None)

    try:
        while not shutdown_event.is_set() and workspace.directory.exists():
            try:
                _run_exclusively(workspace, job_id, clear_blocking_error, zero_gpu_models, gpu_call_group)
                return
            except (EarmarkError, OSError) as error:
                scheduler.blocking_errors[job_id] = summarize_error(error)
                shutdown_event.wait(RETRY_INTERVAL_SECONDS)
    finally:
        gpu_call_group.remove_member(job_id)
        clear_blocking_error()
        scheduler.active_jobs.pop(job_id, None)


def _run_exclusively(
    workspace: Workspace,
    job_id: str,
    on_saved: Callable[[], None],
    zero_gpu_models: ZeroGpuModels | None,
    gpu_call_group: GpuCallGroup,
) -> None:
    """Execute a job under its inter-process lock, and then delete its staged uploads."""
    lock_path = workspace.get_job_lock_path(job_id)
    with suppress(Timeout), FileLock(lock_path, blocking=False):
        if job := _find_running_job(workspace, job_id):
            context = _create_context(workspace, job, on_saved, zero_gpu_models or {})
            context = replace(context, gpu_call_group=gpu_call_group)
            with suppress(JobCancelledError):
                _run_to_completion(workspace, context, job)
        if workspace.services.shutdown_event.is_set() and _find_running_job(workspace, job_id):
            return  # the next process resumes the job from its staged uploads
        shutil.rmtree(workspace.get_job_inbox(job_id), ignore_errors=True)
        with suppress(OSError):  # Windows cannot delete an open file
            lock_path.unlink()


def _find_running_job(workspace: Workspace, job_id: str) -> Job | None:
    job = find_job(workspace, job_id)
    return job if job and job.state == JobState.RUNNING else None


def _create_context(
    workspace: Workspace, job: Job, on_saved: Callable[[], None], zero_gpu_models: ZeroGpuModels
) -> JobContext:
    def save_progress(progress: JobProgress) -> None:
        save_job_progress(workspace, job.id, progress)
        on_saved()

    # A resumed job repeats its steps, and so reports its errors and warnings again. Ingestion warnings are
    # kept once a recording is attached, because ingestion is then skipped.
    stored_progress = JobProgress.model_validate(job.progress_json)
    progress = JobProgress(
        added_segment_count=stored_progress.added_segment_count,
        changed_segment_count=stored_progress.changed_segment_count,
        warnings=stored_progress.warnings if job.recording_id else [],
        models=stored_progress.copy_inference_configs(),
        channel_recording_ids=stored_progress.channel_recording_ids,
    )
    return JobContext(
        job_id=job.id,
        services=workspace.services,
        limits=workspace.limits,
        progress_writer=JobProgressWriter(progress, save_progress),
        cancellation_token=CancellationToken(
            workspace.services.shutdown_event, lambda: _find_running_job(workspace, job.id) is None
        ),
        zero_gpu_models=zero_gpu_models,
    )


def _run_to_completion(workspace: Workspace, context: JobContext, job: Job) -> None:
    """Call the job's handler and store the final state. Raise JobCancelledError if the job must stop."""
    context.send_heartbeat()  # outside `try`: a database that is unavailable at the start is retried
    try:
        execute_job(workspace, context, parse_job_spec(job.spec_json))
    except JobCancelledError:
        raise
    except (EarmarkError, OSError) as error:
        context.progress.errors.append(summarize_error(error))
    except Exception as error:  # a job must always reach a final state, and record the cause
        context.cancellation_token.raise_if_cancelled()
        logger.exception("Job %s failed", job.id)
        context.progress.errors.append(summarize_error(error))
    finally:
        workspace.services.scheduler.release_locks(job.id)
    # Thread pools reject work during shutdown. Errors from that cause must not mark the job as failed.
    context.cancellation_token.raise_if_cancelled()
    context.progress_writer.save_now()
    finish_job(workspace, job.id, JobState.FAILED if context.progress.failures else JobState.DONE)

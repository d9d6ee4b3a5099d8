"""The status of training runs, from their rows and their files."""

from collections import Counter
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import psutil
from sqlalchemy import select

from annotate.training.run_records import (
    CANCELLED_STOP_REASON,
    LOG_FILE_NAME,
    find_remote_job,
    find_run,
    is_run_finished,
    read_last_log_line,
)
from annotate.training.runs import is_run_active
from annotate.workspace import Workspace
from earmark.checkpoints.metadata import (
    CURVES_FILE_NAME,
    PROGRESS_FILE_NAME,
    REPORT_FILE_NAME,
    get_partial_directory,
)
from earmark.errors import EarmarkError
from earmark.evaluation.comparison import ComparisonResult
from earmark.evaluation.report import ChangedUtterance, StageResult, TrainingProgress, TrainingReport
from earmark.utils.exit_causes import FAILURE_FILE_NAME, read_failure
from earmark.utils.files import read_json_model, read_text
from storage.tables import RemoteJob, RemoteJobStage, TrainingRun

MAX_FINISHED_RUNS_PER_LANGUAGE = 10


class RunType(StrEnum):
    """What a run trains."""

    FINETUNE = "finetune"
    LM_ADAPTATION = "lm_adaptation"


class RunState(StrEnum):
    """The state of a run. A cancelled or failed run can be discarded, or resumed if it is local."""

    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"
    FAILED = "failed"
    DAMAGED = "damaged"  # finished, but its report is unreadable


@dataclass(frozen=True)
class RunResult:
    """The parts of a finished run's report that the page shows."""

    comparison: ComparisonResult
    warnings: list[str]
    improvements: list[ChangedUtterance]
    regressions: list[ChangedUtterance]
    stages: list[StageResult]
    is_still_improving: bool
    curves_svg: str | None


@dataclass(frozen=True)
class RemoteJobStatus:
    """The Hugging Face Job of a run."""

    stage: RemoteJobStage
    flavor: str
    timeout_minutes: int
    max_cost_micro_usd: int
    url: str | None
    last_error: str | None  # of a step that is being retried


@dataclass(frozen=True)
class RunStatus:
    """A snapshot of a run."""

    name: str
    language: str
    base_model: str
    run_type: RunType
    created_at: float
    state: RunState
    error: str | None
    progress: TrainingProgress | None
    result: RunResult | None
    remote_job: RemoteJobStatus | None


def list_runs(workspace: Workspace) -> list[RunStatus]:
    """List the unfinished runs and each language's most recent finished ones, newest first."""
    with workspace.database.read() as session:
        runs = session.scalars(select(TrainingRun).order_by(TrainingRun.created_at.desc())).all()
    finished_counts: Counter[str] = Counter()
    statuses = []
    for run in runs:
        if is_run_finished(workspace, run.name):
            finished_counts[run.language] += 1
            if finished_counts[run.language] > MAX_FINISHED_RUNS_PER_LANGUAGE:
                continue
        statuses.append(_build_run_status(workspace, run))
    return statuses


def list_run_languages(workspace: Workspace) -> list[str]:
    """List the codes of the languages that have a run."""
    with workspace.database.read() as session:
        return list(session.scalars(select(TrainingRun.language).distinct()))


def _build_run_status(workspace: Workspace, run: TrainingRun) -> RunStatus:
    # Checked first. In the other order, a run that finishes in between would appear failed.
    is_active = is_run_active(workspace, run)
    model_directory = workspace.models_directory / run.name
    job = find_remote_job(workspace, run.name)
    status = RunStatus(
        name=run.name,
        language=run.language,
        base_model=run.base_model,
        run_type=RunType.LM_ADAPTATION if run.is_lm_adaptation else RunType.FINETUNE,
        created_at=run.created_at,
        state=RunState.RUNNING,
        error=None,
        progress=_read_progress(model_directory),
        result=None,
        remote_job=_describe_remote_job(job) if job else None,
    )
    if is_run_finished(workspace, run.name):
        try:
            return replace(status, state=RunState.DONE, result=_read_run_result(model_directory))
        except EarmarkError as error:
            return replace(status, state=RunState.DAMAGED, error=str(error))
    if is_active:
        return status
    current_run = find_run(workspace, run.name) or run  # the supervisor may have just stored the reason
    if current_run.stop_reason == CANCELLED_STOP_REASON:
        return replace(status, state=RunState.CANCELLED)
    if not current_run.stop_reason and is_run_active(workspace, current_run):  # it has just been launched
        return status
    cause = current_run.stop_reason or _describe_unobserved_exit(workspace, current_run)
    return replace(status, state=RunState.FAILED, error=cause)


def _describe_remote_job(job: RemoteJob) -> RemoteJobStatus:
    return RemoteJobStatus(
        job.stage, job.flavor, job.timeout_minutes, job.max_cost_micro_usd, job.job_url, job.last_error
    )


def _describe_unobserved_exit(workspace: Workspace, run: TrainingRun) -> str | None:
    """Return why `run` ended while no server was waiting for its exit code."""
    run_directory = workspace.runs_directory / run.name
    failure_path = run_directory / FAILURE_FILE_NAME
    if cause := read_failure(failure_path):
        return cause
    if not run_directory.exists():
        return "The server restarted with an empty disk, so the run's progress was lost."
    if not (run_directory / LOG_FILE_NAME).exists():
        return "The server stopped while it was exporting the corrections."
    if not failure_path.exists():  # an earlier version started the run, and wrote only a log
        return read_last_log_line(workspace, run.name)
    if run.process and run.process.start_time < psutil.boot_time():
        return "The machine restarted while it was training."
    return "It was killed while the server was not running, and recorded no error of its own."


def _read_progress(model_directory: Path) -> TrainingProgress | None:
    try:
        return read_json_model(get_partial_directory(model_directory) / PROGRESS_FILE_NAME, TrainingProgress)
    except EarmarkError:  # not written yet, or removed because the run has finished
        return None


def _read_run_result(model_directory: Path) -> RunResult:
    report = read_json_model(model_directory / REPORT_FILE_NAME, TrainingReport)
    curves_path = model_directory / CURVES_FILE_NAME
    return RunResult(
        comparison=report.comparison,
        warnings=report.warnings,
        improvements=report.improvements,
        regressions=report.regressions,
        stages=report.stages,
        is_still_improving=report.is_still_improving,
        curves_svg=read_text(curves_path) if curves_path.exists() else None,
    )

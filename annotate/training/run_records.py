"""The row and the files of a training run, which local and remote runs share."""

import logging
import time
import uuid
from pathlib import Path

from sqlalchemy import update

from annotate.corpus.export import export_dataset
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from earmark.languages.registry import get_language
from storage.tables import RemoteJob, TrainingRun

logger = logging.getLogger(__name__)

CANCELLED_STOP_REASON = "Cancelled."  # stored in `runs.stopped`
# The contents of a run's directory.
EXPORT_DIRECTORY_NAME = "export"
TEXTS_DIRECTORY_NAME = "texts"
LOG_FILE_NAME = "log.txt"


def create_run_record(workspace: Workspace, language: str, base_model: str) -> TrainingRun:
    """Return the unsaved row of a fine-tune of `base_model`, with a new name."""
    return TrainingRun(
        name=f"{get_language(language).code}-{time.strftime('%Y%m%d')}-{uuid.uuid4().hex[:4]}",
        language=language,
        base_model=workspace.catalog.resolve_model(base_model).name,
        is_lm_adaptation=False,
    )


def find_run(workspace: Workspace, name: str) -> TrainingRun | None:
    """Return the run `name`, or None if it has been discarded."""
    with workspace.database.read() as session:
        return session.get(TrainingRun, name)


def get_run(workspace: Workspace, name: str) -> TrainingRun:
    """Return the run `name`, or raise EarmarkError if it has been discarded."""
    run = find_run(workspace, name)
    if run is None:
        raise EarmarkError(f"The run {name} has been discarded.")
    return run


def require_unstopped_run(workspace: Workspace, name: str) -> TrainingRun:
    """Return the run `name`, or raise EarmarkError if it has been stopped or discarded."""
    run = get_run(workspace, name)
    if run.stop_reason:
        raise EarmarkError(run.stop_reason)
    return run


def find_remote_job(workspace: Workspace, name: str) -> RemoteJob | None:
    """Return the Hugging Face Job of the run `name`, or None for a local run."""
    with workspace.database.read() as session:
        return session.get(RemoteJob, name)


def is_run_finished(workspace: Workspace, name: str) -> bool:
    """Return whether the run `name` has produced its model."""
    return (workspace.models_directory / name).exists()


def record_stop_reason(workspace: Workspace, name: str, reason: str) -> None:
    """Store why the run `name` stopped, unless an earlier reason is stored."""
    statement = update(TrainingRun).where(TrainingRun.name == name, TrainingRun.stop_reason.is_(None))
    with workspace.database.write() as session:
        session.execute(statement.values(stop_reason=reason))


def export_run_dataset(workspace: Workspace, run: TrainingRun) -> Path:
    """Export the dataset of `run` unless it exists, and return its directory. Stopping the run interrupts."""

    def raise_if_stopped(_event: object) -> None:
        require_unstopped_run(workspace, run.name)

    export_directory = workspace.runs_directory / run.name / EXPORT_DIRECTORY_NAME
    if not export_directory.exists():
        result = export_dataset(
            workspace,
            export_directory,
            run.language,
            raise_if_stopped,
            include_unlabeled=not run.is_lm_adaptation,
        )
        for message in result.errors:
            logger.warning("Run %s: %s", run.name, message)
    return export_directory


def list_exported_keys(workspace: Workspace, name: str) -> set[str]:
    """Return the keys of the segments in the local export of the run `name`."""
    export_directory = workspace.runs_directory / name / EXPORT_DIRECTORY_NAME
    return {clip_path.stem for clip_path in export_directory.rglob("*.flac")}


def read_last_log_line(workspace: Workspace, name: str) -> str | None:
    """Return the last line that the program of the run `name` printed, if there is one."""
    log_path = workspace.runs_directory / name / LOG_FILE_NAME
    if not log_path.exists():
        return None
    lines = log_path.read_text(encoding="utf-8", errors="replace").splitlines()
    return lines[-1] if lines else None

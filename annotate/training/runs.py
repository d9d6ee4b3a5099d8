"""Starting, stopping and deleting the training runs of the page, and supervising the local ones."""

import logging
import os
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import delete, select, update

from annotate.ingestion.uploads import stage_uploads
from annotate.training.launchers import (
    LaunchedProcess,
    Launcher,
    SubprocessLauncher,
    TrainingCommand,
    get_process_identity,
)
from annotate.training.model_registry import register_model, require_model_metadata
from annotate.training.run_records import (
    CANCELLED_STOP_REASON,
    EXPORT_DIRECTORY_NAME,
    LOG_FILE_NAME,
    TEXTS_DIRECTORY_NAME,
    create_run_record,
    export_run_dataset,
    find_remote_job,
    get_run,
    is_run_finished,
    read_last_log_line,
    require_unstopped_run,
)
from annotate.workspace import Workspace
from earmark.checkpoints.metadata import METADATA_FILE_NAME, REPORT_FILE_NAME, get_partial_directory
from earmark.datasets.archives import extract_archive
from earmark.errors import EarmarkError, summarize_error
from earmark.evaluation.report import TrainingReport
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.utils.exit_causes import FAILURE_FILE_NAME, describe_exit_code, read_failure
from earmark.utils.files import read_json_model
from earmark.utils.temporary_directories import create_temporary_directory
from storage.column_types import ProcessIdentity
from storage.tables import RemoteJob, RemoteJobStage, TrainingRun

logger = logging.getLogger(__name__)

_launcher: Launcher = SubprocessLauncher()
_supervised_processes: set[ProcessIdentity] = set()  # those whose exit has not been recorded yet


def start_run(
    workspace: Workspace,
    language: str,
    base_model: str,
    max_minutes: float | None = None,
    text_paths: Sequence[Path] | None = None,
) -> str:
    """Start a fine-tune and return its name. With `text_paths`, even if empty, start an LM adaptation."""
    run = create_run_record(workspace, language, base_model)
    run.max_minutes = max_minutes
    run.is_lm_adaptation = text_paths is not None
    name = run.name
    texts_directory = workspace.runs_directory / name / TEXTS_DIRECTORY_NAME
    try:
        texts_directory.mkdir(parents=True)
        stage_uploads(text_paths or [], texts_directory, move=False)
        _start_supervisor(workspace, run)
    except EarmarkError:
        shutil.rmtree(workspace.runs_directory / name, ignore_errors=True)
        raise
    return name


def resume_run(workspace: Workspace, name: str) -> None:
    """Continue a cancelled or failed run from its last checkpoint."""
    run = get_run(workspace, name)
    if find_remote_job(workspace, name):
        raise EarmarkError("A Hugging Face Job keeps no checkpoint. Start a new run instead.")
    if run.is_lm_adaptation and not (workspace.runs_directory / name / TEXTS_DIRECTORY_NAME).exists():
        raise EarmarkError(
            "The run's text was lost when the server restarted. Discard it, and start another."
        )
    _start_supervisor(workspace, run)


def cancel_run(workspace: Workspace, name: str) -> None:
    """Stop a run. A local run keeps its files, so that it can be resumed."""
    with workspace.database.write() as session:
        if run := session.get(TrainingRun, name):
            run.stop_reason = CANCELLED_STOP_REASON
            _launcher.kill_process(run.process)


def abort_run(workspace: Workspace, name: str, reason: str) -> None:
    """Stop a run, and delete its export and checkpoint. It stays listed as failed, with `reason`."""
    cancel_run(workspace, name)
    with workspace.database.write() as session:
        session.execute(update(TrainingRun).where(TrainingRun.name == name).values(stop_reason=reason))
    shutil.rmtree(workspace.runs_directory / name / EXPORT_DIRECTORY_NAME, ignore_errors=True)
    (workspace.runs_directory / name / LOG_FILE_NAME).unlink(missing_ok=True)
    shutil.rmtree(get_partial_directory(workspace.models_directory / name), ignore_errors=True)


def discard_run(workspace: Workspace, name: str) -> None:
    """Cancel and delete an unfinished run, with its copy of the audio."""
    cancel_run(workspace, name)
    with workspace.database.write() as session:
        session.execute(delete(TrainingRun).where(TrainingRun.name == name))
        # A Job that is still open keeps its row, from which its supervisor deletes the upload.
        is_closed = RemoteJob.stage == RemoteJobStage.CLOSED
        session.execute(delete(RemoteJob).where(RemoteJob.run_name == name, is_closed))
    shutil.rmtree(workspace.runs_directory / name, ignore_errors=True)
    shutil.rmtree(get_partial_directory(workspace.models_directory / name), ignore_errors=True)


def is_run_active(workspace: Workspace, run: TrainingRun) -> bool:
    """Return whether `run` is still working toward its model, here or on Hugging Face."""
    if job := find_remote_job(workspace, run.name):
        return not run.stop_reason and job.stage != RemoteJobStage.CLOSED
    return _launcher.is_running(run.process) or run.process in _supervised_processes


def import_model_archive(workspace: Workspace, archive_path: Path) -> str:
    """Register a zipped model that was trained elsewhere, list it as a finished run, and return its name."""
    with create_temporary_directory(workspace.inbox_directory) as temporary_directory:
        extracted_directory = temporary_directory / archive_path.stem
        extract_archive(archive_path, extracted_directory)
        metadata_path = next(extracted_directory.rglob(METADATA_FILE_NAME), None)
        model_directory = metadata_path.parent if metadata_path else extracted_directory
        metadata = require_model_metadata(model_directory)
        read_json_model(model_directory / REPORT_FILE_NAME, TrainingReport)  # rejects an unreadable report
        name = register_model(workspace, model_directory)
    run = TrainingRun(
        name=name,
        language=next(iter(metadata.languages), UNDETERMINED_LANGUAGE),
        base_model=metadata.base_model,
        is_lm_adaptation="epochs" not in metadata.training_settings,  # only a fine-tune stores this key
    )
    with workspace.database.write() as session:
        session.merge(run)
    return name


def delete_finished_exports(workspace: Workspace) -> None:
    """Delete the exports and logs of the runs that have produced a model."""
    for run_directory in workspace.runs_directory.glob("*"):
        if is_run_finished(workspace, run_directory.name):
            shutil.rmtree(run_directory, ignore_errors=True)


def _start_supervisor(workspace: Workspace, run: TrainingRun) -> None:
    if workspace.settings.zero_gpu and not run.is_lm_adaptation:
        raise EarmarkError("A ZeroGPU Space cannot train. Use “Train on a Hugging Face GPU”.")
    with workspace.database.write() as session:
        for other_run in session.scalars(select(TrainingRun)).all():
            # The process of a finished run can take seconds to exit, and does not count.
            if not is_run_finished(workspace, other_run.name) and _launcher.is_running(other_run.process):
                raise EarmarkError("Another run is training. Wait for it, or cancel it.")
        run.stop_reason = None
        run.process = get_process_identity(os.getpid())  # this process owns the run during the export
        session.merge(run)
    threading.Thread(
        target=_supervise_run, args=(workspace, run), name=f"run-{run.name}", daemon=True
    ).start()


def _supervise_run(workspace: Workspace, run: TrainingRun) -> None:
    """Export the dataset, launch the training program, and record how it ends."""
    try:
        export_run_dataset(workspace, run)
        # Under the write lock, so that a cancellation either prevents the launch or finds the process.
        with workspace.database.write() as session:
            require_unstopped_run(workspace, run.name)
            process = _launcher.launch_command(_build_command(workspace, run))
            session.get_one(TrainingRun, run.name).process = process.identity
            _supervised_processes.add(process.identity)
    except Exception as error:  # a run must always reach a final state, and record the cause
        if not isinstance(error, EarmarkError | OSError):
            logger.exception("Run %s failed to start", run.name)
        statement = update(TrainingRun).where(TrainingRun.name == run.name)
        with workspace.database.write() as session:
            session.execute(statement.values(stop_reason=summarize_error(error), process=None))
    else:
        try:
            _record_exit(workspace, run.name, process)
        finally:
            _supervised_processes.discard(process.identity)
        delete_finished_exports(workspace)


def _record_exit(workspace: Workspace, name: str, process: LaunchedProcess) -> None:
    """Wait for `process`, and store the cause if it fails."""
    exit_code = process.wait()
    if exit_code == 0:
        return
    cause = read_failure(workspace.runs_directory / name / FAILURE_FILE_NAME)
    if cause is None:
        cause = describe_exit_code(exit_code)
        # After a signal, the log's last line is unrelated to the cause.
        if exit_code > 0 and (log_line := read_last_log_line(workspace, name)):
            cause += f" Its log ends with: {log_line}"
    with workspace.database.write() as session:
        run = session.get(TrainingRun, name)
        if run and run.process == process.identity:  # otherwise it has been resumed since
            run.stop_reason = run.stop_reason or cause


def _build_command(workspace: Workspace, run: TrainingRun) -> TrainingCommand:
    run_directory = workspace.runs_directory / run.name
    arguments = [
        str(run_directory / EXPORT_DIRECTORY_NAME),
        f"--model={run.base_model}",
        f"--out={workspace.models_directory / run.name}",
    ]
    if run.is_lm_adaptation:
        module = "finetune.adapt"
        text_paths = sorted((run_directory / TEXTS_DIRECTORY_NAME).rglob("*"))
        arguments.extend(f"--text={path}" for path in text_paths if path.is_file())
    else:
        module = "finetune"
        if run.max_minutes:
            arguments.append(f"--minutes={run.max_minutes}")
    log_path, failure_path = run_directory / LOG_FILE_NAME, run_directory / FAILURE_FILE_NAME
    return TrainingCommand(module, arguments, workspace.directory, log_path, failure_path)

"""The training runs that hold copies of a recording's audio or text, and the deletion of those copies."""

import shutil
import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import select

from annotate.training.run_records import (
    EXPORT_DIRECTORY_NAME,
    find_remote_job,
    is_run_finished,
    list_exported_keys,
)
from annotate.training.runs import abort_run, delete_finished_exports, is_run_active
from annotate.workspace import Workspace
from earmark.checkpoints.metadata import MARKDOWN_REPORT_FILE_NAME, REPORT_FILE_NAME
from earmark.evaluation.report import TrainingReport
from earmark.utils.files import read_json_model, write_json_model
from storage.tables import Recording, Segment, TrainingRun


@dataclass(frozen=True)
class AffectedRun:
    """An unfinished run that loses its progress if a recording is deleted."""

    name: str
    is_running: bool


def list_affected_runs(workspace: Workspace, recording_ids: Collection[int]) -> list[AffectedRun]:
    """List the unfinished runs that hold, or are exporting, audio of `recording_ids`, oldest first."""
    is_selected = Segment.recording_id.in_(recording_ids)
    with workspace.database.read() as session:
        segment_keys = set(session.scalars(select(Segment.key).where(is_selected)))
        languages = set(session.scalars(select(Segment.language).where(is_selected).distinct()))
    affected_runs = []
    for run in _list_unfinished_runs(workspace):
        is_running = is_run_active(workspace, run)
        exported_keys = list_exported_keys(workspace, run.name)
        uploaded_ids = _list_uploaded_recording_ids(workspace, run.name)
        is_exporting = is_running and not exported_keys and not uploaded_ids and run.language in languages
        if is_exporting or exported_keys & segment_keys or uploaded_ids.intersection(recording_ids):
            affected_runs.append(AffectedRun(run.name, is_running))
    return affected_runs


def purge_deleted_clips(workspace: Workspace, segment_keys: set[str]) -> None:
    """Abort the unfinished runs that hold audio of the deleted `segment_keys`, and redact the reports."""
    delete_finished_exports(workspace)
    with workspace.database.read() as session:
        stored_ids = set(session.scalars(select(Recording.id)))
    reason = (
        f"A recording that it used was deleted on {time.strftime('%Y-%m-%d')}, "
        "so its copy of the audio and its progress were deleted too."
    )
    for run in _list_unfinished_runs(workspace):
        has_local_copy = list_exported_keys(workspace, run.name) & segment_keys
        if has_local_copy or _list_uploaded_recording_ids(workspace, run.name) - stored_ids:
            abort_run(workspace, run.name, reason)
    # A restored database may lack the row of a run whose export is still on disk.
    for export_directory in workspace.runs_directory.glob(f"*/{EXPORT_DIRECTORY_NAME}"):
        if list_exported_keys(workspace, export_directory.parent.name) & segment_keys:
            shutil.rmtree(export_directory)
    _redact_reports(workspace, segment_keys)


def _list_unfinished_runs(workspace: Workspace) -> list[TrainingRun]:
    with workspace.database.read() as session:
        runs = session.scalars(select(TrainingRun).order_by(TrainingRun.created_at)).all()
    return [run for run in runs if not is_run_finished(workspace, run.name)]


def _list_uploaded_recording_ids(workspace: Workspace, run_name: str) -> set[int]:
    job = find_remote_job(workspace, run_name)
    return set(job.recording_ids) if job else set()


def _redact_reports(workspace: Workspace, segment_keys: set[str]) -> None:
    for report_path in workspace.models_directory.glob(f"*/{REPORT_FILE_NAME}"):
        report = read_json_model(report_path, TrainingReport)
        improvements = [utterance for utterance in report.improvements if utterance.id not in segment_keys]
        regressions = [utterance for utterance in report.regressions if utterance.id not in segment_keys]
        if improvements != report.improvements or regressions != report.regressions:
            purged_report = report.model_copy(
                update={"improvements": improvements, "regressions": regressions}
            )
            write_json_model(report_path, purged_report)
            report_path.with_name(MARKDOWN_REPORT_FILE_NAME).unlink(missing_ok=True)

"""Deletion of a downloaded checkpoint, or of a fine-tuned model with its finished run."""

import shutil
from pathlib import Path

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from annotate.training.model_registry import list_default_rows
from annotate.workspace import Workspace
from earmark.checkpoints.download import delete_cached_checkpoint, find_cached_checkpoint
from earmark.checkpoints.metadata import METADATA_FILE_NAME
from earmark.errors import EarmarkError
from earmark.utils.temporary_directories import create_temporary_directory
from storage.tables import Job, JobState, Promotion, TrainingRun


def list_finetuned_names(workspace: Workspace) -> list[str]:
    """List the fine-tuned models in the workspace, including those whose metadata is damaged."""
    return sorted(path.parent.name for path in workspace.models_directory.glob(f"*/{METADATA_FILE_NAME}"))


def delete_model(workspace: Workspace, name: str) -> None:
    """Delete the fine-tuned model `name` with its run, or else the download of the catalog's `name`.

    Its drafts stay. Raise EarmarkError if a job, an unfinished run or a language's default needs it.
    """
    checkpoint_path: Path | None = workspace.models_directory / name
    if name in list_finetuned_names(workspace):
        _delete_finetuned_model(workspace, name)
    else:
        checkpoint_path = _delete_download(workspace, name)
    workspace.services.model_cache.evict_model(name)
    if checkpoint_path:
        workspace.services.model_cache.weight_cache.delete_weights(checkpoint_path)


def _delete_download(workspace: Workspace, name: str) -> Path | None:
    """Delete the download of `name`, and return the path that it had if it was complete."""
    spec = workspace.catalog.list_base_models().get(name)
    if spec is None:
        raise EarmarkError(f"There is no model {name}. It may have been deleted already.")
    if spec.is_local:
        raise EarmarkError(f"{name} was not downloaded by Earmark, so its files are not deleted.")
    with workspace.database.read() as session:
        _require_unused(workspace, session, name)
    checkpoint_path = find_cached_checkpoint(spec)
    delete_cached_checkpoint(spec)
    return checkpoint_path


def _delete_finetuned_model(workspace: Workspace, name: str) -> None:
    # The directory is renamed first, so that an interrupted deletion leaves no partial model.
    with (
        create_temporary_directory(workspace.inbox_directory) as temporary_directory,
        workspace.database.write() as session,
    ):
        _require_unused(workspace, session, name)
        if languages := [code for code, row in list_default_rows(session).items() if row.model == name]:
            raise EarmarkError(
                f"{name} is the default model for {', '.join(languages)}. Choose another default first."
            )
        # A later rollback must skip this model.
        session.execute(update(Promotion).where(Promotion.model == name).values(is_rolled_back=True))
        session.execute(delete(TrainingRun).where(TrainingRun.name == name))
        shutil.move(workspace.models_directory / name, temporary_directory)
    workspace.database.truncate_wal()  # the bucket deletes files only with the snapshot that this requests


def _require_unused(workspace: Workspace, session: Session, name: str) -> None:
    for job in session.scalars(select(Job).where(Job.state == JobState.RUNNING)):
        model_names = job.spec_json.get("models")
        if isinstance(model_names, list) and name in model_names:
            raise EarmarkError(f"{name} is transcribing “{job.name}”. Wait for that job, or cancel it.")
    for run_name in session.scalars(select(TrainingRun.name).where(TrainingRun.base_model == name)):
        if not (workspace.models_directory / run_name).exists():
            raise EarmarkError(
                f"{name} is the base model of the unfinished run {run_name}. Finish or discard that run."
            )

"""RPC handlers of the Transcribe tab."""

from dataclasses import dataclass, replace
from pathlib import Path

from annotate.corpus.documents import CORRECTED_TRANSCRIPT_LABEL
from annotate.jobs import repository, results
from annotate.jobs.progress import JobStatus
from annotate.jobs.results import ModelColumn, TranscriptionResults
from annotate.jobs.runner import start_job
from annotate.models.overview import ModelDescription, describe_model
from annotate.workspace import Workspace
from demo.api.rpc import ModelName, rpc_endpoint
from demo.auth.permissions import Role
from demo.auth.principal import Principal
from earmark.formats.registry import TranscriptFormatName, render_transcript
from earmark.utils.hub_token import TOKEN_HINT, get_hub_token, remove_environment_hint


@dataclass(frozen=True)
class TranscriptionView:
    """A transcription job's results, with the description of each column's model in the same order."""

    results: TranscriptionResults
    models: list[ModelDescription]
    language_names: dict[str, str]
    unauthorized_models: list[str]  # those whose download needs a token, or the acceptance of terms


@dataclass(frozen=True)
class ModelPreview:
    """The column headings that are shown before a job exists."""

    models: list[ModelDescription]
    language_names: dict[str, str]
    has_token: bool


@dataclass(frozen=True)
class JobListing:
    """The jobs that the Transcribe tab offers to open."""

    recent: list[JobStatus]  # newest first
    batch: list[JobStatus]  # the files that were uploaded together, in order
    has_library: bool  # whether the principal can find older results there


@dataclass(frozen=True)
class TranscriptFile:
    """A rendered transcript for the browser to save."""

    file_name: str
    text: str


@rpc_endpoint(role=Role.VISITOR)
def describe_models(principal: Principal, models: list[ModelName]) -> ModelPreview:
    """Return the column headings for `models`."""
    workspace = principal.context.workspace
    return ModelPreview(
        models=[describe_model(workspace, name) for name in models],
        language_names=_list_language_names(workspace),
        has_token=get_hub_token(workspace.paths) is not None,
    )


@rpc_endpoint(role=Role.VISITOR)
def get_transcription(principal: Principal, job_id: str, reference: str = "") -> TranscriptionView | None:
    """Return a job's results, scored against any `reference` text, or None if the job has been deleted."""
    workspace = principal.workspace
    if repository.find_job(workspace, job_id) is None:
        return None
    job_results = results.get_transcription_results(workspace, job_id, reference)
    columns = job_results.columns
    return TranscriptionView(
        results=replace(job_results, columns=list(map(_remove_environment_hint, columns))),
        models=[describe_model(workspace, column.model) for column in columns],
        language_names=_list_language_names(workspace),
        unauthorized_models=[
            column.model for column in columns if TOKEN_HINT in (column.progress.error or "")
        ],
    )


@rpc_endpoint(role=Role.VISITOR)
def list_transcribe_jobs(principal: Principal, batch_job_ids: list[str] | None = None) -> JobListing:
    """Return the most recent transcription jobs, and those of `batch_job_ids` that still exist."""
    workspace = principal.workspace
    batch_jobs = (repository.find_job(workspace, job_id) for job_id in batch_job_ids or [])
    return JobListing(
        recent=repository.list_transcribe_jobs(workspace),
        batch=[repository.build_job_status(workspace, job) for job in batch_jobs if job],
        has_library=not principal.is_visitor,
    )


@rpc_endpoint(role=Role.VISITOR)
def download_transcript(
    principal: Principal, job_id: str, model: str | None, format_name: TranscriptFormatName
) -> TranscriptFile:
    """Render the column of `model`, or the corrected text if it is None. No model is resolved or loaded."""
    workspace = principal.workspace
    job_name = repository.get_job(workspace, job_id).name
    if model:
        transcript = results.get_model_transcript(workspace, job_id, model)
    else:
        transcript = results.get_corrected_transcript(workspace, job_id)
    label = model or CORRECTED_TRANSCRIPT_LABEL
    return TranscriptFile(
        file_name=f"{Path(job_name).stem}.{Path(label).name}.{format_name}",
        text=render_transcript(transcript, format_name, file_name=job_name, model_name=label),
    )


@rpc_endpoint(role=Role.VISITOR)
def cancel_job(principal: Principal, job_id: str) -> None:
    """Cancel a job in the principal's workspace, if it is still running."""
    repository.cancel_job(principal.workspace, job_id)


@rpc_endpoint(role=Role.VISITOR)
def rerun_transcription(principal: Principal, job_id: str, models: list[ModelName]) -> str:
    """Start a job that runs `models` on the recording of `job_id`, and return the new job's ID."""
    repository.get_job(principal.workspace, job_id)  # an unknown job must not create a visitor's workspace
    workspace = principal.open_job_workspace()
    new_job_id = results.create_rerun_job(workspace, job_id, models)
    start_job(workspace, new_job_id)
    return new_job_id


def _list_language_names(workspace: Workspace) -> dict[str, str]:
    return {code: language.name for code, language in workspace.languages.list_languages().items()}


def _remove_environment_hint(column: ModelColumn) -> ModelColumn:
    error = column.progress.error
    return replace(column, progress=replace(column.progress, error=error and remove_environment_hint(error)))

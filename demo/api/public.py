"""The documented endpoints, for `gradio_client` and curl."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, Literal

import gradio as gr
from gradio.events import api as add_api_endpoint  # gr.api, which Gradio does not export to mypy
from pydantic import BaseModel, ConfigDict, ValidationError, validate_call

from annotate.corpus.documents import DocumentRequest, export_document_archive, list_recording_ids
from annotate.corpus.export import export_dataset_archive
from annotate.jobs.file_transcription import transcribe_file
from annotate.jobs.handlers.import_job import ImportJobSpec
from annotate.jobs.repository import create_job, get_job_status, list_unfinished_job_ids
from annotate.jobs.runner import start_job
from demo.api.rpc import format_error
from demo.api.status import LanguageStatus, get_language_statuses
from demo.auth.permissions import Role, require_role
from demo.auth.principal import Principal, get_principal
from demo.server.gradio_compat import get_current_request
from earmark.errors import EarmarkError
from earmark.formats.display_text import lowercase_continuations
from earmark.formats.document import DEFAULT_LINE_LENGTH, DocumentOptions
from earmark.formats.transcript_json import TranscriptRecord, build_transcript_record
from earmark.languages.registry import normalize_language_code
from earmark.languages.uzbek_scripts import Script


class ImportResponse(BaseModel):
    """The response of /import."""

    added: int  # segments
    changed: int  # segments
    unchanged: int  # segments
    skipped: int  # rows and files
    failures: list[str]
    notes: list[str]


class StatusResponse(BaseModel):
    """The response of /status."""

    languages: dict[str, LanguageStatus]
    jobs: int  # unfinished


def register_public_endpoints() -> None:
    """Add the endpoints to the current `gr.Blocks`."""
    handlers: dict[str, Callable[..., BaseModel]] = {
        "transcribe": transcribe_upload,
        "import": import_uploads,
        "export": export_corrections,
        "export_transcripts": export_transcripts,
        "status": get_status,
    }
    for api_name, handler in handlers.items():
        add_api_endpoint(_wrap_public_handler(handler), api_name=api_name)


@require_role(Role.VISITOR)
def transcribe_upload(file: gr.FileData, model: str, language: str | None = None) -> TranscriptRecord:
    """Transcribe one audio or video file. Nothing is stored."""
    principal = _get_current_principal()
    context = principal.context
    workspace = context.workspace
    principal.check_model_access([model])
    language_code = normalize_language_code(language)
    workspace.catalog.resolve_model(model)
    limits = principal.admit_job()  # last, so that a rejected request consumes no quota
    path = Path(file.path)
    try:
        transcript = transcribe_file(
            workspace.services,
            path,
            model,
            language_code,
            limits=limits,
            glossary_store=None if principal.is_visitor else workspace.glossary_store,
            zero_gpu_models=context.zero_gpu_models,
        )
    finally:
        context.upload_registry.release_upload(file.path, principal.owner_key)
    return build_transcript_record(lowercase_continuations(transcript), path.name, model)


@require_role(Role.ADMIN)
def import_uploads(
    files: list[gr.FileData],
    language: str | None = None,
    model: str | None = None,
    reviewed: bool = False,
    speaker: str | None = None,
    text_column: str | None = None,
    tiers: list[str] | None = None,
) -> ImportResponse:
    """Import audio, manifests, subtitles or ZIP archives for review, and respond when the job has ended."""
    workspace = _get_current_principal().workspace
    spec = ImportJobSpec(
        paths=[file.path for file in files],
        models=[model] if model else [],
        language=normalize_language_code(language),
        speaker=speaker,
        reviewed=reviewed,
        text_column=text_column,
        tiers=tiers or [],
        uploaded=True,
    )
    job_id = create_job(workspace, spec)
    start_job(workspace, job_id).join()
    workspace.wait_for_replication()
    status = get_job_status(workspace, job_id)
    return ImportResponse(
        added=status.added_segment_count,
        changed=status.changed_segment_count,
        unchanged=status.unchanged_segment_count,
        skipped=status.skipped_count,
        failures=status.failures,
        notes=status.warnings,
    )


@require_role(Role.ADMIN)
def export_corrections(language: str | None = None) -> gr.FileData:
    """Export the reviewed segments as a ZIP archive of manifests and clips."""
    archive = export_dataset_archive(_get_current_principal().workspace, normalize_language_code(language))
    return gr.FileData(path=str(archive.path), orig_name=archive.path.name)


@require_role(Role.ADMIN)
def export_transcripts(
    format: str = "txt",
    language: str | None = None,
    timestamps: bool = False,
    line_length: int = DEFAULT_LINE_LENGTH,
    script: Literal["original", "latin", "cyrillic"] = "original",
    recording_ids: list[int] | None = None,
) -> gr.FileData:
    """Export a ZIP archive with a document for each of `recording_ids`, or each recording in `language`."""
    workspace = _get_current_principal().workspace
    request = DocumentRequest(format.lower(), DocumentOptions(timestamps, line_length), Script(script))
    if recording_ids is None:
        recording_ids = list_recording_ids(workspace, normalize_language_code(language))
    archive_path = export_document_archive(workspace, recording_ids, request)
    return gr.FileData(path=str(archive_path), orig_name=archive_path.name)


@require_role(Role.REVIEWER)
def get_status() -> StatusResponse:
    """Return the review progress of each language, and the number of unfinished jobs."""
    workspace = _get_current_principal().workspace
    return StatusResponse(
        languages=get_language_statuses(workspace), jobs=len(list_unfinished_job_ids(workspace))
    )


def _get_current_principal() -> Principal:
    return get_principal(get_current_request())


def _wrap_public_handler(handler: Callable[..., BaseModel]) -> Callable[..., Any]:
    """Add argument validation, which Gradio does not do, and convert the result and errors for Gradio."""
    validated_handler = validate_call(config=ConfigDict(defer_build=True))(handler)

    @wraps(handler)
    def call_handler(*arguments: Any) -> Any:
        try:
            return validated_handler(*arguments).model_dump(mode="json")
        except (EarmarkError, OSError, ValidationError) as error:
            raise gr.Error(format_error(error), print_exception=False) from None

    return call_handler

"""RPC handlers of the Library and Import & export tabs."""

from pathlib import Path

from pydantic import NonNegativeInt

from annotate.corpus import recordings, search
from annotate.corpus.library_query import ProgressFilter, RecordingQuery
from annotate.corpus.recordings import DeletionPreview, RecordingPage
from annotate.corpus.search import SearchResults
from annotate.ingestion.preview import ImportPreview, preview_uploads
from annotate.jobs import draft_requests, repository
from annotate.jobs.progress import JobStatus
from demo.api.documents import RecordingIds
from demo.api.rpc import rpc_endpoint
from demo.auth.permissions import Role
from demo.auth.principal import Principal
from earmark.errors import EarmarkError


@rpc_endpoint(role=Role.REVIEWER)
def list_recordings(
    principal: Principal, query: RecordingQuery | None = None, offset: NonNegativeInt = 0
) -> RecordingPage:
    """Return the page of the recordings that match `query` which starts at the index `offset`."""
    return recordings.list_recordings(principal.workspace, query, offset)


@rpc_endpoint(role=Role.REVIEWER)
def select_recordings(principal: Principal, query: RecordingQuery) -> dict[int, str]:
    """Return the language code, by recording ID, of the matches of `query` on all pages."""
    return recordings.select_recordings(principal.workspace, query)


@rpc_endpoint(role=Role.REVIEWER)
def search_segments(
    principal: Principal, text: str, language: str | None = None, progress: ProgressFilter | None = None
) -> SearchResults:
    """Return the newest segments that contain `text`."""
    return search.search_segments(principal.workspace, text, language, progress)


@rpc_endpoint(role=Role.REVIEWER)
def list_languages(principal: Principal) -> dict[str, str]:
    """Return the names of the selectable languages, by code."""
    return recordings.list_languages(principal.workspace)


@rpc_endpoint(role=Role.REVIEWER, durable=True)
def update_recording(principal: Principal, recording_id: int, language: str, speaker: str | None) -> str:
    """Set a recording's language and speaker, and return the normalized language code."""
    return recordings.update_recording(principal.workspace, recording_id, language, speaker)


@rpc_endpoint(role=Role.REVIEWER)
def draft_recording(principal: Principal, recording_id: int) -> None:
    """Transcribe a recording's empty segments with the default model of its language."""
    draft_requests.draft_recording(principal.workspace, recording_id)


@rpc_endpoint(role=Role.REVIEWER, durable=True)
def rename_recording(principal: Principal, recording_id: int, name: str) -> str:
    """Set a recording's name, and return it as it was stored."""
    return recordings.rename_recording(principal.workspace, recording_id, name)


@rpc_endpoint(role=Role.ADMIN)
def preview_deletion(principal: Principal, recording_ids: RecordingIds) -> DeletionPreview:
    """Return the reviewed work and the training runs that deleting `recording_ids` would destroy."""
    return recordings.preview_deletion(principal.workspace, recording_ids)


@rpc_endpoint(role=Role.ADMIN, durable=True)
def delete_recordings(principal: Principal, recording_ids: RecordingIds) -> None:
    """Delete recordings with their audio, drafts and revisions."""
    recordings.delete_recordings(principal.workspace, recording_ids)


@rpc_endpoint(role=Role.ADMIN)
def preview_import(
    principal: Principal, paths: list[str], text_column: str | None, tiers: list[str]
) -> ImportPreview:
    """Return what an import of the caller's uploads `paths` would read, without importing them."""
    if not all(principal.context.upload_registry.is_owner(path, principal.owner_key) for path in paths):
        raise EarmarkError("A file is not one of your uploads, or has expired. Upload it again.")
    return preview_uploads(principal.workspace, [Path(path) for path in paths], text_column, tiers)


@rpc_endpoint(role=Role.ADMIN)
def list_import_jobs(principal: Principal) -> list[JobStatus]:
    """Return the most recent import and drafting jobs, newest first."""
    return repository.list_import_jobs(principal.workspace)

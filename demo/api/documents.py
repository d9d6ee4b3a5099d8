"""The RPC handler of the download control."""

from base64 import b64encode
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from annotate.corpus.documents import DocumentRequest, create_document_download
from annotate.corpus.recordings import MAX_SELECTION_SIZE
from demo.api.rpc import rpc_endpoint
from demo.auth.permissions import Role
from demo.auth.principal import Principal
from earmark.formats.document import DEFAULT_LINE_LENGTH, DocumentOptions
from earmark.formats.registry import DocumentFormatName
from earmark.languages.uzbek_scripts import Script

RecordingIds = Annotated[list[int], Field(min_length=1, max_length=MAX_SELECTION_SIZE)]


@dataclass(frozen=True)
class DocumentDownload:
    """A file for the browser to save. `empty_names` are its documents that contain no text."""

    file_name: str
    content_base64: str  # in the response, because only admins may download from the server's cache
    empty_names: list[str]


@rpc_endpoint(role=Role.VISITOR)
def download_documents(
    principal: Principal,
    recording_ids: RecordingIds,
    format_name: DocumentFormatName,
    has_timestamps: bool = False,
    line_length: int = DEFAULT_LINE_LENGTH,
    script: Script = Script.ORIGINAL,
) -> DocumentDownload:
    """Return the current transcript of one recording as a document, or those of several as a ZIP archive."""
    request = DocumentRequest(format_name, DocumentOptions(has_timestamps, line_length), script)
    file = create_document_download(principal.workspace, recording_ids, request)
    return DocumentDownload(file.name, b64encode(file.content).decode(), file.empty_names)

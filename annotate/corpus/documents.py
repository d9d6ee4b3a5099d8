"""Export of recordings' current transcripts as documents: one file, a directory or a ZIP archive."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from annotate.corpus.channels import format_channel_number, label_channel_speaker, list_channel_recordings
from annotate.corpus.export import create_archive_name, create_download_directory
from annotate.corpus.transcripts import CurrentSegment, convert_to_transcript, load_current_segments
from annotate.workspace import Workspace
from earmark.audio.samples import Span
from earmark.errors import EarmarkError
from earmark.formats.display_text import lowercase_continuations, transliterate_segments
from earmark.formats.document import Document, DocumentOptions
from earmark.formats.registry import check_document_format, render_document
from earmark.languages.uzbek_scripts import UZBEK_CODE, Script
from earmark.utils.files import write_atomically
from earmark.utils.names import UniqueNames, create_file_stem
from storage.tables import Recording

CORRECTED_TRANSCRIPT_LABEL = "corrected"  # in place of a model's name


@dataclass(frozen=True)
class DocumentRequest:
    """The format and layout of the documents to export."""

    format_name: str
    options: DocumentOptions = field(default_factory=DocumentOptions)
    script: Script = Script.ORIGINAL

    def __post_init__(self) -> None:
        check_document_format(self.format_name)


class DocumentFile(NamedTuple):
    """A document or a ZIP archive. `empty_names` are its documents that contain no text."""

    name: str
    content: bytes
    empty_names: list[str]


class DocumentExportResult(NamedTuple):
    """The names of the files that were written, and of those among them that contain no text."""

    names: list[str]
    empty_names: list[str]


def list_recording_ids(workspace: Workspace, language: str | None = None) -> list[int]:
    """Return the IDs of all recordings, or of those in `language`. Raise EarmarkError if there are none."""
    query = select(Recording.id).order_by(Recording.id)
    if language:
        query = query.where(Recording.language == language)
    with workspace.database.read() as session:
        recording_ids = list(session.scalars(query))
    if not recording_ids:
        raise EarmarkError(
            f"There are no recordings in {language}." if language else "There are no recordings."
        )
    return recording_ids


def create_document_download(
    workspace: Workspace, recording_ids: Sequence[int], request: DocumentRequest
) -> DocumentFile:
    """Return the document of one recording, or a ZIP archive if `recording_ids` give several."""
    planned_ids = _plan_documents(workspace, recording_ids, request)
    files = _render_documents(workspace, planned_ids, request)
    return next(files) if len(planned_ids) == 1 else _create_archive(files)


def export_document_archive(
    workspace: Workspace, recording_ids: Sequence[int], request: DocumentRequest
) -> Path:
    """Write a ZIP archive of documents to the web server's cache, from which only admins may download."""
    planned_ids = _plan_documents(workspace, recording_ids, request)
    archive = _create_archive(_render_documents(workspace, planned_ids, request))
    archive_path = create_download_directory(workspace) / archive.name
    archive_path.write_bytes(archive.content)
    return archive_path


def export_documents(
    workspace: Workspace,
    output_directory: Path,
    recording_ids: Sequence[int],
    request: DocumentRequest,
    *,
    overwrite: bool = False,
) -> DocumentExportResult:
    """Write a document for each recording. Unless `overwrite` is set, write none if one of them exists."""
    planned_ids = _plan_documents(workspace, recording_ids, request)
    for name in planned_ids:
        if not overwrite and (output_directory / name).exists(follow_symlinks=False):
            raise EarmarkError(
                f"{output_directory / name} already exists. Choose another directory.",
                cli_hint="Or add --overwrite.",
            )
    output_directory.mkdir(parents=True, exist_ok=True)
    empty_names = []
    for file in _render_documents(workspace, planned_ids, request):
        write_atomically(output_directory / file.name, file.content)
        empty_names += file.empty_names
    return DocumentExportResult(list(planned_ids), empty_names)


def _plan_documents(
    workspace: Workspace, recording_ids: Sequence[int], request: DocumentRequest
) -> dict[str, int]:
    """Return a recording ID for each file name. Of equal names, the oldest recording's has no counter."""
    if not recording_ids:
        raise EarmarkError("Select at least one recording.")
    stems = UniqueNames()
    planned_ids = {}
    with workspace.database.read() as session:
        # The two channels of a call share one document.
        recordings = {list_channel_recordings(session, recording_id)[0] for recording_id in recording_ids}
    for recording in sorted(recordings, key=lambda recording: recording.id):
        stem = stems.reserve_name(create_file_stem(_get_media_name(recording)))
        planned_ids[f"{stem}.{request.format_name}"] = recording.id
    return planned_ids


def _render_documents(
    workspace: Workspace, planned_ids: dict[str, int], request: DocumentRequest
) -> Iterator[DocumentFile]:
    for name, recording_id in planned_ids.items():
        document = _load_document(workspace, recording_id, request.script)
        content = render_document(document, request.format_name, request.options)
        yield DocumentFile(name, content, empty_names=[] if document.transcript.text else [name])


def _load_document(workspace: Workspace, recording_id: int, script: Script) -> Document:
    with workspace.database.read() as session:
        channels = list_channel_recordings(session, recording_id)
        segments = _load_channel_segments(session, channels)
    recording = channels[0]
    edited_spans = {Span(segment.start, segment.end) for segment in segments if segment.version}
    uzbek_spans = {Span(segment.start, segment.end) for segment in segments if segment.language == UZBEK_CODE}
    transcript = lowercase_continuations(convert_to_transcript(segments), edited_spans)
    return Document(
        transliterate_segments(transcript, script, uzbek_spans),
        file_name=_get_media_name(recording),
        model_name=CORRECTED_TRANSCRIPT_LABEL,
        language=workspace.languages.load_language_or_default(recording.language),
        sample_count=recording.sample_count,
    )


def _load_channel_segments(session: Session, channels: Sequence[Recording]) -> list[CurrentSegment]:
    segments = [
        replace(segment, speaker=label_channel_speaker(segment.speaker, channel, channels))
        for channel in channels
        for segment in load_current_segments(session, channel.id)
    ]
    return sorted(segments, key=lambda segment: segment.start)


def _get_media_name(recording: Recording) -> str:
    return recording.display_name.removesuffix(format_channel_number(1))


def _create_archive(files: Iterator[DocumentFile]) -> DocumentFile:
    buffer = io.BytesIO()
    empty_names = []
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.writestr(file.name, file.content)
            empty_names += file.empty_names
    return DocumentFile(f"{create_archive_name()}-transcripts.zip", buffer.getvalue(), empty_names)

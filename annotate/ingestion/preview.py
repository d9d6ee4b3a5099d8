"""Reading uploads without importing them, so that the user can check and choose the transcription."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from annotate.ingestion.uploads import discover_uploads, remove_inbox_paths, stage_uploads
from annotate.workspace import Workspace
from earmark.formats.context import SourcePreview
from earmark.utils.temporary_directories import create_temporary_directory

MAX_PREVIEW_MESSAGES = 5


@dataclass(frozen=True)
class ImportPreview:
    """What an import would read. No audio is decoded, so errors in audio files are not yet known."""

    sources: list[SourcePreview]
    audio_file_count: int
    transcribed_row_count: int
    errors: list[str]  # at most MAX_PREVIEW_MESSAGES
    warnings: list[str]  # at most MAX_PREVIEW_MESSAGES
    omitted_message_count: int


def preview_uploads(
    workspace: Workspace, paths: Sequence[Path], text_column: str | None = None, tiers: Sequence[str] = ()
) -> ImportPreview:
    """Read the uploaded `paths` as an import with `text_column` and `tiers` would, and store nothing."""
    with create_temporary_directory(workspace.inbox_directory) as directory:
        stage_uploads(paths, directory, move=False)
        discovery = discover_uploads(directory, text_column=text_column, tiers=tiers)
    source_names = remove_inbox_paths((preview.source for preview in discovery.previews), directory)
    errors = remove_inbox_paths(discovery.errors[:MAX_PREVIEW_MESSAGES], directory)
    warnings = remove_inbox_paths(discovery.warnings[:MAX_PREVIEW_MESSAGES], directory)
    return ImportPreview(
        sources=[
            replace(preview, source=name)
            for preview, name in zip(discovery.previews, source_names, strict=True)
        ],
        audio_file_count=len({entry.audio_path for entry in discovery.entries}),
        transcribed_row_count=sum(bool(entry.text) for entry in discovery.entries),
        errors=errors,
        warnings=warnings,
        omitted_message_count=len(discovery.errors) + len(discovery.warnings) - len(errors) - len(warnings),
    )

"""The import job: store audio, manifests and subtitles, add them to the review queue, and draft them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import Field, RootModel

from annotate.corpus.span_drafts import SpanDraft, store_span_drafts
from annotate.ingestion.uploads import (
    EXTRACTION_DIRECTORY_NAME,
    discover_uploads,
    stage_pasted_transcript,
    stage_uploads,
)
from annotate.jobs.context import JobContext
from annotate.jobs.handlers.alignment import TranscriptAligner
from annotate.jobs.handlers.diarize_job import diarize_recordings
from annotate.jobs.handlers.draft_job import DraftJobSpec, run_draft_job
from annotate.jobs.handlers.ingestion import ingest_entries, report_messages, require_job_inbox
from annotate.jobs.specs import FileJobSpec
from annotate.workspace import Workspace
from earmark.datasets.discovery import DiscoveryResult, discover_entries
from earmark.errors import EarmarkError
from earmark.formats.context import format_names
from earmark.formats.manifest import ManifestEntry
from earmark.utils.files import read_json_model, write_json_model

MAX_LISTED_ROWS = 10
STAGED_DRAFTS_PATH = Path(".drafts/drafts.json")  # in the job's inbox; upload discovery skips this directory


class _StagedDrafts(RootModel[list[SpanDraft]]):
    """The content of STAGED_DRAFTS_PATH."""


class ImportJobSpec(FileJobSpec):
    """Paths or Hub dataset IDs to import. `language` and `speaker` apply to entries that specify none."""

    type_name = "import"

    speaker: str | None = None
    reviewed: bool = False  # the supplied text is stored as corrections, not as drafts
    text_column: str | None = None  # None detects it
    tiers: list[str] = Field(default_factory=list)  # of ELAN and TextGrid files; empty detects them
    alignment_model: str | None = None  # a CTC model; None selects one for the language
    pasted_transcript: str = Field(default="", exclude=True)  # staged as a file beside the only upload
    drafts: list[SpanDraft] = Field(default_factory=list, exclude=True)  # already computed for the upload

    def stage_inputs(self, workspace: Workspace, job_id: str) -> None:
        """Move uploads out of the web server's cache. Local paths are read in place."""
        if self.alignment_model:
            workspace.catalog.resolve_model(self.alignment_model)  # rejects an unknown name
        if self.uploaded:
            workspace.check_queue_capacity()
            paths = [Path(path) for path in self.paths]
            inbox_directory = workspace.get_job_inbox(job_id)
            if self.pasted_transcript.strip():
                stage_pasted_transcript(self.pasted_transcript, paths, inbox_directory)
            stage_uploads(paths, inbox_directory, move=True)
            if self.drafts:
                (inbox_directory / STAGED_DRAFTS_PATH).parent.mkdir()
                write_json_model(inbox_directory / STAGED_DRAFTS_PATH, _StagedDrafts(self.drafts))


def run_import_job(workspace: Workspace, context: JobContext, spec: ImportJobSpec) -> None:
    """Ingest the files, and then run a draft job's steps on their recordings."""
    discovery = _discover_inputs(workspace, context.job_id, spec)
    report_messages(workspace, context, discovery.errors, discovery.warnings)
    context.progress.skipped_count += discovery.count_skipped_inputs()
    if spec.reviewed:
        _check_reviewed_text(workspace, context, discovery.entries)

    default_language = spec.language or workspace.catalog.infer_language(spec.models)
    entries = [
        replace(entry, language=entry.language or default_language, speaker=entry.speaker or spec.speaker)
        for entry in discovery.entries
    ]
    aligner = TranscriptAligner(workspace, context, model_name=spec.alignment_model, draft_models=spec.models)
    recording_ids = ingest_entries(
        workspace, context, entries, reviewed=spec.reviewed, align_entries=aligner.align_entries
    )
    if len(recording_ids) == 1:
        context.progress.imported_recording_id = recording_ids[0]
    if context.progress.added_segment_count and any(not entry.language for entry in entries):
        context.progress.warnings.append(
            "No language was given for some audio, so its language is set to und (undetermined). "
            "Set it in the Library."
        )
    if spec.diarize:
        diarize_recordings(workspace, context, recording_ids)
    if (drafts_path := workspace.get_job_inbox(context.job_id) / STAGED_DRAFTS_PATH).exists():
        store_span_drafts(workspace, recording_ids, read_json_model(drafts_path, _StagedDrafts).root)
    run_draft_job(workspace, context, DraftJobSpec(recording_ids=recording_ids, models=spec.models))


def _discover_inputs(workspace: Workspace, job_id: str, spec: ImportJobSpec) -> DiscoveryResult:
    if spec.uploaded:
        inbox_directory = require_job_inbox(workspace, job_id)
        return discover_uploads(inbox_directory, text_column=spec.text_column, tiers=spec.tiers)
    return discover_entries(
        map(Path, spec.paths),
        text_column=spec.text_column,
        tiers=spec.tiers,
        extraction_directory=workspace.get_job_inbox(job_id) / EXTRACTION_DIRECTORY_NAME,
    )


def _check_reviewed_text(workspace: Workspace, context: JobContext, entries: Sequence[ManifestEntry]) -> None:
    """Raise EarmarkError if none of `entries` has text, and warn if only some have."""
    if entries and not any(entry.text for entry in entries):
        context.progress.skipped_count += len(entries)
        raise EarmarkError(
            "The text is marked as reviewed, but no text was found, so nothing was imported. "
            "Add the transcripts, or import the audio as unreviewed."
        )
    # An export's unlabeled clips have segment keys, and have no text by design.
    untranscribed_entries = [entry for entry in entries if not entry.text and not entry.segment_key]
    if untranscribed_entries:
        locations = format_names((entry.source_location for entry in untranscribed_entries), MAX_LISTED_ROWS)
        report_messages(workspace, context, [], [f"Not marked as reviewed, for lack of text: {locations}."])

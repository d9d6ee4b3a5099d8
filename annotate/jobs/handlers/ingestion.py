"""The step that the handlers of file jobs share: decoding and storing audio."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from annotate.ingestion.recordings import EntryAligner, ingest_files
from annotate.ingestion.uploads import remove_inbox_paths
from annotate.jobs.context import JobContext
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from earmark.formats.manifest import ManifestEntry


def require_job_inbox(workspace: Workspace, job_id: str) -> Path:
    """Return the directory of a job's staged uploads. It is not replicated, so a restore can lose it."""
    inbox_directory = workspace.get_job_inbox(job_id)
    if not inbox_directory.exists():
        raise EarmarkError("The upload was lost when the server restarted. Upload it again.")
    return inbox_directory


def report_messages(
    workspace: Workspace, context: JobContext, errors: Iterable[str], warnings: Iterable[str]
) -> None:
    """Add `errors` and `warnings` to the job's progress, with the paths of uploads made relative."""
    inbox_directory = workspace.get_job_inbox(context.job_id)
    context.progress.errors.extend(remove_inbox_paths(errors, inbox_directory))
    context.progress.warnings.extend(remove_inbox_paths(warnings, inbox_directory))


def ingest_entries(
    workspace: Workspace,
    context: JobContext,
    entries: Sequence[ManifestEntry],
    *,
    reviewed: bool,
    align_entries: EntryAligner | None = None,
) -> list[int]:
    """Store the audio and segments of `entries`, and return the IDs of their recordings."""
    entries_by_file = defaultdict(list)
    for entry in entries:
        entries_by_file[entry.audio_path].append(entry)
    files = (
        (file_entries, context.create_decoding_callback(file_number, len(entries_by_file)))
        for file_number, file_entries in enumerate(entries_by_file.values(), start=1)
    )
    recording_ids = []
    for result in ingest_files(workspace, files, reviewed=reviewed, align_entries=align_entries):
        context.progress.added_segment_count += result.added_segment_count
        context.progress.changed_segment_count += result.changed_segment_count
        context.progress.unchanged_segment_count += result.unchanged_segment_count
        context.progress.skipped_count += result.skipped_entry_count
        report_messages(workspace, context, result.errors, result.warnings)
        if result.recording_id is not None:
            recording_ids.append(result.recording_id)
    context.services.scheduler.decoding_lock.release(context.job_id)
    return list(dict.fromkeys(recording_ids))

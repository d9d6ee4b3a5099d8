"""The transcribe job: run several models on one file, which does not enter the review queue."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import Field
from sqlalchemy import select, update
from sqlalchemy.orm import selectinload

from annotate.ingestion.uploads import stage_uploads
from annotate.jobs.context import JobContext
from annotate.jobs.handlers.diarize_job import diarize_recordings
from annotate.jobs.handlers.drafting import DraftingTask, build_undrafted_filter, list_segment_clips
from annotate.jobs.handlers.ingestion import ingest_entries, require_job_inbox
from annotate.jobs.specs import TRANSCRIBE_JOB_TYPE, FileJobSpec
from annotate.jobs.suggestion import suggest_complete_model
from annotate.jobs.transcription import run_transcription_tasks
from annotate.workspace import Workspace
from earmark.formats.manifest import ManifestEntry
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from storage.tables import Job, Recording, Segment, SegmentStatus


class TranscribeJobSpec(FileJobSpec):
    """One file in `paths`, or its stored `recording_ids` (one per channel of a call), for every model."""

    type_name = TRANSCRIBE_JOB_TYPE

    recording_ids: list[int] = Field(default_factory=list, alias="recordings")

    @property
    def draft_language(self) -> str:
        """The language code that this job's drafts are stored under."""
        return self.language or UNDETERMINED_LANGUAGE

    def stage_inputs(self, workspace: Workspace, job_id: str) -> None:
        """Copy the file rather than move it, because the page can submit the same upload again."""
        workspace.check_queue_capacity()
        stage_uploads([Path(path) for path in self.paths], workspace.get_job_inbox(job_id), move=False)


def run_transcribe_job(workspace: Workspace, context: JobContext, spec: TranscribeJobSpec) -> None:
    """Store the recording, and create the drafts that each model has not yet made for it."""
    recording_ids = _attach_recording(workspace, context, spec)
    # A model that is run on a stored recording is for comparison, and must not replace the displayed text.
    _rank_models(workspace, recording_ids, spec.models, prefer=bool(spec.paths))
    if spec.diarize and len(recording_ids) == 1:  # a call's channels already separate its speakers
        diarize_recordings(workspace, context, recording_ids)
    is_active = Segment.status != SegmentStatus.SUPERSEDED
    tasks = []
    for model_name in spec.models:
        is_undrafted = build_undrafted_filter(model_name, spec.draft_language)
        clips = [
            replace(clip, language=spec.draft_language)
            for clip in list_segment_clips(workspace, recording_ids, is_active, is_undrafted)
        ]
        clips.sort(key=lambda clip: clip.span.start)  # interleaves the channels of a call
        tasks.append(DraftingTask(workspace, context, model_name, clips))
    run_transcription_tasks(context, tasks)
    if not spec.language and (suggested_model := _suggest_complete_model(workspace, recording_ids, spec)):
        _rank_models(workspace, recording_ids, [suggested_model], prefer=True)


def _rank_models(
    workspace: Workspace, recording_ids: Sequence[int], model_names: Sequence[str], *, prefer: bool
) -> None:
    """Add `model_names` to each recording's `transcription_models`: first if `prefer` is set, else last."""
    with workspace.database.write() as session:
        for recording in session.scalars(select(Recording).where(Recording.id.in_(recording_ids))):
            stored_names = recording.transcription_models
            names = [*model_names, *stored_names] if prefer else [*stored_names, *model_names]
            recording.transcription_models = list(dict.fromkeys(names))


def _suggest_complete_model(
    workspace: Workspace, recording_ids: Sequence[int], spec: TranscribeJobSpec
) -> str | None:
    query = select(Segment).where(
        Segment.recording_id.in_(recording_ids), Segment.status != SegmentStatus.SUPERSEDED
    )
    with workspace.database.read() as session:
        segments = session.scalars(query.options(selectinload(Segment.drafts))).all()
    return suggest_complete_model(segments, spec.models)


def _attach_recording(workspace: Workspace, context: JobContext, spec: TranscribeJobSpec) -> list[int]:
    """Link the job to its recording, ingesting the file if necessary. A file with no speech gives no ID."""
    with workspace.database.read() as session:
        attached_id = session.scalar(select(Job.recording_id).where(Job.id == context.job_id))
    if attached_id is not None:
        return context.progress.channel_recording_ids or [attached_id]

    recording_ids = spec.recording_ids
    if spec.paths:
        entries = [
            ManifestEntry(path, path.name, language=spec.language)
            for path in require_job_inbox(workspace, context.job_id).iterdir()
        ]
        recording_ids = ingest_entries(workspace, context, entries, reviewed=False)
    if len(recording_ids) > 1:
        context.progress.channel_recording_ids = list(recording_ids)
    if recording_ids:
        context.progress_writer.save_now()  # a resumed job skips ingestion, and reads its warnings from here
        with workspace.database.write() as session:
            session.execute(update(Job).where(Job.id == context.job_id).values(recording_id=recording_ids[0]))
    return recording_ids

"""The diarize job: cut a recording's segments at speaker changes, label them, and draft the new ones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select

from annotate.corpus.segments import get_span, list_active_segments
from annotate.jobs.context import JobContext
from annotate.jobs.handlers.drafting import DraftingTask, list_segment_clips
from annotate.jobs.progress import JobStage
from annotate.jobs.specs import JobSpec
from annotate.jobs.transcription import run_transcription_tasks
from annotate.speakers.turns import apply_turns, has_given_speaker
from annotate.workspace import Workspace
from earmark.diarization.diarizer import Diarizer
from earmark.errors import ModelError
from storage.tables import Draft, Recording, Segment, SegmentStatus


class DiarizeJobSpec(JobSpec):
    """A stored recording, and its number of speakers if that is known."""

    type_name = "diarize"

    recording_id: int
    num_speakers: int | None = None


def run_diarize_job(workspace: Workspace, context: JobContext, spec: DiarizeJobSpec) -> None:
    """Diarize the recording, and transcribe each new segment with the models that drafted its source."""
    diarize_recordings(workspace, context, [spec.recording_id], spec.num_speakers)


def diarize_recordings(
    workspace: Workspace, context: JobContext, recording_ids: Sequence[int], num_speakers: int | None = None
) -> None:
    """Diarize `recording_ids`, and redraft the parts of segments that had drafts.

    If the models are unavailable, the job gets an error and its other steps continue.
    """
    diarizer = None
    skipped_count = 0
    try:
        for recording_id in recording_ids:
            with workspace.database.read() as session:
                recording = session.get(Recording, recording_id)
                segments = list_active_segments(session, recording_id)
            if recording is None or not segments:
                continue
            if all(map(has_given_speaker, segments)):
                skipped_count += 1
                continue
            diarizer = diarizer or _load_diarizer(workspace, context)
            _diarize_segments(workspace, context, diarizer, recording, segments, num_speakers)
    except ModelError as error:
        context.progress.errors.append(f"Speakers could not be found. {error}")
    finally:
        context.services.scheduler.inference_lock.release(context.job_id)
    if skipped_count:
        _add_warning(context, "Where every segment already had a speaker, those speakers were kept.")
    if tasks := _create_redrafting_tasks(workspace, context, recording_ids):
        run_transcription_tasks(context, tasks)


def _load_diarizer(workspace: Workspace, context: JobContext) -> Diarizer:
    context.set_stage(JobStage.DIARIZING)
    diarizer = Diarizer(workspace.settings.speaker_model, lambda _event: context.send_heartbeat())
    for warning in diarizer.warnings:
        _add_warning(context, warning)
    return diarizer


def _add_warning(context: JobContext, warning: str) -> None:
    if warning not in context.progress.warnings:  # a resumed job may have it already
        context.progress.warnings.append(warning)


def _diarize_segments(
    workspace: Workspace,
    context: JobContext,
    diarizer: Diarizer,
    recording: Recording,
    segments: Sequence[Segment],
    num_speakers: int | None,
) -> None:
    spans = [get_span(segment) for segment in segments]
    turns_by_span = diarizer.find_turns(
        spans,
        lambda: (workspace.audio_store.read_recording_clip(recording, span) for span in spans),
        num_speakers,
        context.start_diarization(recording.sample_count),
    )
    turns_by_id = {segment.id: turns for segment, turns in zip(segments, turns_by_span, strict=True)}
    with workspace.database.write() as session:
        uncut_count = apply_turns(session, recording.id, turns_by_id)
    if uncut_count:
        _add_warning(
            context,
            f"{recording.display_name}: {uncut_count} segment(s) with several speakers were not cut, "
            "because they are reviewed, edited, open for review or have imported text.",
        )


def _create_redrafting_tasks(
    workspace: Workspace, context: JobContext, recording_ids: Sequence[int]
) -> list[DraftingTask]:
    """Plan the drafts that parts lack and their sources had, including those of an interrupted job."""
    clips_by_model = defaultdict(list)
    for recording_id in recording_ids:
        draft_keys = defaultdict(list)
        query = select(Segment.id, Draft.model, Draft.language).join(Segment.drafts).order_by(Draft.id)
        with workspace.database.read() as session:
            for segment_id, *key in session.execute(query.where(Segment.recording_id == recording_id)):
                draft_keys[segment_id].append(tuple(key))
            ancestor_ids = {
                segment.id: segment.ancestor_ids for segment in list_active_segments(session, recording_id)
            }
        conditions = (Segment.status != SegmentStatus.SUPERSEDED, Segment.version.is_(None))
        for clip in list_segment_clips(workspace, [recording_id], *conditions):
            source_ids = ancestor_ids.get(clip.segment_id, [])
            for model, language in dict.fromkeys(key for index in source_ids for key in draft_keys[index]):
                if (model, language) not in draft_keys[clip.segment_id]:
                    clips_by_model[model].append(replace(clip, language=language))
    return [DraftingTask(workspace, context, model, clips) for model, clips in clips_by_model.items()]

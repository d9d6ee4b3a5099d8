"""The state of a recording's speaker panel, and starting its diarize job."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from annotate.corpus.channels import list_channel_recordings
from annotate.corpus.segments import get_recording
from annotate.jobs.handlers.diarize_job import DiarizeJobSpec
from annotate.jobs.progress import JobStatus
from annotate.jobs.repository import build_job_status, prepare_job
from annotate.jobs.specs import TYPE_KEY
from annotate.speakers.edits import SpeakerSummary, find_latest_edit, list_speakers
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from earmark.speakers import validate_speaker_count
from storage.tables import Job, JobState


@dataclass(frozen=True)
class SpeakerOverview:
    """A recording's speakers, its latest speaker edit and its latest diarize job."""

    speakers: list[SpeakerSummary]
    latest_edit_id: int | None
    job: JobStatus | None
    has_channels: bool  # a call whose channels already separate the speakers


def get_speaker_overview(workspace: Workspace, recording_id: int) -> SpeakerOverview:
    """Return the current state of the speakers of `recording_id`."""
    with workspace.database.read() as session:
        job = _find_latest_job(session, recording_id)
        edit = find_latest_edit(session, recording_id)
        return SpeakerOverview(
            speakers=list_speakers(session, recording_id),
            latest_edit_id=edit.id if edit else None,
            job=build_job_status(workspace, job) if job else None,
            has_channels=len(list_channel_recordings(session, recording_id)) > 1,
        )


def create_diarize_job(workspace: Workspace, recording_id: int, num_speakers: int | None) -> str:
    """Store a diarize job for `recording_id` and return its ID, unless one is already running."""
    validate_speaker_count(num_speakers)
    workspace.check_queue_capacity()
    with workspace.database.write() as session:
        recording = get_recording(session, recording_id)
        latest_job = _find_latest_job(session, recording_id)
        if latest_job and latest_job.state == JobState.RUNNING:
            raise EarmarkError("The speakers of this recording are already being found.")
        spec = DiarizeJobSpec(recording_id=recording_id, num_speakers=num_speakers)
        job = prepare_job(workspace, spec, f"Speakers of {recording.display_name}")
        job.recording_id = recording_id  # deletes the job with its recording
        session.add(job)
    return job.id


def _find_latest_job(session: Session, recording_id: int) -> Job | None:
    query = select(Job).where(
        Job.recording_id == recording_id, Job.spec_json[TYPE_KEY].as_string() == DiarizeJobSpec.type_name
    )
    return session.scalar(query.order_by(Job.created_at.desc()).limit(1))

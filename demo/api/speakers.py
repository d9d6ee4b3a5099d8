"""RPC handlers for finding and editing the speakers of a recording."""

from typing import Annotated

from pydantic import Field

from annotate.jobs.runner import start_job
from annotate.speakers import edits, overview
from annotate.speakers.edits import SpeakerEditResult
from annotate.speakers.overview import SpeakerOverview
from demo.api.rpc import rpc_endpoint
from demo.auth.permissions import Role
from demo.auth.principal import Principal
from earmark.speakers import MAX_SPEAKER_COUNT


@rpc_endpoint(role=Role.VISITOR)
def get_speaker_overview(principal: Principal, recording_id: int) -> SpeakerOverview:
    """Return a recording's speakers, and the status of its latest diarize job."""
    return overview.get_speaker_overview(principal.workspace, recording_id)


@rpc_endpoint(role=Role.VISITOR)
def start_diarization(principal: Principal, recording_id: int, num_speakers: int | None) -> None:
    """Start a job that finds a recording's speakers. `num_speakers` is None if their count is unknown."""
    overview.get_speaker_overview(principal.workspace, recording_id)  # an unknown ID must consume no quota
    workspace = principal.open_job_workspace()
    start_job(workspace, overview.create_diarize_job(workspace, recording_id, num_speakers))


@rpc_endpoint(role=Role.VISITOR, durable=True)
def set_segment_speaker(
    principal: Principal, segment_id: int, number: Annotated[int, Field(ge=1, le=MAX_SPEAKER_COUNT)]
) -> SpeakerEditResult:
    """Assign a segment to the speaker `number` of its recording."""
    return edits.set_segment_speaker(principal.workspace, segment_id, number)


@rpc_endpoint(role=Role.VISITOR, durable=True)
def rename_speaker(principal: Principal, recording_id: int, speaker: str, name: str) -> SpeakerEditResult:
    """Rename a speaker of a recording, or merge it into the speaker who has that `name`."""
    return edits.rename_speaker(principal.workspace, recording_id, speaker, name)


@rpc_endpoint(role=Role.VISITOR, durable=True)
def undo_speaker_edit(principal: Principal, edit_id: int) -> None:
    """Revert one assignment, rename or merge."""
    edits.undo_speaker_edit(principal.workspace, edit_id)

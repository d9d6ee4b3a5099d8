"""The draft job: add stored recordings to the review queue, and draft their unreviewed segments."""

from pydantic import Field

from annotate.jobs.context import JobContext
from annotate.jobs.handlers.drafting import draft_pending_segments
from annotate.jobs.progress import JobStage
from annotate.jobs.specs import JobSpec
from annotate.review.enqueue import enqueue_recordings
from annotate.workspace import Workspace
from earmark.errors import EarmarkError

REPLICATION_RETRY_INTERVAL_SECONDS = 1


class DraftJobSpec(JobSpec):
    """Recordings to draft with `models`, or with each language's default model if `models` is empty."""

    type_name = "draft"

    recording_ids: list[int] = Field(alias="recordings")


def run_draft_job(workspace: Workspace, context: JobContext, spec: DraftJobSpec) -> None:
    """Assign splits, wait for replication, and create the drafts."""
    context.set_stage(JobStage.ASSIGNING_SPLITS)
    enqueue_recordings(workspace, spec.recording_ids, spec.models)
    _wait_for_replication(workspace, context)
    draft_pending_segments(workspace, context, spec.recording_ids, spec.models)


def _wait_for_replication(workspace: Workspace, context: JobContext) -> None:
    """Retry until the bucket has the imported text, so that a finished import survives loss of the disk."""
    while True:
        context.set_stage(JobStage.REPLICATING)
        try:
            workspace.wait_for_replication()
        except EarmarkError as error:
            context.progress.replication_error = str(error)
            context.services.shutdown_event.wait(REPLICATION_RETRY_INTERVAL_SECONDS)
        else:
            context.progress.replication_error = None
            return

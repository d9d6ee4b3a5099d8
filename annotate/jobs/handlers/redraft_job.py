"""The redraft job: replace the drafts of unedited segments after a promotion or a rollback."""

from itertools import batched

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from annotate.corpus.drafts import apply_preferred_draft
from annotate.corpus.segments import RECORDING_BATCH_SIZE, build_unedited_filter
from annotate.corpus.status import PENDING_STATUSES
from annotate.jobs.context import JobContext
from annotate.jobs.handlers.drafting import DraftingTask, build_undrafted_filter, list_segment_clips
from annotate.jobs.specs import JobSpec
from annotate.jobs.transcription import run_transcription_tasks
from annotate.workspace import Workspace
from storage.tables import Segment


class RedraftJobSpec(JobSpec):
    """Recordings whose unedited segments in `language` get a draft from the single model in `models`."""

    type_name = "redraft"

    recording_ids: list[int] = Field(alias="recordings")
    language: str


class _RedraftingTask(DraftingTask):
    """Replaces the text of segments, except those that a reviewer has opened or saved since the start."""

    def find_segment(self, session: Session, segment_id: int) -> Segment | None:
        return session.scalar(select(Segment).where(Segment.id == segment_id, build_unedited_filter()))

    def update_segment_text(self, segment: Segment) -> None:
        apply_preferred_draft(segment, reset_text=True)


def run_redraft_job(workspace: Workspace, context: JobContext, spec: RedraftJobSpec) -> None:
    """Switch to the existing drafts of the new default model, and then create its missing drafts."""
    _apply_existing_drafts(workspace, spec)
    (model_name,) = spec.models
    clips = list_segment_clips(
        workspace,
        spec.recording_ids,
        Segment.language == spec.language,
        Segment.status.in_(PENDING_STATUSES),
        build_undrafted_filter(model_name),
    )
    run_transcription_tasks(context, [_RedraftingTask(workspace, context, model_name, clips)])


def _apply_existing_drafts(workspace: Workspace, spec: RedraftJobSpec) -> None:
    for id_batch in batched(spec.recording_ids, RECORDING_BATCH_SIZE):
        query = select(Segment).where(
            Segment.recording_id.in_(id_batch), Segment.language == spec.language, build_unedited_filter()
        )
        with workspace.database.write() as session:
            for segment in session.scalars(query.options(selectinload(Segment.drafts))).all():
                apply_preferred_draft(segment, reset_text=True)

"""Start draft jobs for segments that are already in the review queue."""

from sqlalchemy import select

from annotate.corpus.segments import build_unedited_filter
from annotate.corpus.status import update_segment_statuses
from annotate.jobs.handlers.draft_job import DraftJobSpec
from annotate.jobs.repository import create_job
from annotate.jobs.runner import start_job
from annotate.workspace import Workspace
from storage.tables import Segment, SegmentStatus


def draft_waiting_segments(workspace: Workspace, language: str, model: str | None) -> None:
    """Draft the segments that a failed or cancelled job left waiting. Without `model`, queue them empty."""
    if not model:
        with workspace.database.write() as session:
            update_segment_statuses(
                session, SegmentStatus.AWAITING_DRAFT, SegmentStatus.UNREVIEWED, Segment.language == language
            )
        return
    query = select(Segment.recording_id).where(
        Segment.language == language, Segment.status == SegmentStatus.AWAITING_DRAFT
    )
    with workspace.database.read() as session:
        recording_ids = list(session.scalars(query.distinct()))
    spec = DraftJobSpec(recording_ids=recording_ids, models=[model])
    start_job(workspace, create_job(workspace, spec, f"Drafts for {language}"))


def draft_recording(workspace: Workspace, recording_id: int) -> None:
    """Draft a recording's unedited segments that have no draft, after its language has been set."""
    conditions = (Segment.recording_id == recording_id, build_unedited_filter(), ~Segment.drafts.any())
    with workspace.database.write() as session:
        has_undrafted_segments = session.scalar(select(select(Segment).where(*conditions).exists()))
        update_segment_statuses(session, SegmentStatus.UNREVIEWED, SegmentStatus.AWAITING_DRAFT, *conditions)
    if has_undrafted_segments:
        spec = DraftJobSpec(recording_ids=[recording_id])
        start_job(workspace, create_job(workspace, spec, "Drafts for a recording"))

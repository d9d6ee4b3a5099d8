"""Every model's drafts of a recording beside its current text, and running another model on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import selectinload

from annotate.corpus.channels import list_channel_recordings
from annotate.corpus.drafts import get_model_rank, get_newest_drafts
from annotate.corpus.transcripts import get_current_text
from annotate.jobs.handlers.transcribe_job import TranscribeJobSpec
from annotate.jobs.progress import JobProgress, JobStatus
from annotate.jobs.repository import build_job_status, create_job
from annotate.workspace import Workspace
from earmark.evaluation.alignment import AlignedToken, align_tokens
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from storage.tables import Draft, Job, Segment, SegmentStatus


@dataclass(frozen=True)
class ComparedModel:
    """A model that has transcribed `draft_count` of a recording's active segments."""

    name: str
    languages: list[str]
    draft_count: int


@dataclass(frozen=True)
class ModelComparison:
    """A recording's models in order of preference, and its newest transcribe job."""

    language: str
    models: list[ComparedModel]
    job: JobStatus | None


@dataclass(frozen=True)
class ComparedDraft:
    """One model's draft of one segment. `tokens` align it with the segment's current text."""

    segment_id: int
    model: str
    text: str
    has_repetition: bool
    tokens: list[AlignedToken]


def get_model_comparison(workspace: Workspace, recording_id: int) -> ModelComparison:
    """Return the models that have transcribed any channel of `recording_id`."""
    with workspace.database.read() as session:
        channels = list_channel_recordings(session, recording_id)
        channel_ids = [channel.id for channel in channels]
        model_query = (
            select(Draft.model, Draft.model_languages, func.count(Draft.segment_id.distinct()))
            .join(Segment)
            .where(Segment.recording_id.in_(channel_ids), Segment.status != SegmentStatus.SUPERSEDED)
            .group_by(Draft.model)
        )
        models = [ComparedModel(*row) for row in session.execute(model_query)]
        models.sort(key=lambda model: (get_model_rank(channels[0], model.name), model.name))
        job_query = select(Job).where(Job.recording_id.in_(channel_ids)).order_by(Job.created_at.desc())
        job = session.scalar(job_query.limit(1))
    return ModelComparison(channels[0].language, models, build_job_status(workspace, job) if job else None)


def compare_drafts(workspace: Workspace, segment_ids: Sequence[int]) -> list[ComparedDraft]:
    """Return each model's newest draft of each of `segment_ids`."""
    query = select(Segment).where(Segment.id.in_(segment_ids)).options(selectinload(Segment.drafts))
    compared_drafts = []
    with workspace.database.read() as session:
        for segment in session.scalars(query):
            language = workspace.languages.load_language_or_default(segment.language)
            current_text = get_current_text(segment)
            for model, draft in get_newest_drafts(segment).items():
                (tokens,) = align_tokens(current_text, [draft.text], language)
                compared_drafts.append(
                    ComparedDraft(segment.id, model, draft.text, draft.has_repetition, tokens)
                )
    return compared_drafts


def create_model_job(workspace: Workspace, recording_id: int, model: str) -> str:
    """Create a job in which `model` transcribes the segments that it has no draft of; return the job's ID."""
    with workspace.database.read() as session:
        channels = list_channel_recordings(session, recording_id)
    first = channels[0]
    channel_ids = [channel.id for channel in channels]
    language = None if first.language == UNDETERMINED_LANGUAGE else first.language
    spec = TranscribeJobSpec(models=[model], language=language, recording_ids=channel_ids)
    progress = JobProgress(channel_recording_ids=channel_ids if len(channels) > 1 else [])
    job_id = create_job(workspace, spec, first.display_name, progress)
    # The job would link itself only once it runs, and the page must find it before that.
    with workspace.database.write() as session:
        session.get_one(Job, job_id).recording_id = first.id
    return job_id

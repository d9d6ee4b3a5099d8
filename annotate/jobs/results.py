"""The results of a transcribe job: each model's drafts, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select
from sqlalchemy.orm import selectinload

from annotate.corpus.drafts import find_draft
from annotate.corpus.transcripts import (
    build_corrected_transcript,
    build_draft_transcript,
    get_display_speaker,
)
from annotate.jobs.handlers.transcribe_job import TranscribeJobSpec
from annotate.jobs.progress import JobProgress, JobStatus, ModelProgress
from annotate.jobs.repository import build_job_status, create_job, get_job
from annotate.jobs.suggestion import suggest_complete_model
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from earmark.evaluation.alignment import AlignedToken, align_tokens, compute_document_error_rates
from earmark.languages.definitions import LanguageRegistry
from earmark.languages.registry import Language
from earmark.transcript import Transcript, format_speaker_label
from storage.tables import DECIDED_STATUSES, Draft, Job, JobState, Segment, SegmentStatus


@dataclass(frozen=True)
class DraftCell:
    """One model's text for one segment."""

    text: str
    has_repetition: bool


@dataclass(frozen=True)
class ColumnDiff:
    """A column's alignment with the reference text or, without a reference, with `peer_model`."""

    rows: list[list[AlignedToken]]
    peer_model: str | None
    error_rates: dict[str, float]  # by Metric value; empty without a reference


@dataclass(frozen=True)
class ModelColumn:
    """One model's results. A cell is None until its segment is transcribed."""

    model: str
    progress: ModelProgress
    languages: list[str]  # the languages that the text may be in
    right_to_left: bool
    cells: list[DraftCell | None]
    diff: ColumnDiff | None

    @property
    def is_complete(self) -> bool:
        """Whether there are segments, and all have been transcribed."""
        return bool(self.cells) and all(self.cells)

    @property
    def texts(self) -> list[str]:
        """The text of each segment."""
        return [cell.text if cell else "" for cell in self.cells]


@dataclass(frozen=True)
class TranscriptionResults:
    """A transcribe job's status, with a row for each of `spans` and a column for each model."""

    job: JobStatus
    recording_id: int | None
    language: str | None
    has_corrections: bool
    spans: list[tuple[int, int]]
    columns: list[ModelColumn]
    span_recording_ids: list[int]  # a call with a speaker on each channel has a recording for each
    span_speakers: list[str | None]
    suggested_model: str | None  # the column that most likely fits, if the language is unknown


def get_transcription_results(workspace: Workspace, job_id: str, reference: str = "") -> TranscriptionResults:
    """Return the job's results so far. Complete columns are aligned with `reference`, or with each other."""
    job = get_job(workspace, job_id)
    spec = TranscribeJobSpec.model_validate(job.spec_json)
    status = build_job_status(workspace, job)
    segments = _list_segments(workspace, job)
    speakers = _get_speaker_labels(job)
    columns = [_build_column(spec, status, segments, model, workspace.languages) for model in spec.models]
    return TranscriptionResults(
        job=status,
        recording_id=job.recording_id,
        language=spec.language,
        suggested_model=_suggest_column(spec, status, segments),
        has_corrections=any(segment.status in DECIDED_STATUSES for segment in segments),
        span_recording_ids=[segment.recording_id for segment in segments],
        span_speakers=[get_display_speaker(segment, speakers) for segment in segments],
        spans=[(segment.start, segment.end) for segment in segments],
        columns=[
            replace(
                column, diff=_compute_diff(column, columns, reference, spec.language, workspace.languages)
            )
            for column in columns
        ],
    )


def get_model_transcript(workspace: Workspace, job_id: str, model: str) -> Transcript:
    """Return the segments that `model` has transcribed for the job."""
    job = get_job(workspace, job_id)
    spec = TranscribeJobSpec.model_validate(job.spec_json)
    if model not in spec.models:
        raise EarmarkError(f"This result has no column for the model {model}.")
    segments = _list_segments(workspace, job)
    drafts = _list_drafts(spec, segments, model)
    transcript = build_draft_transcript(segments, drafts, _get_speaker_labels(job))
    model_progress = JobProgress.model_validate(job.progress_json).models.get(model, ModelProgress())
    config = model_progress.inference_configs.get(spec.draft_language)
    return replace(transcript, compute_type=config.compute_type if config else None)


def get_corrected_transcript(workspace: Workspace, job_id: str) -> Transcript:
    """Return the current review text of the job's recording."""
    job = get_job(workspace, job_id)
    return build_corrected_transcript(_list_segments(workspace, job), _get_speaker_labels(job))


def create_rerun_job(workspace: Workspace, job_id: str, models: list[str]) -> str:
    """Create a job that runs `models` on an earlier job's recording and reuses its drafts; return its ID."""
    earlier_job = get_job(workspace, job_id)
    if earlier_job.recording_id is None:
        raise EarmarkError("Upload the file again.")
    spec = TranscribeJobSpec(
        models=models,
        language=TranscribeJobSpec.model_validate(earlier_job.spec_json).language,
        recording_ids=_list_recording_ids(earlier_job),
    )
    # The new job may complete a column of the earlier one, so it inherits the compute types. A model that
    # failed resolves its own again, because the compute type may have caused the failure.
    earlier_progress = JobProgress.model_validate(earlier_job.progress_json)
    inherited_models = {
        name: model_progress
        for name, model_progress in earlier_progress.copy_inference_configs().items()
        if name in models and not earlier_progress.models[name].error
    }
    return create_job(workspace, spec, earlier_job.name, JobProgress(models=inherited_models))


def _list_recording_ids(job: Job) -> list[int]:
    if job.recording_id is None:
        return []
    return JobProgress.model_validate(job.progress_json).channel_recording_ids or [job.recording_id]


def _get_speaker_labels(job: Job) -> dict[int, str]:
    """Return the speaker label of each recording ID. There are none unless the job's file is a call."""
    recording_ids = JobProgress.model_validate(job.progress_json).channel_recording_ids
    return {recording_id: format_speaker_label(index) for index, recording_id in enumerate(recording_ids)}


def _list_segments(workspace: Workspace, job: Job) -> Sequence[Segment]:
    query = (
        select(Segment)
        .where(Segment.recording_id.in_(_list_recording_ids(job)), Segment.status != SegmentStatus.SUPERSEDED)
        .order_by(Segment.start, Segment.recording_id)
        .options(selectinload(Segment.drafts), selectinload(Segment.recording))
    )
    with workspace.database.read() as session:
        return session.scalars(query).all()


def _list_drafts(spec: TranscribeJobSpec, segments: Sequence[Segment], model: str) -> list[Draft | None]:
    return [find_draft(segment, model, spec.draft_language) for segment in segments]


def _build_column(
    spec: TranscribeJobSpec,
    status: JobStatus,
    segments: Sequence[Segment],
    model: str,
    registry: LanguageRegistry,
) -> ModelColumn:
    drafts = _list_drafts(spec, segments, model)
    languages = next((draft.model_languages for draft in drafts if draft), [])
    if spec.language and (spec.language in languages or not languages):
        languages = [spec.language]
    return ModelColumn(
        model=model,
        progress=status.models.get(model, ModelProgress()),
        languages=languages,
        right_to_left=bool(languages)
        and all(registry.load_language_or_default(code).is_right_to_left for code in languages),
        cells=[DraftCell(draft.text, draft.has_repetition) if draft else None for draft in drafts],
        diff=None,
    )


def _suggest_column(spec: TranscribeJobSpec, status: JobStatus, segments: Sequence[Segment]) -> str | None:
    if spec.language or status.state == JobState.RUNNING:
        return None
    return suggest_complete_model(segments, spec.models)


def _compute_diff(
    column: ModelColumn,
    columns: Sequence[ModelColumn],
    reference: str,
    language: str | None,
    registry: LanguageRegistry,
) -> ColumnDiff | None:
    """Align a complete column with `reference`, or else with the first other one that shares a language."""
    if not column.is_complete:
        return None
    if reference.strip():
        code = language or next(iter(column.languages), None)
        rules = registry.load_language(code)
        if rules.normalize_for_scoring(reference):  # punctuation and tags alone have no error rate
            return _align_with_reference(column, reference, rules)
    for peer in columns:
        shared_languages = [code for code in column.languages if code in peer.languages]
        if peer is not column and peer.is_complete and shared_languages:
            return _align_with_peer(column, peer, registry.load_language_or_default(shared_languages[0]))
    return None


def _align_with_reference(column: ModelColumn, reference: str, language: Language) -> ColumnDiff:
    error_rates = compute_document_error_rates(reference, " ".join(column.texts), language)
    return ColumnDiff(
        rows=align_tokens(reference, column.texts, language),
        peer_model=None,
        error_rates={metric.value: rate for metric, rate in error_rates.items()},
    )


def _align_with_peer(column: ModelColumn, peer: ModelColumn, language: Language) -> ColumnDiff:
    rows = []
    for peer_text, text in zip(peer.texts, column.texts, strict=True):
        (tokens,) = align_tokens(peer_text, [text], language)
        # Deletions are omitted, because the peer's column highlights the same tokens as insertions.
        rows.append([replace(token, deleted_text="") for token in tokens])
    return ColumnDiff(rows=rows, peer_model=peer.model, error_rates={})

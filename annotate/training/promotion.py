"""Promotion of a fine-tuned model to draft a language, after a comparison with the baseline, and rollback."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import batched
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from annotate.corpus.export import export_test_split
from annotate.corpus.segments import IMPORTED_MODEL, RECORDING_BATCH_SIZE, build_unedited_filter
from annotate.jobs.handlers.redraft_job import RedraftJobSpec
from annotate.jobs.repository import prepare_job
from annotate.training.model_registry import (
    get_active_promotion,
    get_default_model,
    get_registered_name,
    register_model,
    require_model_metadata,
    resolve_default_model,
    store_default_model,
)
from annotate.workspace import Workspace
from earmark.checkpoints.catalog import get_checkpoint_id
from earmark.checkpoints.metadata import REPORT_FILE_NAME, ModelMetadata, read_training_fingerprints
from earmark.datasets.leakage import count_leaked_clips
from earmark.errors import EarmarkError, ModelError
from earmark.evaluation.comparison import (
    ComparisonOutcome,
    ComparisonResult,
    compare_models,
    format_comparison,
)
from earmark.evaluation.evaluator import Evaluation, evaluate_model
from earmark.evaluation.report import TrainingReport
from earmark.formats.manifest import ManifestEntry
from earmark.inference.loading import require_transcriber
from earmark.utils.files import read_json_model
from earmark.utils.progress import ProgressEvent, ProgressStage
from earmark.utils.temporary_directories import create_temporary_directory
from storage.tables import Promotion, Recording, Segment

# An evaluation is scheduled like a job with this much audio left. Short uploads run between its batches.
EVALUATION_DELAY_SECONDS = 60


class PromotionStage(StrEnum):
    """What a promotion is doing."""

    DOWNLOADING = "downloading"
    EVALUATING = "evaluating"


@dataclass(frozen=True)
class PromotionProgress:
    """The progress of a promotion, in bytes while downloading and in test clips while evaluating."""

    stage: PromotionStage
    model: str
    completed: int
    total: int


type PromotionCallback = Callable[[PromotionProgress], None]


@dataclass(frozen=True)
class PromotionResult:
    """A completed promotion. The caller must start or run the redraft job."""

    language: str
    model: str
    baseline_model: str
    comparison: ComparisonResult | None  # None if the promotion was forced
    redraft_job_id: str


@dataclass(frozen=True)
class RollbackResult:
    """A completed rollback of `model`. The caller must start or run the redraft job."""

    language: str
    model: str
    restored_model: str
    redraft_job_id: str


@dataclass(frozen=True)
class _Candidate:
    """A fine-tuned model that is being considered for promotion."""

    directory: Path
    metadata: ModelMetadata
    report: TrainingReport


def promote_model(
    workspace: Workspace,
    model: str,
    language: str | None = None,
    force: bool = False,
    on_progress: PromotionCallback | None = None,
) -> PromotionResult:
    """Make `model`, a fine-tuned directory or a registered name, the model that drafts `language`.

    It must be significantly better than the baseline, unless `force` is set. A model that was trained on
    test clips is always rejected.
    """
    on_progress = on_progress or _ignore_progress
    candidate = _read_candidate(workspace, model)
    language = language or _get_only_language(candidate)
    baseline_model = _resolve_baseline_model(workspace, language, candidate, on_progress)
    if baseline_model == get_registered_name(workspace, candidate.directory):
        raise EarmarkError(f"{baseline_model} already drafts {language}.")

    comparison = None
    with create_temporary_directory(workspace.inbox_directory) as temporary_directory:
        test_entries = export_test_split(workspace, language, temporary_directory)
        _check_test_leakage(candidate, test_entries)
        if not force:
            comparison = _compare_with_baseline(
                workspace, candidate, baseline_model, language, test_entries, on_progress
            )
    if comparison and comparison.outcome != ComparisonOutcome.BETTER:
        raise EarmarkError(f"Not promoted. Against {baseline_model}: {format_comparison(comparison)}")

    model_name = register_model(workspace, candidate.directory)
    with workspace.database.write() as session:
        # A second request may have passed the first check while this one was evaluating.
        if resolve_default_model(session, workspace.catalog, language) == model_name:
            raise EarmarkError(f"{model_name} already drafts {language}.")
        session.add(Promotion(language=language, model=model_name, previous_model=baseline_model))
        job_id = _switch_draft_model(workspace, session, language, model_name)
    return PromotionResult(language, model_name, baseline_model, comparison, job_id)


def roll_back_promotion(
    workspace: Workspace, language: str, promotion_id: int | None = None
) -> RollbackResult:
    """Undo the active promotion of `language` in one transaction, and restore the model that it replaced.

    With `promotion_id`, raise EarmarkError unless that promotion is active, so a repeated request is safe.
    """
    with workspace.database.write() as session:
        promotion = get_active_promotion(session, language)
        if promotion_id is not None and (promotion is None or promotion.id != promotion_id):
            raise EarmarkError("That promotion has already been rolled back or replaced.")
        if promotion is None:
            raise EarmarkError(f"No model has been promoted for {language}.")
        promotion.is_rolled_back = True
        restored_model = _resolve_restored_model(workspace, session, promotion)
        for recording in session.scalars(select(Recording).where(Recording.language == language)):
            recording.model_names = [name for name in recording.model_names if name != promotion.model]
        job_id = _switch_draft_model(workspace, session, language, restored_model)
    return RollbackResult(language, promotion.model, restored_model, job_id)


def choose_default_model(workspace: Workspace, language: str, model: str | None) -> None:
    """Make `model` the default of `language` with no comparison. None selects the catalog's default.

    Existing drafts stay. As in a promotion, a model that was trained on test clips is rejected.
    """
    if model is None:
        store_default_model(workspace, language, None)
        return
    spec = workspace.catalog.resolve_model(model)
    require_transcriber(spec)
    if spec.name == get_default_model(workspace, language):
        return  # a promotion of this model can still be rolled back
    if spec.name in workspace.catalog.list_registered_models():
        candidate = _read_candidate(workspace, spec.name)
        with create_temporary_directory(workspace.inbox_directory) as temporary_directory:
            _check_test_leakage(candidate, export_test_split(workspace, language, temporary_directory))
    store_default_model(workspace, language, spec.name)


def _resolve_restored_model(workspace: Workspace, session: Session, promotion: Promotion) -> str:
    """Return the model that `promotion` replaced or, if that has been deleted, the remaining default."""
    default_model = resolve_default_model(session, workspace.catalog, promotion.language)
    for model_name in filter(None, (promotion.previous_model, default_model)):
        with suppress(ModelError):
            return workspace.catalog.resolve_model(model_name).name
    raise EarmarkError(
        f"Not rolled back: {promotion.previous_model}, which {promotion.model} replaced, no longer exists. "
        "Choose another default model on the Models page."
    )


def _ignore_progress(_progress: PromotionProgress) -> None:
    pass


def _read_candidate(workspace: Workspace, model: str) -> _Candidate:
    directory = Path(workspace.catalog.resolve_model(model).source)
    metadata = require_model_metadata(directory)
    return _Candidate(directory, metadata, read_json_model(directory / REPORT_FILE_NAME, TrainingReport))


def _get_only_language(candidate: _Candidate) -> str:
    languages = candidate.metadata.languages
    if len(languages) != 1:
        raise EarmarkError(
            f"{candidate.directory.name} is for {len(languages)} languages.", cli_hint="Give --language."
        )
    return languages[0]


def _resolve_baseline_model(
    workspace: Workspace, language: str, candidate: _Candidate, on_progress: PromotionCallback
) -> str:
    """Return the default model. If that is unavailable it drafts nothing, so return the base model."""
    default_model = get_default_model(workspace, language)
    if default_model is None:
        return candidate.metadata.base_model

    def report_download(event: ProgressEvent) -> None:
        on_progress(
            PromotionProgress(PromotionStage.DOWNLOADING, default_model, event.completed, event.total or 0)
        )

    try:
        workspace.services.model_cache.download_model(default_model, report_download)
    except ModelError:
        return candidate.metadata.base_model
    return default_model


def _check_test_leakage(candidate: _Candidate, test_entries: Sequence[ManifestEntry]) -> None:
    leaked_clip_count = candidate.report.leaked_clip_count or count_leaked_clips(
        test_entries, read_training_fingerprints(candidate.directory)
    )
    if leaked_clip_count:
        raise EarmarkError(
            f"{candidate.directory.name} was trained on {leaked_clip_count} of the test clips, "
            "so it cannot be promoted or made a default."
        )


def _compare_with_baseline(
    workspace: Workspace,
    candidate: _Candidate,
    baseline_model: str,
    language: str,
    test_entries: Sequence[ManifestEntry],
    on_progress: PromotionCallback,
) -> ComparisonResult:
    # Test is scored once, so a comparison that the training report already has is not repeated.
    if language in candidate.report.languages and _is_base_model(workspace, baseline_model, candidate):
        return candidate.report.languages[language]
    if not test_entries:
        raise EarmarkError(
            f"No test clips in {language} are reviewed here, so it cannot be compared with {baseline_model}. "
            "Review some, or import its export as reviewed text.",
            cli_hint="For that, pass --reviewed to `earmark import`.",
        )
    baseline_evaluation = _evaluate_on_test(workspace, baseline_model, test_entries, on_progress)
    candidate_evaluation = _evaluate_on_test(workspace, str(candidate.directory), test_entries, on_progress)
    return compare_models(baseline_evaluation, candidate_evaluation, candidate.report.comparison.metric)


def _is_base_model(workspace: Workspace, model_name: str, candidate: _Candidate) -> bool:
    if model_name == candidate.metadata.base_model:
        return True
    return get_checkpoint_id(workspace.catalog.resolve_model(model_name)) == candidate.metadata.base_model_id


def _evaluate_on_test(
    workspace: Workspace, model_name: str, entries: Sequence[ManifestEntry], on_progress: PromotionCallback
) -> Evaluation:
    """Evaluate a model under the inference lock, which is yielded to other jobs between batches."""
    inference_lock = workspace.services.scheduler.inference_lock
    owner_id = uuid.uuid4().hex

    def end_time_slice(event: ProgressEvent) -> None:
        completed = event.completed if event.stage == ProgressStage.EVALUATING else 0
        on_progress(
            PromotionProgress(PromotionStage.EVALUATING, Path(model_name).name, completed, len(entries))
        )
        inference_lock.acquire(owner_id, EVALUATION_DELAY_SECONDS)

    try:
        end_time_slice(ProgressEvent(ProgressStage.EVALUATING))
        model = workspace.services.model_cache.get_model(model_name)
        return evaluate_model(entries, model, on_progress=end_time_slice)
    finally:
        inference_lock.release(owner_id)


def _switch_draft_model(workspace: Workspace, session: Session, language: str, model_name: str) -> str:
    """Prefer `model_name` for the unedited segments of `language`, and return the ID of their redraft job.

    Imported text keeps its precedence.
    """
    query = select(Segment.recording_id).where(Segment.language == language, build_unedited_filter())
    recording_ids = list(session.scalars(query.distinct()))
    for id_batch in batched(recording_ids, RECORDING_BATCH_SIZE):
        for recording in session.scalars(select(Recording).where(Recording.id.in_(id_batch))).all():
            preferred_names = [model_name]
            if recording.model_names and recording.model_names[0] == IMPORTED_MODEL:
                preferred_names.insert(0, IMPORTED_MODEL)
            recording.model_names = list(dict.fromkeys(preferred_names + recording.model_names))
    spec = RedraftJobSpec(models=[model_name], language=language, recording_ids=recording_ids)
    job = prepare_job(workspace, spec, f"Drafts for {language} by {model_name}")
    session.add(job)
    return job.id

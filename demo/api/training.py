"""RPC handlers of the Training tab."""

from dataclasses import dataclass
from pathlib import Path

from annotate.corpus import recordings
from annotate.corpus.recordings import ClipLocation
from annotate.jobs.runner import start_job
from annotate.review.statistics import (
    DataSufficiency,
    assess_data_sufficiency,
    get_review_totals,
)
from annotate.training import promotion, run_status, runs
from annotate.training.model_registry import get_active_promotion, get_default_model
from annotate.training.promotion import PromotionProgress, PromotionResult, RollbackResult
from annotate.training.recommendation import (
    BaseModelRecommendation,
    DeviceType,
    TrainingHardware,
    detect_training_hardware,
    recommend_base_model,
)
from annotate.training.remote import submission
from annotate.training.remote.submission import JobBudget, RemoteQuote
from annotate.training.run_status import RunStatus
from annotate.workspace import Workspace
from demo.api.rpc import ModelName, rpc_endpoint
from demo.auth.permissions import Role
from demo.auth.principal import Principal
from earmark.checkpoints.catalog import Catalog, ModelSpec
from earmark.errors import EarmarkError
from earmark.formats.manifest import Split
from earmark.inference.loading import find_model_family
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from finetune.config import CPU_TIME_LIMIT_MINUTES


@dataclass(frozen=True)
class BaseModelOption:
    """A model that a training run can start from."""

    name: str
    license: str
    supports_lm_adaptation: bool  # inferred without a download; the run itself verifies it


@dataclass(frozen=True)
class TrainingLanguage:
    """A language's reviewed data and its models."""

    name: str
    is_right_to_left: bool
    reviewed_seconds: dict[Split, float]
    data_sufficiency: DataSufficiency
    default_model: str | None
    promotion_id: int | None  # of the promotion that a rollback would undo
    language_models: list[str]  # the default model, and the catalog's models that list the language
    has_supporting_model: bool  # False if the default model, if any, is for other languages
    base_models: list[BaseModelOption]


@dataclass(frozen=True)
class TrainingDefaults:
    """The defaults that depend on the hardware."""

    hardware: TrainingHardware
    time_limit_minutes: int | None
    recommendation: BaseModelRecommendation  # for a language that has no model


@rpc_endpoint(role=Role.ADMIN)
def get_training_defaults(principal: Principal) -> TrainingDefaults:
    """Return the defaults for this machine. It is a separate call, because it may wait for torch to load."""
    hardware = detect_training_hardware(principal.workspace.settings)
    time_limit_minutes = CPU_TIME_LIMIT_MINUTES if hardware.device_type is DeviceType.CPU else None
    return TrainingDefaults(hardware, time_limit_minutes, recommend_base_model(hardware))


@rpc_endpoint(role=Role.ADMIN)
def get_training_overview(principal: Principal) -> dict[str, TrainingLanguage]:
    """Return each language that is in review or has a run, by code."""
    workspace = principal.workspace
    seconds_by_code = {code: totals.reviewed_seconds for code, totals in get_review_totals(workspace).items()}
    for code in run_status.list_run_languages(workspace):
        seconds_by_code.setdefault(code, dict.fromkeys(Split, 0.0))
    return {
        code: _describe_language(workspace, code, reviewed_seconds)
        for code, reviewed_seconds in seconds_by_code.items()
        if code != UNDETERMINED_LANGUAGE
    }


def _describe_language(
    workspace: Workspace, code: str, reviewed_seconds: dict[Split, float]
) -> TrainingLanguage:
    language = workspace.languages.load_language_or_default(code)
    catalog = workspace.catalog
    with workspace.database.read() as session:
        active_promotion = get_active_promotion(session, code)
    default_model = get_default_model(workspace, code)
    candidates = [default_model, *catalog.list_models_for_language(code)]
    language_models = [name for name in dict.fromkeys(candidates) if name]
    base_model_names = dict.fromkeys([*language_models, *catalog.list_base_models()])
    return TrainingLanguage(
        name=language.name,
        is_right_to_left=language.is_right_to_left,
        reviewed_seconds=reviewed_seconds,
        data_sufficiency=assess_data_sufficiency(reviewed_seconds),
        default_model=default_model,
        promotion_id=active_promotion.id if active_promotion else None,
        language_models=language_models,
        has_supporting_model=any(_lists_language(catalog, name, code) for name in language_models),
        base_models=[_describe_base_model(catalog, name) for name in base_model_names],
    )


def _lists_language(catalog: Catalog, model_name: str, code: str) -> bool:
    try:
        return code in catalog.resolve_model(model_name).languages
    except EarmarkError:
        return False


def _describe_base_model(catalog: Catalog, model_name: str) -> BaseModelOption:
    try:
        spec = catalog.resolve_model(model_name)
    except EarmarkError:  # starting a run reports the cause
        return BaseModelOption(model_name, ModelSpec.license, supports_lm_adaptation=False)
    family = find_model_family(spec)
    is_possibly_ctc = family is None or family.is_ctc
    return BaseModelOption(model_name, spec.license, is_possibly_ctc and not spec.base_only)


@rpc_endpoint(role=Role.ADMIN)
def start_run(
    principal: Principal,
    language: str,
    base_model: ModelName,
    max_minutes: float | None = None,
    text_paths: list[Path] | None = None,
) -> str:
    """Start fine-tuning, or LM adaptation if `text_paths` is a list (even empty); return the run's name."""
    return runs.start_run(principal.workspace, language, base_model, max_minutes, text_paths)


@rpc_endpoint(role=Role.ADMIN)
def get_remote_quote(principal: Principal) -> RemoteQuote:
    """Return the account that would pay for a Hugging Face Job, and the price of each GPU."""
    return submission.get_remote_quote(principal.workspace)


@rpc_endpoint(role=Role.ADMIN, durable=True)
def start_remote_run(principal: Principal, language: str, base_model: ModelName, budget: JobBudget) -> str:
    """Start fine-tuning as a Hugging Face Job within the confirmed `budget`, and return the run's name."""
    return submission.start_remote_run(principal.workspace, language, base_model, budget)


@rpc_endpoint(role=Role.ADMIN, durable=True)
def cancel_run(principal: Principal, name: str) -> None:
    """Stop the run `name`, which can then be discarded, or resumed if it is local."""
    runs.cancel_run(principal.workspace, name)


@rpc_endpoint(role=Role.ADMIN)
def resume_run(principal: Principal, name: str) -> None:
    """Resume the cancelled or failed run `name`."""
    runs.resume_run(principal.workspace, name)


@rpc_endpoint(role=Role.ADMIN, durable=True)
def discard_run(principal: Principal, name: str) -> None:
    """Delete the unfinished run `name`."""
    runs.discard_run(principal.workspace, name)


@rpc_endpoint(role=Role.ADMIN)
def list_runs(principal: Principal) -> list[RunStatus]:
    """Return the most recent runs of every language, newest first."""
    return run_status.list_runs(principal.workspace)


@rpc_endpoint(role=Role.ADMIN, durable=True)
def promote_model(principal: Principal, name: ModelName, language: str) -> PromotionResult:
    """Make `name` the active model of `language` if it beats the baseline, and start redrafting."""
    progress_by_language = principal.context.promotion_progress

    def store_progress(progress: PromotionProgress) -> None:
        progress_by_language[language] = progress

    try:
        result = promotion.promote_model(principal.workspace, name, language, on_progress=store_progress)
    finally:
        progress_by_language.pop(language, None)
    start_job(principal.workspace, result.redraft_job_id)
    return result


@rpc_endpoint(role=Role.ADMIN)
def get_promotion_progress(principal: Principal, language: str) -> PromotionProgress | None:
    """Return the latest progress of the running promotion for `language`, if it has reported any."""
    return principal.context.promotion_progress.get(language)


@rpc_endpoint(role=Role.ADMIN, durable=True)
def roll_back_promotion(principal: Principal, language: str, promotion_id: int) -> RollbackResult:
    """Undo the promotion `promotion_id` if it is still the active one of `language`, and start redrafting."""
    result = promotion.roll_back_promotion(principal.workspace, language, promotion_id)
    start_job(principal.workspace, result.redraft_job_id)
    return result


@rpc_endpoint(role=Role.ADMIN)
def locate_clip(principal: Principal, segment_key: str) -> ClipLocation:
    """Return the recording and span of the exported clip `segment_key`."""
    return recordings.locate_clip(principal.workspace, segment_key)

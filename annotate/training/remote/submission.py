"""Quoting and starting a remote run, whose cost an admin must confirm."""

from dataclasses import dataclass

from sqlalchemy import select

from annotate.training.remote.client import GpuOption, JobsClient
from annotate.training.remote.supervisor import start_supervisor
from annotate.training.run_records import create_run_record, is_run_finished
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from earmark.utils.hub_token import get_hub_token
from storage.tables import RemoteJob, RemoteJobStage, TrainingRun

MIN_TIMEOUT_MINUTES = 20
DEFAULT_TIMEOUT_MINUTES = 60
MAX_TIMEOUT_MINUTES = 24 * 60
PREFERRED_GPU_MEMORY_GB = 20  # excludes the T4, which has no bfloat16
MICRO_USD_PER_USD = 1_000_000


@dataclass(frozen=True)
class RemoteQuote:
    """The account that would pay for a Job, and the Hub's current prices."""

    account: str
    gpu_options: list[GpuOption]
    default_flavor: str
    min_timeout_minutes: int = MIN_TIMEOUT_MINUTES
    default_timeout_minutes: int = DEFAULT_TIMEOUT_MINUTES
    max_timeout_minutes: int = MAX_TIMEOUT_MINUTES


@dataclass(frozen=True)
class JobBudget:
    """The hardware, time limit and maximum cost that an admin has confirmed for `account`."""

    account: str
    flavor: str
    timeout_minutes: int
    max_cost_micro_usd: int


def get_remote_quote(workspace: Workspace) -> RemoteQuote:
    """Ask the Hub for the token's account and for its GPUs. Nothing is created or billed."""
    client = JobsClient(get_hub_token(workspace.paths))
    account = client.namespace
    options = client.list_gpu_options()
    if not options:
        raise EarmarkError("Hugging Face has no GPU available for Jobs now. Try again later.")
    default_option = next((item for item in options if item.memory_gb >= PREFERRED_GPU_MEMORY_GB), options[0])
    return RemoteQuote(account, options, default_option.flavor)


def start_remote_run(workspace: Workspace, language: str, base_model: str, budget: JobBudget) -> str:
    """Start a fine-tune as a Job that costs at most `budget`, and return the run's name."""
    run = create_run_record(workspace, language, base_model)
    _check_budget(budget, get_remote_quote(workspace))
    active_names = (
        select(TrainingRun.name)
        .join(RemoteJob, RemoteJob.run_name == TrainingRun.name)
        .where(TrainingRun.language == language, TrainingRun.stop_reason.is_(None))
        .where(RemoteJob.stage != RemoteJobStage.CLOSED)
    )
    with workspace.database.write() as session:
        if not all(is_run_finished(workspace, name) for name in session.scalars(active_names).all()):
            raise EarmarkError("This language is already training on Hugging Face. Wait, or cancel that run.")
        session.add(run)
        session.add(
            RemoteJob(
                run_name=run.name,
                stage=RemoteJobStage.EXPORTING,
                namespace=budget.account,
                flavor=budget.flavor,
                timeout_minutes=budget.timeout_minutes,
                max_cost_micro_usd=budget.max_cost_micro_usd,
            )
        )
    start_supervisor(workspace, run.name)
    return run.name


def _check_budget(budget: JobBudget, quote: RemoteQuote) -> None:
    if not MIN_TIMEOUT_MINUTES <= budget.timeout_minutes <= MAX_TIMEOUT_MINUTES:
        raise EarmarkError(
            f"The time limit must be from {MIN_TIMEOUT_MINUTES} to {MAX_TIMEOUT_MINUTES} minutes, "
            f"not {budget.timeout_minutes}."
        )
    if budget.account != quote.account:
        raise EarmarkError(f"The token now belongs to {quote.account}, not {budget.account}. Confirm again.")
    option = next((item for item in quote.gpu_options if item.flavor == budget.flavor), None)
    if option is None:
        raise EarmarkError(f"The hardware {budget.flavor} is not available now. Choose another GPU.")
    cost_micro_usd = option.micro_usd_per_minute * budget.timeout_minutes
    if cost_micro_usd > budget.max_cost_micro_usd:
        raise EarmarkError(
            f"The Job can now cost ${cost_micro_usd / MICRO_USD_PER_USD:.2f}, which is more than the "
            f"confirmed ${budget.max_cost_micro_usd / MICRO_USD_PER_USD:.2f}. Confirm again."
        )

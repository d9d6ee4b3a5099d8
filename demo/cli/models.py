"""The commands that manage models: `models`, `promote`, `rollback` and `push`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demo.cli.options import LanguageOption, open_workspace
from earmark.utils.console import ConsoleProgress, print_message, print_result, print_status

if TYPE_CHECKING:
    from annotate.workspace import Workspace
    from earmark.checkpoints.catalog import Catalog
    from earmark.settings import Settings


def list_models_command(
    check: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Download, load and run one model as a smoke test.")
    ] = None,
) -> None:
    """List the catalog's models, with their download status and calibrated compute types."""
    from demo.cli.formatting import format_model_table
    from earmark.checkpoints.catalog import Catalog
    from earmark.inference.calibration_cache import CalibrationCache
    from earmark.settings import Settings

    settings = Settings()
    catalog = Catalog(settings.data_directory)
    if check:
        _check_model(check, catalog, settings)
        return
    print_result(format_model_table(catalog, CalibrationCache(settings.data_directory)))
    errors = catalog.list_errors()
    for error in errors:
        print_message(error)
    if errors:
        raise typer.Exit(1)


def _check_model(name: str, catalog: "Catalog", settings: "Settings") -> None:
    """Print a line for each step that succeeds; the first that fails raises its ModelError."""
    from earmark.checkpoints.download import download_checkpoint
    from earmark.inference.calibration_cache import CalibrationCache
    from earmark.inference.loading import find_model_family
    from earmark.inference.model import load_checkpoint
    from earmark.transcription import EXAMPLE_AUDIO_PATH, transcribe

    spec = catalog.resolve_model(name)
    print_result(f"Source: {spec.source} ({spec.license})")
    checkpoint_path = download_checkpoint(spec, ConsoleProgress(name))
    print_result(f"Files: {checkpoint_path}")

    start_time = time.perf_counter()
    model = load_checkpoint(
        spec,
        checkpoint_path,
        device="cpu" if settings.zero_gpu else None,
        calibration_cache=CalibrationCache(settings.data_directory),
    )
    recognizer = model.recognizer
    print_result(
        f"Loaded in {time.perf_counter() - start_time:.1f} s: "
        f"{type(recognizer).__name__}, {model.size_bytes / 1e6:,.0f} MB, {recognizer.device}"
    )

    family = find_model_family(spec)
    language = "en" if family and family.requires_language else None
    start_time = time.perf_counter()
    text = transcribe(EXAMPLE_AUDIO_PATH, model, language, limits=settings.audio_limits).text
    elapsed_seconds = time.perf_counter() - start_time
    print_result(f"Ran on the example (synthesized English) in {elapsed_seconds:.1f} s: {text}")


def promote_command(
    model: Annotated[str, typer.Argument(metavar="OUT")],
    language: LanguageOption = None,
    force: Annotated[bool, typer.Option("--force", help="Promote without a significance test.")] = False,
) -> None:
    """Make a fine-tuned model its language's default model, if it is significantly better."""
    from annotate.training.promotion import promote_model
    from demo.cli.formatting import format_promotion, format_promotion_progress
    from earmark.languages.registry import normalize_language_code

    workspace = open_workspace()
    result = promote_model(
        workspace,
        model,
        normalize_language_code(language),
        force,
        lambda progress: print_status(format_promotion_progress(progress)),
    )
    print_result(format_promotion(result))
    _run_redraft_job(workspace, result.redraft_job_id)


def roll_back_command(language: str) -> None:
    """Undo the last promotion for a language."""
    from annotate.training.promotion import roll_back_promotion
    from earmark.languages.registry import get_language

    workspace = open_workspace()
    result = roll_back_promotion(workspace, get_language(language).code)
    print_result(
        f"{result.model} no longer drafts {result.language}. Its segments go back to {result.restored_model}."
    )
    _run_redraft_job(workspace, result.redraft_job_id)


def _run_redraft_job(workspace: "Workspace", job_id: str) -> None:
    """Run the job while reviewers keep working. If interrupted, it resumes at the app's next start."""
    from annotate.jobs.runner import run_job
    from demo.cli.formatting import print_job_status

    for failure in run_job(workspace, job_id, print_job_status).failures:
        print_message(failure)


def push_command(
    directory: Annotated[Path, typer.Argument(metavar="DIR")],
    repository: Annotated[str, typer.Argument(metavar="OWNER/NAME")],
    public: Annotated[bool, typer.Option("--public", help="Make the repository public.")] = False,
    include_ngrams: Annotated[
        bool,
        typer.Option(
            "--include-ngrams", help="With --public, also upload the n-gram model, which reveals phrases."
        ),
    ] = False,
) -> None:
    """Upload an exported dataset or a fine-tuned model to a private Hugging Face Hub repository."""
    from earmark.checkpoints.upload import push_to_hub

    result = push_to_hub(directory, repository, public=public, include_language_model=include_ngrams)
    if result.is_language_model_omitted:
        print_message(
            "ngrams.npz was not uploaded, because it reveals phrases of the training text. The public model "
            "runs without its n-gram language model. To publish that too, pass --include-ngrams."
        )
    print_result(result.url)

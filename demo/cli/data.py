"""The commands that move or report review data: `import`, `export`, `glossary` and `status`."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from demo.cli.options import (
    DiarizeOption,
    JsonOption,
    LanguageOption,
    ModelsOption,
    TextColumnOption,
    TiersOption,
    open_workspace,
)
from earmark.utils.console import ConsoleProgress, print_message, print_result


def import_command(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...")],
    model_names: ModelsOption = [],  # noqa: B006 (Typer copies the default)
    language: LanguageOption = None,
    speaker: Annotated[str | None, typer.Option(help="The speaker of rows that name none.")] = None,
    reviewed: Annotated[
        bool, typer.Option("--reviewed", help="Mark the imported text as already reviewed.")
    ] = False,
    diarize: DiarizeOption = False,
    text_column: TextColumnOption = None,
    tiers: TiersOption = None,
    alignment_model: Annotated[
        str | None,
        typer.Option(
            "--alignment-model",
            metavar="MODEL",
            help="The CTC model for forced alignment of untimed transcripts. Default: one for the language.",
        ),
    ] = None,
) -> None:
    """Import audio, transcripts, manifests, directories, zips or Hub datasets into the review queue."""
    from annotate.jobs.handlers.import_job import ImportJobSpec
    from annotate.jobs.repository import cancel_job, create_job
    from annotate.jobs.runner import run_job
    from demo.cli.formatting import format_import_summary, print_job_status
    from earmark.datasets.hub import is_hub_dataset_id
    from earmark.languages.registry import normalize_language_code

    spec = ImportJobSpec(
        paths=[str(path if is_hub_dataset_id(path) else path.absolute()) for path in paths],
        models=model_names,
        language=normalize_language_code(language),
        speaker=speaker,
        reviewed=reviewed,
        diarize=diarize,
        text_column=text_column,
        tiers=tiers or [],
        alignment_model=alignment_model,
    )
    workspace = open_workspace()
    job_id = create_job(workspace, spec)
    try:
        status = run_job(workspace, job_id, print_job_status)
    finally:
        cancel_job(workspace, job_id)  # for Ctrl-C; it has no effect on a job that has ended
    for message in [*status.warnings, *status.failures]:
        print_message(message)
    print_result(format_import_summary(status))
    if status.failures:
        raise typer.Exit(1)


def export_command(
    output_directory: Annotated[Path, typer.Argument(metavar="DIR")],
    language: LanguageOption = None,
    include_unlabeled: Annotated[
        bool,
        typer.Option(
            "--unlabeled",
            help="Add unlabeled.jsonl: unreviewed train audio for self-training, up to 100 hours.",
        ),
    ] = False,
) -> None:
    """Export the reviewed segments to a new directory, as train, dev and test manifests with clips."""
    from annotate.corpus.export import export_dataset, format_export_result
    from earmark.languages.registry import normalize_language_code

    with closing(open_workspace(allow_read_only=True)) as workspace:
        result = export_dataset(
            workspace,
            output_directory,
            normalize_language_code(language),
            ConsoleProgress(),
            include_unlabeled=include_unlabeled,
        )
    for message in result.errors:
        print_message(message)
    print_result(f"{output_directory}: {format_export_result(result)}")
    if result.errors:
        raise typer.Exit(1)


def edit_glossary_command(
    language: str,
    add: Annotated[
        list[str] | None, typer.Option(metavar="TERM", help="Add a term. May be repeated.")
    ] = None,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="TERM", help="Remove a term. May be repeated.")
    ] = None,
    file: Annotated[Path | None, typer.Option(help="Add the terms in a text file, one per line.")] = None,
) -> None:
    """List or edit a language's glossary: the hotwords used for contextual biasing and spelling."""
    from earmark.settings import Settings
    from earmark.utils.files import read_lines
    from storage.glossary_store import GlossaryStore

    store = GlossaryStore(Settings().data_directory)
    added_terms = list(add or [])
    if file:
        added_terms += read_lines(file)
    if added_terms or remove:
        terms = store.update_terms(language, added_terms, remove or [])
    else:
        terms = store.list_terms(language)
    for term in terms:
        print_result(term)


def show_status_command(as_json: JsonOption = False) -> None:
    """Show each language's segment counts by review status, and its reviewed audio by split."""
    from annotate.recovery import list_recordings_without_audio
    from demo.api.status import get_language_statuses
    from demo.cli.formatting import format_status_table
    from storage.snapshot import list_replaced_directories

    with closing(open_workspace(allow_read_only=True)) as workspace:
        statuses = get_language_statuses(workspace)
        missing_names = [recording.display_name for recording in list_recordings_without_audio(workspace)]
    replaced_paths = [str(path) for path in list_replaced_directories(workspace.paths)]
    if as_json:
        content = {
            "home": str(workspace.directory),
            "languages": {code: status.model_dump(mode="json") for code, status in statuses.items()},
            "missing_audio": missing_names,
            "replaced": replaced_paths,
        }
        print_result(json.dumps(content, ensure_ascii=False))
        return
    print_result(f"Data: {workspace.directory}\n{format_status_table(statuses)}")
    for name in missing_names:
        print_result(f"The audio of “{name}” is missing. Import the original file again to repair it.")
    for path in replaced_paths:
        print_result(f"{path} holds the data that a restore replaced. Delete it when it is no longer needed.")

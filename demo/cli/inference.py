"""The commands that run or score models: `transcribe`, `evaluate` and `score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from demo.cli.options import (
    LANGUAGE_HELP,
    ComputeTypeName,
    ComputeTypeOption,
    DeviceOption,
    DiarizeOption,
    ExactOption,
    JsonOption,
    LanguageOption,
    ModelsOption,
    TextColumnOption,
    TiersOption,
)
from earmark.errors import EarmarkError
from earmark.inference.memory import reduce_garbage_collection
from earmark.utils.console import ConsoleProgress, print_message, print_result

if TYPE_CHECKING:
    from demo.cli.batch import BatchRunner


def transcribe_command(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    model_names: ModelsOption,
    language: LanguageOption = None,
    format_name: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="Output format: txt, json, srt or vtt.")
    ] = "txt",
    compute_type: ComputeTypeOption = "auto",
    exact: ExactOption = False,
    device: DeviceOption = None,
    diarize: DiarizeOption = False,
    num_speakers: Annotated[
        int | None, typer.Option(metavar="N", help="The number of speakers, if known. Implies --diarize.")
    ] = None,
    speaker_model: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="A speaker embedding model: ONNX file or Hub ID. Implies --diarize."
        ),
    ] = None,
) -> None:
    """Transcribe audio or video files."""
    reduce_garbage_collection()  # before the imports

    from earmark.formats.registry import TRANSCRIPT_FORMAT_NAMES, render_transcript
    from earmark.transcription import create_diarizer

    # Checked here, not by Typer, because importing the format registry would slow `--help` down.
    if format_name not in TRANSCRIPT_FORMAT_NAMES:
        raise typer.BadParameter(
            f"{format_name!r} is not one of {', '.join(TRANSCRIPT_FORMAT_NAMES)}.", param_hint="'--format'"
        )
    runner = _create_runner(model_names, language, compute_type, exact, device)
    diarizer = create_diarizer(diarize, num_speakers, speaker_model, ConsoleProgress())
    needs_headings = format_name != "json" and len(files) * len(model_names) > 1
    has_failed = False
    for result in runner.transcribe_files(files, diarizer, num_speakers):
        if isinstance(result, EarmarkError):
            print_message(str(result))
            has_failed = True
            continue
        if needs_headings:
            print_result(f"==> {result.path} ({result.model_name}) <==")
        text = render_transcript(
            result.transcript, format_name, file_name=str(result.path), model_name=result.model_name
        )
        if text:
            print_result(text)
    if has_failed:
        raise typer.Exit(1)


def evaluate_command(
    dataset: Annotated[Path, typer.Argument(metavar="DATASET")],
    model_names: ModelsOption,
    language: LanguageOption = None,
    compute_type: ComputeTypeOption = "auto",
    exact: ExactOption = False,
    device: DeviceOption = None,
    as_json: JsonOption = False,
    predictions_path: Annotated[
        Path | None,
        typer.Option("--predictions", metavar="FILE", help="Write each clip's hypothesis as JSON Lines."),
    ] = None,
    normalizer: Annotated[
        Literal["earmark", "card"],
        typer.Option(help="Text normalization: each language's own, or that of the Uzbek model card."),
    ] = "earmark",
    text_column: TextColumnOption = None,
    tiers: TiersOption = None,
) -> None:
    """Compute the WER and CER of models, with confidence intervals, on any dataset that `import` reads."""
    from demo.cli.formatting import format_evaluations
    from earmark.evaluation.normalizers import Normalizer

    runner = _create_runner(model_names, language, compute_type, exact, device)
    summaries = []
    has_failed = False
    for result in runner.evaluate_models(
        dataset,
        text_column=text_column,
        tiers=tiers or (),
        normalizer=Normalizer(normalizer),
        predictions_path=predictions_path,
    ):
        if isinstance(result, EarmarkError):
            print_message(str(result))
            has_failed = True
        elif as_json:
            print_result(result.model_dump_json(by_alias=True))
        else:
            summaries.append(result)
    if summaries:
        print_result(format_evaluations(summaries))
    if has_failed:
        raise typer.Exit(1)


def score_command(
    reference: Path,
    hypothesis: Path,
    language: Annotated[str, typer.Option(help=LANGUAGE_HELP)],
    as_json: JsonOption = False,
    has_ids: Annotated[
        bool | None,
        typer.Option("--ids/--no-ids", help="Whether lines have utterance IDs to pair by. Default: detect."),
    ] = None,
) -> None:
    """Compute the WER and CER of a hypothesis file against a reference file, one utterance per line."""
    from demo.cli.formatting import format_error_rates
    from earmark.evaluation.metrics import score_files
    from earmark.languages.definitions import LanguageRegistry
    from earmark.settings import Settings

    rules = LanguageRegistry([reference.parent, Settings().home]).load_language(language)
    error_rates = score_files(reference, hypothesis, rules, has_ids=has_ids, on_message=print_message)
    print_result(error_rates.model_dump_json(by_alias=True) if as_json else format_error_rates(error_rates))


def _create_runner(
    model_names: list[str],
    language: str | None,
    compute_type_name: ComputeTypeName,
    exact: bool,
    device: str | None,
) -> "BatchRunner":
    from demo.cli.batch import BatchRunner
    from earmark.languages.registry import normalize_language_code
    from earmark.settings import Settings
    from earmark.transcript import ComputeType

    compute_type = ComputeType(compute_type_name)
    if exact:
        if compute_type not in (ComputeType.AUTO, ComputeType.FLOAT32):
            raise EarmarkError(f"--exact means float32, so it conflicts with --compute-type {compute_type}.")
        compute_type = ComputeType.FLOAT32
    return BatchRunner(Settings(), model_names, normalize_language_code(language), compute_type, device)

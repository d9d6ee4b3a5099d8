"""The `export-transcripts` command."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from demo.cli.options import LanguageOption, open_workspace
from earmark.utils.console import print_message, print_result


def export_transcripts_command(
    output_directory: Annotated[Path, typer.Argument(metavar="DIR")],
    format_name: Annotated[
        str,
        typer.Option(
            "--format", metavar="FORMAT", help="Output format: txt, json, srt, vtt, docx, eaf or textgrid."
        ),
    ] = "txt",
    language: LanguageOption = None,
    has_timestamps: Annotated[
        bool, typer.Option("--timestamps", help="Start each TXT or DOCX paragraph with its time.")
    ] = False,
    line_length: Annotated[
        int | None, typer.Option(metavar="N", help="Maximum characters in an SRT or VTT line. Default: 42.")
    ] = None,
    script: Annotated[
        Literal["original", "latin", "cyrillic"], typer.Option(help="The alphabet of Uzbek text.")
    ] = "original",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that exist in DIR.")] = False,
) -> None:
    """Write the current transcript of each recording to DIR, as NAME.FORMAT."""
    from annotate.corpus.documents import DocumentRequest, export_documents, list_recording_ids
    from earmark.errors import FormatError
    from earmark.formats.document import DEFAULT_LINE_LENGTH, DocumentOptions
    from earmark.languages.registry import normalize_language_code
    from earmark.languages.uzbek_scripts import Script

    # Checked here, not by Typer, because importing the format registry would slow `--help` down.
    try:
        options = DocumentOptions(has_timestamps, DEFAULT_LINE_LENGTH if line_length is None else line_length)
        request = DocumentRequest(format_name.lower(), options, Script(script))
    except FormatError as error:
        raise typer.BadParameter(str(error)) from None
    with closing(open_workspace(allow_read_only=True)) as workspace:
        recording_ids = list_recording_ids(workspace, normalize_language_code(language))
        result = export_documents(workspace, output_directory, recording_ids, request, overwrite=overwrite)
    for name in result.empty_names:
        print_message(f"{name} is empty, because its recording has no text.")
    print_result(f"{output_directory}: {len(result.names)} {request.format_name} file(s).")

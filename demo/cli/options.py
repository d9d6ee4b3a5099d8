"""Options and setup that several commands share."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from annotate.workspace import Workspace

LANGUAGE_HELP = "A language code, such as uz, km or ckb."

# The values of ComputeType, whose module imports numpy and would slow `--help` down.
ComputeTypeName = Literal["auto", "float32", "bf16", "fp16", "int8"]

ModelsOption = Annotated[
    list[str],
    typer.Option(
        "--model", metavar="MODEL", help="A catalog name, a Hub ID, or a local path. May be repeated."
    ),
]
LanguageOption = Annotated[str | None, typer.Option("--language", help=LANGUAGE_HELP)]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ComputeTypeOption = Annotated[
    ComputeTypeName,
    typer.Option(
        "--compute-type",
        help="Precision or quantization. auto selects the fastest type whose output agrees with float32.",
    ),
]
TextColumnOption = Annotated[
    str | None,
    typer.Option("--text-column", metavar="NAME", help="The table column with the text. Default: detected."),
]
TiersOption = Annotated[
    list[str] | None,
    typer.Option(
        "--tier", metavar="NAME", help="An ELAN or TextGrid tier with the transcription. May be repeated."
    ),
]
DiarizeOption = Annotated[
    bool, typer.Option("--diarize", help="Cut segments at speaker changes, and label the speakers.")
]
ExactOption = Annotated[bool, typer.Option("--exact", help="The same as --compute-type float32.")]
DeviceOption = Annotated[
    str | None,
    typer.Option("--device", help="A torch device, such as cpu, mps or cuda:1. Default: a GPU if available."),
]


def open_workspace(*, allow_read_only: bool = False) -> "Workspace":
    """Open the workspace in EARMARK_HOME, and delete what killed processes left there."""
    from annotate.recovery import delete_abandoned_files
    from annotate.workspace import Workspace
    from earmark.settings import Settings

    workspace = Workspace(Settings(), allow_read_only=allow_read_only)
    delete_abandoned_files(workspace)
    return workspace

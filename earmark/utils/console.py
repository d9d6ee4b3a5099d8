"""Console output for the command-line programs: results go to stdout, and everything else to stderr."""

import io
import shutil
import sys
from typing import NoReturn

import typer

from earmark.errors import EarmarkError, format_cli_error
from earmark.utils.progress import ProgressEvent, ProgressStage

_CLEAR_LINE = "\r\033[K"

# The label of each stage, and the unit that follows its counts if they are displayed.
_STAGE_LABELS: dict[ProgressStage, tuple[str, str | None]] = {
    ProgressStage.DOWNLOADING_MODEL: ("Downloading", "MB"),
    ProgressStage.LOADING_MODEL: ("Loading", None),
    ProgressStage.CALIBRATING: ("Calibrating the compute type", None),
    ProgressStage.READING_AUDIO: ("Reading audio", None),
    ProgressStage.WAITING: ("Waiting", None),
    ProgressStage.DIARIZING: ("Finding speakers", "percent"),
    ProgressStage.TRANSCRIBING: ("Transcribing", "segments"),
    ProgressStage.EVALUATING: ("Evaluating", "clips"),
    ProgressStage.VALIDATING: ("Validating", "clips"),
    ProgressStage.EXPORTING: ("Exporting", "clips"),
}


def run_cli(app: typer.Typer, program_name: str) -> NoReturn:
    """Run `app` and exit. A user error prints one line and gives a non-zero exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        sys.exit(app(prog_name=program_name, standalone_mode=False))
    except typer.TyperException as error:
        print_message(error.format_message())
        sys.exit(error.exit_code)
    except (EarmarkError, OSError) as error:
        print_message(format_cli_error(error))
        sys.exit(1)


def print_status(status: str) -> None:
    """Show `status` on a line that the next output overwrites. Print nothing if stderr is not a terminal."""
    if sys.stderr.isatty():
        max_characters = shutil.get_terminal_size().columns - 1
        print(_CLEAR_LINE + status[:max_characters], end="", file=sys.stderr, flush=True)


def print_message(message: str) -> None:
    """Clear the status line and print `message` to stderr."""
    print_status("")
    print(message, file=sys.stderr, flush=True)


def print_result(result: str) -> None:
    """Clear the status line and print `result` to stdout."""
    print_status("")
    print(result.removesuffix("\n"), flush=True)


def format_progress(event: ProgressEvent) -> str:
    """Describe the stage and counts of `event`, as in "Downloading 12 of 290 MB"."""
    label, unit = _STAGE_LABELS[event.stage]
    if unit is None:
        return label
    scale = 1e6 if unit == "MB" else 1
    if event.total is None:
        return f"{label} {event.completed / scale:,.0f} {unit}"
    return f"{label} {event.completed / scale:,.0f} of {event.total / scale:,.0f} {unit}"


class ConsoleProgress:
    """A ProgressCallback that updates the status line. A log gets one line per download, with its size."""

    def __init__(self, subject: str | None = None) -> None:
        """Use `subject` as the prefix of events that have no subject."""
        self._default_subject = subject
        self._logged_downloads: set[str | None] = set()

    def __call__(self, event: ProgressEvent) -> None:
        """Display `event`."""
        subject = event.subject or self._default_subject
        status = f"{subject}: {format_progress(event)}" if subject else format_progress(event)
        if sys.stderr.isatty():
            print_status(status)
        elif event.stage is ProgressStage.DOWNLOADING_MODEL and subject not in self._logged_downloads:
            self._logged_downloads.add(subject)
            print_message(status)

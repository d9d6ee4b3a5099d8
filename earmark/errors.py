"""Exceptions whose message is one line that gives the user the cause and the next step."""

import re

MAX_SUMMARY_CHARACTERS = 200

_ACCESS_TOKEN_PATTERN = re.compile(r"hf_\w{20,}|(?<=Bearer )\S+")


class EarmarkError(Exception):
    """An error that the user can fix.

    The message can reach the page, so advice that cites a flag or a command belongs in `cli_hint`.
    """

    def __init__(self, message: str = "", *, cli_hint: str = "") -> None:
        super().__init__(message)
        self.cli_hint = cli_hint


class AudioError(EarmarkError):
    """A file cannot be used as a recording."""


class FormatError(EarmarkError):
    """A manifest, table, JSON or text file cannot be read."""


class ModelError(EarmarkError):
    """A model cannot be downloaded, loaded or run."""


def format_cli_error(error: BaseException) -> str:
    """Return the message of `error` for the command line, followed by its `cli_hint` if it has one."""
    if isinstance(error, EarmarkError) and error.cli_hint:
        return f"{error} {error.cli_hint}"
    return str(error)


def summarize_error(error: BaseException) -> str:
    """Return the first line of the message of `error`, truncated and with access tokens redacted."""
    message = str(error).strip() or type(error).__name__
    first_line = message.splitlines()[0]
    return _ACCESS_TOKEN_PATTERN.sub("…", first_line)[:MAX_SUMMARY_CHARACTERS]

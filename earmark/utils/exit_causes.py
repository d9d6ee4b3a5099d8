"""Why a training program ended. The program records its own error; its parent describes any other exit."""

import errno
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from earmark.errors import EarmarkError, summarize_error

FAILURE_FILE_VARIABLE = "EARMARK_FAILURE_FILE"
FAILURE_FILE_NAME = "failure.txt"
OUT_OF_MEMORY_ADVICE = "Choose a smaller base model, or hardware with more memory."
# Python's, CUDA's, and that of torch's CPU allocator.
_OUT_OF_MEMORY_MARKERS = ("MemoryError", "out of memory", "can't allocate memory")
_MIN_WINDOWS_CRASH_CODE = 0xC0000000


@contextmanager
def record_failure() -> Iterator[None]:
    """Write the cause of an exception in the block to the file that FAILURE_FILE_VARIABLE names, if any."""
    try:
        yield
    except Exception as error:
        if failure_path := os.environ.get(FAILURE_FILE_VARIABLE):
            with suppress(OSError):  # on a full disk, the original error matters more
                Path(failure_path).write_text(_describe_exception(error), encoding="utf-8")
        raise


def read_failure(failure_path: Path) -> str | None:
    """Return the cause that `record_failure` wrote to `failure_path`, if it wrote one."""
    return failure_path.read_text(encoding="utf-8") or None if failure_path.is_file() else None


def describe_exit_code(exit_code: int) -> str:
    """Describe the non-zero `exit_code` of a subprocess, which is negative if a signal ended it."""
    if exit_code >= _MIN_WINDOWS_CRASH_CODE:
        return f"It crashed with status 0x{exit_code:X}."
    if exit_code > 0:
        return f"It exited with code {exit_code}."
    signal_name = {member.value: member.name for member in signal.Signals}.get(-exit_code, str(-exit_code))
    if signal_name == "SIGKILL":
        cause = "It was killed (SIGKILL), which is what the system does when memory runs out."
        return f"{cause} {OUT_OF_MEMORY_ADVICE}"
    if signal_name in ("SIGTERM", "SIGINT", "SIGHUP"):
        return f"Another program or a shutdown stopped it ({signal_name})."
    return f"It crashed ({signal_name})."


def _describe_exception(error: Exception) -> str:
    if isinstance(error, EarmarkError):
        return str(error)
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "The disk is full."
    summary = f"{type(error).__name__}: {summarize_error(error)}"
    if any(marker in summary for marker in _OUT_OF_MEMORY_MARKERS):
        return f"It ran out of memory. {OUT_OF_MEMORY_ADVICE}"
    return summary

"""Structured progress reporting. User interfaces convert the events to text."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto


class ProgressStage(StrEnum):
    """The operation in progress. The comments give the unit of an event's `completed` and `total`."""

    DOWNLOADING_MODEL = auto()  # bytes
    LOADING_MODEL = auto()
    CALIBRATING = auto()
    READING_AUDIO = auto()  # samples
    WAITING = auto()
    DIARIZING = auto()  # percent
    TRANSCRIBING = auto()  # segments
    EVALUATING = auto()  # clips
    VALIDATING = auto()  # clips
    EXPORTING = auto()  # clips


@dataclass(frozen=True)
class ProgressEvent:
    """The progress of one stage. `total` is None if it is unknown."""

    stage: ProgressStage
    completed: int = 0
    total: int | None = None
    subject: str | None = None  # the name of the model, file or split that is being processed


ProgressCallback = Callable[[ProgressEvent], None]  # may raise an exception to cancel the operation


def ignore_progress(event: ProgressEvent) -> None:
    """Discard `event`. This is the callback for callers that display no progress."""

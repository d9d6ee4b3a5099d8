"""Reporting a run's progress on the console, and in the file that the Training page reads."""

import math
import time
from contextlib import suppress
from pathlib import Path

from earmark.checkpoints.metadata import PROGRESS_FILE_NAME
from earmark.evaluation.report import TrainingPhase, TrainingProgress
from earmark.utils.console import print_message, print_status
from earmark.utils.files import write_json_model
from earmark.utils.progress import ProgressCallback

WRITE_INTERVAL_SECONDS = 1.0
_PHASE_LABELS = {
    TrainingPhase.STARTING: "Starting",
    TrainingPhase.LOADING_MODEL: "Loading the base model",
    TrainingPhase.CHECKING_CLIPS: "Checking the clips",
    TrainingPhase.READING_TEXT: "Reading the text",
    TrainingPhase.EVALUATING_DEV: "Evaluating on dev",
    TrainingPhase.TRAINING: "Training step",
    TrainingPhase.TUNING_LANGUAGE_MODEL: "Tuning the language model on dev, trial",
    TrainingPhase.PSEUDO_LABELING: "Pseudo-labeling",
    TrainingPhase.SELF_TRAINING: "Self-training step",
    TrainingPhase.EVALUATING_TEST: "Evaluating on test",
}


class ProgressReporter:
    """Reports for the main process, and does nothing for the other ranks."""

    def __init__(self, directory: Path, *, is_main_process: bool = True) -> None:
        self.progress = TrainingProgress()
        self._path, self._is_main_process = directory / PROGRESS_FILE_NAME, is_main_process
        self._last_write_time = -math.inf

    def is_update_due(self) -> bool:
        """Return whether the progress file is older than WRITE_INTERVAL_SECONDS."""
        return time.monotonic() - self._last_write_time > WRITE_INTERVAL_SECONDS

    def log_message(self, message: str, *, is_shown_on_page: bool = True) -> None:
        """Print `message`, and keep it in the progress file."""
        if self._is_main_process:
            print_message(message)
        if is_shown_on_page:
            self.update_progress(messages=[*self.progress.messages, message])

    def report_phase(
        self, phase: TrainingPhase, completed: int = 0, total: int | None = None, **fields: object
    ) -> None:
        """Report `completed` of `total` units of `phase`, and further `fields` of TrainingProgress."""
        if phase == self.progress.phase and not self.is_update_due():
            return
        self.update_progress(phase=phase, completed=completed, total=total, **{"loss": None} | fields)
        if self._is_main_process:
            print_status(_format_progress(self.progress))

    def create_callback(self, phase: TrainingPhase) -> ProgressCallback:
        """Create a callback that reports library events as `phase`."""
        return lambda event: self.report_phase(phase, event.completed, event.total)

    def update_progress(self, **fields: object) -> None:
        """Replace `fields` of the progress, and write the file."""
        self.progress = self.progress.model_copy(update=fields)
        self._last_write_time = time.monotonic()
        if self._is_main_process:
            # Windows refuses to replace a file while the page reads it. The next update follows soon.
            with suppress(PermissionError):
                write_json_model(self._path, self.progress)


def _format_progress(progress: TrainingProgress) -> str:
    text = _PHASE_LABELS[progress.phase]
    if progress.completed:
        text += f" {progress.completed}" + (f" of {progress.total}" if progress.total else "")
    if progress.loss is not None:
        text += f", loss {progress.loss:.2f}"
        if progress.max_remaining_seconds is not None:
            text += f", at most {format_duration(progress.max_remaining_seconds)} left"
    return text


def format_duration(seconds: float) -> str:
    """Format `seconds` in seconds below one minute, in hours above two hours, and otherwise in minutes."""
    if seconds < 60:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 3600:.1f} hours" if seconds > 7200 else f"{math.ceil(seconds / 60)} min"

"""Job progress: the stored record, its throttled writer, and the status that clients receive."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from earmark.models.base import InferenceConfig
from storage.tables import JobState

MIN_SAVE_INTERVAL_SECONDS = 0.25


class JobStage(StrEnum):
    """What a running job is doing."""

    STARTING = "starting"
    READING = "reading"
    DIARIZING = "diarizing"
    ASSIGNING_SPLITS = "assigning_splits"
    REPLICATING = "replicating"
    TRANSCRIBING = "transcribing"


class ModelStage(StrEnum):
    """What one model of a job is doing."""

    IDLE = "idle"  # not started, finished or failed
    DOWNLOADING = "downloading"
    QUEUED = "queued"
    LOADING = "loading"
    CALIBRATING = "calibrating"
    TRANSCRIBING = "transcribing"


@dataclass(frozen=True)
class ReadingProgress:
    """The decoder's position in a job's files."""

    file_number: int  # from 1
    file_count: int
    decoded_samples: int


@dataclass(frozen=True)
class ModelProgress:
    """The progress of one model within a job."""

    stage: ModelStage = ModelStage.IDLE
    completed: int = 0  # bytes while downloading, otherwise segments
    total: int = 0
    error: str | None = None
    speed: float | None = None  # RTFx: seconds of audio per second of inference
    inference_configs: dict[str, InferenceConfig] = field(default_factory=dict)  # by language


class JobProgress(BaseModel):
    """The contents of the `jobs.progress` column. Aliases are the stored keys."""

    model_config = ConfigDict(validate_by_name=True)

    stage: JobStage = JobStage.STARTING
    reading: ReadingProgress | None = None
    diarization_percent: int = 0  # of the current recording
    replication_error: str | None = None
    added_segment_count: int = Field(default=0, alias="added")
    changed_segment_count: int = 0
    unchanged_segment_count: int = 0
    skipped_count: int = 0  # rows and files
    errors: list[str] = Field(default_factory=list, alias="problems")
    warnings: list[str] = Field(default_factory=list, alias="notes")
    models: dict[str, ModelProgress] = Field(default_factory=dict)
    # A transcribe job's recordings in channel order, if its file is a call with a speaker on each channel.
    channel_recording_ids: list[int] = Field(default_factory=list)
    imported_recording_id: int | None = None  # set if an import has exactly one recording

    @property
    def failures(self) -> list[str]:
        """The job's own errors, followed by those of its models."""
        return self.errors + [model.error for model in self.models.values() if model.error]

    def copy_inference_configs(self) -> dict[str, ModelProgress]:
        """Return `models` with everything reset except the resolved compute types."""
        return {
            name: ModelProgress(inference_configs=model.inference_configs)
            for name, model in self.models.items()
            if model.inference_configs
        }


@dataclass(frozen=True)
class JobStatus:
    """A snapshot of a job, for the page and the command line."""

    id: str
    name: str
    state: JobState
    created_at: float
    stage: JobStage
    reading: ReadingProgress | None
    queue_position: int  # 0 unless the job is waiting for other jobs
    blocking_error: str | None  # the job retries until this error is resolved
    added_segment_count: int
    changed_segment_count: int
    unchanged_segment_count: int
    skipped_count: int  # rows and files that were not used; `errors` and `warnings` give the causes
    errors: list[str]
    warnings: list[str]
    failures: list[str]  # `errors`, followed by each model's error
    models: dict[str, ModelProgress]
    diarization_percent: int = 0
    imported_recording_id: int | None = None


class JobProgressWriter:
    """Updates a JobProgress, and passes it to `on_save` at a limited rate."""

    def __init__(self, progress: JobProgress, on_save: Callable[[JobProgress], None] | None = None) -> None:
        self.progress = progress
        self._on_save = on_save
        self._last_save_time = float("-inf")
        self._lock = threading.RLock()  # downloads report from their own threads

    def get_model_progress(self, model_name: str) -> ModelProgress:
        """Return the progress of `model_name`, which is empty before its first update."""
        return self.progress.models.get(model_name, ModelProgress())

    def set_model_progress(self, model_name: str, model_progress: ModelProgress) -> None:
        """Replace the progress of `model_name` without saving."""
        with self._lock:
            self.progress.models = self.progress.models | {model_name: model_progress}

    def save_if_due(self) -> None:
        """Save unless the last save was less than MIN_SAVE_INTERVAL_SECONDS ago."""
        if time.monotonic() - self._last_save_time >= MIN_SAVE_INTERVAL_SECONDS:
            self.save_now()

    def save_now(self) -> None:
        """Save regardless of the rate limit."""
        with self._lock:
            if self._on_save:
                self._on_save(self.progress)
            self._last_save_time = time.monotonic()

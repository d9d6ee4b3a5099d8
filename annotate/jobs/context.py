"""What a running job uses besides storage: shared services, progress and cancellation."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from annotate.jobs.gpu_call_group import GpuCallGroup
from annotate.jobs.progress import JobProgress, JobProgressWriter, JobStage, ReadingProgress
from annotate.jobs.zero_gpu import ZeroGpuModel
from annotate.services import ProcessServices
from annotate.workspace import WorkspaceLimits
from earmark.audio.samples import to_seconds
from earmark.errors import AudioError
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage

CANCELLATION_POLL_INTERVAL_SECONDS = 0.25
DIARIZATION_RTFX = 30  # estimates the remaining time, by which the scheduler orders jobs

# By model name. They can be called only during the web request that started the job.
type ZeroGpuModels = Mapping[str, ZeroGpuModel]


class JobCancelledError(Exception):
    """The job was cancelled, or the process is shutting down."""


class CancellationToken:
    """Signals that a job must stop, because of `shutdown_event` or because `is_cancelled` returns true."""

    def __init__(
        self, shutdown_event: threading.Event, is_cancelled: Callable[[], bool] | None = None
    ) -> None:
        self._shutdown_event = shutdown_event
        self._is_cancelled = is_cancelled
        self._was_cancelled = False
        self._last_poll_time = float("-inf")

    def raise_if_cancelled(self) -> None:
        """Raise JobCancelledError if the job must stop. `is_cancelled` is polled at a limited rate."""
        now = time.monotonic()
        if self._is_cancelled and now - self._last_poll_time >= CANCELLATION_POLL_INTERVAL_SECONDS:
            self._last_poll_time = now
            if self._is_cancelled():
                self._was_cancelled = True
        if self._was_cancelled or self._shutdown_event.is_set():
            raise JobCancelledError


@dataclass(frozen=True)
class JobContext:
    """The environment of one execution of a job. It holds no database."""

    job_id: str
    services: ProcessServices
    limits: WorkspaceLimits
    progress_writer: JobProgressWriter
    cancellation_token: CancellationToken
    zero_gpu_models: ZeroGpuModels
    gpu_call_group: GpuCallGroup = field(default_factory=GpuCallGroup)

    @property
    def progress(self) -> JobProgress:
        """The job's mutable progress record."""
        return self.progress_writer.progress

    def send_heartbeat(self) -> None:
        """Raise JobCancelledError if the job must stop, and otherwise save its progress if a save is due."""
        self.cancellation_token.raise_if_cancelled()
        self.progress_writer.save_if_due()

    def set_stage(self, stage: JobStage) -> None:
        """Enter `stage` and send a heartbeat. A change of stage is saved regardless of the rate limit."""
        is_new_stage = stage != self.progress.stage
        self.progress.stage = stage
        self.send_heartbeat()
        if is_new_stage:  # the next heartbeat may follow a long step, such as importing torch
            self.progress_writer.save_now()

    def create_decoding_callback(self, file_number: int = 1, file_count: int = 1) -> ProgressCallback:
        """Create the decoder callback for one file. Each call ends a decoding time slice.

        The duration limit is checked here because a container's declared duration may be missing or false.
        """

        def handle_decoded_block(event: ProgressEvent) -> None:
            self._check_duration_limit(event.completed)
            self.progress.reading = ReadingProgress(file_number, file_count, event.completed)
            self.set_stage(JobStage.READING)
            self.services.scheduler.decoding_lock.acquire(self.job_id, 0, self.send_heartbeat)

        return handle_decoded_block

    def start_diarization(self, sample_count: int) -> ProgressCallback:
        """Wait for a time slice to diarize `sample_count` samples, and return the callback that ends each."""
        total_seconds = to_seconds(sample_count) / DIARIZATION_RTFX

        def end_time_slice(event: ProgressEvent) -> None:
            self.progress.diarization_percent = event.completed
            self.send_heartbeat()
            remaining_seconds = total_seconds * (1 - event.completed / 100)
            self.services.scheduler.inference_lock.acquire(
                self.job_id, remaining_seconds, self.send_heartbeat
            )

        end_time_slice(ProgressEvent(ProgressStage.DIARIZING))
        return end_time_slice

    def _check_duration_limit(self, sample_count: int) -> None:
        if sample_count > self.limits.max_recording_samples:
            max_minutes = to_seconds(self.limits.max_recording_samples) / 60
            raise AudioError(f"Sorry, the demo takes up to {max_minutes:g} minutes.")

"""Shortest-remaining-time scheduling, so that a short clip does not wait for a long recording."""

import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from earmark.errors import EarmarkError

MAX_DELAY_SECONDS = 600.0  # bounds starvation: a long job still advances while short jobs keep arriving
POLL_INTERVAL_SECONDS = 1.0
BACKGROUND_NICENESS = 10


def lower_thread_priority() -> None:
    """Lower the calling thread's CPU priority, so that reviewers' requests are served first."""
    if sys.platform == "linux":  # elsewhere, niceness applies to the whole process
        os.nice(max(0, BACKGROUND_NICENESS - os.nice(0)))


class PriorityLock:
    """A lock that is granted to the waiting job with the earliest deadline, for one short time slice."""

    def __init__(self) -> None:
        self._deadlines: dict[str, float] = {}
        self._owner_id: str | None = None
        self._condition = threading.Condition()

    def acquire(self, job_id: str, delay_seconds: float, on_wait: Callable[[], None] | None = None) -> None:
        """End the job's current time slice, if it has one, and block until its next.

        The job is queued as if it arrived `delay_seconds` from now. `on_wait` is called periodically,
        and may raise to stop waiting; the caller must still call `release`.
        """
        with self._condition:  # one atomic step, or a job with a later deadline would get the lock between
            self.release(job_id)
            self._deadlines[job_id] = time.monotonic() + min(delay_seconds, MAX_DELAY_SECONDS)
        while True:
            with self._condition:
                if self._condition.wait_for(
                    lambda: self.get_queue_position(job_id) == 0, POLL_INTERVAL_SECONDS
                ):
                    self._owner_id = job_id
                    del self._deadlines[job_id]
                    return
            if on_wait:
                on_wait()

    def release(self, job_id: str) -> None:
        """Release the lock if `job_id` owns it, and remove the job from the queue."""
        with self._condition:
            self._deadlines.pop(job_id, None)
            if self._owner_id == job_id:
                self._owner_id = None
            self._condition.notify_all()

    def get_queue_position(self, job_id: str) -> int:
        """Count the jobs ahead of `job_id`, including the owner. The count is 0 if it is not waiting."""
        with self._condition:
            if job_id not in self._deadlines:
                return 0
            earlier_count = sum(deadline < self._deadlines[job_id] for deadline in self._deadlines.values())
            return earlier_count if self._owner_id is None else earlier_count + 1


class JobScheduler:
    """The process-wide queues for audio decoding and for inference."""

    def __init__(self) -> None:
        self.decoding_lock = PriorityLock()
        self.inference_lock = PriorityLock()
        self.active_jobs: dict[str, threading.Thread] = {}
        # By job ID. These are held in memory because they are the errors that prevent database writes.
        self.blocking_errors: dict[str, str] = {}
        # A single thread, because each thread that runs a model retains hundreds of megabytes.
        self._executor = ThreadPoolExecutor(1, "inference", initializer=lower_thread_priority)

    def check_capacity(self, max_active_jobs: int) -> None:
        """Raise EarmarkError if `max_active_jobs` jobs are already running or queued."""
        if len(self.active_jobs) >= max_active_jobs:
            raise EarmarkError("Sorry, the queue is full just now. Please try again in a few minutes.")

    def run_inference(self, function: Callable[[], None]) -> None:
        """Call `function` on the inference thread, with the caller's context variables, and wait for it."""
        self._executor.submit(copy_context().run, function).result()

    def submit_background_task(self, function: Callable[[], object]) -> None:
        """Queue `function` on the inference thread without waiting for it."""
        self._executor.submit(function)

    def release_locks(self, job_id: str) -> None:
        """Remove `job_id` from both queues."""
        self.decoding_lock.release(job_id)
        self.inference_lock.release(job_id)

    def get_queue_position(self, job_id: str) -> int:
        """Count the jobs ahead of `job_id` in the queue where it waits, or return 0."""
        return self.decoding_lock.get_queue_position(job_id) + self.inference_lock.get_queue_position(job_id)

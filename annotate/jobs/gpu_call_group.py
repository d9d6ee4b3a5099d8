"""Sharing one ZeroGPU call between the jobs that one click starts, because calls per day are limited."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from annotate.jobs.zero_gpu import MAX_CALL_SAMPLES, BatchInput, BatchOutputs, GpuFunction
from earmark.inference.model import DeviceUnavailableError

HEARTBEAT_INTERVAL_SECONDS = 0.25


@dataclass(frozen=True)
class GpuRequest:
    """One job's part of a call. `outputs` raises DeviceUnavailableError if no GPU was granted."""

    batches_by_model: Mapping[str, Sequence[BatchInput]]
    outputs: Future[Mapping[str, BatchOutputs]] = field(default_factory=Future)

    @property
    def sample_count(self) -> int:
        """The length of the audio, summed over the models."""
        batches = (batch for batches in self.batches_by_model.values() for batch in batches)
        return sum(len(clip) for batch in batches for window in batch.windows for clip in window)


class GpuCallGroup:
    """Collects requests until every member has made one or has ended, or until they fill a call."""

    def __init__(self) -> None:
        self._awaited_members: set[Hashable] = set()
        self._requests: dict[str, GpuRequest] = {}  # by job ID
        self._condition = threading.Condition()

    @contextmanager
    def collect_members(self) -> Iterator["GpuCallGroup"]:
        """Delay the call until the block ends, so that an early job waits for those added later."""
        self.add_member(self)
        try:
            yield self
        finally:
            self.remove_member(self)

    def add_member(self, member: Hashable) -> None:
        """Delay the call until `member`, a job ID, adds a request or is removed."""
        with self._condition:
            self._awaited_members.add(member)

    def remove_member(self, member: Hashable) -> None:
        """Stop waiting for `member`."""
        with self._condition:
            self._awaited_members.discard(member)
            self._condition.notify_all()

    @contextmanager
    def register_request(self, job_id: str, request: GpuRequest) -> Iterator[None]:
        """Offer `request` to any member's call until the block ends."""
        with self._condition:
            self._requests[job_id] = request
            if sum(other.sample_count for other in self._requests.values()) >= MAX_CALL_SAMPLES:
                self._awaited_members.clear()  # bounds the audio that waits in memory
            self.remove_member(job_id)
        try:
            yield
        finally:
            with self._condition:
                del self._requests[job_id]

    def is_ready(self) -> bool:
        """Return whether the call waits for no member."""
        with self._condition:
            return not self._awaited_members

    def wait_until_ready(self, on_wait: Callable[[], None]) -> None:
        """Block until `is_ready`. `on_wait` is called periodically, and may raise to stop waiting."""
        while True:
            with self._condition:
                if self._condition.wait_for(self.is_ready, HEARTBEAT_INTERVAL_SECONDS):
                    return
            on_wait()

    def execute_request(self, request: GpuRequest, gpu_function: GpuFunction) -> None:
        """Resolve `request`, and the others that fit in its call. Call this on the inference thread."""
        if request.outputs.done():
            return
        requests = self._select_requests(request)
        batches_by_model: dict[str, list[BatchInput]] = defaultdict(list)
        for member_request in requests:
            for model_name, batches in member_request.batches_by_model.items():
                batches_by_model[model_name].extend(batches)
        try:
            outputs_by_model = gpu_function(dict(batches_by_model))
        except DeviceUnavailableError as error:
            for member_request in requests:
                member_request.outputs.set_exception(error)
            return
        for member_request in requests:
            outputs = {
                model_name: _pop_outputs(outputs_by_model[model_name], len(batches))
                for model_name, batches in member_request.batches_by_model.items()
            }
            member_request.outputs.set_result(outputs)

    def _select_requests(self, first_request: GpuRequest) -> list[GpuRequest]:
        requests = [first_request]
        free_samples = MAX_CALL_SAMPLES - first_request.sample_count
        with self._condition:
            for request in self._requests.values():
                is_pending = request is not first_request and not request.outputs.done()
                if is_pending and request.sample_count <= free_samples:
                    requests.append(request)
                    free_samples -= request.sample_count
        return requests


def _pop_outputs(outputs: BatchOutputs, batch_count: int) -> BatchOutputs:
    """Remove the first `batch_count` results from `outputs`, with an equal share of the time for each."""
    hypotheses = outputs.hypotheses[:batch_count]
    seconds = outputs.inference_seconds * len(hypotheses) / max(len(outputs.hypotheses), 1)
    del outputs.hypotheses[:batch_count]
    outputs.inference_seconds -= seconds
    return BatchOutputs(hypotheses, seconds, outputs.error if len(hypotheses) < batch_count else None)

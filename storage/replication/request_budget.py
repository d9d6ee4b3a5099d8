"""A limit on the rate of requests to the Hub, whose quota replication shares with everything else."""

import threading
import time

# Any 300 s hold at most BURST_REQUESTS + 300 * REQUESTS_PER_SECOND = 450 requests. A free account gets 1,000.
REQUESTS_PER_SECOND = 1.3
BURST_REQUESTS = 60


class RequestBudget:
    """A thread-safe token bucket. Occasional requests are not delayed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._balance = float(BURST_REQUESTS)  # negative while callers wait
        self._updated_at = time.monotonic()

    def acquire_requests(self, request_count: int) -> None:
        """Block until `request_count` more requests are within the limit."""
        with self._lock:
            now = time.monotonic()
            refilled_balance = self._balance + (now - self._updated_at) * REQUESTS_PER_SECOND
            self._balance = min(refilled_balance, BURST_REQUESTS) - request_count
            self._updated_at = now
            delay_seconds = max(0, -self._balance / REQUESTS_PER_SECOND)
        time.sleep(delay_seconds)

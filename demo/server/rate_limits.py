"""Rate limiting, and the quotas of a Space's visitors."""

import time

import limits

from earmark.errors import EarmarkError

VISITOR_MAX_UPLOAD_MB = 50
VISITOR_JOBS_PER_HOUR = 10
ADDRESS_JOBS_PER_HOUR = 6 * VISITOR_JOBS_PER_HOUR  # a classroom may share one IP address
ADDRESS_UPLOADS_PER_HOUR = 2 * ADDRESS_JOBS_PER_HOUR


class RateLimiter:
    """An in-memory moving-window rate limit for each key."""

    def __init__(self, limit: str) -> None:
        """Take a `limit` such as "10 per hour"."""
        self._limit = limits.parse(limit)
        self._window = limits.strategies.MovingWindowRateLimiter(limits.storage.MemoryStorage())

    def try_acquire(self, key: str) -> bool:
        """Count one use for `key`. Return False, and count nothing, if it would exceed the limit."""
        return self._window.hit(self._limit, key)

    def get_wait_seconds(self, key: str) -> float:
        """Return the time until the oldest counted use for `key` expires."""
        return self._window.get_window_stats(self._limit, key).reset_time - time.time()

    def reset_count(self, key: str) -> None:
        """Discard the uses that were counted for `key`."""
        self._window.clear(self._limit, key)


class VisitorQuotas:
    """The hourly limits on visitors' jobs and uploads."""

    def __init__(self) -> None:
        self.jobs_by_visitor = RateLimiter(f"{VISITOR_JOBS_PER_HOUR} per hour")
        self.jobs_by_address = RateLimiter(f"{ADDRESS_JOBS_PER_HOUR} per hour")
        self.uploads_by_address = RateLimiter(f"{ADDRESS_UPLOADS_PER_HOUR} per hour")

    def consume_job(self, visitor_key: str, address: str) -> None:
        """Count one job for `visitor_key` and its IP `address`; raise EarmarkError over either limit."""
        if not (self.jobs_by_visitor.try_acquire(visitor_key) and self.jobs_by_address.try_acquire(address)):
            raise EarmarkError(
                f"Sorry, the demo allows {VISITOR_JOBS_PER_HOUR} transcriptions an hour. "
                "Please come back later."
            )

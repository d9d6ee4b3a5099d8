"""Polling for state that another thread or process changes."""

import time

POLL_INTERVAL_SECONDS = 0.02


def wait_until(condition, timeout_seconds=20):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {timeout_seconds} s."
        time.sleep(POLL_INTERVAL_SECONDS)
    return value

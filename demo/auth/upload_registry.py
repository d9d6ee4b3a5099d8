"""Ownership and expiry of uploads. Gradio serves a file in its cache to anyone who knows the path."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class _UploadRecord(NamedTuple):
    owner_key: str | None  # None for a visitor's API client, which has no cookie
    expires_at: float  # time.monotonic()


class UploadRegistry:
    """The owners of each uploaded file.

    Identical uploads share one path, so a file is deleted only when its last record is removed.
    """

    def __init__(self) -> None:
        self._records: dict[str, list[_UploadRecord]] = {}
        self._lock = threading.Lock()

    def register_uploads(self, paths: Iterable[str], owner_key: str | None, ttl_seconds: float) -> None:
        """Record that `owner_key` uploaded `paths`, which expire after `ttl_seconds`."""
        with self._lock:
            for path in paths:
                record = _UploadRecord(owner_key, time.monotonic() + ttl_seconds)
                self._records.setdefault(path, []).append(record)

    def is_owner(self, path: str, owner_key: str | None) -> bool:
        """Return whether `owner_key` has a record for `path`."""
        return any(record.owner_key == owner_key for record in self._records.get(path, ()))

    def release_upload(self, path: str, owner_key: str | None) -> None:
        """Remove one of the records of `owner_key` for `path`; a concurrent request may hold another."""
        with self._lock:
            records = [record for record in self._records.get(path, ()) if record.owner_key == owner_key]
            if records:
                self._remove_records(lambda record: record is records[0])

    def delete_uploads(self, owner_key: str) -> None:
        """Remove every record of `owner_key`."""
        with self._lock:
            self._remove_records(lambda record: record.owner_key == owner_key)

    def delete_expired_uploads(self) -> None:
        """Remove the records whose TTL has elapsed."""
        with self._lock:
            self._remove_records(lambda record: record.expires_at < time.monotonic())

    def _remove_records(self, predicate: Callable[[_UploadRecord], bool]) -> None:
        for path, records in list(self._records.items()):
            self._records[path] = [record for record in records if not predicate(record)]
            if not self._records[path]:
                del self._records[path]
                with suppress(OSError):  # an import moves its files out of the cache
                    Path(path).unlink()
                    Path(path).parent.rmdir()

"""The Hub's recent answers about models, so that page views do not spend its rate limit."""

import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from earmark.checkpoints.catalog import ModelSpec, get_checkpoint_id
from earmark.checkpoints.hub_status import HubStatus, ModelAccess, fetch_hub_status
from earmark.settings import DataDirectory
from earmark.utils.hub_token import get_hub_token

STATUS_TTL_SECONDS = 3600
FAILURE_TTL_SECONDS = 60
MAX_CONCURRENT_REQUESTS = 16


class _CachedStatus(NamedTuple):
    status: HubStatus
    expires_at: float  # on the monotonic clock


class HubStatusCache:
    """The HubStatus of each checkpoint, for the token of one data directory."""

    def __init__(self, data_directory: DataDirectory) -> None:
        self._data_directory = data_directory
        self._statuses: dict[str, _CachedStatus] = {}  # by checkpoint ID
        self._refresh_lock = threading.Lock()

    def get_status(self, spec: ModelSpec) -> HubStatus | None:
        """Return the last status of `spec` without network access, or None if it was never fetched."""
        cached = None if spec.is_local else self._statuses.get(get_checkpoint_id(spec))
        return cached.status if cached else None

    def refresh_statuses(self, specs: Iterable[ModelSpec], *, force: bool = False) -> None:
        """Fetch the statuses of `specs` that are absent or expired, or all of them with `force`."""
        with self._refresh_lock, ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as executor:
            token = get_hub_token(self._data_directory)
            stale_specs = [spec for spec in specs if not spec.is_local and (force or self._is_stale(spec))]
            statuses = executor.map(lambda spec: fetch_hub_status(spec, token), stale_specs)
            for spec, status in zip(stale_specs, statuses, strict=True):
                is_failure = status.access is ModelAccess.UNKNOWN
                expires_at = time.monotonic() + (FAILURE_TTL_SECONDS if is_failure else STATUS_TTL_SECONDS)
                self._statuses[get_checkpoint_id(spec)] = _CachedStatus(status, expires_at)

    def clear_statuses(self) -> None:
        """Discard every status, after the token has changed."""
        with self._refresh_lock:  # a running refresh still has the previous token
            self._statuses.clear()

    def _is_stale(self, spec: ModelSpec) -> bool:
        cached = self._statuses.get(get_checkpoint_id(spec))
        return cached is None or cached.expires_at < time.monotonic()

"""Model downloads that an admin starts from the page. They run in the background, and can be cancelled."""

import logging
import threading
from dataclasses import dataclass

from earmark.errors import EarmarkError, summarize_error
from earmark.inference.cache import ModelCache
from earmark.utils.progress import ProgressEvent

logger = logging.getLogger(__name__)


class _DownloadCancelledError(Exception):
    """Raised from the progress callback to stop a download."""


@dataclass(frozen=True)
class DownloadProgress:
    """The progress of a running download. `total_bytes` is 0 until it is known."""

    completed_bytes: int
    total_bytes: int
    is_cancellable: bool  # False if a job started it, or if it is already being cancelled


class DownloadManager:
    """Runs at most one background download for each model."""

    def __init__(self, model_cache: ModelCache, shutdown_event: threading.Event) -> None:
        self._model_cache = model_cache
        self._shutdown_event = shutdown_event
        self._cancel_events: dict[str, threading.Event] = {}  # of the running downloads, by model name
        self._errors: dict[str, str] = {}  # of each model's last download

    def start_download(self, name: str) -> None:
        """Start downloading the model `name`, unless that is already running."""
        cancel_event = threading.Event()
        if self._cancel_events.setdefault(name, cancel_event) is cancel_event:
            self._errors.pop(name, None)
            threading.Thread(
                target=self._run_download, args=(name, cancel_event), name=f"download-{name}"
            ).start()

    def cancel_download(self, name: str) -> None:
        """Stop the download of `name` at its next chunk, if one is running."""
        if cancel_event := self._cancel_events.get(name):
            cancel_event.set()

    def get_progress(self, name: str) -> DownloadProgress | None:
        """Return the progress of the download of `name`, whoever started it, or None if there is none."""
        cancel_event = self._cancel_events.get(name)
        event = self._model_cache.get_download_progress(name)
        is_cancellable = cancel_event is not None and not cancel_event.is_set()
        if event:
            return DownloadProgress(event.completed, event.total or 0, is_cancellable)
        return DownloadProgress(0, 0, is_cancellable) if cancel_event else None

    def get_error(self, name: str) -> str | None:
        """Return why the last download of `name` failed, if it did."""
        return self._errors.get(name)

    def clear_errors(self) -> None:
        """Discard the errors of past downloads, after the token has changed."""
        self._errors.clear()

    def _run_download(self, name: str, cancel_event: threading.Event) -> None:
        def raise_if_cancelled(_event: ProgressEvent) -> None:
            if cancel_event.is_set() or self._shutdown_event.is_set():
                raise _DownloadCancelledError

        try:
            self._model_cache.download_files(name, raise_if_cancelled)
        except _DownloadCancelledError:
            logger.info("The download of %s was cancelled", name)
        except EarmarkError as error:
            self._errors[name] = str(error)
        except Exception as error:  # the page must show a cause for every failure
            logger.exception("The download of %s failed", name)
            self._errors[name] = f"{name} could not be downloaded: {summarize_error(error)}"
        finally:
            del self._cancel_events[name]

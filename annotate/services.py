"""The services that all workspaces of a process share."""

import threading

from annotate.jobs.scheduler import JobScheduler
from annotate.models.downloads import DownloadManager
from annotate.models.hub_status_cache import HubStatusCache
from earmark.checkpoints.catalog import Catalog
from earmark.inference.cache import ModelCache
from earmark.inference.loading import import_model_libraries
from earmark.languages.definitions import LanguageRegistry
from earmark.settings import Settings


class ProcessServices:
    """The models (catalog, cache and downloads), the languages, the scheduler and the shutdown signal."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalog = Catalog(settings.data_directory)
        self.languages = LanguageRegistry([settings.home])
        self.model_cache = ModelCache(settings, self.catalog)
        self.scheduler = JobScheduler()
        self.shutdown_event = threading.Event()
        self.downloads = DownloadManager(self.model_cache, self.shutdown_event)
        self.hub_statuses = HubStatusCache(settings.data_directory)
        # `atexit` runs too late: Python first shuts down thread pools, which a job would record as a
        # failure, and then waits for the job threads. This hook, which the pools also use, precedes both.
        threading._register_atexit(self.shutdown_event.set)  # type: ignore[attr-defined]

    def warm_up(self) -> None:
        """Import the model libraries in the background, because that takes seconds."""
        self.scheduler.submit_background_task(import_model_libraries)

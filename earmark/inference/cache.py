"""A least-recently-used cache of loaded models with a memory budget."""

import threading
from collections import defaultdict
from pathlib import Path

from earmark.checkpoints.catalog import Catalog
from earmark.checkpoints.download import download_checkpoint
from earmark.checkpoints.metadata import list_weight_files
from earmark.inference.calibration_cache import CalibrationCache
from earmark.inference.loading import require_transcriber
from earmark.inference.memory import release_free_memory
from earmark.inference.model import AsrModel, load_checkpoint
from earmark.inference.weight_cache import WeightCache
from earmark.settings import Settings
from earmark.transcript import ComputeType
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage, ignore_progress
from earmark.utils.resources import get_memory_limit_bytes

BYTES_PER_GB = 1e9
DOWNLOAD_WAIT_INTERVAL_SECONDS = 0.2


class ModelCache:
    """Loads each model once, on first use, and evicts the least recently used to stay within budget."""

    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        *,
        device: str | None = None,
        compute_type: ComputeType = ComputeType.AUTO,
    ) -> None:
        """Create a cache with a budget of `settings.memory_gb`, which defaults to half of the RAM."""
        self.calibration_cache = CalibrationCache(settings.data_directory)
        self.weight_cache = WeightCache(settings.data_directory)
        self._catalog = catalog
        # On ZeroGPU, torch reports a GPU that only the calls in demo/spaces/zero_gpu.py may use.
        self._device = "cpu" if device is None and settings.zero_gpu else device
        self._compute_type = compute_type
        self._budget_bytes: float = get_memory_limit_bytes(settings) / 2
        if settings.memory_gb is not None:
            self._budget_bytes = settings.memory_gb * BYTES_PER_GB
        self._models: dict[str, AsrModel] = {}  # least recently used first
        self._lock = threading.RLock()
        self._download_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._download_events: dict[str, ProgressEvent] = {}

    def download_model(self, name: str, on_progress: ProgressCallback | None = None) -> Path:
        """Download the model `name` without loading it. Concurrent calls share one download."""
        require_transcriber(self._catalog.resolve_model(name))
        return self.download_files(name, on_progress or ignore_progress)

    def download_files(self, name: str, on_progress: ProgressCallback) -> Path:
        """Download `name`, even if it is a bare encoder. A caller that waits receives the shared progress."""

        def share_progress(event: ProgressEvent) -> None:
            self._download_events[name] = event
            on_progress(event)

        spec = self._catalog.resolve_model(name)
        download_lock = self._download_locks[name]
        while not download_lock.acquire(timeout=DOWNLOAD_WAIT_INTERVAL_SECONDS):
            on_progress(
                self.get_download_progress(name)
                or ProgressEvent(ProgressStage.DOWNLOADING_MODEL, subject=name)
            )
        try:
            return download_checkpoint(spec, share_progress)
        finally:
            self._download_events.pop(name, None)
            download_lock.release()

    def get_download_progress(self, name: str) -> ProgressEvent | None:
        """Return the latest progress of the running download of `name`, if there is one."""
        return self._download_events.get(name)

    def get_model(self, name: str, on_progress: ProgressCallback | None = None) -> AsrModel:
        """Return the model `name`. Call this for each batch, so that an evicted model can be freed."""
        # Download outside the lock, so that the models already loaded stay available meanwhile.
        path = None if self.is_loaded(name) else self.download_model(name, on_progress)
        with self._lock:
            model = self._models.pop(name, None)
            if model is None:
                path = path or self.download_model(name, on_progress)  # evicted since the first check
                model = self._load_model(name, path, on_progress)
            self._evict_to_fit(model.size_bytes)
            self._models[name] = model
            return model

    def evict_model(self, name: str) -> None:
        """Unload the model `name`, so that its next use reads the checkpoint again."""
        with self._lock:
            self._models.pop(name, None)
            release_free_memory()

    def is_loaded(self, name: str) -> bool:
        """Return whether the model `name` is in memory."""
        return name in self._models

    def list_loaded_models(self) -> list[str]:
        """Return the names of the models in memory, least recently used first."""
        return list(self._models)

    def _load_model(self, name: str, path: Path, on_progress: ProgressCallback | None) -> AsrModel:
        if on_progress:
            on_progress(ProgressEvent(ProgressStage.LOADING_MODEL, subject=name))
        self._evict_to_fit(sum(weight_file.stat().st_size for weight_file in list_weight_files(path)))
        return load_checkpoint(
            self._catalog.resolve_model(name),
            path,
            device=self._device,
            compute_type=self._compute_type,
            calibration_cache=self.calibration_cache,
            weight_cache=self.weight_cache,
        )

    def _evict_to_fit(self, required_bytes: int) -> None:
        """Evict models until `required_bytes` fit. A model larger than the budget is loaded alone."""
        while self._models and required_bytes + self._count_used_bytes() > self._budget_bytes:
            self.evict_model(next(iter(self._models)))

    def _count_used_bytes(self) -> int:
        return sum(model.size_bytes for model in self._models.values())

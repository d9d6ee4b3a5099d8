"""The state of one running app, and its periodic cleanup."""

import logging
import time

from annotate.jobs.zero_gpu import ZeroGpuModel
from annotate.recovery import delete_abandoned_files
from annotate.temporary_workspaces import IDLE_TIMEOUT_MINUTES, TemporaryWorkspaceRegistry
from annotate.training.model_registry import list_default_models
from annotate.training.promotion import PromotionProgress
from annotate.workspace import Workspace
from demo.auth.backends import AuthBackend, HuggingFaceAuth, LocalAuth
from demo.auth.password_verifier import PasswordVerifier
from demo.auth.upload_registry import UploadRegistry
from demo.server.rate_limits import VisitorQuotas
from demo.spaces.zero_gpu import load_zero_gpu_models
from earmark.checkpoints.catalog import PRODUCT_MODELS
from earmark.errors import EarmarkError
from earmark.settings import Settings
from storage.server_lock import acquire_server_lock

logger = logging.getLogger(__name__)

CACHE_TTL_SECONDS = 6 * 3600
CLEANUP_INTERVAL_SECONDS = 60
NO_BUCKET_MESSAGE = (
    "This Space loses its disk at each restart, so it collects no corrections and everyone is a visitor. "
    "To collect them, create a private Storage Bucket. Then, in the Space's settings, put its name in the "
    "variable `EARMARK_BUCKET`, and a token that may write to it in the secret `HF_TOKEN`."
)


class AppContext:
    """Everything that the requests of one app share. It survives the reloads of `gradio app.py`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # First, because the steps below delete files that a running server would be using.
        self.server_lock = acquire_server_lock(settings.data_directory)
        self.workspace = Workspace(settings, bucket_name=settings.bucket if settings.is_space else None)
        delete_abandoned_files(self.workspace)
        self.auth_backend = self._create_auth_backend()
        # Determines the addresses that the server listens on, so a later first account does not change it.
        self.is_loopback_only = (
            isinstance(self.auth_backend, LocalAuth) and not self.auth_backend.is_login_required()
        )
        self.password_verifier = PasswordVerifier(self.workspace)
        self.temporary_workspaces = TemporaryWorkspaceRegistry(self.workspace)
        self.upload_registry = UploadRegistry()
        self.visitor_quotas = VisitorQuotas()
        self.promotion_progress: dict[str, PromotionProgress] = {}  # by language, while a promotion runs
        self.zero_gpu_models: dict[str, ZeroGpuModel] = {}
        if settings.zero_gpu:
            model_names = [*PRODUCT_MODELS, *list_default_models(self.workspace)]
            self.zero_gpu_models = load_zero_gpu_models(model_names, self.workspace.catalog)

    @property
    def has_bucket(self) -> bool:
        """Whether the workspace is replicated to a bucket."""
        return self.workspace.replicator is not None

    def run_cleanup_loop(self) -> None:
        """Call `delete_expired_data` every CLEANUP_INTERVAL_SECONDS until the process shuts down."""
        while not self.workspace.services.shutdown_event.wait(CLEANUP_INTERVAL_SECONDS):
            try:
                self.delete_expired_data()
            except (EarmarkError, OSError) as error:
                logger.warning("Deleting expired data failed: %s", error)

    def delete_expired_data(self) -> None:
        """Delete expired uploads, idle visitors' workspaces, and old files in Gradio's cache."""
        self.upload_registry.delete_expired_uploads()
        self.temporary_workspaces.close_idle_workspaces()
        self._delete_cache_files("*", 60 * IDLE_TIMEOUT_MINUTES)  # interrupted uploads
        self._delete_cache_files("*/*", CACHE_TTL_SECONDS)  # exports, and uploads from before a restart

    def _delete_cache_files(self, pattern: str, max_age_seconds: float) -> None:
        for path in self.workspace.cache_directory.glob(pattern):
            if path.is_file() and time.time() - path.stat().st_mtime > max_age_seconds:
                path.unlink()

    def _create_auth_backend(self) -> AuthBackend:
        if self.settings.is_space:
            if not self.has_bucket:
                logger.warning(NO_BUCKET_MESSAGE)
            return HuggingFaceAuth(self.workspace)
        return LocalAuth(self.workspace)

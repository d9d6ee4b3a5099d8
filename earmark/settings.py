"""Settings from environment variables, and the layout of the data directory."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from platformdirs import user_data_path
from pydantic import ByteSize, Field, TypeAdapter, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from earmark.errors import EarmarkError

# Existing data directories, backups and buckets use these names.
DATABASE_FILE_NAME = "earmark.db"
CATALOG_FILE_NAME = "catalogue.toml"
AUDIO_DIRECTORY_NAME = "audio"
GLOSSARIES_DIRECTORY_NAME = "glossaries"
LANGUAGES_DIRECTORY_NAME = "languages"
MODELS_DIRECTORY_NAME = "models"


@dataclass(frozen=True)
class DataDirectory:
    """The paths under EARMARK_HOME."""

    root: Path

    def create_root(self) -> None:
        """Create the root with owner-only permissions, because recordings are personal data."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)

    @property
    def database_path(self) -> Path:
        """The SQLite database."""
        return self.root / DATABASE_FILE_NAME

    @property
    def catalog_path(self) -> Path:
        """The user's additions to the model catalog."""
        return self.root / CATALOG_FILE_NAME

    @property
    def hub_token_path(self) -> Path:
        """The Hugging Face token that an admin saved. Backups and buckets omit it."""
        return self.root / ".hub-token"

    @property
    def audio_directory(self) -> Path:
        """One FLAC file per recording."""
        return self.root / AUDIO_DIRECTORY_NAME

    @property
    def glossaries_directory(self) -> Path:
        """One text file per language."""
        return self.root / GLOSSARIES_DIRECTORY_NAME

    @property
    def languages_directory(self) -> Path:
        """One TOML file per language that the team defines."""
        return self.root / LANGUAGES_DIRECTORY_NAME

    @property
    def models_directory(self) -> Path:
        """Registered models, trained in the app or promoted. Each subdirectory's name is a model name."""
        return self.root / MODELS_DIRECTORY_NAME

    @property
    def inbox_directory(self) -> Path:
        """Uploads whose jobs have not finished."""
        return self.root / "inbox"

    @property
    def runs_directory(self) -> Path:
        """Exports and logs of unfinished training runs."""
        return self.root / "runs"

    @property
    def cache_directory(self) -> Path:
        """The web server's temporary files."""
        return self.root / "cache"

    @property
    def calibration_directory(self) -> Path:
        """Stored compute type calibrations."""
        return self.root / "shortcuts"

    @property
    def weight_cache_directory(self) -> Path:
        """Models' weights in int8, which are converted again if they are deleted."""
        return self.root / "int8-weights"

    @property
    def temporary_workspaces_directory(self) -> Path:
        """Workspaces of visitors who have no account."""
        return self.root / "visits"


@dataclass(frozen=True)
class AudioLimits:
    """The maximum size and duration of one audio or video file."""

    max_file_bytes: float = math.inf
    max_hours: float = math.inf


NO_AUDIO_LIMITS = AudioLimits()


class Settings(BaseSettings):
    """Configuration from the environment, which keyword arguments override.

    A field without an alias is read from EARMARK_<FIELD>. An invalid value raises EarmarkError.
    """

    model_config = SettingsConfigDict(
        env_prefix="EARMARK_", env_ignore_empty=True, frozen=True, validate_by_name=True
    )

    home: Path = Field(default_factory=lambda: user_data_path("earmark"))
    max_gb: float = 2
    max_hours: float = 8
    memory_gb: float | None = None  # for loaded models; None selects half of the available RAM
    speaker_model: str | None = None  # the embedding model for diarization; None selects the default
    api_language: str | None = None  # for a request for whisper-1 that names no language
    bucket: str | None = None
    admins: Annotated[frozenset[str], NoDecode] = frozenset()
    reviewers: Annotated[frozenset[str], NoDecode] = frozenset()

    # On ZeroGPU, torch reports a GPU that only decorated calls may use.
    zero_gpu: bool = Field(default=False, validation_alias="SPACES_ZERO_GPU")
    space_id: str | None = Field(default=None, validation_alias="SPACE_ID")
    space_host: str | None = Field(default=None, validation_alias="SPACE_HOST")
    space_author_name: str | None = Field(default=None, validation_alias="SPACE_AUTHOR_NAME")
    space_memory: str = Field(default="", validation_alias="MEMORY")  # such as "16Gi"
    space_disk_gb: float | None = Field(default=None, validation_alias="HF_SPACE_DISK_GB")
    zero_gpu_offload_directory: Path = Field(
        default=Path("~/.zerogpu/tensors"), validation_alias="ZEROGPU_OFFLOAD_DIR"
    )
    oauth_client_id: str | None = Field(default=None, validation_alias="OAUTH_CLIENT_ID")
    gradio_server_name: str | None = Field(default=None, validation_alias="GRADIO_SERVER_NAME")

    @field_validator("home")
    @classmethod
    def _resolve_home(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @field_validator("max_gb", "max_hours", "memory_gb", mode="before")
    @classmethod
    def _parse_limit(cls, value: str | float | None, info: ValidationInfo) -> float | None:
        if value is None:
            return None
        try:
            limit = float(value)
        except ValueError:
            limit = math.nan
        if not 0 <= limit < math.inf:
            # Pydantic passes this exception through, so the user gets one line that names the variable.
            variable = f"EARMARK_{info.field_name}".upper()
            raise EarmarkError(f"{variable} must be a number that is 0 or greater, not {value!r}.")
        return limit

    @field_validator("admins", "reviewers", mode="before")
    @classmethod
    def _parse_usernames(cls, value: str | frozenset[str]) -> frozenset[str]:
        usernames = value.replace(",", " ").split() if isinstance(value, str) else value
        return frozenset(username.lower() for username in usernames)

    @field_validator("zero_gpu", mode="before")
    @classmethod
    def _parse_zero_gpu(cls, value: str | bool) -> bool:
        return str(value).lower() in ("1", "t", "true")  # the values that the `spaces` package accepts

    @property
    def data_directory(self) -> DataDirectory:
        """The paths under `home`."""
        return DataDirectory(self.home)

    @property
    def max_file_bytes(self) -> int:
        """`max_gb` in bytes."""
        return round(self.max_gb * 1e9)

    @property
    def audio_limits(self) -> AudioLimits:
        """The limits to pass to `open_audio`."""
        return AudioLimits(self.max_file_bytes, self.max_hours)

    @property
    def space_memory_bytes(self) -> int | None:
        """A Space's memory limit. None elsewhere, where MEMORY may mean anything, or if it is not a size."""
        if not self.is_space:
            return None
        try:
            return TypeAdapter(ByteSize).validate_python(self.space_memory.removesuffix("B") + "B")
        except ValidationError:
            return None

    @property
    def is_space(self) -> bool:
        """Whether the process runs on a Hugging Face Space."""
        return self.space_id is not None

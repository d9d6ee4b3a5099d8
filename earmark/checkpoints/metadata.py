"""The files that a fine-tuned model directory holds beside its weights."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from earmark.errors import FormatError, ModelError
from earmark.utils.files import read_json_model, read_lines, write_atomically, write_json_model

METADATA_FILE_NAME = "earmark.json"
REPORT_FILE_NAME = "report.json"
MARKDOWN_REPORT_FILE_NAME = "report.md"
CURVES_FILE_NAME = "curves.svg"
# IDs and fingerprints of the clips that the model, or any of its base models, was trained on.
TRAINING_FINGERPRINTS_FILE_NAME = "trained_on.txt"
PROGRESS_FILE_NAME = "progress.json"  # in the partial directory

JOINS_SEGMENTS_SETTING = "joins_segments"  # a key of `training_settings`

WEIGHT_FILE_SUFFIXES = (".pt", ".bin", ".safetensors")


class ModelMetadata(BaseModel):
    """The content of earmark.json. The aliases are the stored keys and must not change."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True)

    id: str
    base_model: str = Field(validation_alias="parent", serialization_alias="parent")
    # Unlike a directory path in `base_model`, the checkpoint ID is the same on every machine.
    base_model_id: str = Field(validation_alias="parent_id", serialization_alias="parent_id")
    license: str = Field(validation_alias="licence", serialization_alias="licence")
    languages: list[str]
    dataset_hash: str | None = Field(validation_alias="export", serialization_alias="export")
    training_settings: dict[str, JsonValue] = Field(
        validation_alias="settings", serialization_alias="settings"
    )
    format_version: int = Field(default=1, validation_alias="format", serialization_alias="format")


def read_model_metadata(directory: Path) -> ModelMetadata | None:
    """Read earmark.json from `directory`, or return None if it is not a fine-tuned model."""
    path = directory / METADATA_FILE_NAME
    if not path.is_file():
        return None
    try:
        return read_json_model(path, ModelMetadata)
    except FormatError as error:
        raise ModelError(f"{path} is damaged, or is from a newer Earmark.") from error


def write_model_metadata(directory: Path, metadata: ModelMetadata) -> None:
    """Write `metadata` to earmark.json in `directory`."""
    write_json_model(directory / METADATA_FILE_NAME, metadata)


def get_checkpoint_directory(checkpoint_path: Path) -> Path:
    """Return the directory of `checkpoint_path`, which is a model directory or a weight file."""
    return checkpoint_path if checkpoint_path.is_dir() else checkpoint_path.parent


def read_training_fingerprints(checkpoint_path: Path) -> set[str]:
    """Return the training clip fingerprints of `checkpoint_path`; empty for a stock checkpoint."""
    directory = get_checkpoint_directory(checkpoint_path)
    if not (directory / METADATA_FILE_NAME).is_file():
        return set()
    return set(read_lines(directory / TRAINING_FINGERPRINTS_FILE_NAME))


def write_training_fingerprints(directory: Path, fingerprints: Iterable[str]) -> None:
    """Write `fingerprints` to `directory`, sorted, one per line."""
    content = "".join(f"{fingerprint}\n" for fingerprint in sorted(fingerprints))
    write_atomically(directory / TRAINING_FINGERPRINTS_FILE_NAME, content)


def get_partial_directory(output_directory: Path) -> Path:
    """Return the directory that holds a run's state until `output_directory` is complete."""
    return output_directory.with_name(f"{output_directory.name}.partial")


def list_weight_files(checkpoint_path: Path) -> list[Path]:
    """Return the weight files of `checkpoint_path`, which is a model directory or a single file."""
    if not checkpoint_path.is_dir():
        return [checkpoint_path]
    # MMS has over a thousand adapter files, and loads one at a time.
    paths = (path for path in checkpoint_path.iterdir() if not path.name.startswith("adapter."))
    return sorted(path for path in paths if path.suffix in WEIGHT_FILE_SUFFIXES)


def is_trained_on_normalized_audio(checkpoint_path: Path) -> bool:
    """Return whether Earmark trained `checkpoint_path`: every run normalizes its audio's loudness."""
    return (get_checkpoint_directory(checkpoint_path) / METADATA_FILE_NAME).is_file()

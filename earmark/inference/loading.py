"""Construction of a recognizer from a local checkpoint, and translation of loading errors."""

import logging
import pkgutil
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from zipfile import BadZipFile

from safetensors import SafetensorError

from earmark.checkpoints.catalog import ModelSpec
from earmark.checkpoints.download import download_checkpoint_file, find_cached_checkpoint
from earmark.errors import ModelError, summarize_error
from earmark.inference.weight_cache import WeightCache
from earmark.models.base import (
    BARE_ENCODER_CAUSE,
    BareEncoderError,
    InvalidCheckpointError,
    LoadOptions,
    ModelFamily,
    Recognizer,
    UnsupportedModelError,
)
from earmark.models.families import MODEL_FAMILIES, inspect_checkpoint, select_model_family

logger = logging.getLogger(__name__)

# What torch, safetensors and transformers raise for a truncated, corrupt or incomplete checkpoint.
_CORRUPT_FILE_ERRORS = (
    BadZipFile,
    EOFError,
    InvalidCheckpointError,
    OSError,
    RuntimeError,
    SafetensorError,
    UnpicklingError,
    ValueError,
)


def load_recognizer(
    spec: ModelSpec, path: Path, device: str | None = None, weight_cache: WeightCache | None = None
) -> Recognizer:
    """Load the float32 recognizer at `path` onto `device`, which defaults to CUDA if it is available.

    Its int8 variant is stored in `weight_cache`, so its weights must not be modified if that is given.
    """
    try:
        checkpoint = inspect_checkpoint(path)
        create_recognizer = pkgutil.resolve_name(select_model_family(checkpoint).recognizer_path)
        download_file = partial(download_checkpoint_file, spec, checkpoint.directory)
        options = LoadOptions(
            device,
            spec.whisper_token,
            spec.adapter,
            None if spec.is_local else download_file,
            weight_cache.create_memoizer(path) if weight_cache else None,
        )
        recognizer: Recognizer = create_recognizer(checkpoint, options)
    except UnsupportedModelError as error:
        raise type(error)(f"{spec.name} cannot be used: {error}.") from error
    except (MemoryError, PermissionError) as error:
        raise ModelError(f"{spec.name} could not be loaded: {summarize_error(error)}.") from error
    except _CORRUPT_FILE_ERRORS as error:
        raise _create_corrupt_file_error(spec, error) from error
    except ModelError:
        raise
    except Exception as error:  # a defect in one model's loader must not stop the other models
        logger.exception("Loading %s from %s failed", spec.name, path)
        cause = f"{type(error).__name__}: {summarize_error(error)}"
        raise ModelError(f"{spec.name} could not be loaded ({cause}).") from error
    return recognizer


def require_transcriber(spec: ModelSpec) -> None:
    """Raise BareEncoderError if the catalog marks `spec` as a base model only, before it is downloaded."""
    if spec.base_only:
        raise BareEncoderError(f"{spec.name} cannot be used: {BARE_ENCODER_CAUSE}.")


def find_model_family(spec: ModelSpec) -> ModelFamily | None:
    """Return the family of `spec` without downloading or loading it, or None if it is unknown."""
    path = find_cached_checkpoint(spec)
    if path is None:
        return next((family for family in MODEL_FAMILIES if family.name == spec.family), None)
    try:
        return select_model_family(inspect_checkpoint(path))
    except ModelError:  # loading the model reports the cause
        return None


def import_model_libraries() -> None:
    """Import every family's recognizer ahead of its first use, which takes several seconds."""
    for family in MODEL_FAMILIES:
        pkgutil.resolve_name(family.recognizer_path)


def _create_corrupt_file_error(spec: ModelSpec, error: Exception) -> ModelError:
    cause = summarize_error(error).split(". ")[0].rstrip(".")
    # torch reports a failed CPU allocation as a plain RuntimeError, and a CUDA one as a subclass of it.
    if any(text in str(error) for text in ("can't allocate memory", "out of memory")):
        return ModelError(f"{spec.name} does not fit in memory: {cause}.")
    if spec.is_local:
        return InvalidCheckpointError(f"{spec.name} is damaged: {cause}. Check the path, or copy it again.")
    return InvalidCheckpointError(
        f"{spec.name} is damaged: {cause}. Delete it on the Models page and try again.",
        cli_hint=f"Or run `hf cache rm model/{spec.source}`.",
    )

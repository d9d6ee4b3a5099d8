"""Storage of calibration measurements by checkpoint, torch version and language."""

import hashlib
import json
import logging
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, RootModel

from earmark.checkpoints.metadata import list_weight_files, read_model_metadata
from earmark.errors import FormatError
from earmark.inference.apple_gpu import APPLE_GPU_CONFIG
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.models.base import FLOAT32_CONFIG, InferenceConfig
from earmark.settings import DataDirectory
from earmark.transcript import ComputeType
from earmark.utils.files import read_json_model, write_json_model

logger = logging.getLogger(__name__)

# Parts of the stored labels, which must not change.
_FLOAT32_LABEL = "exact"
_APPLE_GPU_LABEL = "mps"
_SUBSAMPLED_PADDING_SUFFIX = ", thin padding"


class CalibrationState(BaseModel):
    """The measurements for one checkpoint and language. The aliases are the stored keys."""

    model_config = ConfigDict(validate_by_name=True)

    # Stored label -> (characters compared, characters that differed from float32), both weighted.
    mismatch_counts: dict[str, tuple[float, float]] = Field(
        default_factory=dict, validation_alias="tallies", serialization_alias="tallies"
    )
    # The outcome, for display without loading the model.
    selected_label: str = Field(default=_FLOAT32_LABEL, validation_alias="path", serialization_alias="path")
    is_complete: bool = Field(default=False, validation_alias="settled", serialization_alias="settled")

    def get_counts(self, config: InferenceConfig) -> tuple[float, float]:
        """Return the compared and mismatched character counts of `config`."""
        return self.mismatch_counts.get(_format_label(config), (0.0, 0.0))

    def add_counts(self, config: InferenceConfig, compared: float, mismatched: float) -> None:
        """Add `compared` and `mismatched` characters to the counts of `config`."""
        previous_compared, previous_mismatched = self.get_counts(config)
        totals = (previous_compared + compared, previous_mismatched + mismatched)
        self.mismatch_counts[_format_label(config)] = totals

    def discard_counts(self, config: InferenceConfig) -> None:
        """Forget the measurements of `config`, so that it must pass calibration again."""
        self.mismatch_counts.pop(_format_label(config), None)
        self.is_complete = False

    def record_selection(self, config: InferenceConfig, *, is_complete: bool) -> None:
        """Record that calibration selected `config`, and whether more audio could change that."""
        self.selected_label = _format_label(config)
        self.is_complete = is_complete


class _CalibrationFile(RootModel[dict[str, CalibrationState]]):
    """The states of one checkpoint, by language."""


class CalibrationCache:
    """Calibration states, which are stored in a data directory or else held in memory."""

    def __init__(self, data_directory: DataDirectory | None = None) -> None:
        """Create a cache in `data_directory`, or one that never touches the disk if it is None."""
        self._data_directory = data_directory
        self._unsaved_states: dict[str, dict[str, CalibrationState]] = {}

    def read_state(self, calibration_key: str, language: str | None) -> CalibrationState:
        """Return a copy of the state of `calibration_key` and `language`, which is empty at first."""
        state = self._read_states(calibration_key).get(language or UNDETERMINED_LANGUAGE)
        return state.model_copy(deep=True) if state else CalibrationState()

    def write_state(self, calibration_key: str, language: str | None, state: CalibrationState) -> None:
        """Store `state` for `calibration_key` and `language`."""
        states = self._read_states(calibration_key)
        self._write_states(calibration_key, states | {language or UNDETERMINED_LANGUAGE: state})

    def get_summaries(self, checkpoint_path: Path) -> dict[str, str]:
        """Return the selected configuration of `checkpoint_path` for each calibrated language."""
        states = self._read_states(compute_calibration_key(checkpoint_path))
        return {
            language: str(_parse_label(state.selected_label))
            for language, state in states.items()
            if state.is_complete
        }

    def copy_calibration(self, source_checkpoint_path: Path, target_checkpoint_path: Path) -> None:
        """Apply the source checkpoint's calibration to a target that has the same weights."""
        states = self._read_states(compute_calibration_key(source_checkpoint_path))
        self._write_states(compute_calibration_key(target_checkpoint_path), states)

    def _read_states(self, calibration_key: str) -> dict[str, CalibrationState]:
        if self._data_directory is None or calibration_key in self._unsaved_states:
            return self._unsaved_states.get(calibration_key, {})
        path = _get_state_path(self._data_directory, calibration_key)
        if not path.exists():
            return {}
        try:
            return read_json_model(path, _CalibrationFile).root
        except (FormatError, OSError) as error:
            logger.info("Ignoring a stored calibration, which will be measured again: %s", error)
            return {}

    def _write_states(self, calibration_key: str, states: dict[str, CalibrationState]) -> None:
        self._unsaved_states[calibration_key] = states
        if self._data_directory is None:
            return
        try:
            self._data_directory.create_root()
            self._data_directory.calibration_directory.mkdir(exist_ok=True)
            write_json_model(_get_state_path(self._data_directory, calibration_key), _CalibrationFile(states))
        except OSError as error:  # a full disk must not stop a transcription
            logger.warning("The calibration could not be saved: %s", error)
        else:
            self._unsaved_states.pop(calibration_key, None)


def compute_calibration_key(checkpoint_path: Path) -> str:
    """Return a key that changes with the weights and the torch version, but not when a fine-tune moves."""
    if metadata := read_model_metadata(checkpoint_path):
        identifiers = [metadata.id]
    else:
        weight_files = list_weight_files(checkpoint_path)
        identifiers = [f"{path.resolve()} {path.stat().st_mtime_ns}" for path in weight_files]
    return hashlib.sha256(json.dumps([version("torch"), *identifiers]).encode()).hexdigest()[:20]


def format_calibration_summary(summaries: Mapping[str, str]) -> str:
    """Return `summaries` as one line, which names the languages only if their configurations differ."""
    if not summaries:
        return "not calibrated"
    labels = set(summaries.values())
    if len(labels) == 1:
        return labels.pop()
    return "; ".join(f"{language}: {label}" for language, label in summaries.items())


def _get_state_path(data_directory: DataDirectory, calibration_key: str) -> Path:
    return data_directory.calibration_directory / f"{calibration_key}.json"


def _format_label(config: InferenceConfig) -> str:
    if config.use_apple_gpu:
        return _APPLE_GPU_LABEL
    if config.subsample_padding:
        return f"{config.compute_type}{_SUBSAMPLED_PADDING_SUFFIX}"
    if config.compute_type is ComputeType.FLOAT32:
        return _FLOAT32_LABEL
    return str(config.compute_type)


def _parse_label(label: str) -> InferenceConfig:
    if label == _FLOAT32_LABEL:
        return FLOAT32_CONFIG
    if label == _APPLE_GPU_LABEL:
        return APPLE_GPU_CONFIG
    compute_type = ComputeType(label.removesuffix(_SUBSAMPLED_PADDING_SUFFIX))
    return InferenceConfig(compute_type, subsample_padding=label.endswith(_SUBSAMPLED_PADDING_SUFFIX))

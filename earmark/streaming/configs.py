"""Selection of a stream's compute types, without the minutes of audio that calibration needs."""

import logging
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from earmark.audio.samples import to_samples
from earmark.audio.source import open_audio
from earmark.errors import ModelError
from earmark.inference.calibration import count_mismatches, resolve_inference_config
from earmark.inference.model import AsrModel
from earmark.models.base import FLOAT32_CONFIG, InferenceConfig
from earmark.settings import NO_AUDIO_LIMITS
from earmark.transcript import ComputeType
from earmark.transcription import EXAMPLE_AUDIO_PATH

logger = logging.getLogger(__name__)

EXAMPLE_SAMPLES = to_samples(6)
EXAMPLE_LANGUAGE = "en"
# The example is short, so this detects a type that breaks the model, and not one that costs a few errors.
MAX_EXAMPLE_MISMATCH_RATE = 0.03


class StreamConfigs(NamedTuple):
    """The configurations of a stream's two kinds of result."""

    final: InferenceConfig
    provisional: InferenceConfig


_uncalibrated_configs: WeakKeyDictionary[AsrModel, StreamConfigs] = WeakKeyDictionary()


def resolve_stream_configs(model: AsrModel, language: str | None) -> StreamConfigs:
    """Return the requested or calibrated configuration of `model`, or else test its fastest one."""
    config = resolve_inference_config(model, {language: []})
    state = model.calibration_cache.read_state(model.calibration_key, language)
    if state.is_complete or model.compute_type is not ComputeType.AUTO or not model.candidate_configs:
        return StreamConfigs(config, config)
    if model not in _uncalibrated_configs:
        _uncalibrated_configs[model] = _compare_fastest_config(model)
    return _uncalibrated_configs[model]


def _compare_fastest_config(model: AsrModel) -> StreamConfigs:
    """Select the fastest type if it runs. Final results, which are stored, also need it to match float32."""
    config = model.candidate_configs[0]
    blocks = open_audio(EXAMPLE_AUDIO_PATH, NO_AUDIO_LIMITS).iter_blocks()
    clips = [np.concatenate(list(blocks))[:EXAMPLE_SAMPLES]]
    references = model.transcribe(clips, FLOAT32_CONFIG, EXAMPLE_LANGUAGE)
    try:
        hypotheses = model.transcribe(clips, config, EXAMPLE_LANGUAGE)
        model.retain_variant(config)
    except ModelError as error:
        logger.warning("Skipping the compute type %s: %s", config, error)
        return StreamConfigs(FLOAT32_CONFIG, FLOAT32_CONFIG)
    compared, mismatched = count_mismatches(references, hypotheses)
    matches_float32 = mismatched < MAX_EXAMPLE_MISMATCH_RATE * compared
    return StreamConfigs(final=config if matches_float32 else FLOAT32_CONFIG, provisional=config)

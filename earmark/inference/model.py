"""A loaded model of any family, with the preprocessing that every clip needs."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Self, cast

import numpy as np

from earmark.audio.loudness import normalize_loudness
from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.audio.segmentation import find_split_point
from earmark.checkpoints.catalog import Catalog, ModelSpec, apply_window_decision
from earmark.checkpoints.download import download_checkpoint
from earmark.checkpoints.metadata import is_trained_on_normalized_audio
from earmark.decoding.hotwords import Glossary
from earmark.decoding.spelling_correction import apply_glossary_spelling
from earmark.errors import ModelError, summarize_error
from earmark.inference.apple_gpu import offer_apple_gpu
from earmark.inference.calibration_cache import CalibrationCache, compute_calibration_key
from earmark.inference.loading import load_recognizer, require_transcriber
from earmark.inference.memory import release_free_memory
from earmark.inference.weight_cache import WeightCache
from earmark.models.base import (
    FLOAT32_CONFIG,
    InferenceConfig,
    Recognizer,
    TwoStepRecognizer,
    WindowRecognizer,
)
from earmark.settings import Settings
from earmark.transcript import ComputeType, Hypothesis, concatenate_hypotheses
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage

logger = logging.getLogger(__name__)

MIN_CLIP_SAMPLES = SAMPLE_RATE // 10  # no word is shorter, and convolutions fail on very short input

# Serializes all models of a process: each uses every core, and constructing one temporarily changes
# torch's global defaults.
_INFERENCE_LOCK = threading.RLock()


def _reset_inference_lock() -> None:
    """Replace the lock in a forked process, such as a ZeroGPU call, which lacks the thread that holds it."""
    global _INFERENCE_LOCK
    _INFERENCE_LOCK = threading.RLock()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_reset_inference_lock)


class DeviceUnavailableError(ModelError):
    """A device that refused a call, such as a shared GPU whose quota is used up."""


class AsrModel:
    """A speech recognition model. Its output depends only on the arguments of `transcribe`."""

    def __init__(
        self,
        spec: ModelSpec,
        load_recognizer: Callable[[], Recognizer],
        *,
        compute_type: ComputeType = ComputeType.AUTO,
        requires_normalized_audio: bool = False,
        calibration_cache: CalibrationCache | None = None,
        calibration_key: str = "",
    ) -> None:
        """Load the model. `load_recognizer` is called again if the float32 weights were released."""
        self.spec = spec
        self.compute_type = compute_type
        self.requires_normalized_audio = requires_normalized_audio
        self.calibration_cache = calibration_cache or CalibrationCache()
        self.calibration_key = calibration_key
        self._load_recognizer = load_recognizer
        self._variants: dict[InferenceConfig, Recognizer] = {}
        self._retained_variant_keys: set[InferenceConfig] = set()
        recognizer = self.recognizer
        self.candidate_configs = list(recognizer.candidate_configs)
        self.size_bytes = recognizer.size_bytes
        self._max_input_samples = recognizer.max_input_samples
        self._supports_hotwords = recognizer.supports_hotwords
        self.is_on_gpu = str(recognizer.device).startswith("cuda")
        # The limit for `iter_windows`. With 0, every segment is decoded alone.
        self.window_samples = 0
        # Not isinstance, which ignores the attributes that a wrapper forwards.
        if spec.joins_segments and hasattr(recognizer, "transcribe_windows"):
            self.window_samples = self._max_input_samples

    @classmethod
    def from_recognizer(cls, spec: ModelSpec, recognizer: Recognizer) -> Self:
        """Wrap `recognizer`, which is in training: it is never converted, and its input is normalized."""
        model = cls(spec, lambda: recognizer, requires_normalized_audio=True)
        model.candidate_configs = []
        return model

    @property
    def recognizer(self) -> Recognizer:
        """The float32 recognizer, which is reloaded if `retain_variant` released it."""
        with _INFERENCE_LOCK:
            if FLOAT32_CONFIG not in self._variants:
                release_free_memory()
                self._variants[FLOAT32_CONFIG] = self._load_recognizer()
            return self._variants[FLOAT32_CONFIG]

    def supports_config(self, config: InferenceConfig) -> bool:
        """Return whether the model can run `config` on its device."""
        variant_key = _get_variant_key(config)
        if config.subsample_padding:
            return variant_key in self.candidate_configs
        return config.compute_type in self._list_compute_types()

    def create_explicit_config(self, compute_type: ComputeType) -> InferenceConfig:
        """Return the configuration for a `compute_type` that the user requested, without calibration.

        Explicit float32 reproduces the model card's inference code, so a stock checkpoint receives its
        audio unchanged. A model that was trained on loudness-normalized audio always receives that.
        """
        if compute_type is ComputeType.FLOAT32:
            return InferenceConfig(normalize_loudness=self.requires_normalized_audio)
        config = InferenceConfig(compute_type)
        self._require_supported_config(config)
        self.retain_variant(config)
        return config

    def retain_variant(self, config: InferenceConfig) -> None:
        """Keep the weights for `config` in memory, and release those that no run has selected."""
        with _INFERENCE_LOCK, self._translate_runtime_errors(config):
            self._get_variant(config)
            self._retained_variant_keys.add(_get_variant_key(config))
            self._release_variants_except(self._retained_variant_keys)

    @contextmanager
    def lock_recognizer(self, config: InferenceConfig | None = None) -> Iterator[Recognizer]:
        """Yield the recognizer for `config`, or any that is loaded, while no other model runs."""
        with _INFERENCE_LOCK:
            config = config or next(iter(self._variants), FLOAT32_CONFIG)
            with self._translate_runtime_errors(config):
                yield self._get_variant(config)

    def transcribe(
        self,
        clips: Sequence[Waveform],
        config: InferenceConfig,
        language: str | None = None,
        glossary: Glossary | None = None,
    ) -> list[Hypothesis]:
        """Return one hypothesis for each of `clips`, which may have any length, computed with `config`."""
        return self.transcribe_windows([[clip] for clip in clips], config, language, glossary)

    def transcribe_windows(
        self,
        windows: Sequence[Sequence[Waveform]],
        config: InferenceConfig,
        language: str | None = None,
        glossary: Glossary | None = None,
        network_executor: Executor | None = None,
    ) -> list[Hypothesis]:
        """Return one hypothesis for each clip of `windows`, as `iter_windows` grouped them.

        With `network_executor`, the calling thread runs only the steps before and after the network.
        """
        self._require_supported_config(config)
        clips = [(window_index, clip) for window_index, window in enumerate(windows) for clip in window]
        hypotheses = [Hypothesis() for _ in clips]
        batch_indices = []
        for index, (_, clip) in enumerate(clips):
            if len(clip) < MIN_CLIP_SAMPLES or np.ptp(clip) == 0:
                continue
            if len(clip) > self._max_input_samples:
                hypotheses[index] = self._transcribe_long_clip(clip, config, language, glossary)
            else:
                batch_indices.append(index)
        if batch_indices:
            groups = groupby((clips[index] for index in batch_indices), itemgetter(0))
            batch = [[clip for _, clip in group] for _, group in groups]
            batch_hypotheses = self._transcribe_batch(batch, config, language, glossary, network_executor)
            for index, hypothesis in zip(batch_indices, batch_hypotheses, strict=True):
                hypotheses[index] = hypothesis
        return hypotheses

    def transcribe_continuation(
        self,
        context: Sequence[tuple[Waveform, str]],
        clip: Waveform,
        config: InferenceConfig,
        language: str | None = None,
        glossary: Glossary | None = None,
    ) -> Hypothesis:
        """Return the hypothesis for `clip`, given the preceding clips and their texts in `context`.

        Together, all clips have at most `window_samples` samples, unless `context` is empty.
        """
        if not context or len(clip) < MIN_CLIP_SAMPLES:
            return self.transcribe([clip], config, language, glossary)[0]
        if config.normalize_loudness or self.requires_normalized_audio:
            context = [(normalize_loudness(context_clip), text) for context_clip, text in context]
            clip = normalize_loudness(clip)
        with _INFERENCE_LOCK, self._translate_runtime_errors(config):
            variant = cast(WindowRecognizer, self._get_variant(config))
            hypothesis = variant.transcribe_continuation(context, clip, language)
        if not glossary:
            return hypothesis
        return apply_glossary_spelling(hypothesis, glossary, not self._supports_hotwords)

    def _transcribe_long_clip(
        self, clip: Waveform, config: InferenceConfig, language: str | None, glossary: Glossary | None
    ) -> Hypothesis:
        split_index = find_split_point(clip)
        (first,) = self.transcribe([clip[:split_index]], config, language, glossary)
        (second,) = self.transcribe([clip[split_index:]], config, language, glossary)
        return concatenate_hypotheses(first, second, split_index)

    def _transcribe_batch(
        self,
        windows: list[list[Waveform]],
        config: InferenceConfig,
        language: str | None,
        glossary: Glossary | None,
        network_executor: Executor | None,
    ) -> list[Hypothesis]:
        if config.normalize_loudness or self.requires_normalized_audio:
            windows = [[normalize_loudness(clip) for clip in window] for window in windows]
        run_network = partial(self._run_network, windows, config, language, glossary)
        try:
            with self._translate_runtime_errors(config):
                decode_outputs = (
                    network_executor.submit(run_network).result() if network_executor else run_network()
                )
                hypotheses = decode_outputs()
        except ModelError:
            self._discard_calibration(config, language)
            raise
        if not glossary:
            return hypotheses
        allow_fuzzy_match = not self._supports_hotwords
        return [apply_glossary_spelling(hypothesis, glossary, allow_fuzzy_match) for hypothesis in hypotheses]

    def _run_network(
        self,
        windows: list[list[Waveform]],
        config: InferenceConfig,
        language: str | None,
        glossary: Glossary | None,
    ) -> Callable[[], list[Hypothesis]]:
        """Run the steps that need the inference lock, and return a function that runs the others."""
        clips = [clip for window in windows for clip in window]
        with _INFERENCE_LOCK:
            variant = self._get_variant(config)
            if hasattr(variant, "start_transcription"):
                return cast(TwoStepRecognizer, variant).start_transcription(clips, language, glossary)
            if self.window_samples and len(windows) < len(clips):
                hypotheses = cast(WindowRecognizer, variant).transcribe_windows(windows, language)
            else:
                hypotheses = variant.transcribe(clips, language, glossary)
        return lambda: hypotheses

    def _get_variant(self, config: InferenceConfig) -> Recognizer:
        variant_key = _get_variant_key(config)
        if variant_key == FLOAT32_CONFIG:
            return self.recognizer
        if variant_key not in self._variants:
            # Release a rejected candidate first, so that memory does not grow during calibration.
            self._release_variants_except({FLOAT32_CONFIG, *self._retained_variant_keys})
            self._variants[variant_key] = self.recognizer.create_variant(variant_key)
            release_free_memory()
        return self._variants[variant_key]

    def _release_variants_except(self, variant_keys: set[InferenceConfig]) -> None:
        if self._variants.keys() - variant_keys:
            self._variants = {key: variant for key, variant in self._variants.items() if key in variant_keys}
            release_free_memory()

    def _discard_calibration(self, config: InferenceConfig, language: str | None) -> None:
        """Make `config` pass calibration again after a crash, so that a retry can select another."""
        if config in self.candidate_configs:
            state = self.calibration_cache.read_state(self.calibration_key, language)
            state.discard_counts(config)
            self.calibration_cache.write_state(self.calibration_key, language, state)

    def _list_compute_types(self) -> list[ComputeType]:
        compute_types = [ComputeType.FLOAT32, *(config.compute_type for config in self.candidate_configs)]
        return list(dict.fromkeys(compute_types))

    def _require_supported_config(self, config: InferenceConfig) -> None:
        if not self.supports_config(config):
            raise ModelError(
                f"{self.spec.name} does not support the compute type {config} on this device. "
                f"Use one of: auto, {', '.join(self._list_compute_types())}."
            )

    @contextmanager
    def _translate_runtime_errors(self, config: InferenceConfig) -> Iterator[None]:
        try:
            yield
        except ModelError:
            raise
        except Exception as error:  # a crash in one model must not stop the other models
            logger.info("%s failed in %s", self.spec.name, config, exc_info=True)
            raise ModelError(
                f"{self.spec.name} failed while running: {summarize_error(error)} (compute type: {config})"
            ) from error


def load_model(
    name: str | Path,
    *,
    device: str | None = None,
    compute_type: ComputeType | str = ComputeType.AUTO,
    catalog: Catalog | None = None,
    calibration_cache: CalibrationCache | None = None,
    weight_cache: WeightCache | None = None,
    on_progress: ProgressCallback | None = None,
) -> AsrModel:
    """Load the model `name`: a catalog name, a Hub ID, or a local file or directory.

    `device` defaults to CUDA if it is available. `compute_type` is auto, float32, bf16, fp16 or int8.
    `catalog` defaults to that of EARMARK_HOME. Without `calibration_cache`, the outcome of a calibration
    lasts only as long as the returned model. Without `weight_cache`, int8 weights are converted each time.
    """
    compute_type = parse_compute_type(compute_type)
    catalog = catalog or Catalog(Settings().data_directory)
    spec = catalog.resolve_model(str(name))
    require_transcriber(spec)
    path = download_checkpoint(spec, on_progress)
    if on_progress:
        on_progress(ProgressEvent(ProgressStage.LOADING_MODEL, subject=spec.name))
    return load_checkpoint(
        spec,
        path,
        device=device,
        compute_type=compute_type,
        calibration_cache=calibration_cache,
        weight_cache=weight_cache,
    )


def load_checkpoint(
    spec: ModelSpec,
    path: Path,
    *,
    device: str | None = None,
    compute_type: ComputeType = ComputeType.AUTO,
    calibration_cache: CalibrationCache | None = None,
    weight_cache: WeightCache | None = None,
) -> AsrModel:
    """Load the downloaded checkpoint of `spec` from `path`. The options are those of `load_model`."""
    model = AsrModel(
        apply_window_decision(spec, path),
        partial(offer_apple_gpu, partial(load_recognizer, spec, path, weight_cache=weight_cache), device),
        compute_type=compute_type,
        requires_normalized_audio=is_trained_on_normalized_audio(path),
        calibration_cache=calibration_cache,
        calibration_key=compute_calibration_key(path),
    )
    if compute_type is not ComputeType.AUTO:
        model.create_explicit_config(compute_type)  # reports an unsupported type before any audio is read
    return model


def parse_compute_type(value: str) -> ComputeType:
    """Return the ComputeType named `value`, or raise a ModelError that lists the valid names."""
    try:
        return ComputeType(value)
    except ValueError:
        raise ModelError(f"compute_type must be one of {', '.join(ComputeType)}, not {value!r}.") from None


def _get_variant_key(config: InferenceConfig) -> InferenceConfig:
    """Return `config` without its preprocessing option, which does not affect the weights."""
    return replace(config, normalize_loudness=True)

"""Selection of a compute type: the fastest whose output agrees with float32 on the user's own audio."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rapidfuzz.distance import Levenshtein

from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.errors import ModelError
from earmark.inference.batching import iter_batches
from earmark.inference.calibration_cache import CalibrationState
from earmark.inference.model import AsrModel, parse_compute_type
from earmark.models.base import FLOAT32_CONFIG, InferenceConfig
from earmark.transcript import ComputeType, Hypothesis
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage

logger = logging.getLogger(__name__)

MIN_CALIBRATION_CHARACTERS = 2000  # two or three minutes of speech
MAX_MISMATCH_RATE = 0.005  # at 0.9%, int8 costs whisper-tiny most of a WER point
# Any rounding can flip a low-confidence word, for better or worse, so its characters count less.
CONFIDENCE_THRESHOLD = 0.8
LOW_CONFIDENCE_WEIGHT = 0.2

MIN_CALIBRATION_SAMPLES = 3 * 60 * SAMPLE_RATE  # a shorter run would spend longer calibrating than it saves
MAX_CALIBRATION_SAMPLES = 15 * 60 * SAMPLE_RATE  # per run, for a model that outputs few confident words
CALIBRATION_BATCH_CLIPS = 4  # small, so that a job can be cancelled or preempted between batches

ClipsByLanguage = Mapping[str | None, Iterable[Waveform]]


class PrecisionCalibrator:
    """Resolves one model's configuration for one file, job or evaluation, a batch at a time.

    It holds no reference to the model between steps, so a model cache can evict the model meanwhile.
    """

    def __init__(self, clips_by_language: ClipsByLanguage, compute_type: ComputeType | None = None) -> None:
        """Take lazy iterables over all clips of the run. `compute_type` overrides that of the model."""
        self._compute_type = compute_type
        self._calibrations = [
            _LanguageCalibration(language, clips) for language, clips in clips_by_language.items()
        ]

    def run_step(self, model: AsrModel) -> InferenceConfig | None:
        """Compare at most one batch, and return the resolved configuration, or None if steps remain."""
        compute_type = parse_compute_type(self._compute_type or model.compute_type)
        if compute_type is not ComputeType.AUTO:
            return model.create_explicit_config(compute_type)
        if not model.candidate_configs:
            return FLOAT32_CONFIG
        selected_configs = set()
        for calibration in self._calibrations:
            config = calibration.run_step(model)
            if config is None:
                return None
            selected_configs.add(config)
        # One configuration serves the whole run, and only float32 is valid for languages that disagree.
        return selected_configs.pop() if len(selected_configs) == 1 else FLOAT32_CONFIG


def resolve_inference_config(
    model: AsrModel,
    clips_by_language: ClipsByLanguage,
    *,
    compute_type: ComputeType | None = None,
    on_progress: ProgressCallback | None = None,
) -> InferenceConfig:
    """Return the configuration for a whole file, job or evaluation. Call it before the first result.

    `clips_by_language` is read only if the compute type is "auto" and no complete calibration is cached.
    `compute_type` overrides the one that `model` was loaded with.
    """
    calibrator = PrecisionCalibrator(clips_by_language, compute_type)
    while (config := calibrator.run_step(model)) is None:
        if on_progress:
            on_progress(ProgressEvent(ProgressStage.CALIBRATING, subject=model.spec.name))
    return config


class _LanguageCalibration:
    """The calibration of one model on the first clips of one language."""

    def __init__(self, language: str | None, clips: Iterable[Waveform]) -> None:
        self._language = language
        self._batches = iter_batches(_iter_calibration_clips(clips), len, max_clips=CALIBRATION_BATCH_CLIPS)
        # Float32 output is computed once, and shared between the candidates.
        self._references: list[tuple[list[Waveform], list[Hypothesis]]] = []
        self._next_batch_indices: dict[InferenceConfig, int] = {}
        # A crash can be transient, such as a failed allocation, so it is not stored in the cache.
        self._crashed_configs: set[InferenceConfig] = set()
        self._selected_config: InferenceConfig | None = None

    def run_step(self, model: AsrModel) -> InferenceConfig | None:
        if self._selected_config:
            return self._selected_config
        state = model.calibration_cache.read_state(model.calibration_key, self._language)
        candidates = [config for config in model.candidate_configs if config not in self._crashed_configs]
        viable_configs = [config for config in candidates if not _has_failed(state, config)]
        is_complete = not viable_configs or _has_passed(state, viable_configs[0])
        if not is_complete and self._compare_next_batch(model, viable_configs[0], state):
            model.calibration_cache.write_state(model.calibration_key, self._language, state)
            return None
        selected = next((config for config in viable_configs if _has_passed(state, config)), FLOAT32_CONFIG)
        if not self._prepare_variant(model, selected):
            return None
        # An interrupted run may have stored sufficient counts without their outcome.
        if self._references or (is_complete and not state.is_complete):
            state.record_selection(selected, is_complete=is_complete)
            model.calibration_cache.write_state(model.calibration_key, self._language, state)
            self._references.clear()
        self._selected_config = selected
        return selected

    def _compare_next_batch(self, model: AsrModel, config: InferenceConfig, state: CalibrationState) -> bool:
        """Add one batch to the counts of `config` in `state`. Return False if no audio remains."""
        batch_index = self._next_batch_indices.get(config, 0)
        if batch_index == len(self._references):
            clips = next(self._batches, None)
            if clips is None:
                return False
            self._references.append((clips, model.transcribe(clips, FLOAT32_CONFIG, self._language)))
        self._next_batch_indices[config] = batch_index + 1
        clips, references = self._references[batch_index]
        try:
            hypotheses = model.transcribe(clips, config, self._language)
        except ModelError as error:
            self._skip_config(config, error)
            state.discard_counts(config)
        else:
            state.add_counts(config, *count_mismatches(references, hypotheses))
        return True

    def _prepare_variant(self, model: AsrModel, config: InferenceConfig) -> bool:
        """Convert the model now, while a failure can still select another configuration."""
        try:
            model.retain_variant(config)
        except ModelError as error:
            if config == FLOAT32_CONFIG:
                raise
            self._skip_config(config, error)
            return False
        return True

    def _skip_config(self, config: InferenceConfig, error: ModelError) -> None:
        logger.warning("Skipping the compute type %s: %s", config, error)
        self._crashed_configs.add(config)


def count_mismatches(
    references: Sequence[Hypothesis], hypotheses: Sequence[Hypothesis]
) -> tuple[float, float]:
    """Return the confidence-weighted counts of characters in `references`, and of edits to `hypotheses`."""
    compared = 0.0
    mismatched = 0.0
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        weights = _compute_character_weights(reference)
        compared += sum(weights)
        for edit in Levenshtein.editops(reference.text, hypothesis.text):
            is_appended = edit.src_pos == len(weights)
            mismatched += 1.0 if is_appended else weights[edit.src_pos]
    return compared, mismatched


def _compute_character_weights(reference: Hypothesis) -> list[float]:
    """Return a weight for each character of `reference.text`. A space has that of the preceding word."""
    weights = []
    for word in reference.words:
        weight = 1.0 if word.confidence >= CONFIDENCE_THRESHOLD else LOW_CONFIDENCE_WEIGHT
        weights.extend([weight] * (len(word.text) + 1))
    return weights[:-1]


def _has_failed(state: CalibrationState, config: InferenceConfig) -> bool:
    compared, mismatched = state.get_counts(config)
    return mismatched >= MAX_MISMATCH_RATE * max(compared, MIN_CALIBRATION_CHARACTERS)


def _has_passed(state: CalibrationState, config: InferenceConfig) -> bool:
    compared, _ = state.get_counts(config)
    return compared >= MIN_CALIBRATION_CHARACTERS and not _has_failed(state, config)


def _iter_calibration_clips(clips: Iterable[Waveform]) -> Iterator[Waveform]:
    """Yield `clips` up to MAX_CALIBRATION_SAMPLES, or nothing if they total under MIN_CALIBRATION_SAMPLES."""
    pending_clips = []
    sample_count = 0
    for clip in clips:
        pending_clips.append(clip)
        sample_count += len(clip)
        if sample_count >= MIN_CALIBRATION_SAMPLES:
            yield from pending_clips
            pending_clips.clear()
        if sample_count >= MAX_CALIBRATION_SAMPLES:
            return

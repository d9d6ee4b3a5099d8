"""Inference speed against the fastest baseline that has comparable accuracy."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy import calibrate_model
from benchmarks.harness import (
    Results,
    compute_wer_percent,
    create_temporary_directory,
    download_checkpoint,
    list_references,
    load_waveforms,
    read_manifest_records,
    read_utterances,
)
from benchmarks.speed import baselines
from benchmarks.timing import (
    Engine,
    EngineFactory,
    create_earmark_engine,
    get_fastest_config,
    summarize_timings,
    time_engines_in_subprocesses,
)
from earmark.audio.samples import Waveform, iter_clips
from earmark.audio.segmentation import find_speech_segments
from earmark.audio.source import open_audio
from earmark.inference.batching import iter_window_batches, iter_windows
from earmark.inference.calibration_cache import CalibrationCache
from earmark.inference.model import AsrModel, load_model
from earmark.inference.weight_cache import WeightCache
from earmark.models.base import InferenceConfig
from earmark.settings import NO_AUDIO_LIMITS, Settings
from tests.support.models.random_checkpoints import write_gigaam_checkpoint

CTC_MODEL = "wav2vec2-english"
WHISPER_MODEL = "whisper-small"
TURBO_MODEL = "whisper-large-v3-turbo"
MAX_LISTED_FILES = 2
MAX_WER_INCREASE = 0.3  # Points. A quantized baseline that loses more does not count.
EXPLICIT_FLOAT32_CONFIG = InferenceConfig(normalize_loudness=False)  # What --exact selects.


def measure_whisper_on_clips() -> Results:
    """Compare Whisper with faster-whisper on short utterances."""
    clips, references = _load_librispeech(stride=6)
    return _measure_whisper(WHISPER_MODEL, _calibrate_model(WHISPER_MODEL), _load_engine, clips, references)


def measure_whisper_on_calls() -> Results:
    """Compare Whisper with faster-whisper on long recordings, including VAD."""
    clips, references = _load_calls()
    return _measure_whisper(
        WHISPER_MODEL, _calibrate_model(WHISPER_MODEL), _load_segmenting_engine, clips, references
    )


def measure_turbo_on_calls() -> Results:
    """Do the same with whisper-large-v3-turbo, on the second recording only, which was not tuned on.

    Calibration is skipped, because its float32 reference would take longer than the measurement.
    """
    clips, references = _load_calls()
    model = _load_with_caches(TURBO_MODEL)
    config = get_fastest_config(model)
    model.retain_variant(config)  # fills the weight cache
    return _measure_whisper(TURBO_MODEL, config, _load_segmenting_engine, clips[1:], references[1:])


def measure_ctc() -> Results:
    """Compare wav2vec2 with ONNX Runtime in float32 and int8."""
    config = _calibrate_model(CTC_MODEL)
    checkpoint = download_checkpoint(CTC_MODEL)
    clips, references = _load_librispeech(stride=3)
    with create_temporary_directory() as directory:
        onnx_directory = directory / "onnx"
        baselines.export_ctc_to_onnx(checkpoint, onnx_directory)
        factories = {
            "earmark": partial(_load_engine, CTC_MODEL, config),
            "earmark_float32": partial(_load_engine, CTC_MODEL, EXPLICIT_FLOAT32_CONFIG),
            "onnx_float32": partial(
                baselines.create_onnx_ctc_engine, checkpoint, onnx_directory / "float32.onnx"
            ),
            "onnx_int8": partial(baselines.create_onnx_ctc_engine, checkpoint, onnx_directory / "int8.onnx"),
        }
        return _compare_engines(factories, clips, references, round_count=2) | {"compute_type": str(config)}


def measure_gigaam(size: str) -> Results:
    """Compare a randomly initialized GigaAM of `size` with ONNX Runtime in int8.

    Random weights produce only low-confidence words, so calibration is skipped and no WER is reported.
    """
    clips, _ = _load_librispeech(stride=6)
    with create_temporary_directory() as directory:
        checkpoint = write_gigaam_checkpoint(directory / "checkpoint", size)
        onnx_directory = directory / "onnx"
        baselines.export_gigaam_to_onnx(checkpoint, onnx_directory)
        factories = {
            "earmark": partial(_load_engine, checkpoint),
            "earmark_float32": partial(_load_engine, checkpoint, EXPLICIT_FLOAT32_CONFIG),
            "onnx_int8": partial(
                baselines.create_onnx_gigaam_engine, checkpoint, onnx_directory / "int8.onnx"
            ),
        }
        _load_engine(checkpoint)  # fills the weight cache
        try:
            return _compare_engines(factories, clips, round_count=3)
        finally:
            WeightCache(Settings().data_directory).delete_weights(checkpoint)


def _measure_whisper(
    model_name: str,
    config: InferenceConfig,
    load_engine: Callable[[str, InferenceConfig], Engine],
    clips: Sequence[Waveform],
    references: Sequence[str],
) -> Results:
    with create_temporary_directory() as directory:
        converted_directory = directory / "ctranslate2"
        baselines.convert_whisper(download_checkpoint(model_name), converted_directory)
        create_baseline = partial(baselines.create_faster_whisper_engine, converted_directory)
        factories = {
            "earmark": partial(load_engine, model_name, config),
            "faster_whisper": partial(create_baseline, batched=False),
            "faster_whisper_batched": partial(create_baseline, batched=True),
        }
        return _compare_engines(factories, clips, references) | {"compute_type": str(config)}


def _compare_engines(
    factories: Mapping[str, EngineFactory],
    clips: Sequence[Waveform],
    references: Sequence[str] = (),
    round_count: int = 1,
) -> Results:
    """Return each engine's RTFx and peak memory, and its WER in the first round if there are `references`."""
    timings = time_engines_in_subprocesses(factories, clips, round_count)
    wers = {}
    if references:
        for name, timing in timings.items():
            wers[name] = compute_wer_percent(references, timing.hypotheses[: len(references)])
    baseline_names = [name for name in factories if not name.startswith("earmark")]
    if "onnx_float32" in wers and wers["onnx_int8"] > wers["onnx_float32"] + MAX_WER_INCREASE:
        baseline_names.remove("onnx_int8")
    peaks_gb = {name: timing.peak_gb for name, timing in timings.items()}
    results = summarize_timings(timings, baseline_names) | {"wer": wers, "peak_gb": peaks_gb}
    if 0 < len(references) <= MAX_LISTED_FILES:
        results["wer_by_file"] = {
            name: [
                compute_wer_percent([reference], [text])
                for reference, text in zip(references, timing.hypotheses, strict=False)
            ]
            for name, timing in timings.items()
        }
    return results


def _load_with_caches(model_name: str | Path) -> AsrModel:
    """Load `model_name` with the calibrations and int8 weights of the data directory, as a command does."""
    data_directory = Settings().data_directory
    return load_model(
        model_name,
        calibration_cache=CalibrationCache(data_directory),
        weight_cache=WeightCache(data_directory),
    )


def _calibrate_model(model_name: str) -> InferenceConfig:
    """Return the calibrated configuration of `model_name`, whose weights are then in the weight cache."""
    return calibrate_model(_load_with_caches(model_name))


def _load_engine(model_name: str | Path, config: InferenceConfig | None = None) -> Engine:
    """Load `model_name` and keep only the weights for `config`, which defaults to the fastest one."""
    model = _load_with_caches(model_name)
    config = config or get_fastest_config(model)
    model.retain_variant(config)
    return create_earmark_engine(model, config)


def _load_segmenting_engine(model_name: str, config: InferenceConfig) -> Engine:
    """Load an engine that segments each recording with VAD before transcribing it."""
    model = _load_with_caches(model_name)
    model.retain_variant(config)

    def transcribe_recording(waveform: Waveform) -> str:
        windows = iter_windows(
            iter_clips([waveform], find_speech_segments([waveform])), len, model.window_samples
        )
        batches = (
            model.transcribe_windows(batch, config, "en") for batch in iter_window_batches(windows, len)
        )
        return " ".join(hypothesis.text for batch in batches for hypothesis in batch)

    return lambda recordings: [transcribe_recording(waveform) for waveform in recordings]


def _load_librispeech(stride: int) -> tuple[list[Waveform], list[str]]:
    """Return the audio and reference of every `stride`-th utterance of en-librispeech-other."""
    entries = read_utterances("en-librispeech-other")[::stride]
    return load_waveforms(entries), list_references(entries)


def _load_calls() -> tuple[list[Waveform], list[str]]:
    """Return the audio and reference of each file of long calls."""
    calls = read_manifest_records("en-long-calls")
    sources = [open_audio(Path(call["audio_filepath"]), NO_AUDIO_LIMITS) for call in calls]
    references = [" ".join(segment["text"] for segment in call["segments"]) for call in calls]
    return [np.concatenate(list(source.iter_blocks())) for source in sources], references

"""python -m benchmarks.accuracy: WER against transformers, against float32, and by segmentation method."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import reference_inference
from benchmarks.harness import (
    Results,
    compute_wer_percent,
    download_checkpoint,
    list_references,
    load_waveforms,
    read_manifest_records,
    read_utterances,
    run_benchmarks,
)
from earmark.audio.samples import Span, iter_clips, to_samples
from earmark.audio.segmentation import find_speech_segments, segment_speech
from earmark.audio.source import AudioSource, open_audio
from earmark.audio.vad import VoiceActivity, compute_speech_probabilities
from earmark.evaluation.evaluator import evaluate_model
from earmark.formats.manifest import ManifestEntry
from earmark.inference.calibration import resolve_inference_config
from earmark.inference.model import AsrModel, load_model
from earmark.models.base import FLOAT32_CONFIG, InferenceConfig
from earmark.settings import NO_AUDIO_LIMITS
from earmark.transcript import ComputeType

REFERENCE_ENGINE_FACTORIES = {
    "whisper-base": reference_inference.create_whisper_engine,
    "wav2vec2-english": reference_inference.create_ctc_engine,
}
MODEL_NAMES = tuple(REFERENCE_ENGINE_FACTORIES)
ENGLISH_DATASET_NAMES = ("en-librispeech-other", "en-speechocean", "en-harper-valley", "en-fleurs")
ENERGY_THRESHOLD_RATIO = 1 / 30  # About 30 dB below the 95th-percentile frame RMS.


def calibrate_model(model: AsrModel) -> InferenceConfig:
    """Calibrate `model` on the end of en-librispeech-other, and return the configuration that it selects."""
    clips = load_waveforms(read_utterances("en-librispeech-other")[::-1])
    return resolve_inference_config(model, {"en": clips})


def compare_with_transformers() -> Results:
    """Return the WER on en-librispeech-other of Earmark and of plain transformers, both in float32."""
    entries = read_utterances("en-librispeech-other")
    clips = load_waveforms(entries)
    results = {}
    for model_name, create_engine in REFERENCE_ENGINE_FACTORIES.items():
        model = load_model(model_name)
        # An explicit compute type of float32 would also disable loudness normalization.
        float32_model = AsrModel.from_recognizer(model.spec, model.recognizer)
        reference_hypotheses = create_engine(download_checkpoint(model_name))(clips)
        results[model_name] = {
            "earmark": _evaluate_wer(entries, float32_model),
            "transformers": compute_wer_percent(list_references(entries), reference_hypotheses),
        }
    return results


def compare_with_float32(model_names: Sequence[str] = MODEL_NAMES) -> Results:
    """Return the WER of `model_names` on all English datasets, with compute types auto and float32."""
    entries = [entry for name in ENGLISH_DATASET_NAMES for entry in read_utterances(name)]
    results = {}
    for model_name in model_names:
        model = load_model(model_name)
        config = calibrate_model(model)
        results[model_name] = {
            "compute_type": str(config),
            "auto": _evaluate_wer(entries, model),
            "float32": _evaluate_wer(entries, load_model(model_name, compute_type=ComputeType.FLOAT32)),
        }
    return results


def compare_segmentation_methods() -> Results:
    """Return the WER on en-long-calls with the reference segments, with VAD, and with an energy threshold."""
    calls = read_manifest_records("en-long-calls")
    references = [call["text"] for call in calls]
    sources = [open_audio(Path(call["audio_filepath"]), NO_AUDIO_LIMITS) for call in calls]
    spans_by_method = {
        "reference": [
            sorted(
                Span(to_samples(segment["start"]), to_samples(segment["end"])) for segment in call["segments"]
            )
            for call in calls
        ],
        "earmark": [find_speech_segments(source.iter_blocks()) for source in sources],
        "energy": [_segment_by_energy(source) for source in sources],
    }
    results: Results = {}
    for model_name in MODEL_NAMES:
        model = load_model(model_name)
        results[model_name] = {}
        for method, spans_by_call in spans_by_method.items():
            hypotheses = [
                _transcribe_spans(model, source, spans)
                for source, spans in zip(sources, spans_by_call, strict=True)
            ]
            results[model_name][method] = compute_wer_percent(references, hypotheses)
    return results


def _evaluate_wer(entries: Sequence[ManifestEntry], model: AsrModel) -> float:
    return compute_wer_percent(list_references(entries), evaluate_model(entries, model).hypotheses)


def _segment_by_energy(source: AudioSource) -> list[Span]:
    """Segment `source` with the baseline for VAD: a frame is speech if its RMS exceeds a threshold."""
    activity = compute_speech_probabilities(source.iter_blocks())
    is_speech = activity.frame_rms > ENERGY_THRESHOLD_RATIO * np.percentile(activity.frame_rms, 95)
    return segment_speech(
        VoiceActivity(is_speech.astype(np.float32), activity.frame_rms, activity.sample_count)
    )


def _transcribe_spans(model: AsrModel, source: AudioSource, spans: Sequence[Span]) -> str:
    hypotheses = model.transcribe(list(iter_clips(source.iter_blocks(), spans)), FLOAT32_CONFIG, "en")
    return " ".join(hypothesis.text for hypothesis in hypotheses)


if __name__ == "__main__":
    run_benchmarks(
        {
            "against_transformers": compare_with_transformers,
            "against_float32": compare_with_float32,
            # The Sorani model's architecture. It is a separate part because it takes an hour.
            "small_against_float32": partial(compare_with_float32, ["whisper-small"]),
            "long_calls": compare_segmentation_methods,
        }
    )

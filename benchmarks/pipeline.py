"""python -m benchmarks.pipeline: the speed from files to text, as a fraction of the network's own speed.

Without CUDA, the only part is a fake recognizer that sleeps for as long as a GPU would compute.
"""

import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import soundfile
import torch

import earmark
from benchmarks.harness import Results, load_waveforms, read_utterances, run_benchmarks
from earmark.audio.flac import convert_to_pcm16, encode_flac
from earmark.audio.loudness import normalize_loudness
from earmark.audio.samples import SAMPLE_RATE, Waveform, to_samples, to_seconds
from earmark.audio.source import open_audio
from earmark.checkpoints.catalog import ModelSpec
from earmark.file_batches import SegmentedFileReader
from earmark.inference.batch_queue import BatchQueue
from earmark.inference.batching import MAX_GPU_BATCH_SAMPLES, iter_window_batches, iter_windows
from earmark.inference.model import AsrModel
from earmark.kernels.buckets import FORWARD_OVERHEAD_SAMPLES, round_up_to_bucket
from earmark.models.base import InferenceConfig
from earmark.models.ctc import CtcRecognizer
from earmark.settings import NO_AUDIO_LIMITS
from earmark.transcription import SegmentedAudio, transcribe_recordings
from earmark.utils.resources import count_available_cores
from tests.support.models import random_checkpoints

HOUR_SAMPLES = to_samples(3600)
FAKE_RTFX = 2000
LANGUAGE = "en"

_temporary_directory = tempfile.TemporaryDirectory()


class FakeGpuRecognizer(CtcRecognizer):
    """Sleeps for the padded length of each batch, and emits 15 random characters per second."""

    max_input_samples = 40 * SAMPLE_RATE

    def __init__(self) -> None:
        """Claim a CUDA device, which is never used."""
        super().__init__(Path(_temporary_directory.name), torch.device("cuda"))
        self.module = torch.nn.Identity()
        self.candidate_configs = []
        self.size_bytes = 0
        logits = torch.randn(2000, len(self.vocabulary), generator=torch.Generator().manual_seed(0))
        logits[:, :2] += torch.tensor([2.8, 1.0])
        self._log_probs = logits.log_softmax(dim=-1)

    @property
    def vocabulary(self) -> list[str]:
        """The blank, the word delimiter and the letters."""
        return ["", *" abcdefghijklmnopqrstuvwxyz"]

    def create_variant(self, config: InferenceConfig) -> Self:
        """Return this recognizer."""
        return self

    def _compute_batch_log_probs(self, clips: Sequence[Waveform]) -> list[torch.Tensor]:
        padded_samples = len(clips) * round_up_to_bucket(max(map(len, clips)))
        time.sleep(to_seconds(max(padded_samples, FORWARD_OVERHEAD_SAMPLES)) / FAKE_RTFX)
        return [self._log_probs[: len(clip) // 320] for clip in clips]


@cache
def _load_clips(dataset_name: str) -> list[Waveform]:
    return load_waveforms(read_utterances(dataset_name))


@cache
def _write_hour(seed: int) -> list[Path]:
    """Write an hour of calls and read speech, in an order that depends on `seed`."""
    clips = 3 * (_load_clips("en-librispeech-other") + _load_clips("en-long-calls"))
    random.Random(seed).shuffle(clips)
    path = Path(_temporary_directory.name, f"hour-{seed}.flac")
    soundfile.write(path, np.concatenate(list(map(convert_to_pcm16, clips)))[:HOUR_SAMPLES], SAMPLE_RATE)
    return [path]


@cache
def _write_short_files(seed: int) -> list[Path]:
    """Write the 100 read clips, in an order and with lengths that depend on `seed`."""
    generator = random.Random(seed)
    paths = []
    for index, clip in enumerate(_load_clips("en-librispeech-other")):
        paths.append(Path(_temporary_directory.name, f"clip-{seed}-{index}.flac"))
        paths[-1].write_bytes(encode_flac(clip[: round(len(clip) * generator.uniform(0.9, 1))]))
    generator.shuffle(paths)
    return paths


def _transcribe_files(model: AsrModel, paths: Sequence[Path]) -> None:
    """Transcribe one file as the Python API does, or several as the command line does."""
    if len(paths) == 1:
        earmark.transcribe(paths[0], model, LANGUAGE)
        return
    with SegmentedFileReader(paths, NO_AUDIO_LIMITS) as reader:
        for group in reader.iter_groups():
            _transcribe_recordings(model, [audio for _, audio in group if isinstance(audio, SegmentedAudio)])


def _transcribe_recordings(model: AsrModel, recordings: Sequence[SegmentedAudio]) -> None:
    with BatchQueue(model, LANGUAGE) as queue:
        transcribe_recordings(recordings, queue, _get_config(model))


def _get_config(model: AsrModel) -> InferenceConfig:
    return model.create_explicit_config(model.compute_type) if model.candidate_configs else InferenceConfig()


def _read_files(paths: Sequence[Path]) -> list[SegmentedAudio]:
    with SegmentedFileReader(paths, NO_AUDIO_LIMITS) as reader:
        files = [file for group in reader.iter_groups() for file in group]
    return [audio for _, audio in files if isinstance(audio, SegmentedAudio)]


def _prepare_network_run(model: AsrModel, recordings: Sequence[SegmentedAudio]) -> Callable[[], Any]:
    """Return a function that runs only the recognizer, on sorted and normalized batches in memory."""
    windows = [
        window
        for audio in recordings
        for window in iter_windows(map(normalize_loudness, audio.iter_clips()), len, model.window_samples)
    ]
    windows.sort(key=lambda window: -sum(map(len, window)))
    batches = list(iter_window_batches(windows, len, max_samples=MAX_GPU_BATCH_SAMPLES))
    return lambda: [model._run_network(batch, _get_config(model), LANGUAGE, None) for batch in batches]


def _time_call(function: Callable[..., Any], *arguments: Any) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return round(time.perf_counter() - start_time, 3)


def measure_workload(model: AsrModel, write_files: Callable[[int], list[Path]], run_count: int) -> Results:
    """Time `run_count` inputs whose clip lengths differ, and then each stage alone on the last one.

    The first run includes cuDNN's plans for most buckets, so the ratio uses the median of the others.
    """
    run_seconds = [_time_call(_transcribe_files, model, write_files(seed)) for seed in range(run_count)]
    paths = write_files(run_count - 1)
    recordings = _read_files(paths)
    run_network = _prepare_network_run(model, recordings)
    stage_seconds = {
        "decoding_on_one_thread": _time_call(lambda: [open_audio(path, NO_AUDIO_LIMITS) for path in paths]),
        "decoding_and_vad": _time_call(_read_files, paths),
        "inference_from_decoded_audio": _time_call(_transcribe_recordings, model, recordings),
        "network_with_new_shapes": _time_call(run_network),
        "network": _time_call(run_network),
    }
    audio_seconds = to_seconds(sum(audio.source.sample_count for audio in recordings))
    total_seconds = statistics.median(run_seconds[1:])
    return {
        "run_seconds": run_seconds,
        "stage_seconds": stage_seconds,
        "rtfx": round(audio_seconds / total_seconds),
        "network_rtfx": round(audio_seconds / stage_seconds["network"]),
        "ratio": round(stage_seconds["network"] / total_seconds, 2),
    }


def measure_model(load_model: Callable[[], AsrModel]) -> Results:
    """Measure an hour of FLAC and 100 short files, with the model loaded."""
    model = load_model()
    return {
        "cores": count_available_cores(),
        "hour": measure_workload(model, _write_hour, run_count=2),
        "short_files": measure_workload(model, _write_short_files, run_count=4),
    }


def _load_gigaam() -> AsrModel:
    path = random_checkpoints.write_gigaam_checkpoint(Path(_temporary_directory.name, "gigaam"))
    return earmark.load_model(path, compute_type="fp16")


def _load_fake_model() -> AsrModel:
    return AsrModel(ModelSpec(name="fake", source="fake"), FakeGpuRecognizer)


if __name__ == "__main__":
    loaders: dict[str, Callable[[], AsrModel]] = {"fake": _load_fake_model}
    if torch.cuda.is_available():
        loaders = {
            "wav2vec2": partial(earmark.load_model, "wav2vec2-english", compute_type="fp16"),
            "whisper": partial(earmark.load_model, "whisper-tiny", compute_type="fp16"),
            "gigaam": _load_gigaam,
        }
    run_benchmarks({name: partial(measure_model, loader) for name, loader in loaders.items()})

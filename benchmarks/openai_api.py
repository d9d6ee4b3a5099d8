"""The latency that the OpenAI-compatible API adds to the Python API, for a 5-second clip."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

import openai
import soundfile

import earmark
from benchmarks.harness import Results, create_temporary_directory, run_benchmarks
from earmark.transcription import EXAMPLE_AUDIO_PATH
from tests.support.server import Server

MODEL_NAMES = ("wav2vec2-english", "whisper-base")
CLIP_SECONDS = 5
WARM_UP_ROUND_COUNT = 2
ROUND_COUNT = 15
TARGET_OVERHEAD_MS = 100


def measure_overhead(model_name: str) -> Results:
    """Time both APIs in alternation with `model_name` loaded, and return the medians in milliseconds."""
    model = earmark.load_model(model_name)
    with create_temporary_directory() as directory, Server(directory / "data") as server:
        clip_path = directory / "clip.wav"
        waveform, sample_rate = soundfile.read(EXAMPLE_AUDIO_PATH)
        soundfile.write(clip_path, waveform[: CLIP_SECONDS * sample_rate], sample_rate)
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", http_client=server.client)
        calls: dict[str, Callable[[], str]] = {
            "python_ms": lambda: earmark.transcribe(clip_path, model, "en").text,
            "http_ms": lambda: (
                client.audio.transcriptions.create(file=clip_path, model=model_name, language="en").text
            ),
        }
        durations_ms: dict[str, list[float]] = {name: [] for name in calls}
        texts = set()
        for _ in range(WARM_UP_ROUND_COUNT + ROUND_COUNT):
            for name, call in calls.items():
                start_time = time.perf_counter()
                texts.add(call().lower())
                durations_ms[name].append(1000 * (time.perf_counter() - start_time))
    medians = {name: round(median(values[WARM_UP_ROUND_COUNT:])) for name, values in durations_ms.items()}
    return medians | {
        "overhead_ms": medians["http_ms"] - medians["python_ms"],
        "target_ms": TARGET_OVERHEAD_MS,
        "has_same_text": len(texts) == 1,
    }


if __name__ == "__main__":
    run_benchmarks({name: partial(measure_overhead, name) for name in MODEL_NAMES})

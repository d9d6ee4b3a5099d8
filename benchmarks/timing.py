"""Timing of inference engines. Their runs are interleaved, so that background load affects all equally."""

import math
import resource
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context

from benchmarks.harness import Results
from earmark.audio.samples import SAMPLE_RATE, Waveform, to_seconds
from earmark.inference.batching import iter_batches
from earmark.inference.model import AsrModel
from earmark.models.base import InferenceConfig

Engine = Callable[[Sequence[Waveform]], list[str]]  # Returns one hypothesis per clip.
EngineFactory = Callable[[], Engine]

_worker_engine: Engine  # Set once in each worker process.


@dataclass
class EngineTiming:
    """The accumulated work and output of one engine."""

    audio_seconds: float = 0
    elapsed_seconds: float = 0
    hypotheses: list[str] = field(default_factory=list)
    peak_gb: float | None = None  # Known only for an engine that had its own process.

    @property
    def rtfx(self) -> float:
        """Seconds of audio transcribed per second."""
        return self.audio_seconds / self.elapsed_seconds


def create_earmark_engine(model: AsrModel, config: InferenceConfig, language: str = "en") -> Engine:
    """Create an engine that runs `model` with `config`, on batches of separate clips."""

    def transcribe(clips: Sequence[Waveform]) -> list[str]:
        batches = (model.transcribe(batch, config, language) for batch in iter_batches(clips, len))
        return [hypothesis.text for batch in batches for hypothesis in batch]

    return transcribe


def get_fastest_config(model: AsrModel) -> InferenceConfig:
    """Return the fastest configuration that `model` supports here, without calibrating it."""
    return next(iter(model.candidate_configs), InferenceConfig())


def time_engines(
    engines: Mapping[str, Engine], clips: Sequence[Waveform], chunk_count: int = 2, round_count: int = 1
) -> dict[str, EngineTiming]:
    """Time each of `engines` on all `clips`, `round_count` times, after a warm-up on one second of audio.

    The clips are divided into `chunk_count` chunks, and the engines' order is reversed after each chunk.
    """
    for engine in engines.values():
        engine([clips[0][:SAMPLE_RATE]])
    chunk_size = math.ceil(len(clips) / chunk_count)
    chunks = [clips[start : start + chunk_size] for start in range(0, len(clips), chunk_size)]
    timings = {name: EngineTiming() for name in engines}
    engine_order = list(engines)
    for chunk in chunks * round_count:
        for name in engine_order:
            start_time = time.perf_counter()
            timings[name].hypotheses += engines[name](chunk)
            timings[name].elapsed_seconds += time.perf_counter() - start_time
            timings[name].audio_seconds += to_seconds(sum(map(len, chunk)))
        engine_order.reverse()
    return timings


def time_engines_in_subprocesses(
    factories: Mapping[str, EngineFactory], clips: Sequence[Waveform], round_count: int = 1
) -> dict[str, EngineTiming]:
    """Run `time_engines` with one process per engine, and also record each process's peak memory.

    The `factories` must be picklable. Every process imports torch, including those of the baselines.
    """
    with ExitStack() as stack:
        executors = {
            name: stack.enter_context(
                ProcessPoolExecutor(
                    max_workers=1,
                    mp_context=get_context("forkserver"),
                    initializer=_initialize_worker,
                    initargs=(factory,),
                )
            )
            for name, factory in factories.items()
        }
        engines = {name: partial(_transcribe_in_worker, executor) for name, executor in executors.items()}
        timings = time_engines(engines, clips, round_count=round_count)
        for name, executor in executors.items():
            timings[name].peak_gb = executor.submit(_get_peak_memory_gb).result()
        return timings


def summarize_timings(timings: Mapping[str, EngineTiming], baseline_names: Sequence[str]) -> Results:
    """Return each engine's RTFx, and the ratio of "earmark" to the fastest of `baseline_names`."""
    baseline_rtfx = max(timings[name].rtfx for name in baseline_names)
    return {
        "rtfx": {name: round(timing.rtfx, 1) for name, timing in timings.items()},
        "ratio": round(timings["earmark"].rtfx / baseline_rtfx, 2),
    }


def _initialize_worker(factory: EngineFactory) -> None:
    global _worker_engine
    _worker_engine = factory()


def _transcribe_in_worker(executor: ProcessPoolExecutor, clips: Sequence[Waveform]) -> list[str]:
    return executor.submit(_run_worker_engine, clips).result()


def _run_worker_engine(clips: Sequence[Waveform]) -> list[str]:
    return _worker_engine(clips)


def _get_peak_memory_gb() -> float:
    peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(peak_kib * 1024 / 1e9, 1)

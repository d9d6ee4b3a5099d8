"""Transcription of decoded recordings in batches. On a GPU, the CPU's steps overlap with the network."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple, Self

from earmark.audio.samples import Span, Waveform
from earmark.audio.spool import SampleSpool
from earmark.decoding.hotwords import Glossary
from earmark.inference.batching import MAX_BATCH_SAMPLES, MAX_GPU_BATCH_SAMPLES, iter_batches, iter_windows
from earmark.inference.model import AsrModel
from earmark.models.base import InferenceConfig
from earmark.transcript import Hypothesis
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage

CONCURRENT_GPU_BATCHES = 3  # one before the network, one in it and one after it


class SpooledClip(NamedTuple):
    """The location of a clip's audio."""

    samples: SampleSpool
    span: Span

    def read_waveform(self) -> Waveform:
        """Read the clip."""
        return self.samples.read_span(self.span)


type _Window = tuple[SpooledClip, ...]


class BatchQueue:
    """Transcribes clips with one model. Only running batches hold audio in memory.

    Use it as a context manager, which cancels the batches that have not started.
    """

    def __init__(
        self, model: AsrModel, language: str | None = None, glossary: Glossary | None = None
    ) -> None:
        """Create an empty queue."""
        self._model = model
        self._language = language
        self._glossary = glossary
        self._executor = ThreadPoolExecutor(CONCURRENT_GPU_BATCHES, "batch")
        # Each function returns the results of the batch that includes the window.
        self._batches: dict[
            tuple[_Window, InferenceConfig], Callable[[], dict[_Window, list[Hypothesis]]]
        ] = {}
        self._prefetched_ends: dict[SampleSpool, int] = {}

    def __enter__(self) -> Self:
        """Return this queue."""
        return self

    def __exit__(self, *_exception: object) -> None:
        """Wait for the running batches, and release all audio."""
        self._executor.shutdown(cancel_futures=True)
        self._batches.clear()

    def prefetch_clips(self, clips: Sequence[SpooledClip], config: InferenceConfig) -> None:
        """Start on `clips`, the probable first clips of a recording. A later call may extend them.

        `transcribe_clips` uses a result only for an identical window, so a misprediction costs only time.
        """
        windows = [
            window
            for window in self._list_windows(clips)[:-1]  # the last may still grow
            if window[0].span.start >= self._prefetched_ends.get(window[0].samples, 0)
        ]
        for batch in self._list_batches(windows)[:-1]:  # the last is seldom full
            self._submit_batch(batch, config)
            last_clip = batch[-1][-1]
            self._prefetched_ends[last_clip.samples] = last_clip.span.end

    def transcribe_clips(
        self,
        clips_by_recording: Sequence[Sequence[SpooledClip]],
        config: InferenceConfig,
        on_progress: ProgressCallback | None = None,
    ) -> list[list[Hypothesis]]:
        """Return a hypothesis for each clip of each recording. Progress is counted in clips."""
        windows_by_recording = [self._list_windows(clips) for clips in clips_by_recording]
        windows = [window for windows in windows_by_recording for window in windows]
        new_windows = [window for window in windows if (window, config) not in self._batches]
        new_windows.sort(key=_count_window_samples, reverse=True)  # similar lengths need less padding
        for batch in self._list_batches(new_windows):
            self._submit_batch(batch, config)
        expected_windows = set(windows)
        clip_count = sum(map(len, expected_windows))
        completed_count = 0
        results: dict[_Window, list[Hypothesis]] = {}
        for (window, batch_config), get_results in self._batches.items():
            if batch_config == config and window in expected_windows and window not in results:
                batch_results = get_results()
                results |= batch_results
                completed_count += sum(map(len, expected_windows & batch_results.keys()))
                if on_progress:
                    on_progress(ProgressEvent(ProgressStage.TRANSCRIBING, completed_count, clip_count))
        return [
            [hypothesis for window in windows for hypothesis in results[window]]
            for windows in windows_by_recording
        ]

    def _list_windows(self, clips: Iterable[SpooledClip]) -> list[_Window]:
        windows = iter_windows(clips, lambda clip: clip.span.sample_count, self._model.window_samples)
        return [tuple(window) for window in windows]

    def _list_batches(self, windows: Iterable[_Window]) -> list[list[_Window]]:
        max_samples = MAX_GPU_BATCH_SAMPLES if self._model.is_on_gpu else MAX_BATCH_SAMPLES
        return list(iter_batches(windows, _count_window_samples, max_samples=max_samples))

    def _submit_batch(self, batch: list[_Window], config: InferenceConfig) -> None:
        """Start `batch` on a GPU. On a CPU, it uses every core, so it runs when its result is requested."""
        run_batch = partial(self._run_batch, batch, config)
        get_results = self._executor.submit(run_batch).result if self._model.is_on_gpu else run_batch
        self._batches.update({(window, config): get_results for window in batch})

    def _run_batch(self, batch: list[_Window], config: InferenceConfig) -> dict[_Window, list[Hypothesis]]:
        waveforms = [[clip.read_waveform() for clip in window] for window in batch]
        executor = _get_network_executor() if self._model.is_on_gpu else None
        hypotheses = iter(
            self._model.transcribe_windows(waveforms, config, self._language, self._glossary, executor)
        )
        return {window: [next(hypotheses) for _ in window] for window in batch}


def _count_window_samples(window: _Window) -> int:
    return sum(clip.span.sample_count for clip in window)


@cache
def _get_network_executor() -> ThreadPoolExecutor:
    """Return one thread for the whole process, because torch caches cuDNN's plans per thread."""
    return ThreadPoolExecutor(1, "network")


if hasattr(os, "register_at_fork"):  # a forked process, such as a ZeroGPU call, lacks that thread
    os.register_at_fork(after_in_child=_get_network_executor.cache_clear)

"""Voice activity detection (VAD): a speech probability for each frame, computed on several cores."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from earmark.audio.loudness import Levels, compute_frame_rms, compute_normalization_gain, convert_to_decibels
from earmark.audio.quiet_speech import compute_quiet_speech_gains
from earmark.audio.samples import FRAME_SAMPLES, Waveform, split_frames
from earmark.audio.silero import SileroVad, encode_frames, load_sessions
from earmark.utils.resources import count_available_cores

WINDOW_SAMPLES = 256 * FRAME_SAMPLES  # about 8 s
MAX_ENCODER_THREADS = 4  # which keep up with the one thread that decodes
MAX_PENDING_WINDOWS = 4 * MAX_ENCODER_THREADS
# Each checkpoint covers the recording from its start, so their distance grows to keep the total cost linear.
MIN_CHECKPOINT_WINDOWS = 24
CHECKPOINT_GROWTH = 0.2


@dataclass(frozen=True)
class VoiceActivity:
    """The VAD output for a recording. Each array has one value per FRAME_SAMPLES."""

    speech_probabilities: NDArray[np.float32]
    frame_rms: NDArray[np.float32]  # after loudness normalization
    sample_count: int
    frame_levels: Levels | None = None  # before loudness normalization


class _NormalizedWindow(NamedTuple):
    frames: Waveform
    frame_rms: NDArray[np.float32]
    frame_levels: Levels


class VoiceActivityDetector:
    """Analyzes the blocks of one recording in background threads, while the caller decodes the next.

    The result does not depend on the number of threads. Use it as a context manager, which stops them.
    """

    def __init__(self, on_checkpoint: Callable[[VoiceActivity], None] | None = None) -> None:
        """Every few minutes of audio, `add_block` passes the activity so far to `on_checkpoint`."""
        self._on_checkpoint = on_checkpoint
        self._next_checkpoint_windows = MIN_CHECKPOINT_WINDOWS
        self._vad = SileroVad()
        self._buffer = np.zeros(0, np.float32)
        self._previous_window: Future[_NormalizedWindow] | None = None
        self._pending_results: deque[Future[NDArray[np.float32]]] = deque()
        self._results: list[NDArray[np.float32]] = []
        self._encoder_executor = ThreadPoolExecutor(min(MAX_ENCODER_THREADS, count_available_cores()), "vad")
        self._lstm_executor = ThreadPoolExecutor(1, "vad-lstm")

    def __enter__(self) -> Self:
        """Return this detector."""
        return self

    def __exit__(self, *_exception: object) -> None:
        """Stop the threads."""
        self._encoder_executor.shutdown()
        self._lstm_executor.shutdown()

    def add_block(self, block: Waveform) -> None:
        """Queue the next `block`, and wait if more than MAX_PENDING_WINDOWS are queued."""
        self._buffer = np.concatenate([self._buffer, block])
        while len(self._buffer) >= 2 * WINDOW_SAMPLES:  # the last window includes the remainder
            self._submit_window(self._buffer[:WINDOW_SAMPLES])
            self._buffer = self._buffer[WINDOW_SAMPLES:]
            if len(self._pending_results) > MAX_PENDING_WINDOWS:
                self._results.append(self._pending_results.popleft().result())
            if self._on_checkpoint and len(self._results) == self._next_checkpoint_windows:
                growth = round(CHECKPOINT_GROWTH * len(self._results))
                self._next_checkpoint_windows += max(MIN_CHECKPOINT_WINDOWS, growth)
                self._on_checkpoint(_concatenate_results(self._results, len(self._results) * WINDOW_SAMPLES))

    def finish_recording(self) -> VoiceActivity:
        """Return the activity of all blocks."""
        window = _normalize_window(self._buffer)
        features = _encode_window(window, self._previous_window)
        results = [*self._results, *(future.result() for future in self._pending_results)]
        sample_count = len(results) * WINDOW_SAMPLES + len(self._buffer)
        return _concatenate_results([*results, self._classify_window(window, features)], sample_count)

    def _submit_window(self, samples: Waveform) -> None:
        load_sessions()  # once, instead of in every thread
        previous_window = self._previous_window
        # A task waits only for earlier ones, which a FIFO executor has already started.
        window = self._previous_window = self._encoder_executor.submit(_normalize_window, samples)
        features = self._encoder_executor.submit(lambda: _encode_window(window.result(), previous_window))
        self._pending_results.append(
            self._lstm_executor.submit(lambda: self._classify_window(window.result(), features.result()))
        )

    def _classify_window(
        self, window: _NormalizedWindow, features: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Return three rows with a column for each frame: the speech probability, the RMS and the level."""
        return np.stack([self._vad.classify_features(features), window.frame_rms, window.frame_levels])


def compute_speech_probabilities(blocks: Iterable[Waveform]) -> VoiceActivity:
    """Run VAD over the `blocks` of one recording."""
    with VoiceActivityDetector() as detector:
        for block in blocks:
            detector.add_block(block)
        return detector.finish_recording()


def _normalize_window(samples: Waveform) -> _NormalizedWindow:
    """Normalize the loudness of `samples`, and then that of each quiet passage within them."""
    frames = split_frames(samples - samples.mean())
    frame_rms = compute_frame_rms(frames)
    window_gain = np.float32(compute_normalization_gain(frame_rms))
    frames *= (window_gain * compute_quiet_speech_gains(frame_rms * window_gain))[:, None]
    frames.clip(-1, 1, out=frames)
    return _NormalizedWindow(frames, np.minimum(frame_rms * window_gain, 1), convert_to_decibels(frame_rms))


def _encode_window(
    window: _NormalizedWindow, previous_window: Future[_NormalizedWindow] | None
) -> NDArray[np.float32]:
    return encode_frames(window.frames, previous_window.result().frames if previous_window else None)


def _concatenate_results(results: list[NDArray[np.float32]], sample_count: int) -> VoiceActivity:
    probabilities, frame_rms, frame_levels = np.concatenate(results, axis=1)
    return VoiceActivity(probabilities, frame_rms, sample_count, frame_levels)

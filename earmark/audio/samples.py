"""Waveforms are 16 kHz mono float32 arrays, and times are integer sample indices."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Waveform = NDArray[np.float32]

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 512  # 32 ms, the hop length of the VAD model


class Span(NamedTuple):
    """A half-open range of sample indices."""

    start: int
    end: int

    @property
    def sample_count(self) -> int:
        """The length in samples."""
        return self.end - self.start


def to_samples(seconds: float) -> int:
    """Convert `seconds` to the nearest number of samples."""
    return round(seconds * SAMPLE_RATE)


def to_seconds(samples: float) -> float:
    """Convert a number of `samples` to seconds."""
    return samples / SAMPLE_RATE


def format_timestamp(sample_index: int) -> str:
    """Format `sample_index` to a tenth of a second, as in 1:05.2 or 2:01:05.2."""
    total_minutes, tenths = divmod(round(to_seconds(sample_index) * 10), 600)
    hours, minutes = divmod(total_minutes, 60)
    if hours:
        return f"{hours}:{minutes:02}:{tenths / 10:04.1f}"
    return f"{minutes}:{tenths / 10:04.1f}"


def split_frames(waveform: Waveform) -> Waveform:
    """Reshape `waveform` to (frame count, FRAME_SAMPLES), padding the last frame with zeros."""
    return np.pad(waveform, (0, -len(waveform) % FRAME_SAMPLES)).reshape(-1, FRAME_SAMPLES)


def find_runs(mask: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return the half-open index range of each run of True in `mask`."""
    transitions = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [(start, end) for start, end in transitions.reshape(-1, 2).tolist()]


def iter_clips(blocks: Iterable[Waveform], spans: Iterable[Span]) -> Iterator[Waveform]:
    """Yield each span's waveform from a stream of `blocks`. `spans` are sorted by start and may overlap."""
    block_iterator = iter(blocks)
    buffer = np.zeros(0, np.float32)
    buffer_end = 0
    for start, end in spans:
        while buffer_end < end and (block := next(block_iterator, None)) is not None:
            buffer_end += len(block)
            buffer = np.concatenate([buffer, block])
            # No later span needs the samples before `start`.
            buffer = buffer[max(0, len(buffer) - (buffer_end - start)) :]
        buffer_start = buffer_end - len(buffer)
        yield buffer[start - buffer_start : end - buffer_start]

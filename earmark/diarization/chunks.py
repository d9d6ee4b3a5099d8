"""Dividing speech into single-speaker chunks with the segmentation model.

The speech spans are concatenated first, so that a window holds several turns even if pauses are long.
Positions in this module are on that concatenated timeline.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from earmark.audio.samples import Span, Waveform, find_runs, iter_clips
from earmark.diarization.models import POWERSET, FloatArray, SegmentationModel

HOP_SAMPLES = 270  # of the segmentation model's frames
FRAME_OFFSET_SAMPLES = 360  # the start of the hop at the center of the first frame's receptive field
WINDOW_SAMPLES = 160_000
WINDOW_STEP_FRAMES = 295  # half a window
MIN_PAUSE_FRAMES = 15  # 0.25 s; a shorter pause does not end a chunk
MIN_CHUNK_FRAMES = 12  # 0.2 s
MAX_CHUNK_FRAMES = 178  # 3 s

# For two chunk indices in ascending order: the probability that one speaker says both.
type ChunkLinks = dict[tuple[int, int], float]


@dataclass(frozen=True)
class LocalSegmentation:
    """The segmentation model's view of a recording, which identifies nobody beyond one window."""

    chunks: list[Span]
    links: ChunkLinks  # only for chunks that share a window
    overlaps: list[Span]


def iter_window_predictions(
    model: SegmentationModel, clips: Iterable[Waveform], sample_count: int
) -> Iterator[FloatArray]:
    """Yield the class probabilities of each window over `clips`, which total `sample_count` samples."""
    step_samples = WINDOW_STEP_FRAMES * HOP_SAMPLES
    starts = range(0, max(1, sample_count - WINDOW_SAMPLES + step_samples), step_samples)
    for window in iter_clips(clips, (Span(start, start + WINDOW_SAMPLES) for start in starts)):
        yield model.predict_classes(np.pad(window, (0, WINDOW_SAMPLES - len(window))))


def find_chunks(predictions: Sequence[FloatArray], clip_spans: Sequence[Span]) -> LocalSegmentation:
    """Combine the windows' `predictions`. No chunk crosses a boundary of `clip_spans`."""
    speaker_counts, is_change = _stitch_windows(predictions)
    frame_ranges = []
    for span in clip_spans:
        start, end = _to_frame(span.start), _to_frame(span.end)
        for first, last in _split_frames(speaker_counts[start:end], is_change[start:end]):
            frame_ranges.append((start + first, start + last))
    return LocalSegmentation(
        chunks=[_to_span(*frame_range) for frame_range in frame_ranges],
        links=_compute_links(predictions, frame_ranges),
        overlaps=[_to_span(*frame_range) for frame_range in find_runs(speaker_counts > 1)],
    )


def _stitch_windows(predictions: Sequence[FloatArray]) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return each frame's speaker count, and whether its speaker is new, from the nearest window center."""
    speaker_counts, changes = [], []
    margin = WINDOW_STEP_FRAMES // 2
    for index, probabilities in enumerate(predictions):
        classes = probabilities.argmax(axis=1)
        counts = POWERSET.sum(axis=1)[classes]
        solo_frames = np.flatnonzero(counts == 1)
        is_change = np.zeros(len(classes), bool)
        is_change[solo_frames[1:]] = np.diff(classes[solo_frames]) != 0
        is_last = index == len(predictions) - 1
        center = slice(margin if index else 0, None if is_last else margin + WINDOW_STEP_FRAMES)
        speaker_counts.append(counts[center])
        changes.append(is_change[center])
    return np.concatenate(speaker_counts), np.concatenate(changes)


def _split_frames(speaker_counts: FloatArray, is_change: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """Yield the frame range of each chunk: single-speaker frames with no change or long interruption."""
    solo_frames = np.flatnonzero(speaker_counts == 1)
    is_boundary = (np.diff(solo_frames) > MIN_PAUSE_FRAMES) | is_change[solo_frames[1:]]
    for frames in np.split(solo_frames, np.flatnonzero(is_boundary) + 1):
        if len(frames) >= MIN_CHUNK_FRAMES:
            start, end = frames[0], frames[-1] + 1
            chunk_count = math.ceil((end - start) / MAX_CHUNK_FRAMES)
            yield from pairwise(np.linspace(start, end, chunk_count + 1).astype(int).tolist())


def _compute_links(predictions: Sequence[FloatArray], frame_ranges: Sequence[tuple[int, int]]) -> ChunkLinks:
    starts, ends = np.array(frame_ranges, int).reshape(-1, 2).T
    estimates = defaultdict(list)
    for window_index, probabilities in enumerate(predictions):
        offset = window_index * WINDOW_STEP_FRAMES
        activity = probabilities @ POWERSET
        local_starts, local_ends = np.maximum(starts - offset, 0), np.minimum(ends - offset, len(activity))
        distributions = {}
        for index in np.flatnonzero(local_ends - local_starts >= MIN_CHUNK_FRAMES).tolist():
            totals = activity[local_starts[index] : local_ends[index]].sum(axis=0)
            distributions[index] = totals / totals.sum()
        for first, second in combinations(distributions, 2):
            estimates[first, second].append(distributions[first] @ distributions[second])
    return {pair: float(np.mean(values)) for pair, values in estimates.items()}


def _to_frame(sample_index: int) -> int:
    return max(0, (sample_index - FRAME_OFFSET_SAMPLES) // HOP_SAMPLES)


def _to_span(start_frame: int, end_frame: int) -> Span:
    return Span(*(frame * HOP_SAMPLES + FRAME_OFFSET_SAMPLES for frame in (start_frame, end_frame)))

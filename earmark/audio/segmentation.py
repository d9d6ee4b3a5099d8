"""Segmentation: converting VAD output to spans of speech."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from earmark.audio.quiet_speech import find_level_changes
from earmark.audio.samples import (
    FRAME_SAMPLES,
    SAMPLE_RATE,
    Span,
    Waveform,
    find_runs,
    split_frames,
    to_samples,
)
from earmark.audio.vad import VoiceActivity, compute_speech_probabilities
from earmark.errors import EarmarkError

MAX_SEGMENT_SAMPLES = 15 * SAMPLE_RATE
MIN_SPLIT_PART_SAMPLES = 3 * SAMPLE_RATE  # for each part of a segment that exceeds the maximum
SMOOTHING_FRAMES = 9  # a Hann window of this size spans about 0.2 s


@dataclass(frozen=True)
class VadOptions:
    """Segmentation parameters.

    Speech is a run of frames whose probabilities all reach `offset_threshold`, and at least one of which
    reaches `onset_threshold`.
    """

    onset_threshold: float = 0.5
    offset_threshold: float = 0.2
    min_silence_samples: int = to_samples(1.0)  # a silence of this length always ends a segment
    speech_pad_samples: int = to_samples(0.3)  # on each side, because VAD misses soft onsets and endings
    max_segment_samples: int = MAX_SEGMENT_SAMPLES

    def __post_init__(self) -> None:
        """Reject values that cannot give valid segments."""
        if not 0 <= self.offset_threshold <= self.onset_threshold <= 1:
            raise EarmarkError(
                f"offset_threshold ({self.offset_threshold}) and onset_threshold ({self.onset_threshold}) "
                "must be between 0 and 1, and offset_threshold must not be the greater."
            )
        minimums = {"min_silence_samples": 0, "speech_pad_samples": 0, "max_segment_samples": SAMPLE_RATE}
        for name, minimum in minimums.items():
            if (value := getattr(self, name)) < minimum:
                raise EarmarkError(f"{name} must be at least {minimum}, not {value}.")


def find_speech_segments(blocks: Iterable[Waveform], options: VadOptions | None = None) -> list[Span]:
    """Run VAD over the `blocks` of one recording, and segment the result."""
    return segment_speech(compute_speech_probabilities(blocks), options)


def segment_speech(activity: VoiceActivity, options: VadOptions | None = None) -> list[Span]:
    """Return disjoint spans that cover all speech in `activity`, each at most `max_segment_samples` long."""
    options = options or VadOptions()
    regions = _find_speech_regions(activity, options)
    if not regions:
        return []
    # Padding stops at the midpoint between two regions, so that segments never overlap.
    midpoints = [(previous.end + following.start) // 2 for previous, following in pairwise(regions)]
    bounds = pairwise([0, *midpoints, activity.sample_count])
    relative_rms = activity.frame_rms / (activity.frame_rms.mean() + 1e-9)
    split_costs = _smooth_frames(activity.speech_probabilities + relative_rms)
    segments: list[Span] = []
    for region, (min_start, max_end) in zip(regions, bounds, strict=True):
        start = max(region.start - options.speech_pad_samples, min_start)
        end = min(region.end + options.speech_pad_samples, max_end)
        segments.extend(_split_long_span(Span(start, end), split_costs, options.max_segment_samples))
    return segments


def find_split_point(clip: Waveform) -> int:
    """Return the sample index with the lowest energy in the middle half of `clip`."""
    frame_rms = _smooth_frames(split_frames(clip).std(axis=1))
    quarter = len(frame_rms) // 4
    return _find_minimum_sample(frame_rms, quarter, 3 * quarter)


def _find_speech_regions(activity: VoiceActivity, options: VadOptions) -> list[Span]:
    probabilities = activity.speech_probabilities
    # A segment is normalized as a whole, so speakers at very different levels must not share one.
    boundaries = []
    if activity.frame_levels is not None:
        boundaries = find_level_changes(activity.frame_levels, probabilities, options.onset_threshold)
    regions: list[Span] = []
    previous_part_index = 0
    for run_start, run_end in find_runs(probabilities >= options.offset_threshold):
        if probabilities[run_start:run_end].max() < options.onset_threshold:
            continue
        first_index = bisect_right(boundaries, run_start)
        edges = [run_start, *boundaries[first_index : bisect_left(boundaries, run_end)], run_end]
        for part_index, (start_frame, end_frame) in enumerate(pairwise(edges), first_index):
            start = start_frame * FRAME_SAMPLES
            is_same_part = part_index == previous_part_index
            if regions and is_same_part and start - regions[-1].end < options.min_silence_samples:
                start = regions.pop().start
            regions.append(Span(start, min(end_frame * FRAME_SAMPLES, activity.sample_count)))
            previous_part_index = part_index
    return regions


def _split_long_span(span: Span, split_costs: np.ndarray, max_samples: int) -> Iterator[Span]:
    """Split `span` at the frames of lowest cost until each part is at most `max_samples` long."""
    # A small maximum lowers the minimum too, or no frame would satisfy both.
    min_samples = min(MIN_SPLIT_PART_SAMPLES, max_samples // 3)
    start = span.start
    while span.end - start > max_samples:
        start_frame = (start + min_samples) // FRAME_SAMPLES
        end_frame = min(start + max_samples, span.end - min_samples) // FRAME_SAMPLES
        split_point = _find_minimum_sample(split_costs, start_frame, end_frame)
        yield Span(start, split_point)
        start = split_point
    yield Span(start, span.end)


def _find_minimum_sample(frame_values: np.ndarray, start_frame: int, end_frame: int) -> int:
    """Return the center sample of the frame with the lowest value in [start_frame, end_frame)."""
    frame_index = start_frame + int(frame_values[start_frame:end_frame].argmin())
    return frame_index * FRAME_SAMPLES + FRAME_SAMPLES // 2


def _smooth_frames(frame_values: np.ndarray) -> np.ndarray:
    """Apply a moving window, so that a real pause scores lower than the closure of a stop consonant."""
    margin = SMOOTHING_FRAMES // 2
    return np.convolve(frame_values, np.hanning(SMOOTHING_FRAMES))[margin:-margin]

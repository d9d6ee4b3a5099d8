"""Comparing the levels of two channels, to distinguish a two-channel call from ordinary stereo.

One source gives a constant level difference between the channels, whatever its panning, delay or phase.
With a speaker on each channel, the difference changes sign with the speaker.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from earmark.audio.loudness import Levels, compute_frame_rms, convert_to_decibels, get_neighborhoods
from earmark.audio.samples import FRAME_SAMPLES, Waveform

FrameMask = NDArray[np.bool_]

# Durations are in frames of 32 ms.
MIN_ACTIVE_FRAMES = 6
ACTIVE_RANGE_DB = 25  # below a channel's peak
MIN_SIGNAL_TO_NOISE_DB = 10
MAX_DIFFERENCE_DB = 40  # a larger difference only measures the noise floor
MIN_SEPARATION_DB = 28  # between the level differences for the two speakers
CENTER_TOLERANCE_DB = 1.5
MAX_CENTERED_FRACTION = 0.3  # of the active frames; a centered speaker would be transcribed twice
MIN_CROSSTALK_ATTENUATION_DB = 10
CROSSTALK_TOLERANCE_DB = 8
SYLLABLE_RADIUS_FRAMES = 4
MAX_ECHO_DELAY_FRAMES = 12
MIN_ECHO_CORRELATION = 0.9  # between the amplitude envelopes
DIRECT_SPEECH_RANGE_DB = 15  # sound this close to the peak of its channel is never crosstalk


class ChannelLevelMeter:
    """Measures the frame levels of a stream's stereo blocks while it is decoded."""

    def __init__(self) -> None:
        """Start with no measurements."""
        self._levels: list[Levels] = []

    def measure_levels(self, blocks: Iterable[Waveform]) -> Iterator[Waveform]:
        """Yield `blocks`, of shape (sample count, channel count), unchanged."""
        for block in blocks:
            if block.shape[1] == 2:
                frames = block[: len(block) - len(block) % FRAME_SAMPLES].T.reshape(2, -1, FRAME_SAMPLES)
                self._levels.append(convert_to_decibels(compute_frame_rms(np.ascontiguousarray(frames))))
            yield block

    def has_independent_channels(self) -> bool:
        """Return whether the two channels carry different sounds, which need not be speech."""
        if not self._levels:
            return False
        levels = np.concatenate(self._levels, axis=1)
        return are_channels_independent(levels, np.ones(levels.shape, bool))


def are_channels_independent(levels: Levels, is_candidate: FrameMask) -> bool:
    """Compare the channels in the frames that `is_candidate` selects. Both have shape (2, frame count)."""
    is_active = _find_active_frames(levels, is_candidate)
    if is_active.sum(axis=1).min() < MIN_ACTIVE_FRAMES:
        return False
    differences = np.abs(levels[0] - levels[1])[is_active.any(axis=0)]
    if np.mean(differences < CENTER_TOLERANCE_DB) > MAX_CENTERED_FRACTION:
        return False
    return sum(_measure_dominance(levels, is_active)) >= MIN_SEPARATION_DB and not _is_echo(levels)


def find_crosstalk(levels: Levels, is_speech: FrameMask) -> FrameMask:
    """Mark the frames in which a channel contains only leakage or an echo of the other channel.

    The channels must be independent in the frames of `is_speech`. All shapes are (2, frame count).
    """
    is_active = _find_active_frames(levels, is_speech)
    dominance = np.minimum(_measure_dominance(levels, is_active), MAX_DIFFERENCE_DB)
    echo_envelopes = [get_neighborhoods(row, MAX_ECHO_DELAY_FRAMES).max(axis=1) for row in levels]
    is_crosstalk = np.zeros(levels.shape, bool)
    for channel, other in ((0, 1), (1, 0)):
        differences = echo_envelopes[other] - echo_envelopes[channel]
        typical_attenuation = float(np.percentile(differences[is_active[other]], 75))
        envelope = get_neighborhoods(levels[channel], SYLLABLE_RADIUS_FRAMES).max(axis=1)
        attenuation = echo_envelopes[other] - envelope
        gain_imbalance = (dominance[other] - dominance[channel]) / 2
        is_attenuated = attenuation > max(
            typical_attenuation - CROSSTALK_TOLERANCE_DB, gain_imbalance + MIN_CROSSTALK_ATTENUATION_DB
        )
        peak_level = np.percentile(levels[channel][is_active[channel]], 95)
        is_crosstalk[channel] = is_attenuated & (envelope < peak_level - DIRECT_SPEECH_RANGE_DB)
    return is_crosstalk


def _is_echo(levels: Levels) -> bool:
    """Return whether one channel is only a delayed copy of the other."""
    amplitudes = 10 ** (levels.astype(np.float64) / 20)
    first, second = amplitudes - amplitudes.mean(axis=1, keepdims=True)
    products = np.correlate(np.pad(first, MAX_ECHO_DELAY_FRAMES), second)
    return bool(products.max() > MIN_ECHO_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second))


def _find_active_frames(levels: Levels, is_candidate: FrameMask) -> FrameMask:
    """Mark the candidate frames that are near their channel's peak and above its noise floor."""
    is_active = np.zeros(levels.shape, bool)
    for channel, channel_levels in enumerate(levels):
        candidate_levels = channel_levels[is_candidate[channel]]
        if len(candidate_levels) >= MIN_ACTIVE_FRAMES:
            peak_level = np.sort(candidate_levels)[-MIN_ACTIVE_FRAMES]
            noise_level = np.percentile(channel_levels, 5)
            threshold = max(peak_level - ACTIVE_RANGE_DB, noise_level + MIN_SIGNAL_TO_NOISE_DB)
            is_active[channel] = is_candidate[channel] & (channel_levels > threshold)
    return is_active


def _measure_dominance(levels: Levels, is_active: FrameMask) -> list[float]:
    """Return for each channel by how many dB it exceeds the other one when it is active alone."""
    dominance = []
    for channel, other in ((0, 1), (1, 0)):
        differences = (levels[channel] - levels[other])[is_active[channel]]
        # A high percentile, because the speakers may overlap most of the time.
        dominance.append(float(np.percentile(differences, 90)))
    return dominance

"""Level measurement and loudness normalization."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earmark.audio.samples import Waveform, split_frames

Levels = NDArray[np.float32]  # one RMS level per frame, in dB relative to full scale

TARGET_RMS = 0.1  # of the louder frames of speech at a typical recording level
MAX_PEAK_TO_REFERENCE_RATIO = 30
SILENCE_RMS = 1e-8


def normalize_loudness(waveform: Waveform) -> Waveform:
    """Remove the DC offset and scale `waveform` so that its 95th-percentile frame RMS is TARGET_RMS."""
    centered: Waveform = waveform - waveform.mean()
    gain = compute_normalization_gain(split_frames(centered).std(axis=1))
    return centered * np.float32(gain) if gain else np.zeros_like(waveform)


def compute_frame_rms(frames: Waveform) -> NDArray[np.float32]:
    """Return the RMS along the last axis of `frames`, without the DC offset. Faster than `std`."""
    centered = frames - frames.mean(axis=-1, keepdims=True)
    frame_rms: NDArray[np.float32] = np.sqrt(np.einsum("...i,...i", centered, centered) / frames.shape[-1])
    return frame_rms


def compute_normalization_gain(frame_rms: NDArray[np.float32]) -> float:
    """Return the factor that brings the louder of `frame_rms` to TARGET_RMS, or 0 for silence."""
    # The percentile ignores clicks. The second term limits the gain for one short word in a long silence.
    reference_rms = max(
        float(np.percentile(frame_rms, 95)), float(frame_rms.max()) / MAX_PEAK_TO_REFERENCE_RATIO
    )
    return TARGET_RMS / reference_rms if reference_rms > SILENCE_RMS else 0.0


def convert_to_decibels(frame_rms: NDArray[np.float32]) -> Levels:
    """Convert `frame_rms` to levels, with digital silence at the level of SILENCE_RMS."""
    levels: Levels = 20 * np.log10(np.maximum(frame_rms, SILENCE_RMS))
    return levels


def get_neighborhoods(levels: Levels, radius_frames: int) -> Levels:
    """Return a view with one row per frame: the `levels` within `radius_frames` of it."""
    return sliding_window_view(np.pad(levels, radius_frames, mode="edge"), 2 * radius_frames + 1)

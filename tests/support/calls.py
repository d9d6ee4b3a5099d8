"""Two-channel calls, made from the example speech."""

import numpy as np
import soundfile

from earmark.audio.samples import SAMPLE_RATE, to_samples
from tests.support.media import EXAMPLE_WAVEFORM


def create_call_channels(delay_seconds=13.0):
    """Return two channels. The second speaker is 10% faster, and starts `delay_seconds` after the first."""
    positions = np.arange(0, len(EXAMPLE_WAVEFORM) - 1, 1.1)
    second_voice = np.interp(positions, np.arange(len(EXAMPLE_WAVEFORM)), EXAMPLE_WAVEFORM)
    start = to_samples(delay_seconds)
    channels = np.zeros((2, start + len(EXAMPLE_WAVEFORM)), np.float32)
    channels[0, : len(EXAMPLE_WAVEFORM)] = EXAMPLE_WAVEFORM
    channels[1, start : start + len(second_voice)] = second_voice
    return channels


def write_channels(path, channels):
    """Write `channels`, each a 16 kHz waveform, as 16-bit audio, and return `path`."""
    soundfile.write(path, np.transpose(channels), SAMPLE_RATE, "PCM_16")
    return path

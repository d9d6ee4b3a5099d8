"""Distinguishing two-channel calls from ordinary stereo."""

import numpy as np
import pytest

from earmark.audio.calls import split_call
from earmark.audio.samples import SAMPLE_RATE, to_samples
from earmark.audio.source import open_audio
from earmark.settings import NO_AUDIO_LIMITS
from tests.support.calls import create_call_channels, write_channels
from tests.support.media import EXAMPLE_WAVEFORM, encode_media


def add_reverberation(waveform, seed):
    response = np.random.default_rng(seed).normal(0, 0.04, 4000) * np.exp(-np.arange(4000) / 900)
    response[0] = 1
    size = len(waveform) + len(response)
    return np.fft.irfft(np.fft.rfft(waveform, size) * np.fft.rfft(response, size), size)[: len(waveform)] / 2


def create_tone_bursts(sample_count):
    phase = 2 * np.pi * np.arange(sample_count) / SAMPLE_RATE
    return 0.1 * np.sin(440 * phase) * (np.sin(phase) > 0)


STEREO_EFFECTS = {
    "dual mono": lambda speech: (speech, speech),
    "opposite phase": lambda speech: (speech, -speech),
    "silent channel": lambda speech: (0 * speech, speech),
    "hiss": lambda speech: (speech, np.random.default_rng(0).normal(0, 1e-3, len(speech))),
    "leakage": lambda speech: (speech, speech / 100),
    "spaced microphones": lambda speech: (speech, 0.7 * np.roll(speech, 200)),
    "reverberation": lambda speech: (add_reverberation(speech, 0), add_reverberation(speech, 1)),
    "echo": lambda speech: (speech, 0.1 * np.roll(speech, 2400)),
    "tones": lambda speech: (speech, create_tone_bursts(len(speech))),
}


@pytest.mark.parametrize("effect", STEREO_EFFECTS)
def test_one_voice_in_stereo_is_not_split(tmp_path, effect):
    path = write_channels(tmp_path / "stereo.wav", STEREO_EFFECTS[effect](EXAMPLE_WAVEFORM))
    assert split_call(open_audio(path, NO_AUDIO_LIMITS)) == []


def test_mildly_panned_voices_are_not_split(tmp_path):
    channels = create_call_channels()
    path = write_channels(tmp_path / "stereo.wav", channels + channels[::-1] / 2)
    assert split_call(open_audio(path, NO_AUDIO_LIMITS)) == []


@pytest.mark.parametrize(
    ("second_gain", "crosstalk_gain", "echo_seconds"),
    [(1, 0, 0), (0.02, 0, 0), (1, 0.1, 0), (1, 0.05, 0.2)],
)
def test_each_channel_has_only_turns_of_one_speaker(tmp_path, second_gain, crosstalk_gain, echo_seconds):
    channels = create_call_channels(delay_seconds=13)
    channels[1] *= second_gain
    channels += crosstalk_gain * np.roll(channels[::-1], to_samples(echo_seconds), axis=1)
    first, second = split_call(open_audio(write_channels(tmp_path / "call.wav", channels), NO_AUDIO_LIMITS))
    assert len(first.spans) == len(second.spans) == 3
    assert first.spans[-1].end < to_samples(12.5) < second.spans[0].start


@pytest.mark.parametrize(
    ("container_format", "codec", "sample_rate"),
    [("wav", "pcm_mulaw", 8000), ("mp4", "aac", 44100), ("ogg", "libopus", 48000)],
)
def test_overlapping_speakers_are_split_after_lossy_coding(tmp_path, container_format, codec, sample_rate):
    path = encode_media(tmp_path / "call", create_call_channels(0.7), container_format, codec, sample_rate)
    assert [len(channel.spans) for channel in split_call(open_audio(path, NO_AUDIO_LIMITS))] == [3, 3]

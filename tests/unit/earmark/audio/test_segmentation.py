"""VAD and segmentation."""

from itertools import pairwise

import numpy as np
import pytest

from earmark.audio.samples import SAMPLE_RATE, to_samples
from earmark.audio.segmentation import MAX_SEGMENT_SAMPLES, VadOptions, find_speech_segments
from earmark.errors import EarmarkError
from tests.support.media import EXAMPLE_WAVEFORM


@pytest.fixture(scope="module")
def sentence_waveform():
    """One sentence, without most of the padding around it."""
    span = find_speech_segments([EXAMPLE_WAVEFORM])[1]
    return EXAMPLE_WAVEFORM[span.start + 4000 : span.end - 4000]


@pytest.mark.parametrize("noise_rms", [0, 1e-4, 1e-2])
def test_vad_finds_no_speech_in_noise(noise_rms):
    noise = np.random.default_rng(0).normal(0, noise_rms, 160_000).astype(np.float32)
    assert find_speech_segments([noise]) == []


def test_vad_finds_quiet_speech_after_loud_speech():
    silence = np.zeros(8 * SAMPLE_RATE, np.float32)
    assert len(find_speech_segments([EXAMPLE_WAVEFORM, silence, EXAMPLE_WAVEFORM / 300])) == 6


@pytest.mark.parametrize("pause_seconds", [0, 1.5])
def test_segments_cover_long_speech_exactly_once(sentence_waveform, pause_seconds):
    period = np.pad(sentence_waveform, (0, to_samples(pause_seconds)))
    waveform = np.tile(period, 210 * SAMPLE_RATE // len(period))
    coverage_counts = np.zeros(len(waveform), int)
    for span in find_speech_segments([waveform]):
        assert span.sample_count <= MAX_SEGMENT_SAMPLES
        coverage_counts[span.start : span.end] += 1
    assert coverage_counts.max() == 1
    assert coverage_counts[np.abs(waveform) > 0.05].all()


def test_splitting_leaves_no_tiny_remainder(sentence_waveform):
    waveform = np.tile(sentence_waveform, 9)[: MAX_SEGMENT_SAMPLES + 32]
    assert min(span.sample_count for span in find_speech_segments([waveform])) > SAMPLE_RATE


@pytest.mark.parametrize("max_seconds", [1, 2.5, 5])
def test_segments_respect_custom_maximum(sentence_waveform, max_seconds):
    options = VadOptions(max_segment_samples=to_samples(max_seconds))
    spans = find_speech_segments([np.tile(sentence_waveform, 6)], options)
    assert len(spans) > 1
    assert all(0 < span.sample_count <= options.max_segment_samples for span in spans)
    assert all(previous.end == following.start for previous, following in pairwise(spans))


def test_larger_min_silence_merges_segments():
    assert len(find_speech_segments([EXAMPLE_WAVEFORM], VadOptions(min_silence_samples=to_samples(5)))) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("onset_threshold", 1.5),
        ("offset_threshold", 0.9),
        ("speech_pad_samples", -1),
        ("max_segment_samples", 15),
    ],
)
def test_vad_options_error_names_invalid_field(name, value):
    with pytest.raises(EarmarkError, match=f"{name}.*{value}"):
        VadOptions(**{name: value})


@pytest.mark.parametrize("attenuation_db", [30, 40])
@pytest.mark.parametrize("pause_seconds", [0.1, 0.6])
def test_quiet_speaker_gets_separate_segment(sentence_waveform, attenuation_db, pause_seconds):
    loud_turn = np.pad(sentence_waveform, (0, to_samples(pause_seconds)))
    quiet_turn = loud_turn * np.float32(10 ** (-attenuation_db / 20))
    waveform = np.concatenate([loud_turn, quiet_turn, loud_turn])
    _, span, _ = find_speech_segments([waveform])
    clip = waveform[span.start : span.end]
    assert np.square(clip).sum() == pytest.approx(np.square(quiet_turn).sum(), rel=0.1)


def test_moderate_level_change_does_not_end_segment(sentence_waveform):
    assert len(find_speech_segments([sentence_waveform, sentence_waveform / 4, sentence_waveform])) == 1

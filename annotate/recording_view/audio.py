"""Audio for continuous playback, and the levels of the waveform overview."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from annotate.corpus.channels import list_channel_recordings
from annotate.workspace import Workspace
from earmark.audio.flac import encode_flac
from earmark.audio.loudness import compute_frame_rms, compute_normalization_gain
from earmark.audio.samples import Span, split_frames, to_samples, to_seconds
from earmark.errors import EarmarkError
from storage.tables import Recording

MAX_CHUNK_SAMPLES = to_samples(60)
OVERVIEW_BIN_COUNT = 600
MAX_OVERVIEW_LEVEL = 100
GAIN_BIN_COUNT = 60
# Only this much of each bin is decoded, so that three hours take no longer than ten minutes.
MAX_DECODED_SAMPLES_PER_BIN = to_samples(1)
MAX_CACHED_GAINS = 1000

_gains_by_file_name: dict[str, float] = {}  # stored audio is immutable, and its file names are unique


def read_mixed_flac(workspace: Workspace, recording_id: int, span: Span) -> bytes:
    """Return `span` of the mix of a recording's channels as FLAC.

    Each channel has one gain throughout, so consecutive spans join without a change of loudness.
    """
    channels = _load_channels(workspace, recording_id)
    sample_count = channels[0].sample_count
    if not 0 <= span.start < span.end <= min(sample_count, span.start + MAX_CHUNK_SAMPLES):
        raise EarmarkError(
            f"Samples {span.start} to {span.end} must lie within the recording's {sample_count} samples, "
            f"and span at most {to_seconds(MAX_CHUNK_SAMPLES):g} s."
        )
    mix = np.zeros(span.sample_count, np.float32)
    for channel in channels:
        mix += workspace.audio_store.read_recording_clip(channel, span) * _get_gain(workspace, channel)
    return encode_flac(mix.clip(-1, 1))


def compute_overview_levels(workspace: Workspace, recording_id: int) -> list[int]:
    """Return the RMS level of equal parts of a recording, from 0 to MAX_OVERVIEW_LEVEL."""
    channel_levels = [
        _get_gain(workspace, channel)
        * np.array([rms.mean() for rms in _measure_bins(workspace, channel, OVERVIEW_BIN_COUNT)])
        for channel in _load_channels(workspace, recording_id)
    ]
    levels = np.max(channel_levels, axis=0)
    full_scale = float(np.percentile(levels, 99)) or 1.0  # the percentile ignores a few loud noises
    return [round(MAX_OVERVIEW_LEVEL * min(1.0, float(level) / full_scale)) for level in levels]


def _load_channels(workspace: Workspace, recording_id: int) -> list[Recording]:
    with workspace.database.read() as session:
        return list_channel_recordings(session, recording_id)


def _get_gain(workspace: Workspace, recording: Recording) -> float:
    gain = _gains_by_file_name.get(recording.file_name)
    if gain is None:
        frame_rms = np.concatenate(_measure_bins(workspace, recording, GAIN_BIN_COUNT))
        gain = compute_normalization_gain(frame_rms) or 1.0  # 0 means that the measured parts are silent
        if len(_gains_by_file_name) >= MAX_CACHED_GAINS:
            _gains_by_file_name.clear()
        _gains_by_file_name[recording.file_name] = gain
    return gain


def _measure_bins(workspace: Workspace, recording: Recording, bin_count: int) -> list[NDArray[np.float32]]:
    """Divide `recording` into at most `bin_count` bins, and return the RMS of the first frames of each."""
    bin_count = min(bin_count, recording.sample_count)
    boundaries = [index * recording.sample_count // bin_count for index in range(bin_count + 1)]
    spans = [
        Span(start, min(end, start + MAX_DECODED_SAMPLES_PER_BIN)) for start, end in pairwise(boundaries)
    ]
    return [
        compute_frame_rms(split_frames(workspace.audio_store.read_recording_clip(recording, span)))
        for span in spans
    ]

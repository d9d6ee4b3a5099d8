"""Segmenting a call that has a different speaker on each of its two channels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from earmark.audio.channels import are_channels_independent, find_crosstalk
from earmark.audio.samples import Span
from earmark.audio.segmentation import VadOptions, segment_speech
from earmark.audio.source import AudioSource, open_channel
from earmark.utils.progress import ProgressCallback


class CallChannel(NamedTuple):
    """One speaker's audio, and the spans in which that speaker talks."""

    source: AudioSource
    spans: list[Span]


def split_call(
    source: AudioSource, options: VadOptions | None = None, on_progress: ProgressCallback | None = None
) -> list[CallChannel]:
    """Return the two channels of `source` if each has speech of its own, and otherwise an empty list."""
    if not source.has_independent_channels:
        return []
    options = options or VadOptions()
    sources = [open_channel(source, channel_index, on_progress, run_vad=True) for channel_index in range(2)]
    activities = [channel.detect_voice_activity() for channel in sources]
    levels = np.array([activity.frame_levels for activity in activities], np.float32)
    probabilities = np.stack([activity.speech_probabilities for activity in activities])
    is_speech = probabilities >= options.onset_threshold
    if not are_channels_independent(levels, is_speech):
        return []
    probabilities[find_crosstalk(levels, is_speech)] = 0
    channels = [
        CallChannel(channel, segment_speech(replace(activity, speech_probabilities=row), options))
        for channel, activity, row in zip(sources, activities, probabilities, strict=True)
    ]
    return channels if all(channel.spans for channel in channels) else []
